"""Reading and writing the files of SLURP's evaluation script."""

import json

import pytest

from voxrepro import UserError
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.scoring.predictions import write_predictions
from voxrepro.scoring.slu import compute_slu_metrics
from voxrepro.scoring.slurp_files import read_frame_pairs

PREDICTION_LINE = '{"file": "a", "scenario": "iot", "action": "on", "entities": []}\n'


@pytest.fixture(name="gold_path")
def write_gold_file(tmp_path):
    record = {"slurp_id": 7, "scenario": "iot", "action": "hue_on", "tokens": [{"surface": "Hall"}]}
    record |= {"entities": [{"type": "room", "span": [0]}], "recordings": [{"file": "a"}, {"file": "b"}]}
    (tmp_path / "gold.jsonl").write_text(json.dumps(record))
    return tmp_path / "gold.jsonl"


@pytest.fixture(name="predictions_path")
def write_predictions_file(tmp_path):
    """A correct prediction for the recording a, and none for b."""
    path = tmp_path / "predictions.jsonl"
    write_predictions(path, "file", [("a", Semantics("iot_hue_on", (Entity("room", "hall"),)), {})])
    return path


def test_written_predictions_have_the_official_fields(predictions_path):
    expected = {"file": "a", "scenario": "iot", "action": "hue_on", "entities": [{"type": "room", "filler": "hall"}]}
    assert expected.items() <= json.loads(predictions_path.read_text()).items()


@pytest.mark.parametrize(("skip_missing", "intent_accuracy", "slu_f1"), [(False, 50, 66.667), (True, 100, 100)])
def test_missing_prediction_is_an_error_unless_skipped(
    gold_path, predictions_path, skip_missing, intent_accuracy, slu_f1
):
    metrics = compute_slu_metrics(read_frame_pairs(gold_path, predictions_path, skip_missing))
    assert metrics["intent_accuracy"] == intent_accuracy
    assert round(metrics["slu_f1"], 3) == slu_f1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\n", "is empty"),
        (PREDICTION_LINE * 2, "line 2: duplicate prediction for file='a'"),
        (PREDICTION_LINE + PREDICTION_LINE[:20], "line 2: Invalid JSON"),
        (PREDICTION_LINE.replace('"action": "on", ', ""), "line 1: 'action' is missing"),
        (PREDICTION_LINE.replace('"file"', '"path"'), "needs a 'file'"),
        (PREDICTION_LINE.replace('"a"', '"z"'), "Pass the gold file of the decoded split"),
    ],
)
def test_invalid_predictions_raise_user_error(tmp_path, gold_path, text, message):
    (tmp_path / "predictions.jsonl").write_text(text)
    with pytest.raises(UserError, match=message):
        read_frame_pairs(gold_path, tmp_path / "predictions.jsonl")


def test_duplicate_gold_id_is_named(gold_path, predictions_path):
    gold_path.write_text(f"{gold_path.read_text()}\n" * 2)
    with pytest.raises(UserError, match="line 2: duplicate gold row for file='a'"):
        read_frame_pairs(gold_path, predictions_path)


def test_predictions_have_reference_and_offsets_in_unescaped_text(tmp_path, gold_path):
    path = tmp_path / "predictions.jsonl"
    prediction = Semantics("iot_hue_on", (Entity("room", "hall", 0, 4),))
    write_predictions(
        path, "slurp_id", [("7", prediction, {})], {"7": Semantics("iot_off", (Entity("room", "Küche"),))}
    )
    assert '"reference": {"intent": "iot_off", "entities": [{"type": "room", "filler": "Küche"}]}' in path.read_text()
    assert json.loads(path.read_text())["entities"] == [{"type": "room", "filler": "hall", "start": 0, "end": 4}]
    assert compute_slu_metrics(read_frame_pairs(gold_path, path))["exact_match"] == 100
