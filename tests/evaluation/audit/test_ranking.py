"""The ranking of labels."""

import random
from dataclasses import replace
from itertools import product

import pytest

from benchmarks.audit import CORRUPTIONS, sample_corruptions
from voxrepro.corpora.slurp import read_splits
from voxrepro.data.audit_evidence import Evidence
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.evaluation.audit.ranking import rank_labels
from voxrepro.scoring.slu_task import SLUTask
from voxrepro.scoring.transcript_task import TranscriptTask

VERBS = {"order": ["bring", "order"], "cancel": ["cancel", "drop"], "price": ["price", "cost"]}


def build_orders():
    choices = product(["please", "now", "ok", "hey"], ["small", "large", "huge"], ["tea", "latte", "mocha"])
    return {
        text: Utterance(text, text=text, intent=intent, entities=(Entity("size", size), Entity("drink", drink)))
        for opener, size, drink in choices
        for intent, verbs in VERBS.items()
        for text in (f"{opener} {verb} the {size} {drink}" for verb in verbs)
    }


def rank_orders(orders, acoustic_evidence=None):
    utterances = list(orders.values())
    splits = {"train": utterances[1::2], "test": utterances[::2]}
    return rank_labels(splits, "semantics", SLUTask(), acoustic_evidence or {})


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"intent": "price"}, ("intent", "price", "order")),
        ({"entities": (Entity("size", "huge"),)}, ("slots", "[size : huge]", "[size : huge] [drink : tea]")),
        (
            {"entities": (Entity("size", "huge"), Entity("size", "tea"))},
            ("slots", "[size : huge] [size : tea]", "[size : huge] [drink : tea]"),
        ),
    ],
)
@pytest.mark.parametrize(
    ("text", "split"), [("ok bring the huge tea", "test"), ("ok order the huge tea", "train")], ids=["test", "train"]
)
def test_wrong_label_is_the_only_suspect_and_gets_the_right_proposal(changes, expected, text, split):
    orders = build_orders()
    orders[text] = replace(orders[text], **changes)
    first, *others = rank_orders(orders)
    assert (first.id, first.split, first.kind, first.label, first.proposed) == (text, split, *expected)
    assert len(others) == len(orders) - 1
    assert not any(finding.is_suspect for finding in others)


def test_near_duplicate_name_and_sentence_with_two_intents_are_named():
    orders = build_orders()
    renamed_ids = {text for text in orders if "drop" in text and "tea" not in text}  # enough for a model to learn
    orders |= {text: replace(orders[text], intent="Cancel") for text in renamed_ids}
    orders["copy"] = replace(orders["ok cost the huge tea"], id="copy", intent="order")
    findings = {finding.id: finding for finding in rank_orders(orders)}
    assert set(list(findings)[: len(renamed_ids) + 1]) == {*renamed_ids, "copy"}
    renamed = findings["ok drop the huge latte"]
    assert (renamed.proposed, renamed.notes) == ("cancel", ["The intent 'Cancel' resembles 'cancel'."])
    assert findings["copy"].proposed == "price"
    assert "several intents" in findings["copy"].notes[0]
    assert findings["ok cost the huge tea"].notes == findings["copy"].notes


def test_recording_is_blamed_only_if_the_transcript_supports_the_label():
    orders = build_orders()
    mislabeled = orders["ok cost the huge tea"]
    orders[mislabeled.id] = replace(mislabeled, intent="order")
    evidence = Evidence(Semantics("price", (Entity("size", "small"),)), 20.0)
    first, second, *_ = rank_orders(orders, {mislabeled.id: evidence, "ok drop the huge tea": evidence})
    assert (first.id, first.notes) == (mislabeled.id, [])
    assert (second.id, second.notes) == ("ok drop the huge tea", ["The audio does not seem to match its transcript."])


def test_transcripts_are_ranked_by_evidence_that_scoring_does_not_ignore():
    utterances = [Utterance(name, text="Call me at four.") for name in ("case", "swapped", "undecoded", "word")]
    evidence = {
        "case": Evidence("call me at four", 9.0),
        "swapped": Evidence("stop", 15.0),
        "word": Evidence("Call me at five.", 40.0),
    }
    findings = rank_labels({"train": utterances}, "text", TranscriptTask(), evidence)
    assert [(finding.id, finding.score > 0, finding.proposed, len(finding.notes)) for finding in findings] == [
        ("swapped", True, "stop", 1),
        ("word", True, "Call me at five.", 0),
        ("case", False, "Call me at four.", 0),
        ("undecoded", False, "Call me at four.", 0),
    ]


@pytest.mark.parametrize("texts", [["hi"], ["hi", "yo"], ["", ""], ["好", "", "👍"]])
def test_corpus_too_small_for_the_folds_is_ranked(texts):
    utterances = [Utterance(text or str(index), text=text, intent=str(index)) for index, text in enumerate(texts)]
    findings = rank_labels({"train": utterances}, "semantics", SLUTask(), {})
    assert len(findings) == len(texts)
    assert all(0 <= finding.score < 2 for finding in findings)


def test_random_intents_in_real_sentences_are_found(shared_data):
    utterances = read_splits(shared_data / "slurp", "text")["valid"]
    corrupted = sample_corruptions({"train": utterances}, CORRUPTIONS["intent"], random.Random(0))
    splits = {"train": [corrupted.get(utterance.id, utterance) for utterance in utterances]}
    top_findings = rank_labels(splits, "semantics", SLUTask(), {})[: len(corrupted)]
    assert sum(finding.id in corrupted for finding in top_findings) > 0.65 * len(corrupted)
