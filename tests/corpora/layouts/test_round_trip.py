"""The same utterances, written in each layout, are read back as the same manifest rows."""

import csv
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tests.corpora.layouts.writers import WRITERS, Clip, generate_samples, write_text
from tests.utils.presets import ROOT
from voxrepro.corpora import detect_format
from voxrepro.corpora.reading import list_corpus_files, read_corpus
from voxrepro.data.prepared_corpus import get_audio_directory
from voxrepro.utils.errors import UserError

AN4_DIRECTORY = ROOT.parent / "shared/data/an4"
SPEAKER_COUNTS = {"train": 3, "valid": 1, "test": 1}


@pytest.fixture(name="clips", scope="module")
def load_clips():
    """Return two clips of each of five speakers: AN4's, or without that corpus, noise."""
    if not AN4_DIRECTORY.is_dir():
        speakers = [
            (split, f"{split[:2]}{index}x") for split, count in SPEAKER_COUNTS.items() for index in range(count)
        ]
        return [
            Clip(f"clip{index}", split, speaker, f"number {index}", generate_samples(index, 4000 + 321 * index))
            for index, (split, speaker) in enumerate(speakers * 2)
        ]
    rows = list(csv.DictReader((AN4_DIRECTORY / "utterances.csv").read_text(encoding="utf-8").splitlines()))
    clips = []
    for split, count in SPEAKER_COUNTS.items():
        speaker_groups = groupby((row for row in rows if row["split"] == split), key=lambda row: row["speaker"])
        for row in [row for _, group in speaker_groups for row in list(group)[:2]][: 2 * count]:
            samples, _ = soundfile.read(AN4_DIRECTORY / row["audio"], dtype="int16")
            clips.append(Clip(Path(row["audio"]).stem, split, row["speaker"], row["text"], samples))
    return clips


@pytest.fixture(name="corpus", scope="module", params=WRITERS, ids=lambda writer: writer.__name__[6:])
def write_corpus(request, clips, tmp_path_factory):
    root = tmp_path_factory.mktemp("layout")
    request.param(root, clips)
    return root, *WRITERS[request.param]


def read_clips(path):
    directory = get_audio_directory(path)
    return [
        (utterance.speaker, utterance.text, np.round(utterance.read_waveform(directory) * 2**15).tolist(), split)
        for split, utterances in read_corpus([path], "audio").items()
        for utterance in utterances
    ]


def test_each_layout_gives_the_same_rows(corpus, clips, caplog):
    root, format_name, _ = corpus
    assert detect_format(root) == format_name
    expected = [(clip.speaker, clip.text, clip.samples.tolist(), clip.split) for clip in clips]
    assert sorted(read_clips(root)) == sorted(expected)
    assert caplog.messages == []


def test_one_split_is_a_corpus_of_its_own(corpus, clips, monkeypatch):
    root, format_name, train_path = corpus
    if not train_path:
        pytest.skip("one file of this layout is an ordinary table")
    monkeypatch.chdir((root / train_path).parent)
    path = Path(Path(train_path).name)
    assert detect_format(path) == format_name
    actual = sorted(read_clips(path))
    expected = sorted((clip.speaker, clip.text, clip.samples.tolist()) for clip in clips if clip.split == "train")
    assert [clip[:3] for clip in actual] == expected
    assert {clip[3] for clip in actual} == {"train", "valid", "test"}


@pytest.mark.parametrize("content", [b"", b"<html>Not found</html>\n"])
def test_a_damaged_listing_is_an_error_and_not_a_lost_split(corpus, content):
    root, format_name, _ = corpus
    if format_name == "transcript_files" or (format_name == "librispeech" and content):
        pytest.skip("any text is a transcript")
    paths = [path for path in sorted(root.rglob("*")) if path.is_file() and path.suffix not in (".flac", ".wav")]
    for path in [path for path in paths if "test" in str(path.relative_to(root))]:
        original_content = path.read_bytes()
        path.write_bytes(content)
        try:
            with pytest.raises(UserError, match=path.name):
                read_corpus([root], "audio")
        finally:
            path.write_bytes(original_content)


def test_every_listing_and_recording_is_fingerprinted(corpus):
    root, _, _ = corpus
    listed_paths = {path.resolve() for path in list_corpus_files([root])}
    files = [path for path in root.resolve().rglob("*") if path.is_file()]
    unwatched_names = {path.name for path in files if not {path, path.parent} & listed_paths}
    assert unwatched_names <= {"validated.tsv", "SPEAKERS.TXT"}


def test_files_from_macos_and_a_readme_change_nothing(corpus):
    root, _, _ = corpus
    expected = read_corpus([root], "audio")
    extra_paths = [path.with_name(f"._{path.name}") for path in root.rglob("*")] + [root / "README.txt"]
    for path in extra_paths:
        write_text(path, "\0\5\26\7")
    try:
        assert read_corpus([root], "audio") == expected
    finally:
        for path in extra_paths:
            path.unlink()
