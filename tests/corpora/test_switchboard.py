"""Loading Switchboard, eval2000 and Fisher from the LDC releases."""

import hashlib
import json
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from typer.testing import CliRunner

from tests.utils.audio import generate_sine_wave, generate_white_noise
from tests.utils.corpus_fixtures import write_switchboard_fixture
from voxrepro import UserError
from voxrepro.cli.commands import app
from voxrepro.corpora import fetch
from voxrepro.corpora.check import check_corpus
from voxrepro.corpora.switchboard import read_extra_files, read_splits
from voxrepro.corpora.switchboard.transcripts import build_text_cleaner
from voxrepro.data.audio import resample_waveform
from voxrepro.data.prepared_corpus import LM_TEXT_FILE
from voxrepro.nn.frontends.fbank import FbankConfig
from voxrepro.synthetic import generate_sample

LEXICON = (
    "IBM ay b iy eh m\nIBM's ay b iy eh m z\nVCRs v iy s iy aa r z\nUS y uw eh s\nus ah s\nNASA n ae s ax\nI's ay z"
)
RELEASES = ["LDC97S62", "LDC2002S09", "LDC2002T43"]


@pytest.fixture(autouse=True)
def use_temporary_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("VOXREPRO_CACHE", str(tmp_path / "cache"))


@pytest.mark.parametrize(
    ("transcript", "expected"),
    [
        (
            "[silence] <b_aside> Texas <e_aside> [noise] [laughter] [vocalized-noise]",
            "texas [noise] [laughter] [vocalized-noise]",
        ),
        ("[laughter-story] [it'n/isn't] -[an]y ab[solute]- {yuppiedom} them_1", "story it'n -y ab- yuppiedom them"),
        (
            "-[th]e[y]- [laughter-ab[solute]-] [laughter-[it'n/isn't]] [ex[plic]-/ex[plain]-] uh-huh",
            "-e- ab- it'n ex- uh-huh",
        ),
        ("ab[solute] [an]y them_1's ex[specially]-/especially]", "ab- -y them's ex-"),
        ("ammu[n]it- ammu[n]it[ion]- [laughter-ammu[n]it-] [-can]sego", "ammu-it- ammu-it- ammu-it- -sego"),
        ("IBM IBM's VCRs [laughter-IBM] ibm NASA US us I's", "i b m i b m's v c r's i b m i b m nasa u s us i's"),
    ],
)
def test_markup_is_removed_and_acronyms_are_spelled_out(transcript, expected):
    assert build_text_cleaner(LEXICON)(transcript) == expected


def test_symbols_and_digits_in_acronyms_are_spelled_out():
    assert build_text_cleaner("")("AT&T's 401K V8 747") == "a t and t's four oh one k v eight 747"


def test_each_utterance_has_the_channel_and_time_span_of_its_segment(tmp_path):
    splits = read_splits(write_switchboard_fixture(tmp_path))
    assert [(utterance.id, utterance.text, utterance.speaker) for utterance in splits["valid"]] == [
        ("sw2001A-ms98-a-0002", "i b m [noise] th-", "sw2001A"),
        ("sw2001B-ms98-a-0001", "yeah", "sw2001B"),
    ]
    assert [(utterance.text.split(), utterance.subsets) for utterance in splits["test"]] == [
        (["OKAY", "(UH)", "YEAH"], ("callhome",)),
        (["I", "B", "M", "(TH-)", "THEY"], ("swbd",)),
    ]
    waveforms = [utterance.read_waveform(tmp_path) for utterance in splits["valid"] + splits["test"]]
    assert [len(waveform) / 16000 for waveform in waveforms] == [0.75, 0.75, 0.8, 1]
    assert [np.abs(np.fft.rfft(waveform, 16000)).argmax() for waveform in waveforms] == [300, 2000, 300, 2000]


def test_fisher_transcripts_are_normalized_for_the_language_model(tmp_path):
    assert read_extra_files(write_switchboard_fixture(tmp_path))[LM_TEXT_FILE] == "the f b i's [laughter] car\n"


def test_one_percent_of_calls_is_held_out_and_duplicate_texts_are_capped_at_300(tmp_path):
    splits = read_splits(write_switchboard_fixture(tmp_path, call_count=400))
    calls = {split: {utterance.audio for utterance in utterances} for split, utterances in splits.items()}
    assert len(calls["valid"]) == 4
    assert calls["valid"].isdisjoint(calls["train"])
    assert set(Counter(utterance.text for utterance in splits["train"]).values()) == {300}
    assert max(utterance.speaker for utterance in splits["train"]) > "sw2395"  # the 300 span all calls


@pytest.mark.parametrize("release", RELEASES)
def test_check_names_the_missing_release(tmp_path, release):
    shutil.rmtree(write_switchboard_fixture(tmp_path) / release)
    report = check_corpus(tmp_path)
    assert report["format"] == "switchboard"
    assert report["usable"] is False
    assert [name for name in RELEASES if name in report["problems"][0]] == [release]


def test_check_reports_a_missing_recording(tmp_path):
    next(write_switchboard_fixture(tmp_path).rglob("sw02002.sph")).unlink()
    assert "train: sw02002.sph is not a file" in " ".join(check_corpus(tmp_path)["problems"])


@pytest.mark.parametrize(
    ("pattern", "line"), [("sw2003A*.text", "sw2003A-1 soon"), ("*.stm", "sw_4390 A x 1 2 { A / B")]
)
def test_malformed_transcript_error_names_the_file_and_line(tmp_path, pattern, line):
    path = next(write_switchboard_fixture(tmp_path).rglob(pattern))
    path.write_text(line)
    with pytest.raises(UserError, match=rf"{path.name}, line 1"):
        read_splits(tmp_path)


def test_transcripts_are_downloaded_to_the_cache_only_if_missing(tmp_path, server, monkeypatch):
    complete_corpus = write_switchboard_fixture(tmp_path / "complete")
    incomplete_corpus = write_switchboard_fixture(tmp_path / "incomplete", has_transcripts=False)
    archive_path = Path(shutil.make_archive(tmp_path / "words", "gztar", complete_corpus, "swb_ms98_transcriptions"))
    body = archive_path.read_bytes()
    server.files["words.tar.gz"] = body
    [entry] = yaml.safe_load(fetch.CATALOG_PATH.read_text())["switchboard"]
    entry |= {
        "url": server.get_url("words.tar.gz"),
        "size": len(body),
        "checksum": f"md5:{hashlib.md5(body).hexdigest()}",
    }
    catalog_path = tmp_path / "downloads.yaml"
    catalog_path.write_text(yaml.safe_dump({"switchboard": [entry]}))
    monkeypatch.setattr(fetch, "CATALOG_PATH", catalog_path)
    original_paths = sorted(incomplete_corpus.rglob("*"))

    complete_report = check_corpus(complete_corpus)
    assert complete_report["usable"] is True
    assert server.ranges == []
    assert check_corpus(incomplete_corpus)["splits"] == complete_report["splits"]
    assert read_splits(incomplete_corpus) == read_splits(complete_corpus)
    assert sorted(incomplete_corpus.rglob("*")) == original_paths


def test_licensed_audio_cannot_be_downloaded():
    with pytest.raises(UserError, match="LDC97S62"):
        fetch.list_downloads("switchboard", "audio")


def test_generated_sample_is_usable_and_training_covers_its_vocabulary(tmp_path):
    generate_sample("switchboard", tmp_path)
    report = json.loads(CliRunner().invoke(app, ["check", str(tmp_path), "--json"]).stdout)
    assert report["usable"] is True
    assert len(report["problems"]) == 1  # it has fewer test segments than eval2000
    splits = read_splits(tmp_path)
    train_words = {word for utterance in splits["train"] for word in utterance.text.split()}
    test_words = {word for utterance in splits["test"] for word in utterance.text.lower().split()}
    assert set(read_extra_files(tmp_path)[LM_TEXT_FILE].split()) <= train_words
    assert test_words - train_words == {"(%hesitation)", "(th-)"}


def test_filterbank_rate_is_8_khz_only_for_telephone_speech():
    wideband = generate_white_noise(0.5) + generate_sine_wave(200, 0.5)
    narrowband = resample_waveform(wideband[::2].copy(), 8000)
    assert FbankConfig().fit_sample_rate([torch.from_numpy(wideband)]).rate == 16000
    assert FbankConfig().fit_sample_rate([torch.from_numpy(narrowband)]).rate == 8000
    assert FbankConfig(rate=16000).fit_sample_rate([torch.from_numpy(narrowband)]).rate == 16000
