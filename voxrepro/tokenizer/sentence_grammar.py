"""Whisper's own vocabulary, restricted to the sentences of a grammar, which also gives their intents and slots."""

from collections.abc import Hashable, Sequence
from typing import ClassVar, Literal, Self

from voxrepro.data.manifest import Utterance
from voxrepro.data.semantics import Semantics
from voxrepro.data.sentence_graph import SentenceGraph, normalize_spelling
from voxrepro.tokenizer.base import END, Tokenizer
from voxrepro.tokenizer.token_automaton import Transitions, compile_transitions
from voxrepro.tokenizer.whisper import WhisperTokenizer


class SentenceGrammarTokenizer(Tokenizer):
    """A tokenizer whose sequences are Whisper's prompt and a transcript, and whose outputs are that one's semantics."""

    needs_margins: ClassVar[bool] = True

    kind: Literal["sentences"] = "sentences"
    whisper: WhisperTokenizer  # for one language
    graph: SentenceGraph

    @classmethod
    def create_from_whisper(cls, whisper: WhisperTokenizer, graph: SentenceGraph) -> Self:
        """Return the tokenizer, or raise UserError if `graph` is too large to search."""
        # A grammar has no loops to cut off, and a sentence may repeat its words.
        tokenizer = cls(whisper=whisper.model_copy(update={"suppresses_hallucinations": False}), graph=graph)
        tokenizer.compile_transitions()
        return tokenizer

    @property
    def base_tokenizer(self) -> WhisperTokenizer:
        return self.whisper

    @property
    def language(self) -> str | None:
        return self.whisper.language

    def __len__(self) -> int:
        return len(self.whisper)

    def encode_target(self, utterance: Utterance) -> list[int] | None:
        """Return the transcript with a capital and a period, as Whisper would write it, or None if there is none."""
        if not (text := normalize_spelling(utterance.text)):
            return None
        first_word = text.partition(" ")[0]
        text = first_word.capitalize() + text.removeprefix(first_word) if first_word.islower() else text
        return [*self.whisper.prompt, *self.whisper.encode_text(f" {text}"), *self.whisper.encode_text("."), END]

    def decode_tokens(self, tokens: Sequence[int], text: str = "") -> Semantics:
        """A sequence that was cut off at the maximum length has the empty intent."""
        return self.graph.parse_sentence(self.decode_transcript(tokens)) or Semantics("")

    def decode_transcript(self, tokens: Sequence[int]) -> str:
        return normalize_spelling(self.whisper.decode_tokens(tokens))

    def get_vocabulary(self) -> list[Hashable]:
        return self.whisper.get_vocabulary()

    def compile_transitions(self) -> Transitions:
        """Return the grammar in a sparse form, since `build_grammar` would take a row of 50,000 for each state."""
        return compile_transitions(self.graph, self.whisper.prompt, self.whisper.encode_text)
