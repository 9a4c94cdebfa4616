"""The parts of a tagged word that are outside its slot, such as the particle of 서울에서 or the ending of Oulussa."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple, Self

from voxrepro.config.base import Config
from voxrepro.data.slot_spans import list_character_spans
from voxrepro.data.text_normalization import Word, fold_text


class TaggedSpan(NamedTuple):
    """The folded text of the words that have one slot's tags, split at the slot's offsets."""

    slot: str
    prefix: str
    stem: str
    suffix: str


class AffixRules(Config):
    """The affixes of the training slots. Each maps to whether it is also removed from an unknown filler."""

    prefixes: dict[str, bool]
    suffixes: dict[str, bool]
    stems: dict[str, list[str]]  # the folded fillers of each slot type that has an affix in training

    @classmethod
    def learn_rules(cls, spans: Sequence[TaggedSpan]) -> Self:
        """An affix is removed from unknown fillers if it is outside the slot in most of the spans that have it."""
        slots = {span.slot for span in spans if span.prefix or span.suffix}
        span_counts = Counter(span for span in spans if span.slot in slots)
        prefix_votes = dict.fromkeys(sorted({span.prefix for span in span_counts} - {""}), 0)
        suffix_votes = dict.fromkeys(sorted({span.suffix for span in span_counts} - {""}), 0)
        for (_, prefix, stem, suffix), count in span_counts.items():
            text = prefix + stem + suffix
            for length in range(1, len(text) + 1):
                if text[:length] in prefix_votes:
                    prefix_votes[text[:length]] += count if length <= len(prefix) else -count
                if text[-length:] in suffix_votes:
                    suffix_votes[text[-length:]] += count if length <= len(suffix) else -count
        return cls(
            prefixes={prefix: votes > 0 for prefix, votes in prefix_votes.items()},
            suffixes={suffix: votes > 0 for suffix, votes in suffix_votes.items()},
            stems={slot: sorted({span.stem for span in span_counts if span.slot == slot}) for slot in sorted(slots)},
        )

    def strip_affixes(self, slot: str, text: str, first_word: Word, last_word: Word) -> tuple[int, int]:
        """Return the filler's offsets within the tagged words: the longest known filler, or else the shortest stem."""
        if slot not in self.stems:
            return first_word.start, last_word.end
        starts = {first_word.start: True}
        for start, _ in list_character_spans(text, first_word.start, first_word.end):
            if (prefix := fold_text(text[first_word.start : start])) in self.prefixes:
                starts[start] = self.prefixes[prefix]
        ends = {last_word.end: True}
        for _, end in list_character_spans(text, last_word.start, last_word.end):
            if (suffix := fold_text(text[end : last_word.end])) in self.suffixes:
                ends[end] = self.suffixes[suffix]
        spans = sorted((end - start, start, end) for start, end in product(starts, ends) if start < end)
        known_spans = [(start, end) for _, start, end in spans if fold_text(text[start:end]) in self._stem_sets[slot]]
        if known_spans:
            return known_spans[-1]
        return next((start, end) for _, start, end in spans if starts[start] and ends[end])

    @cached_property
    def _stem_sets(self) -> dict[str, set[str]]:
        return {slot: set(stems) for slot, stems in self.stems.items()}
