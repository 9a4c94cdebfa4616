"""`voxrepro score wer` on each format of transcripts, and on ambiguous files."""

import json
from itertools import product

import pytest

from tests.scoring.sctk import get_counts, run_score_wer
from voxrepro import UserError
from voxrepro.scoring.predictions import write_predictions

REFERENCES = {"utt1": "the kettle is on", "utt2": "", "utt3": "good night", "utt4": "the end"}
HYPOTHESES = {"utt1": "the cattle is on", "utt2": "oh", "utt3": "", "utt4": "the end"}
EXPECTED_COUNTS = [8, 1, 2, 1]
FORMATS = ["predictions", "nemo", "kaldi", "plain", "trn"]


def write_transcripts(path, file_format, transcripts):
    if file_format == "predictions":
        write_predictions(path, "id", [(f"clips/{key}.wav", text, {}) for key, text in transcripts.items()])
        return path
    format_line = {
        "nemo": lambda key, text: json.dumps({"audio_filepath": f"/data/{key}.flac", "text": text}),
        "kaldi": lambda key, text: f"{key} {text}",
        "plain": lambda key, text: text,
        "trn": lambda key, text: f"{text} ({key})",
    }[file_format]
    path.write_text("".join(format_line(*item) + "\r\n" for item in transcripts.items()), encoding="utf-8-sig")
    return path


def score_texts(directory, reference, hypothesis, *options):
    (directory / "ref").write_text(reference)
    (directory / "hyp").write_text(hypothesis)
    return run_score_wer(directory / "ref", directory / "hyp", *options)


@pytest.mark.parametrize(("reference_format", "hypothesis_format"), list(product(FORMATS, FORMATS)))
def test_counts_are_independent_of_formats(tmp_path, reference_format, hypothesis_format):
    has_ids = "plain" not in (reference_format, hypothesis_format)
    hypotheses = dict(reversed(HYPOTHESES.items())) if has_ids else HYPOTHESES
    reference_path = write_transcripts(tmp_path / "ref", reference_format, REFERENCES)
    hypothesis_path = write_transcripts(tmp_path / "hyp", hypothesis_format, hypotheses)
    assert get_counts(run_score_wer(reference_path, hypothesis_path)) == EXPECTED_COUNTS


def test_one_file_may_hold_references_and_hypotheses(tmp_path):
    predictions_path = tmp_path / "predictions.jsonl"
    write_predictions(predictions_path, "id", [(key, text, {}) for key, text in HYPOTHESES.items()], REFERENCES)
    manifest_path = tmp_path / "manifest.json"
    records = [{"audio_filepath": "a.wav", "text": REFERENCES[key], "pred_text": HYPOTHESES[key]} for key in REFERENCES]
    manifest_path.write_text("\n".join(map(json.dumps, records)))
    for path in (predictions_path, manifest_path):
        assert get_counts(run_score_wer(path)) == EXPECTED_COUNTS
        assert get_counts(run_score_wer(path, path)) == EXPECTED_COUNTS
    with pytest.raises(UserError, match="has no 'reference' or 'pred_text'"):
        run_score_wer(write_transcripts(tmp_path / "references.json", "nemo", REFERENCES))


@pytest.mark.parametrize(
    ("reference", "hypothesis"),
    [
        ("Good night, Ann.", "good night anne"),
        ("Good night, Ann. (a_1)", "good night anne (a_1)"),
        ("f A s 0 3 Good night, Ann.", "f A 0 1 good\nf A 1 1 night\nf A 2 1 anne"),
    ],
)
def test_normalize_ignores_case_and_punctuation(tmp_path, reference, hypothesis):
    metrics = score_texts(tmp_path, reference, hypothesis, "--normalize")
    assert (metrics["wer"], metrics["wer_strict"]) == (33.333, 100)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "expected_counts"),
    [
        ("call ann\nstop it\nwake me\n", "call anne\nstop it\nwake me\n\n", [6, 1, 0, 0]),
        ("1 2 3 4 5\n1 9 8 7 6\n", "1 2 3 4 5\n1 9 8 7 7\n", [10, 1, 0, 0]),
        ("84-121123-0000 GO\n84-121123-0001 DO YOU HEAR\n", "84-121123-0001 DO YOU here\n", [4, 1, 1, 0]),
        ("go on\nstop\n", "\n\n", [3, 0, 3, 0]),
        ("Hello there\n", "hello there\n", [2, 1, 0, 0]),
    ],
)
def test_first_word_is_removed_only_if_it_is_an_id(tmp_path, reference, hypothesis, expected_counts):
    assert get_counts(score_texts(tmp_path, reference, hypothesis)) == expected_counts


@pytest.mark.parametrize(
    ("reference", "hypothesis"),
    [
        ("1 red apple\n2 red pears\n", "1 red apple\n2 red bears\n"),
        ("bob red apple\nann red pears\n", "ann red bears\nbob red apple\n"),
        ("a red apple\nb red pears\n", "a red apple\nb red bears\n"),
    ],
)
def test_ambiguous_file_is_rejected_until_its_format_is_given(tmp_path, reference, hypothesis):
    with pytest.raises(UserError, match=r"ref is ambiguous.*--ref-format kaldi"):
        score_texts(tmp_path, reference, hypothesis)
    for text_format, word_count in {"kaldi": 4, "plain": 6}.items():
        options = ["--ref-format", text_format, "--hyp-format", text_format]
        assert score_texts(tmp_path, reference, hypothesis, *options)["words"] == word_count


@pytest.mark.parametrize(
    ("reference", "hypothesis", "message"),
    [
        ("go on\nstop\ngo\n", "go on\ngo\n", "has 3 transcripts and .* has 2"),
        ("u1 a\nu1 b\n", "u1 a\n", "line 2: duplicate utterance id 'u1'"),
        ("u1 a\nu2 b\n", "u1 a\nu3 b\n", "has the utterance 'u3'"),
        ("a\nb\n", '{"text": "a", "pred_text": "a"}\n{"text": "b"}\n', "line 2 has no transcript under 'pred_text'"),
        ("{ a / b } (1)", "a (1)", "alternations"),
    ],
)
def test_files_that_cannot_be_paired_are_rejected(tmp_path, reference, hypothesis, message):
    with pytest.raises(UserError, match=message):
        score_texts(tmp_path, reference, hypothesis, "--normalize")
