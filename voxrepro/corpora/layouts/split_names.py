"""The split that the name of a listing or of a directory implies."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from voxrepro.corpora.columns import SPLIT_ALIASES

_SPLITS_BY_KEYWORD = {**SPLIT_ALIASES, "eval": "eval", "evaluation": "eval"}
_KEYWORD_PATTERN = re.compile(rf"(?<![a-z])({'|'.join(_SPLITS_BY_KEYWORD)})(?:set)?(?![a-z])")
# A shard number, or a file's suffixes.
_NAME_ENDING_PATTERN = re.compile(r"-\d+-of-\d+.*|(\.\d+)?\.(csv|tsv|xlsx|parquet|ndjson|jsonl?|ya?ml)(\.gz)?$")


class SplitName(NamedTuple):
    """A split, and the name of one of its parts: `test` and `test_clean` for test-clean.csv."""

    split: str  # train, valid, test or eval, whose meaning depends on the other splits
    subset: str


def find_split_name(path_parts: Sequence[str]) -> SplitName | None:
    """Return the split of the innermost part that names one. Its last keyword counts: train_dev is for validation."""
    for part in reversed(path_parts):
        name = _NAME_ENDING_PATTERN.sub("", part.lower())
        if matches := list(_KEYWORD_PATTERN.finditer(name)):
            splits = [_SPLITS_BY_KEYWORD[match[1]] for match in matches]
            split = next((split for split in reversed(splits) if split != "eval"), "eval")
            return SplitName(split, re.sub(r"\W+", "_", name[matches[0].start() :]))
    return None
