"""Utilities for the tokenizers' tests."""

import itertools

import torch

from tests.utils.factories import create_labeled_utterance
from voxrepro.config.recipe import DataConfig
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.nn.core.padded import pad_sequences
from voxrepro.search.grammar import GrammarScorer
from voxrepro.tokenizer import TokenizerConfig, train_tokenizer
from voxrepro.tokenizer.base import END


def build_tokenizer(utterances, input_type="text", target_type="semantics", **settings):
    data_config = DataConfig(input=input_type, target=target_type)
    return train_tokenizer(list(utterances), TokenizerConfig(settings), data_config)


def create_utterance(text, *entities):
    """Return an utterance with the intent `ask`. Each of `entities` is a (slot type, filler) pair."""
    return create_labeled_utterance(Semantics("ask", tuple(Entity(*entity) for entity in entities)), text)


def run_round_trip(tokenizer, utterance):
    """Return the output that the utterance's encoded target decodes to."""
    return tokenizer.decode_tokens(tokenizer.encode_target(utterance)[:-1], utterance.text)


def is_grammatical(tokenizer, tokens):
    """Return whether the search's grammar scorer allows each of `tokens` in turn."""
    scorer = GrammarScorer(tokenizer)
    state = scorer.init_state(pad_sequences([torch.zeros(1)]), beam_size=1)
    for last_token, token in itertools.pairwise([END, *tokens]):
        scores, state = scorer.score_tokens(state, torch.tensor([[last_token]]))
        if scores[0, 0, token] != 0:
            return False
    return True
