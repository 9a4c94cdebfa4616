"""Datasets of model inputs. Each utterance has numbered views: view 0 is clean, and the others are augmented."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from voxrepro.data.audio import MAX_SECONDS, SAMPLE_RATE, Waveform
from voxrepro.data.conditioning import WaveformConditioner
from voxrepro.data.manifest import Utterance
from voxrepro.data.text_normalization import split_words
from voxrepro.datasets.augmentation import WaveformAugmenter

CLEAN_VIEW = 0
_WORDS_PER_SECOND = 3

# An utterance's index in its dataset, and one of its views.
ViewIndex = tuple[int, int]


def get_epoch_views(epoch: int, keep_clean: bool) -> list[int]:
    """Return the views of each utterance that `epoch` trains on. The first epoch is 0."""
    return [CLEAN_VIEW, epoch + 1] if keep_clean else [epoch + 1]


class UtteranceDataset(Protocol):
    """A map-style dataset of model inputs, indexed by utterance and view."""

    @property
    def utterances(self) -> Sequence[Utterance]: ...

    def load_view(self, index: int, view: int) -> Tensor:
        """Return a waveform (samples,), or the output of the frontend's frozen blocks (frames, feature_dim)."""


class TrainingDataset(UtteranceDataset, Protocol):
    """A dataset that also bounds its input lengths, from which the trainer plans static batch shapes."""

    def get_max_lengths(self) -> Sequence[int]:
        """Return for each utterance an upper bound on the length of its views."""


def get_durations(dataset: UtteranceDataset) -> list[float]:
    """Return each utterance's duration in seconds.

    That of a text is its estimated speaking time, so that `batch_seconds` applies to both audio and text.
    """
    if isinstance(dataset, TextDataset):
        return [estimate_text_duration(tokenized_text) for tokenized_text in dataset.inputs]
    return [
        utterance.seconds or len(split_words(utterance.text)) / _WORDS_PER_SECOND for utterance in dataset.utterances
    ]


def estimate_text_duration(tokenized_text: Tensor) -> float:
    """Return the speaking time in seconds. With a subword frontend, each subword counts as a word."""
    return len(tokenized_text) / _WORDS_PER_SECOND


@dataclass(frozen=True)
class AudioDataset:
    """A dataset of waveforms, augmented on the fly. A view depends only on `seed`, its number and the utterance.

    Conditioning follows augmentation, as at inference, where the input already has its noise and reverberation.
    """

    utterances: Sequence[Utterance]
    audio_directory: Path
    augmenter: WaveformAugmenter | None = None
    seed: int = 0
    conditioner: WaveformConditioner | None = None

    def load_view(self, index: int, view: int) -> Tensor:
        return self.load_views([(index, view)])[0]

    def load_views(self, view_indices: Sequence[ViewIndex]) -> list[Tensor]:
        """Return the waveform of each view. An utterance with several views is read once."""
        indices = dict.fromkeys(index for index, _ in view_indices)
        waveforms = {index: self.utterances[index].read_waveform(self.audio_directory) for index in indices}
        return [self._compute_view(waveforms[index], index, view) for index, view in view_indices]

    def _compute_view(self, waveform: Waveform, index: int, view: int) -> Tensor:
        if view != CLEAN_VIEW and self.augmenter:
            if self.conditioner:  # a DC offset would count as signal in the SNR, and make a step of a dropped chunk
                waveform = waveform - waveform.mean()
            waveform = self.augmenter(waveform, np.random.default_rng([self.seed, view, index]))
        return torch.from_numpy(self.conditioner.transform_waveform(waveform) if self.conditioner else waveform)

    def get_max_lengths(self) -> list[int]:
        speed = self.augmenter and self.augmenter.config.speed
        max_slowdown = 100 / min(100, *speed.percent) if speed else 1
        durations = (min(max_slowdown * utterance.seconds + 0.001, MAX_SECONDS) for utterance in self.utterances)
        lengths = [int(duration * SAMPLE_RATE) for duration in durations]
        return list(map(self.conditioner.compute_max_length, lengths)) if self.conditioner else lengths


class TextDataset:
    """A dataset of tokenized texts, held in memory. All views of a text are identical."""

    def __init__(self, utterances: Sequence[Utterance], tokenize_text: Callable[[str], Tensor]) -> None:
        self.utterances = utterances
        self.inputs = [tokenize_text(utterance.text) for utterance in utterances]

    def load_view(self, index: int, view: int) -> Tensor:
        return self.inputs[index]

    def get_max_lengths(self) -> list[int]:
        return list(map(len, self.inputs))


@dataclass(frozen=True)
class TargetOnlyDataset:
    """A dataset whose inputs are empty, for a language model."""

    utterances: Sequence[Utterance]

    def load_view(self, index: int, view: int) -> Tensor:
        return torch.empty(0)

    def get_max_lengths(self) -> list[int]:
        return [0] * len(self.utterances)
