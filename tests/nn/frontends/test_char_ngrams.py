import torch

from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.frontends.char_ngrams import CharNgramConfig


def test_misspelled_word_is_embedded_near_its_correct_spelling():
    torch.manual_seed(0)
    embedding = CharNgramConfig().learn_units(["remind me tomorrow", "play something"]).build_module().eval()
    units = pad_sequences([embedding.tokenize_text("Tomorow tomorrow something")])
    misspelled, correct, unrelated = embedding(units).data[0]
    assert torch.cosine_similarity(misspelled, correct, dim=0) > 0.4
    assert torch.cosine_similarity(misspelled, unrelated, dim=0) < 0.4


def test_units_depend_on_symbols_and_not_on_unicode_form():
    texts = ["café -3", "café 3", "🔥", "🧊", "f#", "f+"]
    embedding = CharNgramConfig().learn_units(texts).build_module()
    assert len({str(embedding.tokenize_text(text).tolist()) for text in texts}) == len(texts)
    assert torch.equal(embedding.tokenize_text("\ufeffca\u200bfe\u0301 3"), embedding.tokenize_text("café 3"))
