"""Out-of-fold intent classification, from a sentence's words, character n-grams and slot types."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy import sparse, special

from voxrepro.data.manifest import Utterance
from voxrepro.data.text_normalization import Word
from voxrepro.evaluation.audit.linear_model import assign_folds, build_feature_matrix, predict_out_of_fold

_NGRAM_LENGTH = 4  # characters
_FEATURE_WEIGHTS = (0.7, 0.7, 0.3)  # of the words, the character n-grams and the slot types
_MAX_TRUSTED_MARGIN = 2.0  # nats; the second round does not train on a row whose label loses by more


def score_intents(utterances: Sequence[Utterance], word_lists: Sequence[list[Word]]) -> tuple[list[str], np.ndarray]:
    """Return each utterance's most likely intent, and the negative log probability of its own."""
    names, labels = np.unique([utterance.intent for utterance in utterances], return_inverse=True)
    sentences = [[word.folded for word in words] for words in word_lists]
    blocks = [
        build_feature_matrix(([*words, *pairwise(["", *words, ""])] for words in sentences), uses_idf=True),
        build_feature_matrix(map(_iterate_character_ngrams, sentences), uses_idf=True),
        build_feature_matrix([entity.type for entity in utterance.entities] or [None] for utterance in utterances),
    ]
    features = sparse.hstack([weight * block for weight, block in zip(_FEATURE_WEIGHTS, blocks, strict=True)], "csr")
    label_indices = (np.arange(len(labels)), labels)
    first_round = predict_out_of_fold(features, labels, assign_folds(len(labels), seed=0))
    is_trusted = first_round.max(axis=1) - first_round[label_indices] < _MAX_TRUSTED_MARGIN
    second_round = predict_out_of_fold(features, labels, assign_folds(len(labels), seed=1), is_trusted)
    log_probabilities = special.log_softmax((first_round + second_round) / 2, axis=1)
    return names[log_probabilities.argmax(axis=1)].tolist(), -log_probabilities[label_indices]


def _iterate_character_ngrams(words: Sequence[str]) -> Iterator[str]:
    for word in words:
        padded_word = f" {word} "
        for start in range(max(len(padded_word) - _NGRAM_LENGTH, 0) + 1):
            yield padded_word[start : start + _NGRAM_LENGTH]
