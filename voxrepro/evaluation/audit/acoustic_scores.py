"""Scores that are comparable across utterance lengths, from an acoustic model's log-likelihood ratios."""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from voxrepro.data.audit_evidence import Evidence
from voxrepro.data.manifest import Utterance
from voxrepro.evaluation.alignments import count_errors
from voxrepro.evaluation.audit.priors import apply_priors
from voxrepro.scoring.task import Task

_MAX_SCORE_PER_ERROR = 5.0  # nats; a word that training lacks would otherwise outweigh a wholly wrong transcript
_MIN_MISMATCH_FRACTION = 0.7  # of the aligned tokens; above it the whole label is disputed, and below it a part
_MIN_MISMATCH_SCORE = 3.0
_ERROR_SCORE = 2.0


def normalize_acoustic_evidence(
    utterances: Sequence[Utterance], task: Task, evidence: Mapping[str, Evidence]
) -> tuple[dict[str, Evidence], set[str]]:
    """Return every utterance's evidence, and the ids of the recordings that contradict most of their label.

    An utterance that was not decoded scores 0, as does a difference that `task` ignores, such as one of case.
    """
    scores = np.zeros((len(utterances), 2))  # of a partly and of a wholly wrong label
    proposals = list(map(task.get_reference, utterances))
    for index, utterance in enumerate(utterances):
        if utterance.id not in evidence:
            continue
        proposal, likelihood_ratio = evidence[utterance.id]
        alignment = task.align_tokens((utterance, proposal))
        if error_count := count_errors(alignment).total():
            max_score = _MAX_SCORE_PER_ERROR * error_count
            is_mismatch = error_count > _MIN_MISMATCH_FRACTION * len(alignment)
            # The standard deviation of a correct label's ratio grows with the square root of its length.
            score = max_score * math.tanh(likelihood_ratio / max_score) / math.sqrt(len(alignment))
            scores[index, int(is_mismatch)] = score
            proposals[index] = proposal
    ids = [utterance.id for utterance in utterances]
    weighted_evidence = map(Evidence, proposals, apply_priors(scores, _ERROR_SCORE).max(axis=1).tolist())
    mismatched_ids = {ids[index] for index in np.flatnonzero(scores[:, 1] >= _MIN_MISMATCH_SCORE)}
    return dict(zip(ids, weighted_evidence, strict=True)), mismatched_ids
