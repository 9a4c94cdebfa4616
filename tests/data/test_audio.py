"""Reading audio files: conversion to mono at 16 kHz, and rejection of unusable files."""

import os
from unicodedata import normalize

import numpy as np
import pytest
import soundfile
import soxr

from tests.utils.audio import generate_sine_wave, generate_white_noise
from tests.utils.corpus_fixtures import prepare_corpus, write_beep_table
from voxrepro import UserError
from voxrepro.data import audio, audio_decoding
from voxrepro.data.audio import convert_array_to_waveform, find_audio_files, read_audio, write_audio
from voxrepro.datasets.utterances import AudioDataset


def assert_matches_sine_wave(waveform, hertz, seconds):
    """The ends are excluded, since the resampler's filter distorts them."""
    np.testing.assert_allclose(waveform[200:-200], generate_sine_wave(hertz, seconds)[200:-200], atol=2e-3)


@pytest.mark.parametrize(
    ("name", "sample_rate", "channel_count", "subtype"),
    [("a.wav", 44100, 2, "PCM_16"), ("a.flac", 48000, 1, "PCM_24"), ("a.wav", 8000, 3, "FLOAT")],
)
def test_waveform_is_independent_of_sample_rate_and_channel_count(tmp_path, name, sample_rate, channel_count, subtype):
    samples = np.stack([generate_sine_wave(440, 1, sample_rate)] * channel_count, axis=1)
    soundfile.write(tmp_path / name, samples, sample_rate, subtype)
    waveform = read_audio(tmp_path / name)
    assert waveform.dtype == np.float32
    assert_matches_sine_wave(waveform, 440, 1)


@pytest.mark.parametrize("block_frames", [3000, 4000])  # with and without a shorter last block
def test_block_resampling_matches_resampling_in_one_call(tmp_path, monkeypatch, block_frames):
    soundfile.write(tmp_path / "a.wav", generate_white_noise(0.5), 8000, "FLOAT")
    expected = read_audio(tmp_path / "a.wav")
    monkeypatch.setattr(audio, "BLOCK_FRAMES", block_frames)
    monkeypatch.setattr(audio_decoding, "BLOCK_FRAMES", block_frames)
    np.testing.assert_allclose(read_audio(tmp_path / "a.wav"), expected, atol=1e-6)


def test_segment_of_one_channel_is_read_from_a_file_over_the_duration_limit(tmp_path):
    samples = np.stack([generate_white_noise(40, seed=1), generate_white_noise(40, seed=2)], axis=1)
    soundfile.write(tmp_path / "call.wav", samples, 16000, "FLOAT")
    np.testing.assert_array_equal(read_audio(tmp_path / "call.wav", 35, 36.5, channel=1), samples[560_000:584_000, 1])


def test_table_may_mix_sample_rates_and_channels_are_averaged(tmp_path):
    table_path = write_beep_table(tmp_path, (("train", 3), ("valid", 1), ("test", 1)))
    for index, (sample_rate, channel_gains) in enumerate([(8000, [1]), (44100, [0, 2]), (48000, [2, 1, 0])]):
        samples = generate_sine_wave(440, 0.5, sample_rate)[:, None] * channel_gains
        soundfile.write(tmp_path / f"clips/train {index}.wav", samples, sample_rate)
    dataset = AudioDataset(prepare_corpus("table", table_path)["train"], tmp_path)
    for index in range(3):
        assert_matches_sine_wave(dataset.load_view(index, 0), 440, 0.5)


@pytest.mark.parametrize(
    ("samples", "arguments", "cause"),
    [
        (np.zeros(31 * 16000), {}, "the limit is 30 s"),
        (np.array([0, np.nan, 0]), {}, "NaN"),
        (np.array([0, -20000.0, 0]), {}, "far outside"),
        (np.zeros(16000), {"start": 0.5, "end": 2}, "before its segment does"),
        (np.zeros(0), {}, "contains no samples"),
        (np.zeros(16000), {"start": 0.5, "end": 0.5}, "contains no samples"),
        (np.zeros(16000), {"channel": 1}, "no channel 1"),
    ],
)
def test_unusable_audio_is_rejected_with_its_path_and_cause(tmp_path, samples, arguments, cause):
    soundfile.write(tmp_path / "bad.wav", samples, 16000, "FLOAT")
    with pytest.raises(UserError, match=rf"bad\.wav.*{cause}"):
        read_audio(tmp_path / "bad.wav", **arguments)


@pytest.mark.parametrize("suffix", ["flac", "wav", "ogg", "mp3"])
@pytest.mark.parametrize("size_fraction", [0, 0.001, 0.5])
def test_truncated_file_is_rejected(tmp_path, suffix, size_fraction):
    path = tmp_path / f"a.{suffix}"
    write_audio(path, generate_white_noise(6))
    assert len(read_audio(path)) == 6 * 16000
    os.truncate(path, int(size_fraction * path.stat().st_size))
    with pytest.raises(UserError, match=rf"a\.{suffix} is (damaged|truncated)"):
        read_audio(path)


@pytest.mark.parametrize("container", ["RF64", "W64", "AIFF", "AU"])
def test_truncated_pcm_container_is_rejected(tmp_path, container):
    path = tmp_path / "a.wav"
    soundfile.write(path, generate_white_noise(1), 16000, format=container)
    assert len(read_audio(path)) == 16000
    os.truncate(path, 16000)
    with pytest.raises(UserError, match=r"a\.wav is truncated"):
        read_audio(path)


@pytest.mark.parametrize(("name", "sample_rate"), [("a.wav", 16000), ("a.wav", 44100), ("a.flac", 8000)])
def test_lossless_file_has_the_bits_of_libsndfile_and_soxr_and_is_not_cached(
    tmp_path, cache_directory, name, sample_rate
):
    samples = np.stack([generate_white_noise(1, seed=1), generate_white_noise(1, seed=2)], axis=1)
    soundfile.write(tmp_path / name, samples, sample_rate)
    expected = soundfile.read(tmp_path / name, dtype="float32")[0].mean(axis=1)
    if sample_rate != 16000:
        expected = soxr.resample(expected, sample_rate, 16000)
    assert read_audio(tmp_path / name, use_cache=True).tobytes() == expected.tobytes()
    assert not cache_directory.exists()


@pytest.mark.parametrize(("name", "subtype"), [("a.wav", "PCM_16"), ("a.ogg", "VORBIS")])
@pytest.mark.parametrize("right_gain", [-1, -0.8])
def test_first_channel_is_read_if_the_channels_cancel_out(tmp_path, name, subtype, right_gain):
    left = generate_sine_wave(440, 1)
    samples = np.stack([left, right_gain * left + generate_white_noise(1) / 10], axis=1) + 0.4  # with a DC offset
    soundfile.write(tmp_path / name, samples, 16000, subtype)
    np.testing.assert_array_equal(read_audio(tmp_path / name), read_audio(tmp_path / name, channel=0))
    np.testing.assert_array_equal(convert_array_to_waveform(samples.T, 16000), samples[:, 0])


def test_segments_are_mixed_as_their_whole_file_is(tmp_path):
    samples = np.stack([generate_white_noise(10, seed=1), generate_white_noise(10, seed=2)], axis=1) / 100
    samples[80_000:96_000] += generate_sine_wave(440, 1)[:, None] * [1, -1]
    soundfile.write(tmp_path / "call.wav", samples, 16000, "FLOAT")
    segments = [read_audio(tmp_path / "call.wav", start, start + 2, use_cache=True) for start in range(0, 10, 2)]
    np.testing.assert_array_equal(np.concatenate(segments), samples[:, 0])


@pytest.mark.parametrize("shape", [(0,), (0, 2), (2, 0)])
def test_empty_array_is_rejected(shape):
    with pytest.raises(UserError, match="contains no samples"):
        convert_array_to_waveform(np.zeros(shape), 16000)


def test_directory_search_finds_every_format_and_follows_links_without_looping(tmp_path):
    for name in ("calls/a.M4A", "calls/b.webm", "calls/._b.webm", "calls/notes.txt", "other/c.mp4"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "calls/link").symlink_to(tmp_path / "other")
    (tmp_path / "other/back").symlink_to(tmp_path / "calls")
    expected = [tmp_path / "calls" / name for name in ("a.M4A", "b.webm", "link/c.mp4")]
    assert find_audio_files(tmp_path / "calls") == expected


@pytest.mark.parametrize(("stored_form", "listed_form"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_path_in_another_unicode_form_is_found(tmp_path, stored_form, listed_form):
    write_audio(tmp_path / normalize(stored_form, "café/서울.wav"), generate_white_noise(0.1))
    assert len(read_audio(tmp_path / normalize(listed_form, "café/서울.wav"))) == 1600
    with pytest.raises(UserError, match="is not a file"):
        read_audio(tmp_path / normalize(listed_form, "café/부산.wav"))
