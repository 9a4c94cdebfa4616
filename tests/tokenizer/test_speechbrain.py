"""Parsing the output strings of SpeechBrain's SLU models."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.utils.corpus_fixtures import write_fsc_fixture
from voxrepro.corpora import fsc
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.scoring.slu_task import SLUTask
from voxrepro.tokenizer.speechbrain import MALFORMED_SEMANTICS, parse_semantics

WORDS = st.text("abZ '\".,:{}é", max_size=8)


def test_fsc_output_equals_the_corpus_label(tmp_path):
    utterance = fsc.read_splits(write_fsc_fixture(tmp_path))["test"][1]
    assert parse_semantics('{"action:" "decrease"| "object": "heat"| "location": "kitchen"}') == utterance.semantics


@given(st.lists(st.tuples(WORDS, WORDS), max_size=3))
def test_slurp_target_round_trips(slots):
    entities = [{"type": slot_type, "filler": filler} for slot_type, filler in slots]
    target = str({"scenario": "iot", "action": "hue_lightdim", "entities": entities}).replace(",", "|")
    assert parse_semantics(target) == Semantics("iot_hue_lightdim", tuple(Entity(*slot) for slot in slots))


@pytest.mark.parametrize(
    "text",
    [
        "",
        '{"action:" "decrease"| "object": "heat"}',
        '{"action:" "decrease"| "object": "heat"| "location": "none"}"}',
        "{'scenario': 'alarm'| 'action': 'set'| 'entities': [{'type': 'time'| 'filler': 'six",
        "{'scenario': 'alarm'| 'action': 'set'}",
        "{'scenario': 'alarm'| 'action': 'set'| 'entities': [{'type': 'time'}]}",
        "{'scenario': 'alarm'| 'action': 'set'| 'entities': [{'type': 'time'| 'filler': 6}]}",
        "{'scenario': 'alarm'| 'action': 'set'.lower()| 'entities': []}",
        "{'scenario'| 'action'}",
        "{[]: 'alarm'}",
        pytest.param("[" * 500, id="nested"),
    ],
)
def test_malformed_output_is_recognized(text):
    assert parse_semantics(text) == MALFORMED_SEMANTICS


def test_malformed_output_scores_zero_on_every_metric():
    utterance = Utterance(id="1", text="", intent="alarm_set", entities=(Entity("time", "six"),))
    assert set(SLUTask().compute_metrics([(utterance, MALFORMED_SEMANTICS)]).values()) == {0}
