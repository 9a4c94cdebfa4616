"""The tokenizer with one token for each distinct training target."""

import pytest

from tests.tokenizer.helpers import build_tokenizer, is_grammatical
from tests.utils.corpus_fixtures import BEEP_SEMANTICS
from tests.utils.factories import create_labeled_utterance
from voxrepro import UserError
from voxrepro.data.semantics import Semantics
from voxrepro.tokenizer import load_tokenizer, save_tokenizer
from voxrepro.tokenizer.base import END

UTTERANCES = list(map(create_labeled_utterance, BEEP_SEMANTICS.values()))


def test_vocabulary_has_only_training_combinations_of_intent_and_slots(tmp_path):
    save_tokenizer(tmp_path, build_tokenizer(UTTERANCES, kind="whole"))
    tokenizer = load_tokenizer(tmp_path)
    assert {tokenizer.decode_tokens([token]) for token in range(1, len(tokenizer))} == set(BEEP_SEMANTICS.values())
    unseen_combination = Semantics("stop", BEEP_SEMANTICS[300].entities)
    assert tokenizer.encode_target(create_labeled_utterance(unseen_combination)) is None


def test_grammar_requires_exactly_one_label():
    tokenizer = build_tokenizer(UTTERANCES, kind="whole")
    assert is_grammatical(tokenizer, [1, END])
    assert not is_grammatical(tokenizer, [END])
    assert not is_grammatical(tokenizer, [1, 2, END])


def test_too_many_combinations_are_rejected():
    with pytest.raises(UserError, match="has 5001, which exceeds the limit of 5000"):
        build_tokenizer((create_labeled_utterance(Semantics(str(index))) for index in range(5001)), kind="whole")
