"""SpeechBrain's stopping rule, as a scorer for our beam search."""

import torch
from torch import Tensor

from voxrepro.inference.config import DecodeConfig
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.language_model import LanguageModel
from voxrepro.nn.model_io import ModelBundle
from voxrepro.search.scorers import WeightedSumScorer
from voxrepro.tokenizer.base import END


class SpeechBrainDecodeConfig(DecodeConfig):
    """A search that stops once `beam` hypotheses have ended. With length normalization, the result depends on that."""

    def build_search_scorer(
        self, bundle: ModelBundle, language_model: LanguageModel | None = None
    ) -> WeightedSumScorer:
        return WeightedSumScorer([*super().build_search_scorer(bundle, language_model).parts, (1, _EndCountScorer())])


class _EndCountScorer:
    """Scores every token 0 until as many hypotheses have ended as there are beams, and then minus infinity.

    Its state (batch,) is the number of hypotheses that have ended.
    """

    def init_state(self, encoded: Padded, beam_size: int) -> Tensor:
        return torch.full_like(encoded.lengths, -beam_size)  # the start tokens, which equal END, are counted too

    def score_tokens(self, state: Tensor, last_tokens: Tensor) -> tuple[Tensor, Tensor]:
        end_counts = state + (last_tokens == END).sum(dim=1)
        return torch.where(end_counts < last_tokens.shape[1], 0.0, -torch.inf)[:, None, None], end_counts

    def reorder_state(self, state: Tensor, parents: Tensor) -> Tensor:
        return state

    def select_utterances(self, state: Tensor, batch_indices: Tensor) -> Tensor:
        return state[batch_indices]
