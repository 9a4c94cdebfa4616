"""The settings of SentencePiece training."""

from tests.tokenizer.helpers import build_tokenizer, create_utterance


def test_size_coverage_and_max_sentences_each_limit_vocab_size():
    # Each filler has one character that no other has.
    utterances = [create_utterance("", ("x", "abc " * 50 + chr(0x4E00 + index))) for index in range(40)]
    char_vocab_size = len(build_tokenizer(utterances, kind="char"))
    assert len(build_tokenizer(utterances, kind="char", max_sentences=10)) == char_vocab_size - 30
    assert len(build_tokenizer(utterances, kind="char", coverage=0.98)) == char_vocab_size - 40
    assert len(build_tokenizer(utterances, kind="bpe", size=1)) == char_vocab_size + 1
