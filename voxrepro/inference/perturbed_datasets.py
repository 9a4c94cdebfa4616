"""Deterministic perturbations of held-out recordings, for scores in noise and for calibration."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from voxrepro.data.conditioning import WaveformConditioner
from voxrepro.data.manifest import Utterance
from voxrepro.data.signal_processing import add_noise
from voxrepro.datasets.augmentation import AudioClipSampler, NoiseConfig
from voxrepro.datasets.utterances import CLEAN_VIEW, UtteranceDataset

_CORRUPTION_SNRS_DB = (3, -6, None)  # None reverses the waveform in time instead


@dataclass(frozen=True)
class _PerturbedDataset:
    clean_dataset: UtteranceDataset

    @property
    def utterances(self) -> Sequence[Utterance]:
        return self.clean_dataset.utterances


@dataclass(frozen=True)
class NoisyDataset(_PerturbedDataset):
    """Recordings with additive noise at `snr_db`. Each gets the same noise segment at every SNR and in every recipe."""

    noise_sampler: AudioClipSampler
    snr_db: float  # of the whole recording, before conditioning
    conditioner: WaveformConditioner | None = None

    def load_view(self, index: int, view: int) -> Tensor:
        waveform = self.clean_dataset.load_view(index, CLEAN_VIEW).numpy()
        config = NoiseConfig(snr_db=(self.snr_db, self.snr_db))
        if self.conditioner:  # a DC offset would count as signal in the SNR
            waveform = waveform - waveform.mean()
        waveform = config.augment_waveform(waveform, np.random.default_rng(index), self.noise_sampler)
        return torch.from_numpy(self.conditioner.transform_waveform(waveform) if self.conditioner else waveform)


class CorruptedDataset(_PerturbedDataset):
    """Recordings that are, in rotation, in white noise at 3 dB SNR, in white noise at -6 dB, or reversed in time."""

    def load_view(self, index: int, view: int) -> Tensor:
        waveform = self.clean_dataset.load_view(index, CLEAN_VIEW)
        snr_db = _CORRUPTION_SNRS_DB[index % len(_CORRUPTION_SNRS_DB)]
        if snr_db is None:
            return waveform.flip(0)
        noise = np.random.default_rng(index).standard_normal(len(waveform), np.float32)
        return torch.from_numpy(add_noise((waveform - waveform.mean()).numpy(), noise, snr_db))


def is_reversed_copy(index: int) -> bool:
    """Return whether `CorruptedDataset` reverses its recording at `index`."""
    return _CORRUPTION_SNRS_DB[index % len(_CORRUPTION_SNRS_DB)] is None
