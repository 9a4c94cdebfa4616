import pytest
import torch
import transformers
from hypothesis import given
from hypothesis import strategies as st

from tests.nn.frontends.pretrained import load_frontend, load_shared_frontend
from voxrepro.data.text_normalization import split_words
from voxrepro.nn.core.padded import pad_sequences

FAMILIES = ["roberta", "bert"]


@pytest.mark.parametrize("family", FAMILIES)
@torch.no_grad()
def test_word_vector_matches_transformers_at_its_first_piece(encoders, family):
    inputs = transformers.AutoTokenizer.from_pretrained(encoders / family)(" dim lamp dim", return_tensors="pt")
    expected = transformers.AutoModel.from_pretrained(encoders / family)(**inputs).last_hidden_state[0]
    first_piece_indices = [inputs.char_to_token(word_start) for word_start in (1, 5, 10)]
    frontend = load_frontend(encoders / family, freeze=1)
    frames = frontend(pad_sequences([frontend.tokenize_text("Dim  LAMP dim"), frontend.tokenize_text("lamp " * 9)]))
    torch.testing.assert_close(frames.unpad_sequences()[0], expected[first_piece_indices])


@given(
    text=st.text(min_size=1).filter(split_words) | st.sampled_from(["unbelievable " * 500, "\u200bdim", "dim \u0301"])
)
def test_text_within_the_word_limit_has_one_vector_per_word(encoders, text):
    for family in FAMILIES:
        frontend = load_shared_frontend(encoders / family)
        frames = frontend(pad_sequences([frontend.tokenize_text(text)]))
        assert frames.data.shape[1] == len(split_words(text))
