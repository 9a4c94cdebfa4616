"""The Python interface for prediction on files, directories and arrays."""

import numpy as np
import pytest
import soundfile
import torch

from tests.utils.audio import generate_sine_wave, generate_white_noise
from tests.utils.factories import build_untrained_model
from voxrepro import UserError
from voxrepro.data.audio import read_audio, resample_waveform, write_audio
from voxrepro.data.conditioning import WaveformConditioner
from voxrepro.inference.config import DecodeConfig
from voxrepro.inference.recognizer import Recognizer
from voxrepro.nn.model import LengthStats
from voxrepro.nn.model_io import ModelBundle
from voxrepro.runtime.calibration import Calibration
from voxrepro.runtime.predictor import Predictor
from voxrepro.tokenizer.base import END
from voxrepro.tokenizer.phones import PhoneTokenizer


def build_predictor(bundle, **settings):
    return Predictor(Recognizer(bundle, DecodeConfig(**settings)), Calibration())


@pytest.fixture(name="predictor", scope="module")
def create_predictor(encoders):
    return build_predictor(build_untrained_model(encoders / "whisper"), beam=3)


@pytest.fixture(name="encoder_inputs")
def record_encoder_inputs(monkeypatch):
    """Return a list that receives the first waveform of each batch that is encoded."""
    waveforms = []
    original_method = Recognizer.encode_inputs

    def encode_inputs(self, inputs):
        waveforms.append(inputs.data[0])
        return original_method(self, inputs)

    monkeypatch.setattr(Recognizer, "encode_inputs", encode_inputs)
    return waveforms


def test_alternatives_are_distinct_and_sorted_by_confidence(encoders):
    bundle = build_untrained_model(encoders / "whisper")
    bundle.model.decoder.output.bias.data[END] += 2  # so that hypotheses end before the maximum length
    best = build_predictor(bundle).predict(generate_white_noise(1), nbest=3)
    predictions = [best, *best["alternatives"]]
    assert len(predictions) == 3
    assert len({str((prediction["intent"], prediction["entities"])) for prediction in predictions}) == 3
    confidences = [prediction["confidence"] for prediction in predictions]
    assert confidences == sorted(confidences, reverse=True)


def test_long_48khz_stereo_recording_is_transcribed_in_segments(tmp_path, encoders):
    model, tokenizer = build_untrained_model(encoders / "whisper")
    model.length_stats = LengthStats(target=3, seconds=8)
    phone_tokenizer = PhoneTokenizer(symbols=list(map(str, range(len(tokenizer) - 1))))
    predictor = build_predictor(ModelBundle(model, phone_tokenizer), tokens_a_frame=0)
    # 16 repetitions of a 5 s tone and a 1 s pause.
    waveform = np.tile(np.concatenate([generate_sine_wave(440, 5, 48000), np.zeros(48000, np.float32)]), 16)
    path = tmp_path / "long.flac"
    soundfile.write(path, np.stack([waveform, waveform], axis=1), 48000)
    np.testing.assert_allclose(read_audio(path, max_seconds=99), resample_waveform(waveform, 48000), atol=1e-4)

    prediction = predictor.predict(path)
    assert [int(segment["end"]) for segment in prediction["segments"]] == [*range(5, 90, 6), 96]
    segment_words = [word for segment in prediction["segments"] for word in segment["text"].split()]
    assert segment_words
    assert prediction["text"].split() == segment_words


def test_array_of_any_dtype_and_channel_layout_equals_its_file(tmp_path, predictor, encoder_inputs):
    path = tmp_path / "noise.wav"
    write_audio(path, generate_white_noise(1))
    waveform = read_audio(path)
    expected = predictor.predict(path) | {"file": None}
    pcm_samples = (waveform * 32768).astype(np.int16)
    stereo = np.stack([waveform, waveform])
    for array in (waveform, waveform.astype(np.float64), pcm_samples, stereo, stereo.T, torch.tensor(waveform)):
        assert predictor.predict(array) == expected
        np.testing.assert_array_equal(encoder_inputs[-1], waveform)


def test_array_is_resampled_from_its_sample_rate(predictor, encoder_inputs):
    predictor.predict(generate_white_noise(1), sample_rate=8000)
    assert len(encoder_inputs[-1]) == 32000


def test_list_of_waveforms_is_rejected_by_predict(predictor):
    with pytest.raises(UserError, match="predict_many"):
        predictor.predict([generate_white_noise(1)] * 2)


def test_three_dimensional_array_is_rejected(predictor):
    with pytest.raises(UserError, match="is not audio"):
        predictor.predict(np.zeros((2, 2, 2)))


def test_file_name_over_length_limit_gets_error_entry(predictor):
    assert "error" in next(predictor.predict_many(["x" * 300]))


def test_predictions_keep_input_order_and_invalid_input_affects_no_other(tmp_path, predictor):
    paths = [tmp_path / f"{seconds}.wav" for seconds in (1, 31, 3, 2)]
    for path in paths:
        write_audio(path, generate_white_noise(int(path.stem)))
    predictions = list(predictor.predict_many(paths))
    error_entry = predictions.pop(1)
    assert error_entry.keys() == {"file", "error"}
    assert "limit is 30 s" in error_entry["error"]
    assert predictions == [predictor.predict(path) for path in paths if path.stem != "31"]

    empty_directory = tmp_path / "empty"
    empty_directory.mkdir()
    predictions = list(predictor.predict_many([tmp_path, generate_white_noise(1), empty_directory]))
    assert [prediction["file"] for prediction in predictions] == [*map(str, sorted(paths)), None, str(empty_directory)]
    assert ["error" in prediction for prediction in predictions] == [False, False, False, True, False, True]


def build_conditioned_predictor(encoders, is_transcriber):
    model, tokenizer = build_untrained_model(encoders / "whisper")
    model.frontend.spec = model.frontend.spec.model_copy(update={"conditioner": WaveformConditioner()})
    if is_transcriber:
        tokenizer = PhoneTokenizer(symbols=list(map(str, range(len(tokenizer) - 1))))
    return build_predictor(ModelBundle(model, tokenizer), tokens_a_frame=0, precision="fp32")


def generate_bursts(count):
    return np.tile(np.hanning(4000).astype(np.float32), count) * generate_white_noise(count / 4)


@pytest.mark.parametrize("is_transcriber", [False, True])
def test_gain_offset_and_40_seconds_of_silence_change_no_prediction(encoders, is_transcriber):
    predictor = build_conditioned_predictor(encoders, is_transcriber)
    waveform = generate_bursts(4)
    expected = predictor.predict(waveform)
    expected["confidence"] = pytest.approx(expected["confidence"], abs=2e-4)
    assert predictor.predict(np.pad(0.01 * waveform, 20 * 16000) + 0.2) == expected


def test_command_with_over_30_seconds_of_sound_is_rejected(encoders):
    with pytest.raises(UserError, match=r"lasts 32\.5 s and has no command.*the limit is 30 s"):
        build_conditioned_predictor(encoders, is_transcriber=False).predict(generate_bursts(130))


def test_transcriber_gives_no_words_for_silence_and_hiss(encoders):
    predictor = build_conditioned_predictor(encoders, is_transcriber=True)
    *silent, sound = predictor.predict_many([np.zeros(16000), generate_white_noise(2), generate_bursts(4)])
    assert sound["text"]
    assert [(prediction["text"], prediction["confidence"] < 0.05) for prediction in silent] == [("", True)] * 2


def test_transcriber_without_conditioner_gives_no_words_for_silence_and_faint_hiss(encoders):
    model, tokenizer = build_untrained_model(encoders / "whisper")
    tokenizer = PhoneTokenizer(symbols=list(map(str, range(len(tokenizer) - 1))))
    predictor = build_predictor(ModelBundle(model, tokenizer), tokens_a_frame=0)
    waveforms = [np.zeros(16000), 0.1 * generate_white_noise(2), 0.01 * generate_bursts(4)]
    assert [bool(prediction["text"]) for prediction in predictor.predict_many(waveforms)] == [False, False, True]


def test_cues_of_a_long_recording_have_its_times(encoders):
    predictor = build_conditioned_predictor(encoders, is_transcriber=True)
    [prediction] = predictor.predict_many([np.pad(generate_bursts(20), 7 * 16000)], with_cues=True)
    cues = prediction["cues"]
    assert (cues[0]["start"], cues[-1]["end"]) == pytest.approx((7, 12), abs=0.1)
    assert [word for cue in cues for word in cue["text"].split()] == prediction["text"].split()


def test_segment_times_include_the_trimmed_silence(encoders):
    waveform = np.pad(generate_bursts(20), 7 * 16000) + 0.3
    segments = build_conditioned_predictor(encoders, is_transcriber=True).predict(waveform)["segments"]
    assert (segments[0]["start"], segments[-1]["end"]) == pytest.approx((7, 12), abs=0.05)


def test_faint_sounds_between_segments_are_not_transcribed(encoders):
    pause = np.zeros(3 * 16000, np.float32)
    faint = np.concatenate([1e-3 * generate_bursts(4), 1e-5 * generate_bursts(4)])
    waveform = np.concatenate([generate_bursts(4), pause, faint, pause, generate_bursts(4)])
    segments = build_conditioned_predictor(encoders, is_transcriber=True).predict(waveform)["segments"]
    assert len(segments) >= 2
    assert not [segment for segment in segments if segment["start"] < 4.5 < segment["end"]]
