"""`voxrepro score wer` against counts recorded from NIST's SCTK, so that the tests need no SCTK and no external data.

Where SCTK is installed, each recorded value is checked against it as well. To add a case, give it any `expected`
value, and copy the counts from the failure of `test_sctk_gives_recorded_counts`.
"""

import random
from pathlib import Path

import pytest
import yaml

from tests.scoring.sctk import get_counts, parse_sctk_counts, requires_sctk, run_hubscr, run_score_wer, run_sctk_program

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "scoring"
GLM_PATH = FIXTURE_DIRECTORY / "rules.glm"
PLAIN_WORDS = ["tea", "pot", "teapot", "she", "is", "she's", "grey", "gray", "erm"]
MARKED_WORDS = ["(erm)", "(te-)", "te-", "-pot", "(tea)", "tea-pot", "{ tea / pot / @ }", "{ she is / she's }"]


def generate_random_case(mode, seed, reference_words, hypothesis_words, expected):
    """Return 300 segments from a small vocabulary, in which many alignments have equal cost."""
    generator = random.Random(seed)

    def sample_words(vocabulary):  # random() is the only method whose sequence is guaranteed across Python versions
        return [vocabulary[int(generator.random() * len(vocabulary))] for _ in range(int(generator.random() * 9))]

    stm_lines = []
    ctm_lines = []
    for start in range(0, 3000, 10):
        stm_lines.append(f"call A ann {start}.0 {start + 10}.0 {' '.join(sample_words(reference_words))}\n")
        for position, word in enumerate(sample_words(hypothesis_words)):
            ctm_lines.append(f"call A {start + position}.1 0.5 {word}\n")
    return {"mode": mode, "stm": "".join(stm_lines), "ctm": "".join(ctm_lines), "expected": expected}


CASES = yaml.safe_load((FIXTURE_DIRECTORY / "wer_cases.yaml").read_text(encoding="utf-8")) | {
    "random_ties": generate_random_case("plain", 0, PLAIN_WORDS[:4], PLAIN_WORDS[:4], [1235, 239, 536, 545]),
    "random_plain": generate_random_case("plain", 1, PLAIN_WORDS + MARKED_WORDS, PLAIN_WORDS, [1183, 493, 473, 521]),
    "random_lenient": generate_random_case(
        "lenient", 2, PLAIN_WORDS + MARKED_WORDS, [*PLAIN_WORDS, "te-"], [1194, 375, 349, 485]
    ),
    "random_hub5": generate_random_case(
        "hub5", 3, PLAIN_WORDS + MARKED_WORDS, [*PLAIN_WORDS, "te-", "hmm"], [1306, 342, 394, 645]
    ),
}
pytestmark = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def write_case(directory, case):
    """Return the paths of the reference and the hypothesis."""
    if "trn" in case:
        files = {name: f"{text} (ann_1)\n" for name, text in zip(("ref.trn", "hyp.trn"), case["trn"], strict=True)}
    else:
        files = {"ref.stm": case["stm"], "hyp.ctm": case["ctm"]}
    for name, text in files.items():
        (directory / name).write_text(text, encoding="utf-8")
    return [directory / name for name in files]


def run_sctk(directory, case):
    reference_path, hypothesis_path = write_case(directory, case)
    if case["mode"] == "hub5":
        return run_hubscr(directory, GLM_PATH)
    arguments = ["-r", reference_path.name, reference_path.suffix[1:]]
    arguments += ["-h", hypothesis_path.name, hypothesis_path.suffix[1:]]
    if case["mode"] == "lenient":
        arguments += ["-D", "-F"]
    if "trn" in case:
        arguments += ["-i", "spu_id"]
    run_sctk_program(directory, "sclite", "-o", "rsum", *arguments)
    return parse_sctk_counts(directory / f"{hypothesis_path.name}.raw")


def test_score_wer_gives_recorded_counts(tmp_path, case):
    options = {"plain": [], "lenient": ["--lenient"], "hub5": ["--glm", GLM_PATH]}[case["mode"]]
    metrics = run_score_wer(*write_case(tmp_path, case), *options)
    word_count, *error_counts = case["expected"]
    assert get_counts(metrics) == case["expected"]
    assert metrics["wer"] == pytest.approx(100 * sum(error_counts) / word_count, abs=0.001)


@requires_sctk
def test_sctk_gives_recorded_counts(tmp_path, case):
    assert run_sctk(tmp_path, case) == case["expected"]
