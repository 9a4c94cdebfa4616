"""Scoring of TRN, STM and CTM files, against NIST's published outputs and its programs."""

import random
from pathlib import Path

import jiwer
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.scoring.sctk import HUB5_GLM_PATH, get_counts, parse_sctk_counts, requires_sctk, run_hubscr, run_score_wer
from voxrepro import UserError

SENTENCES = st.lists(st.sampled_from(["a", "bb", "abc"]), min_size=1, max_size=9).map(" ".join)
# Most of these are rewritten by the Hub5 GLM, or are notation for sclite.
PLAIN_WORDS = "it's it is i'm i am uh um uh-huh alright well-known known the that".split()  # noqa: SIM905
MARKED_WORDS = ["(%hesitation)", "(th-)", "th-", "-own", "(-own)", "(it is)", "{ it / that / @ }", "{ i am / i'm }"]


def score_texts(directory, reference, hypothesis, *options, suffixes=("trn", "trn")):
    reference_path = directory / f"ref.{suffixes[0]}"
    hypothesis_path = directory / f"hyp.{suffixes[1]}"
    reference_path.write_text(reference)
    hypothesis_path.write_text(hypothesis)
    return run_score_wer(reference_path, hypothesis_path, *options)


def generate_random_calls(segment_count):
    """Return an STM and a CTM with one Switchboard call and one CallHome call."""
    generator = random.Random(0)
    stm_lines = [';; CATEGORY "0" "" ""\n;; LABEL "O" "Overall" "All"\n']
    ctm_lines = []
    for index in range(segment_count):
        recording = "sw_1" if 2 * index < segment_count else "en_1"
        channel = "AB"[index % 2]
        start = 5 * index
        reference = generator.choices(PLAIN_WORDS * 2 + MARKED_WORDS, k=generator.randrange(12))
        stm_lines.append(
            f"{recording} {channel} {recording}_{channel} {start}.00 {start + 4}.00 <O> {' '.join(reference)}\n"
        )
        hypothesis = []
        for word in reference:
            is_correct = word in PLAIN_WORDS and generator.random() < 0.7
            repeat_count = generator.choice([0, 1, 1, 1, 1, 2])
            hypothesis += [word if is_correct else generator.choice([*PLAIN_WORDS, "th-"])] * repeat_count
        for position, word in enumerate(hypothesis):
            ctm_lines.append(f"{recording} {channel} {start + 0.3 * position:.2f} 0.25 {word}\n")
    return "".join(stm_lines), "".join(ctm_lines)


@pytest.mark.parametrize(
    ("arguments", "expected_path"),
    [
        ("sclite/csrnab.ref sclite/csrnab.hyp", "sclite/expected/test1.raw"),
        ("sclite/lvc_ref.stm sclite/lvc_hyp.ctm", "sclite/expected/test3.raw"),
        ("sclite/lvc_refe.stm sclite/lvc_hyp.ctm", "sclite/expected/test3a.raw"),
        ("hubscr/lvc_refe.stm.filt hubscr/lvc_hyp.ctm.filt --lenient", "hubscr/lvc_hyp.ctm.filt.raw"),
        ("hubscr/lvc_refe.stm hubscr/lvc_hyp.ctm --glm hubscr/example.glm", "hubscr/lvc_hyp.ctm.filt.raw"),
    ],
)
def test_counts_match_nist_published_outputs(shared_data, monkeypatch, arguments, expected_path):
    monkeypatch.chdir(shared_data / "nist-scoring")
    assert get_counts(run_score_wer(*arguments.split())) == parse_sctk_counts(Path(expected_path))


def test_counts_with_hub5_glm_match_recorded_hubscr_output(shared_data):
    directory = shared_data / "nist-scoring/hubscr"
    metrics = run_score_wer(directory / "lvc_refe.stm", directory / "lvc_hyp.ctm", "--glm", shared_data / HUB5_GLM_PATH)
    assert get_counts(metrics) == [1677, 515, 207, 195]


@requires_sctk
def test_counts_of_random_calls_match_hubscr(tmp_path, shared_data):
    glm_path = shared_data / HUB5_GLM_PATH
    metrics = score_texts(tmp_path, *generate_random_calls(2400), "--glm", glm_path, suffixes=("stm", "ctm"))
    assert get_counts(metrics) == run_hubscr(tmp_path, glm_path)
    subset_wers = [metrics["wer_swbd"], metrics["wer_callhome"]]
    assert min(subset_wers) < metrics["wer"] < max(subset_wers)


@given(SENTENCES, SENTENCES)
def test_cer_of_plain_text_matches_jiwer_and_wer_is_never_lower(tmp_path_factory, reference, hypothesis):
    metrics = score_texts(tmp_path_factory.getbasetemp(), f"{reference} (x)", f"{hypothesis.upper()} (X)")
    assert metrics["cer"] == pytest.approx(100 * jiwer.cer(reference, hypothesis), abs=1e-3)
    assert metrics["wer"] >= round(100 * jiwer.wer(reference, hypothesis), 3)
    assert metrics["insertions"] - metrics["deletions"] == len(hypothesis.split()) - len(reference.split())


def test_utterance_without_hypothesis_counts_as_deletions(tmp_path):
    assert get_counts(score_texts(tmp_path, "a b (1)\nc d e (2)\n", "a b (1)\n")) == [5, 0, 3, 0]


def test_channel_without_hypothesis_counts_as_deletions_and_logs_a_warning(tmp_path, caplog):
    stm = "f A s 0 1 a\nf B t 0 1 b c\n"
    ctm = "f A 0.1 0.2 a 0.9 lex s\n"
    assert get_counts(score_texts(tmp_path, stm, ctm, suffixes=("stm", "ctm"))) == [3, 0, 2, 0]
    assert "has no hypothesis for 1 of the 2 entries" in caplog.text
    assert "the file and channel 'f b'" in caplog.text


def test_boundary_word_and_non_ascii_case_are_scored_as_in_sclite(tmp_path):
    stm = "f A s 0 1.1 a\nf A s 1.1 9 maße\n"
    ctm = "f A 1.0 0.2 A\nf A 2 1 masse\n"
    assert get_counts(score_texts(tmp_path, stm, ctm, suffixes=("stm", "ctm"))) == [2, 1, 0, 0]


def test_glm_applies_to_trn_files_and_rejects_unbalanced_parentheses(tmp_path):
    glm_path = tmp_path / "rules.glm"
    glm_path.write_text("OK => OKAY / [ ] __ [ ]\n")
    metrics = score_texts(tmp_path, "ok book-end (uh) (1)", "okay book end (1)", "--glm", glm_path)
    assert get_counts(metrics) == [4, 0, 0, 0]
    with pytest.raises(UserError, match=r"ref\.trn, line 1: its parentheses"):
        score_texts(tmp_path, "i ((yeah) go (1)", "i go (1)", "--glm", glm_path)


@pytest.mark.parametrize(
    ("reference", "hypothesis", "message"),
    [
        ("", "", "contains no transcripts"),
        ("(1)", "a (1)", "no words to score"),
        ("a (1)\nb (1)", "", "line 2: duplicate utterance id '1'"),
        ("a (1)", "a (2)", "has the utterance '2'"),
        ("a (1)", "f A 0 1 a", "hyp.txt, line 1 does not end in an utterance id"),
        ("a { b / c (1)", "", r"line 1: a \{ has no matching \}"),
        pytest.param("a " * 2001 + "(1)", "", "2001 words, which exceeds the limit of 2000", id="too_many_words"),
        ("f A s 0,5 1 a", "", "ref.txt, line 1: expected two times in seconds, got '0,5 1'"),
        ("f A s 0 1 a", "a (1)", "has 2 fields, expected at least 5. A CTM line is"),
        ("f A s 0 1 a", "f A 0 1 two words", "line 1 has more than one word"),
        ("f A s 0 1 a", "f 1 0 1 a", "has the file and channel 'f 1'"),
        ("f A s 0 1 a", "f A * * <ALT_BEGIN>\nf A 0 1 a", "line 1: this alternation has no <ALT_END>"),
    ],
)
def test_malformed_file_raises_user_error(tmp_path, reference, hypothesis, message):
    with pytest.raises(UserError, match=message):
        score_texts(tmp_path, reference, hypothesis, suffixes=("txt", "txt"))
