"""One spelling for the fillers of a slot type that differ only in case, such as Latte and latte."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity
from voxrepro.data.text_normalization import fold_text

FillerCases = dict[str, dict[str, str]]  # by slot type and then by folded filler


def select_filler_cases(utterances: Sequence[Utterance]) -> FillerCases:
    """Return the most frequent spelling of each filler that has several. A tie goes to the one in lower case."""
    spelling_counts: dict[Entity, Counter[str]] = defaultdict(Counter)
    for utterance in utterances:
        for entity in utterance.entities:
            spelling_counts[entity.fold_filler()][entity.filler] += 1
    cases: FillerCases = {}
    for key, counts in sorted(spelling_counts.items()):
        if len(counts) > 1:
            cases.setdefault(key.type, {})[key.filler] = max((count, filler) for filler, count in counts.items())[1]
    return cases


def apply_filler_case(cases: FillerCases, entity: Entity) -> Entity:
    """Return `entity` in its selected spelling, without offsets."""
    return Entity(entity.type, cases.get(entity.type, {}).get(fold_text(entity.filler), entity.filler))
