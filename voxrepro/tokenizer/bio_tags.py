"""The semantics of a text as its intent, followed by a BIO tag (begin, inside or outside a slot) for each word."""

import logging
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Literal, Self

from pydantic import Field

from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.data.slot_spans import MAX_UNTAGGABLE_FRACTION, find_slot_problems, get_word_positions, locate_slots
from voxrepro.data.text_normalization import Word, clean_text, fold_text, locate_words, split_words
from voxrepro.tokenizer.affixes import AffixRules, TaggedSpan
from voxrepro.tokenizer.base import (
    END,
    START_STATE,
    GrammarRule,
    Tokenizer,
    assign_token_ids,
    collect_intents_and_slots,
)
from voxrepro.tokenizer.filler_case import FillerCases, apply_filler_case, select_filler_cases
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)

_MAX_UNTOKENIZED_FRACTION = 0.05  # of the fillers of a corpus that follows SLURP's tokenization
_CLITIC_BOUNDARY = re.compile(r"(?<=\w)(?=(?:'(?:s|m|d|re|ve|ll)|n't)\b)")


class BIOTokenizer(Tokenizer):
    """A tokenizer for joint intent classification and slot tagging.

    The order of token ids is: the end token, the intents, the outside tag, and each slot type's begin and inside tags.
    """

    kind: Literal["tags"] = "tags"
    intents: list[str]
    slots: list[str]
    tokenized: bool  # fillers follow SLURP's tokenization, as in "ann 's lamp", and not the text's own spelling
    spellings: dict[str, str]  # the training fillers that are exceptions to that convention, by their normalized words
    filler_cases: FillerCases = Field(default_factory=dict)
    affixes: AffixRules = AffixRules.learn_rules([])

    @classmethod
    def train_vocabulary(cls, utterances: Sequence[Utterance]) -> Self:
        pair_counts: Counter[tuple[str, str]] = Counter()  # of a filler and the text that it matches
        tagged_spans = []
        for utterance in utterances:
            text = utterance.text
            words = locate_words(text)
            for entity, positions in _select_taggable_entities(utterance, words):
                stem = text[entity.start : entity.end]
                pair_counts[entity.filler, " ".join(stem.split())] += 1
                prefix = text[words[positions[0]].start : entity.start]
                suffix = text[entity.end : words[positions[-1]].end]
                tagged_spans.append(TaggedSpan(entity.type, *map(fold_text, (prefix, stem, suffix))))
        _validate_tagged_count(utterances, len(tagged_spans))
        untokenized_count = sum(
            count for (filler, _), count in pair_counts.items() if _tokenize_filler(filler) != filler
        )
        has_tokenized_filler = any(
            filler != span_text and filler == _tokenize_filler(span_text) for filler, span_text in pair_counts
        )
        is_tokenized = has_tokenized_filler and untokenized_count <= _MAX_UNTOKENIZED_FRACTION * pair_counts.total()
        exception_keys = {
            _normalize_words(span_text)
            for filler, span_text in pair_counts
            if filler != (_tokenize_filler(span_text) if is_tokenized else span_text)
        }
        # In ascending order of frequency, so that the most frequent spelling overwrites the others.
        spellings = {
            _normalize_words(span_text): filler
            for (filler, span_text), _ in reversed(pair_counts.most_common())
            if _normalize_words(span_text) in exception_keys
        }
        intents, slots = collect_intents_and_slots(utterances)
        return cls(
            intents=intents,
            slots=slots,
            tokenized=is_tokenized,
            spellings=spellings,
            filler_cases=select_filler_cases(utterances),
            affixes=AffixRules.learn_rules(tagged_spans),
        )

    def __len__(self) -> int:
        return self._outside_id + 1 + 2 * len(self.slots)

    def encode_target(self, utterance: Utterance) -> list[int] | None:
        has_unknown_slot = any(entity.type not in self._begin_ids for entity in utterance.entities)
        if utterance.intent not in self._intent_ids or has_unknown_slot:
            return None
        words = locate_words(utterance.text)
        tags = [self._outside_id] * len(words)
        for entity, positions in _select_taggable_entities(utterance, words):
            begin_id = self._begin_ids[entity.type]
            for position in positions:
                tags[position] = begin_id if position == positions[0] else begin_id + 1
        return [self._intent_ids[utterance.intent], *tags, END]

    def decode_tokens(self, tokens: Sequence[int], text: str = "") -> Semantics:
        spans: list[tuple[str, Word, Word]] = []  # the slot type, and its first and last words
        for token, word in zip(tokens[1:], locate_words(text), strict=False):
            if token > self._outside_id:
                slot_index, is_inside = divmod(token - self._outside_id - 1, 2)
                first_word = spans.pop()[1] if is_inside else word
                spans.append((self.slots[slot_index], first_word, word))
        entities = []
        for slot, first_word, last_word in spans:
            start, end = self.affixes.strip_affixes(slot, text, first_word, last_word)
            entity = apply_filler_case(
                self.filler_cases, Entity(slot, self._format_filler(clean_text(text[start:end])))
            )
            entities.append(entity._replace(start=start, end=end))
        return Semantics(self.intents[tokens[0] - 1], tuple(entities))

    def get_vocabulary(self) -> list[Hashable]:
        tags = [(prefix, slot) for slot in self.slots for prefix in ("begin", "inside")]
        return [END, *(("intent", name) for name in self.intents), "outside", *tags]

    def build_grammar(self) -> list[GrammarRule]:
        """Return the rules for `intent (outside | begin inside*)* end`. An inside tag continues its own slot type."""
        begin_ids_by_state = {f"in {slot}": begin_id for slot, begin_id in self._begin_ids.items()}
        rules: list[GrammarRule] = [(START_STATE, range(1, self._outside_id), "outside")]
        for state in ("outside", *begin_ids_by_state):
            rules += [(state, [END], START_STATE), (state, [self._outside_id], "outside")]
            rules += [(state, [begin_id], slot_state) for slot_state, begin_id in begin_ids_by_state.items()]
        rules += [(slot_state, [begin_id + 1], slot_state) for slot_state, begin_id in begin_ids_by_state.items()]
        return rules

    def _format_filler(self, span_text: str) -> str:
        """Return a span of the input text in the spelling of the training fillers."""
        if spelling := self.spellings.get(_normalize_words(span_text)):
            return spelling
        filler = _tokenize_filler(span_text) if self.tokenized else span_text
        return " ".join(filler.split())

    @property
    def _outside_id(self) -> int:
        return 1 + len(self.intents)

    @cached_property
    def _intent_ids(self) -> dict[str, int]:
        return assign_token_ids(self.intents, 1)

    @cached_property
    def _begin_ids(self) -> dict[str, int]:
        """The id of each slot type's begin tag. Its inside tag has the next id."""
        return {slot: self._outside_id + 1 + 2 * index for index, slot in enumerate(self.slots)}


def _select_taggable_entities(utterance: Utterance, words: Sequence[Word]) -> list[tuple[Entity, list[int]]]:
    """Return each entity that occurs in the text, with its word positions. Of two that overlap, the longer is kept."""
    selected = []
    tagged_positions: set[int] = set()
    for entity in sorted(locate_slots(utterance.text, utterance.entities), key=lambda entity: -len(entity.filler)):
        positions = get_word_positions(words, entity)
        if positions and tagged_positions.isdisjoint(positions):
            tagged_positions.update(positions)
            selected.append((entity, positions))
    return sorted(selected, key=lambda pair: pair[1])


def _validate_tagged_count(utterances: Sequence[Utterance], tagged_count: int) -> None:
    """Warn if any filler cannot be tagged, and raise UserError if over MAX_UNTAGGABLE_FRACTION of them cannot."""
    filler_count = sum(len(utterance.entities) for utterance in utterances)
    if tagged_count == filler_count:
        return
    example = next(
        f"In {utterance.id}: {problem}"
        for utterance in utterances
        for problem in find_slot_problems(utterance.text, utterance.entities)
    )
    message = f"{filler_count - tagged_count} of {filler_count} training fillers cannot be tagged"
    if filler_count - tagged_count > MAX_UNTAGGABLE_FRACTION * filler_count:
        raise UserError(
            f"{message}. {example} Correct the slots, or use the attention decoder with a tokenizer.kind other "
            "than tags."
        )
    log.warning("%s, and are skipped. %s", message, example)


def _normalize_words(text: str) -> str:
    return " ".join(split_words(text))


def _tokenize_filler(filler: str) -> str:
    """Return `filler` in SLURP's tokenization: in lower case, with a space before each clitic."""
    return _CLITIC_BOUNDARY.sub(" ", filler.lower())
