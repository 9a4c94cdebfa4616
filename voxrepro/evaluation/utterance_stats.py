"""Each utterance's contribution to the headline metrics: the sufficient statistics of the bootstrap."""

import json
import zlib
from collections.abc import Sequence
from typing import Literal, Self

from voxrepro.config.base import Config
from voxrepro.data.text_normalization import normalize_sentence
from voxrepro.scoring.task import ScoringPair, Task

Grouping = Literal["speaker", "sentence", "utterance"]

# The smallest number of groups at which a two-sided sign test can reach p < 0.05: 2 / 2**5 = 0.0625, 2 / 2**6 = 0.031.
MIN_GROUP_COUNT = 6

_UNKNOWN_ID = 0


class UtteranceStats(Config):
    """The content of tallies.json. Every list has one entry for each utterance, in the order of their ids."""

    corpus: str
    truth: int  # a checksum of the utterance ids and their references, which identifies the test set
    lower_is_better: bool
    speakers: list[int]  # integer ids from 1, and 0 for unknown
    sentences: list[int]  # likewise
    ratios: dict[str, list[tuple[float, float]]]  # a metric is 100 * the sum of numerators / the sum of denominators
    valid: "UtteranceStats | None" = None  # the same for the validation split

    @classmethod
    def collect_pairs(cls, corpus: str, task: Task, pairs: Sequence[ScoringPair]) -> Self:
        pairs = sorted(pairs, key=lambda pair: pair[0].id)
        utterances = [utterance for utterance, _ in pairs]
        fractions = list(map(task.compute_metric_fractions, pairs))
        references = [
            (utterance.id, utterance.checksum, [token for token, _ in task.align_tokens((utterance, None))])
            for utterance in utterances
        ]
        return cls(
            corpus=corpus,
            truth=zlib.crc32(json.dumps(references).encode()),
            lower_is_better=task.get_error_rate(task.headline_metrics[0], 0) == 0,
            speakers=_assign_ids([utterance.speaker or "" for utterance in utterances]),
            sentences=_assign_ids([normalize_sentence(utterance.text) for utterance in utterances]),
            ratios={name: [fraction[name] for fraction in fractions] for name in task.headline_metrics},
        )

    def get_default_grouping(self) -> Grouping:
        """Return the first grouping that is known for every utterance and has enough groups for a significant result.

        Errors are correlated within a speaker, and within a sentence, so these are preferred in that order.
        """
        if _has_enough_groups(self.speakers):
            return "speaker"
        return "sentence" if _has_enough_groups(self.sentences) else "utterance"

    def get_group_ids(self, grouping: Grouping) -> list[int]:
        """Return each utterance's group id. One whose speaker or sentence is unknown gets a unique negative id."""
        ids_by_grouping = {
            "speaker": self.speakers,
            "sentence": self.sentences,
            "utterance": [_UNKNOWN_ID] * len(self.speakers),
        }
        return [
            -position if group_id == _UNKNOWN_ID else group_id
            for position, group_id in enumerate(ids_by_grouping[grouping], start=1)
        ]


def _has_enough_groups(group_ids: list[int]) -> bool:
    return _UNKNOWN_ID not in group_ids and len(set(group_ids)) >= MIN_GROUP_COUNT


def _assign_ids(keys: list[str]) -> list[int]:
    ids = {"": _UNKNOWN_ID}
    return [ids.setdefault(key, len(ids)) for key in keys]
