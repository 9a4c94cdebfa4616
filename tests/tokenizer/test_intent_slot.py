"""The tokenizer of generated semantics, with and without a transcript."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.tokenizer.helpers import build_tokenizer, create_utterance, is_grammatical
from tests.utils.corpus_fixtures import BEEP_SEMANTICS
from tests.utils.factories import create_labeled_utterance
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.tokenizer.base import END

KINDS = ["unigram", "bpe", "char"]
# Any text with collapsed whitespace and without U+2581, which is SentencePiece's symbol for a space.
TEXTS = st.text(st.characters(codec="utf-8", exclude_characters="\u2581")).map(lambda text: " ".join(text.split()))
FILLERS = TEXTS.filter(bool)


@pytest.fixture(name="tokenizers_by_kind", scope="module")
def train_tokenizers():
    return {kind: build_tokenizer(map(create_labeled_utterance, BEEP_SEMANTICS.values()), kind=kind) for kind in KINDS}


@pytest.fixture(name="transcript_tokenizer", scope="module")
def train_transcript_tokenizer():
    return build_tokenizer([create_utterance("call ann", ("who", "ann"))], kind="bpe", transcript=True)


@given(kind=st.sampled_from(KINDS), fillers=st.lists(FILLERS, max_size=3))
def test_fillers_with_unseen_characters_round_trip(tokenizers_by_kind, kind, fillers):
    tokenizer = tokenizers_by_kind[kind]
    semantics = Semantics("stop", tuple(Entity("room", filler) for filler in fillers))
    tokens = tokenizer.encode_target(create_labeled_utterance(semantics))
    assert tokenizer.decode_tokens(tokens[:-1]) == semantics
    assert tokens.index(END) == len(tokens) - 1
    assert is_grammatical(tokenizer, tokens)


def test_corpus_without_slots_encodes_only_known_intents():
    tokenizer = build_tokenizer(map(create_labeled_utterance, [Semantics("yes"), Semantics("no")]), kind="unigram")
    assert tokenizer.encode_target(create_labeled_utterance(Semantics("yes"))) == [2, END]
    assert tokenizer.encode_target(create_labeled_utterance(Semantics("maybe"))) is None
    assert tokenizer.encode_target(create_labeled_utterance(Semantics("yes", (Entity("room", "hall"),)))) is None


def test_sequence_truncated_at_any_position_is_decoded(tokenizers_by_kind):
    tokenizer = tokenizers_by_kind["char"]
    tokens = tokenizer.encode_target(create_labeled_utterance(BEEP_SEMANTICS[300]))
    outputs = [tokenizer.decode_tokens(tokens[:length]) for length in range(1, len(tokens))]
    fillers = [[entity.filler for entity in output.entities] for output in outputs]
    assert fillers == [[], [], [], ["h"], ["ha"], ["hal"], ["hall"]]


@given(text=TEXTS, fillers=st.lists(FILLERS, max_size=2))
def test_transcript_and_semantics_round_trip(transcript_tokenizer, text, fillers):
    utterance = create_utterance(text, *(("who", filler) for filler in fillers))
    tokens = transcript_tokenizer.encode_target(utterance)
    assert transcript_tokenizer.decode_transcript(tokens[:-1]) == text
    assert transcript_tokenizer.decode_tokens(tokens[:-1]) == utterance.semantics
    assert is_grammatical(transcript_tokenizer, tokens)


def test_grammar_requires_exactly_one_intent_after_transcript(transcript_tokenizer):
    *_, piece, intent, slot, _, _ = transcript_tokenizer.encode_target(create_utterance("call", ("who", "ann")))
    assert is_grammatical(transcript_tokenizer, [piece, intent, slot, piece, END])
    for tokens in ([piece, END], [piece, slot], [intent, piece], [intent, slot, piece, intent]):
        assert not is_grammatical(transcript_tokenizer, tokens)


def test_sequence_truncated_in_transcript_has_empty_intent(transcript_tokenizer):
    tokens = transcript_tokenizer.encode_target(create_utterance("call"))
    assert transcript_tokenizer.decode_tokens(tokens[:1]) == Semantics("")


def test_transcript_is_omitted_with_a_warning_for_partially_transcribed_corpus(caplog):
    tokenizer = build_tokenizer([create_utterance(""), create_utterance("call")], kind="bpe", transcript=True)
    assert not tokenizer.transcribed
    assert "Only 1 of the 2" in caplog.text


def test_transcript_is_omitted_for_corpus_without_text():
    utterance = create_utterance("", ("who", "ann"))
    tokenizer = build_tokenizer([utterance], kind="bpe", transcript=True)
    assert tokenizer.decode_transcript(tokenizer.encode_target(utterance)[:-1]) is None
    last_piece = len(tokenizer) - 1
    assert not is_grammatical(tokenizer, [last_piece])
