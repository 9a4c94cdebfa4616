"""Evidence against intents and slots, from linear models of the sentences that never saw the row that they score."""

from collections.abc import Sequence

import numpy as np

from voxrepro.data.audit_evidence import Evidence
from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Semantics
from voxrepro.data.text_normalization import locate_words
from voxrepro.evaluation.audit.intent_classifier import score_intents
from voxrepro.evaluation.audit.priors import apply_priors
from voxrepro.evaluation.audit.slot_tagger import score_slots

_ERROR_SCORE = 5.0  # nats; the scores above it estimate how frequent a kind of error is


def compute_text_evidence(utterances: Sequence[Utterance]) -> dict[str, Evidence]:
    """Return the evidence by id, for the utterances that have a sentence. It is that of the likeliest kind of error."""
    sentences = [(utterance, words) for utterance in utterances if (words := locate_words(utterance.text))]
    if not sentences:
        return {}
    utterances, word_lists = zip(*sentences, strict=True)
    intents, intent_scores = score_intents(utterances, word_lists)
    entity_lists, slot_scores = score_slots(utterances, word_lists, intents)
    score_rows = apply_priors(np.column_stack([intent_scores, slot_scores]), _ERROR_SCORE).tolist()
    evidence = {}
    for utterance, intent, entities, scores in zip(utterances, intents, entity_lists, score_rows, strict=True):
        is_intent = scores[0] == max(scores)
        proposal = Semantics(intent, utterance.entities) if is_intent else Semantics(utterance.intent, entities)
        evidence[utterance.id] = Evidence(proposal, max(scores))
    return evidence
