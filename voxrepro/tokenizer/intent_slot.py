"""Semantics as a token sequence: the intent, then each slot type with its filler's pieces, then the end token.

The transcript's pieces may precede them. Transcription is then an auxiliary task, and the decoder can copy fillers from
the transcript.
"""

import logging
from collections.abc import Hashable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import Literal, Self

from pydantic import Field

from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Entity, Semantics
from voxrepro.tokenizer.base import END, START_STATE, GrammarRule, assign_token_ids, collect_intents_and_slots
from voxrepro.tokenizer.filler_case import FillerCases, apply_filler_case, select_filler_cases
from voxrepro.tokenizer.sentence_pieces import SentencePieceConfig, SentencePieceTokenizer, train_sentence_pieces
from voxrepro.utils.errors import UserError

log = logging.getLogger(__name__)


class IntentSlotTokenizer(SentencePieceTokenizer):
    """A tokenizer for generated semantics, with open-vocabulary fillers.

    The order of token ids is: the end token, the intents, the slot types, and the SentencePiece pieces.
    """

    kind: Literal["spelled"] = "spelled"
    intents: list[str]
    slots: list[str]
    transcribed: bool = False  # the transcript precedes the semantics
    filler_cases: FillerCases = Field(default_factory=dict)

    @classmethod
    def train_vocabulary(cls, utterances: Sequence[Utterance], config: SentencePieceConfig) -> Self:
        intents, slots = collect_intents_and_slots(utterances)
        cases = select_filler_cases(utterances)
        fillers = [apply_filler_case(cases, entity).filler for utterance in utterances for entity in utterance.entities]
        transcripts = [utterance.text for utterance in utterances if utterance.text] if config.transcript else []
        if 0 < len(transcripts) < len(utterances):
            log.warning(
                f"Only {len(transcripts)} of the {len(utterances)} training utterances have text, so "
                "tokenizer.transcript is ignored: the model learns intents and slots without transcripts."
            )
            transcripts = []
        has_transcripts = bool(transcripts)
        training_texts = (transcripts + fillers) or intents  # SentencePiece needs text, even in a corpus without slots
        model = train_sentence_pieces(training_texts, config, split_by_script=not has_transcripts)
        tokenizer = cls(
            intents=intents, slots=slots, sentencepiece=model, transcribed=has_transcripts, filler_cases=cases
        )
        for semantics, utterance in {utterance.semantics: utterance for utterance in utterances}.items():
            if (
                tokenizer.decode_tokens(tokenizer.encode_target(utterance) or []).fold_fillers()
                != semantics.fold_fillers()
            ):
                raise UserError(
                    f"The slots of {utterance.id} change in a tokenization round trip: "
                    f"{[entity.filler for entity in utterance.entities]}. Remove the character U+2581 from them."
                )
        return tokenizer

    def __len__(self) -> int:
        return self._piece_offset + int(self._processor.get_piece_size())

    def encode_target(self, utterance: Utterance) -> list[int] | None:
        has_unknown_slot = any(entity.type not in self._slot_ids for entity in utterance.entities)
        if utterance.intent not in self._intent_ids or has_unknown_slot:
            return None
        tokens = self._encode_text(utterance.text) if self.transcribed else []
        tokens.append(self._intent_ids[utterance.intent])
        for entity in utterance.entities:
            filler = apply_filler_case(self.filler_cases, entity).filler
            tokens += [self._slot_ids[entity.type], *self._encode_text(filler)]
        return [*tokens, END]

    def decode_tokens(self, tokens: Sequence[int], text: str = "") -> Semantics:
        """Return the semantics of `tokens`, which may be truncated.

        A slot without a filler is omitted. A sequence that is truncated before its intent has an empty intent.
        """
        tokens = tokens[len(self._get_transcript_tokens(tokens)) :]
        if not tokens:
            return Semantics("")
        slots: list[tuple[str, list[int]]] = []  # each slot type, with the tokens of its filler
        for token in tokens[1:]:
            if token > self._piece_offset:
                slots[-1][1].append(token)
            elif token != END:
                slots.append((self.slots[token - len(self.intents) - 1], []))
        entities = (Entity(slot, self._decode_text(filler_tokens)) for slot, filler_tokens in slots if filler_tokens)
        return Semantics(self.intents[tokens[0] - 1], tuple(entity for entity in entities if entity.filler))

    def decode_transcript(self, tokens: Sequence[int]) -> str | None:
        return self._decode_text(self._get_transcript_tokens(tokens)) if self.transcribed else None

    def get_vocabulary(self) -> list[Hashable]:
        labels = [*(("intent", name) for name in self.intents), *(("slot", name) for name in self.slots)]
        return [END, *labels, *self._list_piece_keys()]

    def build_grammar(self) -> list[GrammarRule]:
        """Return the rules for `piece* intent (slot piece+)* end`. The leading pieces need `transcribed`."""
        slot_ids = list(self._slot_ids.values())
        piece_ids = range(self._piece_offset + 1, len(self))
        return [
            (START_STATE, piece_ids if self.transcribed else [], START_STATE),
            (START_STATE, list(self._intent_ids.values()), "intent"),
            ("slot", piece_ids, "filler"),
            ("filler", piece_ids, "filler"),
            ("intent", slot_ids, "slot"),
            ("intent", [END], START_STATE),
            ("filler", slot_ids, "slot"),
            ("filler", [END], START_STATE),
        ]

    def _encode_text(self, text: str) -> list[int]:
        return [piece_id + self._piece_offset for piece_id in self._processor.encode(text)]

    def _decode_text(self, tokens: Sequence[int]) -> str:
        return " ".join(self._processor.decode([token - self._piece_offset for token in tokens]).split())

    def _get_transcript_tokens(self, tokens: Sequence[int]) -> list[int]:
        return list(takewhile(lambda token: token > self._piece_offset, tokens))

    @cached_property
    def _intent_ids(self) -> dict[str, int]:
        return assign_token_ids(self.intents, 1)

    @cached_property
    def _slot_ids(self) -> dict[str, int]:
        return assign_token_ids(self.slots, 1 + len(self.intents))

    @property
    def _piece_offset(self) -> int:
        """A piece's token id minus its piece id. Piece 0 (unknown) has no token: byte fallback never yields it."""
        return len(self.intents) + len(self.slots)
