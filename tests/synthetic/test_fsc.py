"""The generated Fluent Speech Commands sample."""

import csv

from voxrepro.corpora.fsc import read_splits
from voxrepro.synthetic import fsc, generate_sample


def test_sample_has_the_real_header_and_intents_and_speaker_disjoint_splits(tmp_path, shared_data, monkeypatch):
    # One recording of each phrase already covers every intent and every voice.
    monkeypatch.setattr(fsc, "_RECORDINGS_PER_PHRASE", dict.fromkeys(fsc._RECORDINGS_PER_PHRASE, 1))
    generate_sample("fsc", tmp_path)
    assert (tmp_path / "data/test_data.csv").read_text().startswith((shared_data / "fsc-format/header.csv").read_text())

    _, *intent_rows = csv.reader((shared_data / "fsc-format/intents.csv").read_text().splitlines())
    expected_intents = {"_".join(row[:3]) for row in intent_rows}
    splits = read_splits(tmp_path)
    for split in ("train", "valid", "test"):
        assert {utterance.intent for utterance in splits[split]} == expected_intents

    training_speakers = {utterance.speaker for utterance in splits["train"]}
    assert not training_speakers & {utterance.speaker for utterance in splits["valid"] + splits["test"]}
