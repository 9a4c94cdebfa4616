"""`predict` on recordings of several commands, and of one command with a hesitation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.utils.audio import generate_white_noise
from tests.utils.spoken_orders import MarkerRecognizer, build_marker_predictor, list_fillers, synthesize_script
from voxrepro import UserError
from voxrepro.runtime.calibration import Calibration
from voxrepro.runtime.predictor import Predictor
from voxrepro.runtime.segmenters import summarize_commands

ORDERS = {
    "bring me another small latte": "small latte",
    "bring me large mocha milk": "large mocha milk",
    "me another warm latte honey": "latte honey",
}


@settings(max_examples=8)
@given(st.lists(st.tuples(st.sampled_from(list(ORDERS)), st.floats(0.5, 6)), min_size=2, max_size=12))
def test_each_command_gets_a_segment_with_its_times(orders_and_pauses):
    waveform, times = synthesize_script(1, *(item for pair in orders_and_pauses for item in pair))
    prediction = build_marker_predictor().predict(waveform)
    segments = prediction.pop("segments")
    assert prediction == {"file": None, "intent": "", "entities": [], "confidence": 0}
    assert list_fillers(segments) == [ORDERS[order] for order, _ in orders_and_pauses]
    np.testing.assert_allclose([(segment["start"], segment["end"]) for segment in segments], times, atol=0.25)


@pytest.mark.parametrize("order_count", [2, 3])
def test_commands_without_a_pause_are_separated(order_count):
    waveform, _ = synthesize_script(1, *list(ORDERS)[:order_count], 1)
    assert list_fillers(build_marker_predictor().predict(waveform)["segments"]) == list(ORDERS.values())[:order_count]


@pytest.mark.parametrize("pause_seconds", [0, 0.6, 1.5])
@pytest.mark.parametrize("word_index", range(1, 9))
def test_hesitation_does_not_split_a_command(word_index, pause_seconds):
    words = ["hello", "bring", "me", "another", "large", "warm", "mocha", "warm", "milk"]
    waveform, _ = synthesize_script(1, " ".join(words[:word_index]), pause_seconds, " ".join(words[word_index:]), 1)
    prediction = build_marker_predictor().predict(waveform)
    assert list_fillers([prediction]) == ["large mocha milk"]
    assert "segments" not in prediction


def test_command_that_a_long_hesitation_splits_keeps_its_slots_at_a_low_confidence():
    waveform, _ = synthesize_script(1, "bring me large", 4.5, "warm mocha milk", 1)
    prediction = build_marker_predictor().predict(waveform)
    assert (prediction["intent"], list_fillers([prediction])) == ("order", ["large mocha milk"])
    assert prediction["confidence"] < 0.5
    assert list_fillers(prediction["segments"]) == ["large tea", "mocha milk"]


def build_fields(drink, confidence):
    entities = [{"type": "drink", "filler": drink, "confidence": confidence}]
    fields = {"intent": "order", "entities": entities, "transcript": drink}
    fields |= {"confidence": confidence, "intent_confidence": confidence}
    return fields | {"alternatives": [fields]}


@pytest.mark.parametrize(
    ("drink", "other_confidence", "expected_confidence"), [("latte", 0.3, 0.9), ("tea", 0.3, 0.4), ("latte", 0.6, 0.4)]
)
def test_recording_is_confident_only_if_it_equals_its_one_probable_segment(
    drink, other_confidence, expected_confidence
):
    segments = [build_fields("latte", 0.99), build_fields("mocha", other_confidence)]
    assert summarize_commands(segments, build_fields(drink, 0.9)) == build_fields(drink, expected_confidence)


@pytest.mark.parametrize("whole", [None, build_fields("latte", 0.9)])
def test_recording_of_several_commands_has_the_keys_of_one_command(whole):
    assert summarize_commands([build_fields("latte", 0.99), build_fields("mocha", 0.95)], whole) == {
        "intent": "",
        "entities": [],
        "transcript": "latte mocha",
        "confidence": 0,
        "intent_confidence": 0,
        "alternatives": [],
    }


def test_fragment_between_two_pauses_joins_the_command_that_it_improves():
    waveform, _ = synthesize_script(1, "bring me small latte", 0.6, "bring me large", 0.6, "warm mocha", 1)
    assert list_fillers(build_marker_predictor().predict(waveform)["segments"]) == ["small latte", "large mocha"]


def test_gain_does_not_change_the_segments():
    waveform, _ = synthesize_script(1, "bring me small latte", 0.6, "bring me large mocha", 1)
    predictor = build_marker_predictor()
    assert len(predictor.predict(waveform)["segments"]) == 2
    assert predictor.predict(waveform / 512) == predictor.predict(waveform)


def test_short_confident_command_is_decoded_once():
    recognizer = MarkerRecognizer(is_transcriber=False)
    waveform, _ = synthesize_script(0.2, "bring me another small warm latte", 0.2)
    Predictor(recognizer, Calibration()).predict(waveform)
    assert recognizer.decoded_seconds == len(waveform) / 16000


def test_long_recording_gives_its_one_command_and_is_rejected_without_any():
    waveform, _ = synthesize_script(40, "bring me small latte", 5)
    noise = 0.01 * generate_white_noise(len(waveform) / 16000)
    prediction = build_marker_predictor().predict(waveform + noise)
    assert (list_fillers([prediction]), prediction["confidence"]) == (["small latte"], 0.99)
    with pytest.raises(UserError, match="has no command"):
        build_marker_predictor().predict(noise)
