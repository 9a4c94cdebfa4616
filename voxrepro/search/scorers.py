"""The scorer protocol. Each scorer gives a log score to every possible next token, and a search sums them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from voxrepro.nn.core.device import uses_static_shapes
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.decoders.attention_rnn import AttentionRNNDecoder
from voxrepro.nn.decoders.tagger import Tagger
from voxrepro.nn.decoders.transducer import Transducer
from voxrepro.nn.decoders.transformer import TransformerDecoder
from voxrepro.nn.decoders.whisper_tuning import WhisperTuningDecoder
from voxrepro.nn.model import SpeechModel
from voxrepro.search.attention_rnn import DecoderScorer
from voxrepro.search.ctc import CTCScorer
from voxrepro.search.grammar import GrammarScorer
from voxrepro.search.loops import LoopScorer
from voxrepro.search.sparse_grammar import SparseGrammarScorer
from voxrepro.search.tagger import TaggerScorer
from voxrepro.search.transducer import TransducerScorer
from voxrepro.search.transformer import TransformerScorer
from voxrepro.tokenizer.base import Tokenizer
from voxrepro.tokenizer.sentence_grammar import SentenceGrammarTokenizer
from voxrepro.tokenizer.whisper import WhisperTokenizer


class Scorer[State](Protocol):
    """An incremental scorer of token sequences. A search treats its state as opaque."""

    def init_state(self, encoded: Padded, beam_size: int) -> State:
        """Return the state of the empty prefix."""

    def score_tokens(self, state: State, last_tokens: Tensor) -> tuple[Tensor, State]:
        """Map `last_tokens` (batch, beam) to log scores (batch, beam, vocabulary), all <= 0, and the next state."""

    def reorder_state(self, state: State, parents: Tensor) -> State:
        """Return the state in which each hypothesis continues the one at beam index `parents` (batch, beam)."""

    def select_utterances(self, state: State, batch_indices: Tensor) -> State:
        """Return the state of only the utterances at `batch_indices`."""


@dataclass(frozen=True)
class WeightedSumScorer:
    """A log-linear combination of scorers. Its state is the list of their states."""

    parts: Sequence[tuple[float, Scorer[Any]]]  # each scorer with its weight

    def init_state(self, encoded: Padded, beam_size: int) -> list[Any]:
        return [scorer.init_state(encoded, beam_size) for _, scorer in self.parts]

    def score_tokens(self, state: list[Any], last_tokens: Tensor) -> tuple[Tensor, list[Any]]:
        results = [scorer.score_tokens(substate, last_tokens) for scorer, substate in self._match_states(state)]
        scores, next_states = zip(*results, strict=True)
        weights = [weight for weight, _ in self.parts]
        total_scores = weights[0] * scores[0]
        for weight, part_scores in zip(weights[1:], scores[1:], strict=True):
            total_scores.add_(part_scores, alpha=weight)
        return total_scores, list(next_states)

    def reorder_state(self, state: list[Any], parents: Tensor) -> list[Any]:
        return [scorer.reorder_state(substate, parents) for scorer, substate in self._match_states(state)]

    def select_utterances(self, state: list[Any], batch_indices: Tensor) -> list[Any]:
        return [scorer.select_utterances(substate, batch_indices) for scorer, substate in self._match_states(state)]

    def _match_states(self, state: list[Any]) -> list[tuple[Scorer[Any], Any]]:
        return [(scorer, substate) for (_, scorer), substate in zip(self.parts, state, strict=True)]


_SCORER_CLASSES = {
    AttentionRNNDecoder: DecoderScorer,
    Tagger: TaggerScorer,
    Transducer: TransducerScorer,
    TransformerDecoder: TransformerScorer,
    WhisperTuningDecoder: TransformerScorer,
}


def get_sync_interval(device: torch.device) -> int:
    """Return the number of decoding steps between checks for finished utterances.

    Each check synchronizes the host with `device`, so the interval is 1 on a CPU and 8 on a GPU.
    """
    return 8 if uses_static_shapes(device) else 1


def build_scorer(
    model: SpeechModel, tokenizer: Tokenizer, ctc_weight: float, temperature: float = 1.0
) -> WeightedSumScorer:
    """Return the sum of the model's heads and the tokenizer's grammar. Without a decoder, the CTC head has weight 1."""
    parts: list[tuple[float, Scorer[Any]]] = []
    if model.decoder:
        scorer_class = _SCORER_CLASSES[type(model.decoder)]
        parts.append((1 - ctc_weight, scorer_class(model.decoder, temperature)))
    else:
        ctc_weight = 1
    if model.ctc and ctc_weight:
        parts.append((ctc_weight, CTCScorer(model.ctc)))
    if isinstance(tokenizer, WhisperTokenizer) and tokenizer.suppresses_hallucinations:
        parts.append((1, LoopScorer(len(tokenizer))))
    if isinstance(tokenizer, SentenceGrammarTokenizer):
        return WeightedSumScorer([*parts, (1, SparseGrammarScorer(tokenizer.compile_transitions(), len(tokenizer)))])
    return WeightedSumScorer([*parts, (1, GrammarScorer(tokenizer))])
