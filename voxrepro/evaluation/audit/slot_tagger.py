"""Out-of-fold slot tagging, from a window around each word."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import groupby, pairwise

import numpy as np

from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity
from voxrepro.data.slot_spans import MAX_UNTAGGABLE_FRACTION, get_word_positions, locate_slots
from voxrepro.data.text_normalization import Word
from voxrepro.evaluation.audit.linear_model import assign_folds, build_feature_matrix, predict_out_of_fold

# The temperatures that make the scores of a wrong slot, a missing slot and a wrong boundary comparable to an intent's.
_SCORE_SCALES = (0.7, 1.0, 0.4)
_OUTSIDE = ""  # the tag of a word in no slot


def score_slots(
    utterances: Sequence[Utterance], word_lists: Sequence[list[Word]], intents: Sequence[str]
) -> tuple[list[tuple[Entity, ...]], np.ndarray]:
    """Return each utterance's most likely slots, and the scores (utterances, 3) of the errors in `_SCORE_SCALES`."""
    entity_lists = [locate_slots(utterance.text, utterance.entities) for utterance in utterances]
    scores = np.zeros((len(utterances), len(_SCORE_SCALES)))
    is_absent = [entity.start is None for entities in entity_lists for entity in entities]
    if not is_absent or np.mean(is_absent) > MAX_UNTAGGABLE_FRACTION:  # no slots, or values that the text lacks
        return entity_lists, scores
    tag_lists = list(map(_list_tags, word_lists, entity_lists))
    names, labels = np.unique([tag for tags in tag_lists for tag in tags], return_inverse=True)
    features = build_feature_matrix(
        word_features
        for words, intent in zip(word_lists, intents, strict=True)
        for word_features in _iterate_word_features(words, intent)
    )
    word_counts = list(map(len, word_lists))
    folds = np.repeat(assign_folds(len(utterances), seed=0), word_counts)
    log_probabilities = predict_out_of_fold(features, labels, folds)
    losses = -log_probabilities[np.arange(len(labels)), labels]
    margins = losses + log_probabilities.max(axis=1)
    missing_margins = margins * (names[labels] == _OUTSIDE)
    predicted_tags = names[log_probabilities.argmax(axis=1)].tolist()
    proposals = []
    for index, (start, end) in enumerate(pairwise(np.cumsum([0, *word_counts]))):
        text = utterances[index].text
        words = word_lists[index]
        predicted_spans = _find_spans(predicted_tags[start:end])
        # A whole slot is wrong or missing only if each of its words is, so its least suspect word counts.
        scores[index] = (
            max((losses[start:end][span].min() for _, span in _find_spans(tag_lists[index])), default=0),
            max((missing_margins[start:end][span].min() for _, span in predicted_spans), default=0),
            margins[start:end].max(),
        )
        slots = (Entity(tag, text[words[span[0]].start : words[span[-1]].end]) for tag, span in predicted_spans)
        is_confirmed = predicted_tags[start:end] == tag_lists[index]
        proposals.append(utterances[index].entities if is_confirmed else tuple(slots))
    return proposals, scores * _SCORE_SCALES


def _list_tags(words: Sequence[Word], entities: Sequence[Entity]) -> list[str]:
    tags = {position: entity.type for entity in entities for position in get_word_positions(words, entity)}
    return [tags.get(position, _OUTSIDE) for position in range(len(words))]


def _iterate_word_features(words: Sequence[Word], intent: str) -> Iterator[list[Hashable]]:
    """Yield the features of each word, from a window of five words and the sentence's predicted intent."""
    padded_words = ["", "", *(word.folded for word in words), "", ""]
    for start in range(len(words)):
        window = padded_words[start : start + 5]
        _, previous_word, word, next_word, _ = window
        contexts = [(intent, previous_word), (intent, word), (intent, next_word), (previous_word, word)]
        yield list(enumerate([*window, *contexts, (word, next_word), word[:4], word[-3:], intent, None]))


def _find_spans(tags: Sequence[str]) -> list[tuple[str, list[int]]]:
    """Return the slot type and the word positions of each run of one tag."""
    return [(tag, list(span)) for tag, span in groupby(range(len(tags)), tags.__getitem__) if tag != _OUTSIDE]
