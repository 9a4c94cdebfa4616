"""Whisper's own vocabulary. Its prompt and its suppressed tokens are a grammar, so the search needs no special case."""

import zlib
from collections.abc import Hashable, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal

import tokenizers
from pydantic import Field

from voxrepro.data.manifest import Utterance
from voxrepro.tokenizer.base import END, START_STATE, GrammarRule, Tokenizer, map_end_token

_TIMESTAMP_COUNT = 1501  # from 0 to 30 s; their tokens follow <|notimestamps|>
_TIMESTAMPS_PER_SECOND = 50
_TIMESTAMPED_TARGET_INTERVAL = 3  # one target in this many has timestamps, so that the model retains them
MIN_LOOP_LENGTH = 60  # in tokens
MIN_LOOP_REPETITION_COUNT = 3


class WhisperTokenizer(Tokenizer):
    """A tokenizer whose sequences are <|language|> <|transcribe|> <|notimestamps|> and the text.

    An English-only model has only the last of the three. The token ids are Whisper's, except that <|endoftext|> and
    END are swapped. As the decoder's input, END stands for <|startoftranscript|>.
    """

    is_transcriber: ClassVar[bool] = True

    kind: Literal["whisper"] = "whisper"
    pieces: str  # as the tokenizers library serializes it
    vocab_size: int
    languages: tuple[str, ...]  # of several, the search detects one for each utterance; none if English-only
    suppressed_tokens: tuple[int, ...] = ()  # Whisper's ids
    first_suppressed_tokens: tuple[int, ...] = ()  # suppressed only as the first token of the text
    generation_config: dict[str, Any] = Field(default_factory=dict)  # the checkpoint's, for an export
    suppresses_hallucinations: bool = False  # a loop is cut off, and silence has no words; transformers does neither

    @property
    def language(self) -> str | None:
        return self.languages[0] if len(self.languages) == 1 else None

    def __len__(self) -> int:
        return self.vocab_size

    def encode_target(self, utterance: Utterance) -> list[int] | None:
        """Return None unless there is one language. By their ids, some utterances get a start and an end timestamp."""
        if len(self.languages) > 1:
            return None
        text = "".join(f" {word}" for word in utterance.text.split())
        text_tokens = self.encode_text(text)
        prompt = self.prompt
        first_timestamp = prompt[-1] + 1
        end_timestamp = first_timestamp + round(utterance.seconds * _TIMESTAMPS_PER_SECOND)
        is_timestamped = zlib.crc32(utterance.id.encode()) % _TIMESTAMPED_TARGET_INTERVAL == 0
        if is_timestamped and text_tokens and first_timestamp < end_timestamp < len(self):
            return [*prompt[:-1], first_timestamp, *text_tokens, end_timestamp, END]
        return [*prompt, *text_tokens, END]

    def encode_text(self, text: str) -> list[int]:
        return self._map_tokens(self._backend.encode(text, add_special_tokens=False).ids)

    def decode_tokens(self, tokens: Sequence[int], text: str = "") -> str:
        tokens = tokens[self.prompt_length :]
        if self.suppresses_hallucinations:
            tokens = _remove_loop(tokens)
        return " ".join(self._backend.decode(self._map_tokens(tokens)).split())

    def decode_language(self, tokens: Sequence[int]) -> str | None:
        return self.languages[self._prompt_choices[0].index(tokens[0])] if self.languages and tokens else None

    def get_vocabulary(self) -> list[Hashable]:
        return [END, *(("whisper", token) for token in self._map_tokens(range(1, len(self))))]

    def build_grammar(self) -> list[GrammarRule]:
        control_tokens = range(self.end_token + 1, self.get_control_token("notimestamps") + 1 + _TIMESTAMP_COUNT)
        allowed_tokens = set(range(len(self))).difference(control_tokens, self.suppressed_tokens)
        first_tokens = allowed_tokens.difference(self.first_suppressed_tokens)
        choices = [*self._prompt_choices, self._map_tokens(sorted(first_tokens))]
        states = [START_STATE, *(f"step {step}" for step in range(1, len(choices))), "text"]
        return [
            *zip(states[:-1], choices, states[1:], strict=True),
            ("text", self._map_tokens(sorted(allowed_tokens - {self.end_token})), "text"),
            ("text", [END], START_STATE),
        ]

    @property
    def prompt(self) -> list[int]:
        """The tokens before the text, which requires one language."""
        return [token for [token] in self._prompt_choices]

    @property
    def prompt_length(self) -> int:
        return len(self._prompt_choices)

    @cached_property
    def end_token(self) -> int:
        """Whisper's id of <|endoftext|>."""
        return self.get_control_token("endoftext")

    def get_control_token(self, name: str) -> int:
        """Return Whisper's id of <|name|>."""
        token: int | None = self._backend.token_to_id(f"<|{name}|>")
        if token is None:
            raise ValueError(f"the tokenizer has no token <|{name}|>")
        return token

    @cached_property
    def _backend(self) -> tokenizers.Tokenizer:
        backend = tokenizers.Tokenizer.from_str(self.pieces)
        backend.encode_special_tokens = True  # <|endoftext|> in a transcript is text
        return backend

    @cached_property
    def _prompt_choices(self) -> list[list[int]]:
        """The tokens that are allowed at each step of the prompt."""
        names = [self.languages, ["transcribe"], ["notimestamps"]] if self.languages else [["notimestamps"]]
        return [list(map(self.get_control_token, choices)) for choices in names]

    def _map_tokens(self, tokens: Sequence[int]) -> list[int]:
        return [map_end_token(token, self.end_token) for token in tokens]


def _remove_loop(tokens: Sequence[int]) -> Sequence[int]:
    """Return `tokens` with one period left of a loop at their end."""
    for period in range(1, len(tokens) // MIN_LOOP_REPETITION_COUNT + 1):
        end = len(tokens)
        while end > period and tokens[end - 1] == tokens[end - 1 - period]:
            end -= 1
        if len(tokens) - end + period >= max(MIN_LOOP_LENGTH, MIN_LOOP_REPETITION_COUNT * period):
            return tokens[:end]
    return tokens
