"""Resumable decoding of entire splits."""

import logging
from collections.abc import Sequence
from pathlib import Path

from pydantic import TypeAdapter

from voxrepro.data.manifest import Utterance
from voxrepro.data.prepared_corpus import RecipeData
from voxrepro.datasets.factory import load_clip_sampler
from voxrepro.datasets.utterances import AudioDataset, TextDataset, UtteranceDataset
from voxrepro.inference.batch_mapping import map_dataset
from voxrepro.inference.perturbed_datasets import NoisyDataset
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.core.padded import Padded
from voxrepro.runtime.prediction_files import DecodedSplit
from voxrepro.runtime.results import RecognitionResult

log = logging.getLogger(__name__)

_RESULTS_ADAPTER = TypeAdapter(list[RecognitionResult])


def decode_splits(recognizer: Recognizer, data: RecipeData, journal_directory: Path) -> dict[str, DecodedSplit]:
    """Return the results by name: test, valid, and each SNR of the test noise, such as 6db."""
    decoded_splits = {split: decode_split(recognizer, data, split, journal_directory) for split in ("test", "valid")}
    if data.test_noise:
        noise_sampler = load_clip_sampler(data.test_noise)
        clips = AudioDataset([utterance for utterance, _ in decoded_splits["test"]], data.corpus.audio_directory)
        for snr_db in recognizer.config.test_snr_db:
            dataset = NoisyDataset(clips, noise_sampler, snr_db, recognizer.conditioner)
            decoded_splits[f"{snr_db}db"] = _decode_dataset(recognizer, dataset, f"{snr_db}db", journal_directory)
    return decoded_splits


def decode_split(recognizer: Recognizer, data: RecipeData, split: str, journal_directory: Path) -> DecodedSplit:
    utterances = [utterance for utterance in data.load_utterances(split) if not utterance.problem]
    return _decode_dataset(recognizer, build_dataset(recognizer, data, utterances), split, journal_directory)


def build_dataset(recognizer: Recognizer, data: RecipeData, utterances: Sequence[Utterance]) -> UtteranceDataset:
    """Return `utterances` as the inputs of `recognizer.recognize_batch`."""
    if recognizer.takes_text:
        return TextDataset(utterances, recognizer.model.frontend.tokenize_text)
    return AudioDataset(utterances, data.corpus.audio_directory, conditioner=recognizer.conditioner)


def _decode_dataset(
    recognizer: Recognizer, dataset: UtteranceDataset, name: str, journal_directory: Path
) -> DecodedSplit:
    def decode_batch(inputs: Padded, utterances: Sequence[Utterance]) -> list[RecognitionResult]:
        return [best for [best] in recognizer.recognize_batch(inputs, [utterance.text for utterance in utterances])]

    records = map_dataset(recognizer, dataset, decode_batch, f"Decoding {name}", journal_directory / name)
    results = _RESULTS_ADAPTER.validate_python(records)
    if capped_count := sum(result.hypothesis.capped for result in results):
        log.warning("%d %s results reached the maximum length, and are marked as capped.", capped_count, name)
    return list(zip(dataset.utterances, results, strict=True))
