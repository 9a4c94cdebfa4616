"""Endpointing on a stream of chunks."""

import tracemalloc
from itertools import cycle

import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.utils.audio import generate_noise_burst, generate_white_noise
from tests.utils.spoken_orders import build_marker_predictor, list_fillers, synthesize_script
from voxrepro import UserError

SCRIPT = (1, "bring me small latte", 1, "bring me large", 0.4, "mocha milk", 0.5, "another warm latte honey")
FILLERS = ["small latte", "large mocha milk", "latte honey"]


def process_chunks(stream, samples, chunk_lengths=(320,)):
    """Return each prediction, and the number of samples that the stream had received when it returned it."""
    predictions, positions = [], []
    position = 0
    for length in cycle(chunk_lengths):
        if position >= len(samples):
            break
        new_predictions = stream.process_chunk(samples[position : position + length])
        position += length
        predictions += new_predictions
        positions += [position] * len(new_predictions)
    return predictions, positions


def predict_stream(samples, chunk_lengths=(10**9,), is_transcriber=False, **options):
    stream = build_marker_predictor(is_transcriber).create_stream(**options)
    return process_chunks(stream, samples, chunk_lengths)[0] + stream.flush_buffer()


@pytest.mark.parametrize("pause_seconds", [0.6, 1.5])
def test_each_command_is_returned_after_its_pause(pause_seconds):
    waveform, times = synthesize_script(1, "bring me small latte", 2, "bring me large mocha", 3)
    stream = build_marker_predictor().create_stream(pause_seconds=pause_seconds)
    predictions, positions = process_chunks(stream, waveform + 0.01 * generate_white_noise(len(waveform) / 16000))
    assert list_fillers(predictions) == ["small latte", "large mocha"]
    np.testing.assert_allclose([(each["start"], each["end"]) for each in predictions], times, atol=0.2)
    np.testing.assert_allclose(np.array(positions) / 16000, [end + pause_seconds for _, end in times], atol=0.2)
    assert stream.flush_buffer() == []


@settings(max_examples=5)
@given(st.lists(st.integers(0, 40_000), max_size=4), st.integers(101, 2000), st.booleans())
def test_chunk_sizes_change_no_prediction(lengths, last_length, is_bytes):
    pcm_samples = (synthesize_script(*SCRIPT)[0] * 2**15).astype(np.int16)
    expected = predict_stream(pcm_samples)
    assert list_fillers(expected) == FILLERS
    assert predict_stream(pcm_samples.tobytes() if is_bytes else pcm_samples, [*lengths, last_length]) == expected


@pytest.mark.parametrize("sample_rate", [8000, 44100])
def test_stereo_at_another_sample_rate_gives_the_same_commands_and_times(sample_rate):
    waveform, _ = synthesize_script(*SCRIPT)
    resampled = soxr.resample(waveform, 16000, sample_rate)
    predictions = predict_stream(np.stack([resampled, -resampled], axis=1), [1000], sample_rate=sample_rate)
    assert list_fillers(predictions) == FILLERS
    expected_ends = [each["end"] for each in predict_stream(waveform)]
    assert [each["end"] for each in predictions] == pytest.approx(expected_ends, abs=0.1)


def test_rejected_stereo_chunk_does_not_disable_the_detection_of_opposite_channels():
    waveform, _ = synthesize_script(1, "bring me small latte", 1)
    stream = build_marker_predictor().create_stream()
    with pytest.raises(UserError, match="NaN"):
        stream.process_chunk(np.full((9, 2), np.nan))
    assert list_fillers(stream.process_chunk(np.stack([waveform, -waveform], axis=1))) == ["small latte"]


def test_stream_waits_longer_after_an_incomplete_command():
    waveform, _ = synthesize_script(1, "bring me another", 1.2, "large mocha", 1)
    [prediction] = predict_stream(waveform)
    assert prediction["start"] == pytest.approx(1, abs=0.2)
    assert list_fillers([prediction]) == ["large mocha"]


def test_noise_and_unrelated_speech_give_no_prediction():
    assert predict_stream(np.concatenate([generate_white_noise(3), *[generate_noise_burst(0.4)] * 5])) == []
    assert predict_stream(synthesize_script(1, "hello bring me another warm", 3)[0]) == []


@pytest.mark.parametrize("gain", [0.005, 1.5])
def test_gain_changes_no_command(gain):
    waveform, _ = synthesize_script(*SCRIPT)
    waveform += 0.01 * generate_white_noise(len(waveform) / 16000)
    assert list_fillers(predict_stream(gain * waveform)) == FILLERS


def test_stream_continues_after_flush():
    waveform, [(_, end)] = synthesize_script(1, "bring me small latte")
    stream = build_marker_predictor().create_stream()
    for count in (1, 2):
        assert stream.process_chunk(waveform) == []
        [prediction] = stream.flush_buffer()
        assert prediction["end"] == pytest.approx(count * end, abs=0.15)
        assert list_fillers([prediction]) == ["small latte"]
        assert stream.flush_buffer() == []


def test_transcriber_gives_each_utterance_and_cuts_continuous_speech():
    sentence = "hello bring me another warm latte"
    waveform, _ = synthesize_script(1, "hello bring", 0.4, "me mocha", 1, *[sentence] * 8)
    first, *others = predict_stream(waveform, is_transcriber=True)
    assert first["text"] == "hello bring me mocha"
    assert max(each["end"] - each["start"] for each in others) <= 8
    assert [each["start"] for each in others[1:]] == pytest.approx([each["end"] for each in others[:-1]], abs=0.1)
    assert len(" ".join(each["text"] for each in others).split()) == pytest.approx(48, abs=len(others))


@pytest.mark.parametrize("script", [(6,), ("bring me small latte", 1), ("hello bring me another warm",)])
def test_memory_does_not_grow(script):
    waveform, _ = synthesize_script(*script)
    stream = build_marker_predictor().create_stream()
    tracemalloc.start()
    try:
        for _ in range(50 * 16000 // len(waveform)):
            stream.process_chunk(waveform)
        allocated_bytes, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert allocated_bytes < 35 * 16000 * waveform.itemsize


@pytest.mark.parametrize(
    "chunk", [np.full(9, np.nan), np.zeros((2, 2, 2)), "clip.wav", np.full(9, 3e4), None, [[0.0], []]]
)
def test_invalid_chunk_is_rejected_and_the_stream_is_unchanged(chunk):
    waveform, _ = synthesize_script(1, "bring me small latte", 1)
    stream = build_marker_predictor().create_stream()
    stream.process_chunk(waveform[:30_000])
    with pytest.raises(UserError):
        stream.process_chunk(chunk)
    assert stream.process_chunk(waveform[30_000:]) == predict_stream(waveform)


@pytest.mark.parametrize(("name", "value"), [("sample_rate", 16), ("pause_seconds", 0), ("nbest", 0)])
def test_option_out_of_range_is_rejected(name, value):
    with pytest.raises(UserError, match=f"{name}={value} is out of range"):
        build_marker_predictor().create_stream(**{name: value})
