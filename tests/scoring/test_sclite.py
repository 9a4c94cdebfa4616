"""Lattice alignment against the sclite program, segment by segment."""

import random
import re

import pytest

from tests.scoring.sctk import requires_sctk, run_sctk_program
from voxrepro.data.nist.lattice import parse_lattice
from voxrepro.scoring.sclite import align_lattices

PLAIN_WORDS = ["tea", "pot", "cup", "lid", "red", "hot"]
MARKED_WORDS = ["(tea)", "(uh)", "te-", "-ot", "(cu-)"]
SEGMENT_COUNT = 2000  # exact arithmetic in place of float32 changes the counts of about 1 segment in 700


def generate_transcript(generator, vocabulary):
    """Return up to 11 words and alternations, with many empty alternatives."""

    def generate_alternative():
        return "@" if generator.random() < 0.4 else " ".join(generator.choices(vocabulary, k=generator.randint(1, 2)))

    def generate_alternation():
        return "{ " + " / ".join(generate_alternative() for _ in range(generator.randint(2, 3))) + " }"

    return " ".join(
        generate_alternation() if generator.random() < 0.25 else generator.choice(vocabulary)
        for _ in range(generator.randint(1, 11))
    )


def count_edit_types(reference, hypothesis, lenient):
    alignment = align_lattices(parse_lattice(reference), parse_lattice(hypothesis), lenient)
    edit_types = [operation.edit_type for operation in alignment]
    return [edit_types.count(edit_type) for edit_type in ("correct", "substitution", "deletion", "insertion")]


@requires_sctk
@pytest.mark.parametrize("lenient", [False, True])
def test_edit_counts_of_random_lattices_match_sclite(tmp_path, lenient):
    generator = random.Random(0)
    vocabulary = PLAIN_WORDS * 3 + MARKED_WORDS if lenient else PLAIN_WORDS
    references = [generate_transcript(generator, vocabulary) for _ in range(SEGMENT_COUNT)]
    hypotheses = [generate_transcript(generator, vocabulary) for _ in range(SEGMENT_COUNT)]
    for name, texts in {"ref.trn": references, "hyp.trn": hypotheses}.items():
        (tmp_path / name).write_text("".join(f"{text} (ann_{index})\n" for index, text in enumerate(texts)))
    arguments = ["-r", "ref.trn", "trn", "-h", "hyp.trn", "trn", "-i", "spu_id", "-o", "pra", "stdout"]
    report = run_sctk_program(tmp_path, "sclite", *arguments, *(["-D", "-F"] if lenient else []))
    expected = {
        int(index): list(map(int, counts.split()))
        for index, counts in re.findall(r"id: \(ann_(\d+)\)\nScores: \(#C #S #D #I\) (.*)", report)
    }
    actual = {index: count_edit_types(references[index], hypotheses[index], lenient) for index in range(SEGMENT_COUNT)}
    assert actual == expected
