"""Waveform operations for augmentation: additive noise, reverberation and band-stop filtering."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from voxrepro.data.audio import SAMPLE_RATE, Waveform

_SILENCE_RMS = 1e-8
_BLOCK_FFT_SIZE = 2048


def compute_rms(waveform: Waveform) -> float:
    """Return the root mean square, which is 0 for an empty waveform."""
    return float(np.sqrt(np.square(waveform, dtype=np.float64).sum() / max(len(waveform), 1)))


def add_noise(waveform: Waveform, noise: Waveform, snr_db: float) -> Waveform:
    """Return `waveform` mixed with `noise`, which is tiled or cropped to its length, at an SNR of `snr_db`."""
    noise = np.resize(noise, len(waveform))
    noise_rms = compute_rms(noise)
    if noise_rms < _SILENCE_RMS:
        return waveform
    return waveform + noise * (compute_rms(waveform) / noise_rms * 10 ** (-snr_db / 20))


def apply_reverb(waveform: Waveform, impulse_response: Waveform) -> Waveform:
    """Return `waveform` convolved with `impulse_response`, with its timing, length and RMS unchanged."""
    if compute_rms(waveform) < _SILENCE_RMS or compute_rms(impulse_response) < _SILENCE_RMS:
        return waveform
    direct_path_delay = int(np.abs(impulse_response).argmax())
    reverberant = _apply_fir_filter(waveform, impulse_response, direct_path_delay)
    return reverberant * (compute_rms(waveform) / max(compute_rms(reverberant), _SILENCE_RMS))


def remove_bands(waveform: Waveform, bands: list[tuple[float, float]], tap_count: int = 257) -> Waveform:
    """Return `waveform` after a zero-delay band-stop filter for each (low, high) range in Hz."""
    frequencies = np.fft.rfftfreq(tap_count, 1 / SAMPLE_RATE)
    gains = np.ones(len(frequencies), np.float32)
    for low, high in bands:
        gains[(low <= frequencies) & (frequencies <= high)] = 0
    kernel = np.roll(np.fft.irfft(gains, tap_count), tap_count // 2) * np.hanning(tap_count).astype(np.float32)
    return _apply_fir_filter(waveform, kernel, tap_count // 2)


def _apply_fir_filter(waveform: Waveform, kernel: Waveform, delay: int) -> Waveform:
    """Return `len(waveform)` samples of the linear convolution, starting at sample `delay`."""
    from scipy import fft  # slow to import, and most stages do not filter

    convolution: Waveform
    if len(kernel) < _BLOCK_FFT_SIZE // 4:
        # Overlap-save: SciPy transforms several short blocks at once with SIMD instructions, within the CPU's cache.
        overlap = len(kernel) - 1
        hop = _BLOCK_FFT_SIZE - overlap
        padded = np.zeros(overlap + hop * ((len(waveform) + delay) // hop + 1), np.float32)
        padded[overlap : overlap + len(waveform)] = waveform
        spectra = fft.rfft(sliding_window_view(padded, _BLOCK_FFT_SIZE)[::hop]) * fft.rfft(kernel, _BLOCK_FFT_SIZE)
        convolution = fft.irfft(spectra)[:, overlap:].ravel()
    else:
        fft_size = fft.next_fast_len(len(waveform) + len(kernel), real=True)  # large enough to avoid circular aliasing
        convolution = fft.irfft(fft.rfft(waveform, fft_size) * fft.rfft(kernel, fft_size), fft_size)
    return convolution[delay : delay + len(waveform)]
