"""Properties that every corpus format must have."""

import os

import pytest

from tests.utils.audio import generate_white_noise
from tests.utils.corpus_fixtures import CORPUS_WRITERS, prepare_corpus, write_beep_table
from voxrepro import UserError
from voxrepro.corpora.check import check_corpus
from voxrepro.corpora.fingerprint import compute_fingerprint
from voxrepro.corpora.reading import read_corpus
from voxrepro.data.audio import write_audio


def write_audio_collection(directory):
    write_audio(directory / "hall/a.wav", generate_white_noise(0.1))
    return directory


def read_modification_times(directory):
    return {path: path.stat().st_mtime_ns for path in directory.rglob("*")}


SPEECH_WRITERS = CORPUS_WRITERS | {"table": write_beep_table}
ALL_WRITERS = SPEECH_WRITERS | {"noise": write_audio_collection, "rooms": write_audio_collection}


@pytest.mark.parametrize("format_name", ALL_WRITERS)
def test_loader_is_read_only_and_fingerprint_covers_the_recordings(tmp_path, format_name):
    directory = tmp_path / "corpus"
    corpus_path = ALL_WRITERS[format_name](directory)
    modification_times = read_modification_times(directory)
    fingerprint = compute_fingerprint(format_name, corpus_path)
    utterance = prepare_corpus(format_name, corpus_path)["train"][0]
    assert check_corpus(corpus_path, format_name)["usable"]
    assert read_modification_times(directory) == modification_times
    (directory / utterance.audio).write_text("other")
    assert compute_fingerprint(format_name, corpus_path) != fingerprint


@pytest.mark.parametrize(
    ("format_name", "old_subdirectory", "new_subdirectory"),
    [
        ("timit", "TRAIN/DR1/FCJF0", "TEST/DR1/FCJF0"),
        ("switchboard", "LDC97S62", "audio"),
        ("slurp", "slurp_real", "audio/slurp_real"),
        ("noise", "hall", "street"),
    ],
)
def test_fingerprint_depends_only_on_relative_paths(tmp_path, format_name, old_subdirectory, new_subdirectory):
    fingerprint = compute_fingerprint(format_name, ALL_WRITERS[format_name](tmp_path / "original"))
    moved_path = (tmp_path / "original").rename(tmp_path / "moved")
    assert compute_fingerprint(format_name, moved_path) == fingerprint
    os.renames(moved_path / old_subdirectory, moved_path / new_subdirectory)
    assert compute_fingerprint(format_name, moved_path) != fingerprint


@pytest.mark.parametrize("format_name", SPEECH_WRITERS)
def test_splits_are_independent_of_corpus_path_and_directory_order(tmp_path, monkeypatch, format_name):
    monkeypatch.setattr("voxrepro.corpora.preparation._MAX_UNUSABLE_FRACTION", 0.5)  # the test splits are tiny
    original_walk = os.walk

    def walk_in_reverse(*args, **kwargs):
        entries = list(original_walk(*args, **kwargs))
        return [(directory, subdirectories, names[::-1]) for directory, subdirectories, names in reversed(entries)]

    def prepare_with_damaged_test_recording(directory):
        corpus_path = SPEECH_WRITERS[format_name](directory)
        utterance = read_corpus([corpus_path], "audio", format_name=format_name)["test"][0]
        (directory / utterance.audio).write_text("not audio")
        return prepare_corpus(format_name, corpus_path)

    expected = prepare_with_damaged_test_recording(tmp_path / "first")
    assert "is damaged" in expected["test"][0].problem
    monkeypatch.setattr(os, "walk", walk_in_reverse)
    assert prepare_with_damaged_test_recording(tmp_path / "nested/second") == expected


@pytest.mark.parametrize(("format_name", "listing_pattern"), [("slurp", "test.jsonl"), ("switchboard", "*.stm")])
def test_duplicate_test_utterance_is_rejected(tmp_path, format_name, listing_pattern):
    listing_path = next(SPEECH_WRITERS[format_name](tmp_path).rglob(listing_pattern))
    listing_path.write_text(listing_path.read_text() * 2)
    with pytest.raises(UserError, match="more than once"):
        prepare_corpus(format_name, tmp_path)
