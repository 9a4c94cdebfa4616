"""SpeechBrain's published SLU models, mapped onto our modules and beam search. SpeechBrain is not imported."""

from pathlib import Path

import torch

from voxrepro.inference.recognizer import Recognizer
from voxrepro.inference.speechbrain.hyperparameters import HYPERPARAMETERS_FILE, read_hyperparameters
from voxrepro.inference.speechbrain.model import WEIGHTS_FILE, load_speechbrain_model
from voxrepro.inference.speechbrain.search import SpeechBrainDecodeConfig
from voxrepro.runtime.recognizer import SILENCE_HYPOTHESIS
from voxrepro.runtime.results import Hypothesis, RecognitionResult
from voxrepro.tokenizer.speechbrain import MALFORMED_SEMANTICS


class _SpeechBrainRecognizer(Recognizer):
    """A recognizer that gives a malformed output, which is never correct, the lowest confidence."""

    def _decode_hypothesis(self, hypothesis: Hypothesis, text: str) -> RecognitionResult:
        result = super()._decode_hypothesis(hypothesis, text)
        if result.output == MALFORMED_SEMANTICS:
            return result._replace(hypothesis=hypothesis._replace(log_score=SILENCE_HYPOTHESIS.log_score))
        return result


def is_speechbrain_directory(directory: Path) -> bool:
    has_speechbrain_file = any((directory / name).is_file() for name in (HYPERPARAMETERS_FILE, WEIGHTS_FILE))
    return has_speechbrain_file and not any(directory.glob("*.safetensors"))  # which every other kind of model has


def load_speechbrain_recognizer(directory: Path, device: torch.device | str | None = None) -> Recognizer:
    """Return the model in `directory`, with the search settings of its hyperparams.yaml."""
    hyperparameters = read_hyperparameters(directory)
    searcher = hyperparameters.beam_searcher
    config = SpeechBrainDecodeConfig(
        beam=searcher.beam_size,
        temperature=searcher.temperature,
        end_threshold=searcher.eos_threshold if searcher.using_eos_threshold else None,
        length_normalize=searcher.length_normalization,
        tokens_a_frame=searcher.max_decode_ratio,
        stop_early=False,
        precision="fp32",
    )
    return _SpeechBrainRecognizer(load_speechbrain_model(directory, hyperparameters), config, device)
