"""GLM rewriting, against the published outputs of NIST's csrfilt."""

import re

import pytest

from voxrepro import UserError
from voxrepro.data.nist.glm import GLMRewriter


def read_transcripts(path):
    """Return each line's text, without the leading STM fields or the trailing TRN id."""
    lines = [line for line in path.read_text().splitlines() if not line.startswith(";;")]
    return [re.sub(r"^.*\d\.\d+ +(<\S+>)?|\(4\S+\)$", "", line) for line in lines]


@pytest.mark.parametrize(("input_name", "output_name"), [("test.in", "test.out"), ("test.stm.in", "test.stm.-dh.out")])
def test_rewritten_text_matches_csrfilt(shared_data, input_name, output_name):
    directory = shared_data / "nist-scoring/csrfilt"
    rewriter = GLMRewriter(directory / "example.glm", "stm", "ref")
    actual = [rewriter(text).split() for text in read_transcripts(directory / input_name)]
    assert actual == [text.split() for text in read_transcripts(directory / output_name)]


@pytest.mark.parametrize(
    ("text", "message"), [(";; nothing", "contains no rules"), ("A => B\nC -> D", "line 2 is not a GLM rule")]
)
def test_malformed_glm_file_raises_user_error(tmp_path, text, message):
    (tmp_path / "rules.glm").write_text(text)
    with pytest.raises(UserError, match=message):
        GLMRewriter(tmp_path / "rules.glm", "trn", "ref")
