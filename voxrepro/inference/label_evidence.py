"""Evidence against the labels of recordings, from the recipe's model before it memorized its training labels."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import torch
from safetensors.torch import load_file

from voxrepro.data.audit_evidence import (
    EARLY_WEIGHTS_FILE,
    TRAINING_LOSSES_FILE,
    Evidence,
    TrainingLosses,
    has_audit_signals,
)
from voxrepro.data.manifest import Splits, Utterance
from voxrepro.data.versioned_json import read_versioned_json
from voxrepro.datasets.utterances import AudioDataset
from voxrepro.inference.batch_mapping import map_dataset
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.padded import Padded, pad_sequences
from voxrepro.nn.model_io import load_model
from voxrepro.search.greedy_search import run_greedy_search
from voxrepro.search.scorers import build_scorer
from voxrepro.tokenizer.base import END, Tokenizer

# The fraction of the training split that is decoded keeps the audit's cost near 3% of that of training.
_FRACTION_PER_PASS = 1 / 30
_MIN_FRACTION = 0.2
_MAX_LOSS_PER_TOKEN = 20.0  # nats; it replaces the infinite loss of a target that is too long for CTC


def compute_acoustic_evidence(
    model_directory: Path, signals_directory: Path, splits: Splits, audio_directory: Path, journal_directory: Path
) -> dict[str, Evidence]:
    """Return the evidence by id, for the held-out utterances and the suspect training ones. It resumes by batch."""
    bundle = load_model(model_directory)
    suspects = splits["train"]
    if has_audit_signals(signals_directory):
        bundle.model.load_state_dict(load_file(signals_directory / EARLY_WEIGHTS_FILE), strict=False)
        losses = read_versioned_json(signals_directory / TRAINING_LOSSES_FILE, TrainingLosses)
        suspects = select_suspects(suspects, losses, bundle.tokenizer)
    recognizer = Recognizer(bundle, DecodeConfig(beam=1))
    utterances = [*suspects, *splits["valid"], *splits["test"]]
    dataset = AudioDataset(utterances, audio_directory, conditioner=recognizer.conditioner)
    score_batch = partial(_score_batch, recognizer)
    records = map_dataset(recognizer, dataset, score_batch, "Auditing", journal_directory / "evidence")
    return {
        utterance.id: Evidence(bundle.tokenizer.decode_tokens(tokens), score)
        for utterance, (tokens, score) in zip(utterances, records, strict=True)
    }


def select_suspects(utterances: Sequence[Utterance], record: TrainingLosses, tokenizer: Tokenizer) -> list[Utterance]:
    """Return the utterances that have no recorded loss, and those with the highest loss per token."""

    def compute_token_loss(utterance: Utterance) -> float:
        return record.losses[utterance.id] / len(tokenizer.encode_target(utterance) or [END])

    recorded = [utterance for utterance in utterances if utterance.id in record.losses]
    suspect_count = math.ceil(max(_MIN_FRACTION, record.pass_count * _FRACTION_PER_PASS) * len(recorded))
    unrecorded = [utterance for utterance in utterances if utterance.id not in record.losses]
    return unrecorded + sorted(recorded, key=compute_token_loss, reverse=True)[:suspect_count]


@torch.inference_mode()
def _score_batch(
    recognizer: Recognizer, inputs: Padded, utterances: Sequence[Utterance]
) -> list[tuple[list[int], float]]:
    """Return each utterance's greedy tokens, and the log-likelihood ratio of those to its label."""
    model = recognizer.model
    tokenizer = recognizer.tokenizer
    encoded = recognizer.encode_inputs(inputs)
    max_lengths = model.compute_max_lengths(encoded, recognizer.config.tokens_a_frame)
    hypotheses = run_greedy_search(build_scorer(model, tokenizer, model.ctc_weight), encoded, max_lengths)
    proposals = [[*tokens, END] for tokens in hypotheses]
    labels = list(map(tokenizer.encode_target, utterances))

    def compute_losses(sequences: Sequence[list[int] | None]) -> list[float]:
        targets = pad_sequences([torch.tensor(tokens or [END]) for tokens in sequences]).to(recognizer.device)
        return model.compute_losses(encoded, targets).minimum(_MAX_LOSS_PER_TOKEN * targets.lengths).tolist()

    losses = zip(labels, compute_losses(labels), compute_losses(proposals), strict=True)
    unknown_score = math.log(len(tokenizer))  # a label outside the vocabulary counts as a token chosen at random
    scores = [max(loss - proposal_loss, 0) if label else unknown_score for label, loss, proposal_loss in losses]
    return list(zip(hypotheses, scores, strict=True))
