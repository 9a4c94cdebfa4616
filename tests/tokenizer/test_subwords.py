"""The tokenizer of transcripts."""

from voxrepro.data.manifest import Utterance
from voxrepro.tokenizer.base import END
from voxrepro.tokenizer.sentence_pieces import SentencePieceConfig
from voxrepro.tokenizer.subwords import SubwordTokenizer


def test_transcript_over_sentencepiece_default_max_length_is_trained_on():
    utterance = Utterance("a", text="a b " * 1200)
    tokenizer = SubwordTokenizer.train_vocabulary([utterance], [], SentencePieceConfig(kind="bpe"))
    assert ("piece", "\u2581a") in tokenizer.get_vocabulary()


def test_empty_transcript_is_only_the_end_token():
    utterances = [Utterance("a", text="go on"), Utterance("b")]
    tokenizer = SubwordTokenizer.train_vocabulary(utterances, [], SentencePieceConfig(kind="bpe"))
    assert tokenizer.encode_target(utterances[1]) == [END]
    assert tokenizer.decode_tokens([]) == ""
