"""The `decode` section of a recipe, and the scorer that it specifies."""

from collections.abc import Iterator
from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from voxrepro.config.base import Probability
from voxrepro.inference.attention_penalty import AttentionPenaltyScorer
from voxrepro.inference.beam_search import SearchConfig
from voxrepro.inference.shallow_fusion import LanguageModelScorer
from voxrepro.nn.decoders.attention_rnn import AttentionRNNConfig
from voxrepro.nn.language_model import LanguageModel
from voxrepro.nn.model import ModelConfig
from voxrepro.nn.model_io import ModelBundle
from voxrepro.search.attention_rnn import DecoderScorer
from voxrepro.search.scorers import WeightedSumScorer, build_scorer
from voxrepro.utils.errors import UserError

_Decibels = Annotated[int, Field(ge=-30, le=60)]


class DecodeConfig(SearchConfig):
    """The settings of decoding: the beam search, the weights of its scorers, batching and the test noise."""

    temperature: PositiveFloat = 1.0
    ctc_weight: Probability = 0.0  # of the CTC prefix score in joint decoding; the decoder has 1 - ctc_weight
    lm_weight: NonNegativeFloat = 0.0
    lm_weight_candidates: tuple[NonNegativeFloat, ...] = ()  # the best on the validation split becomes `lm_weight`
    coverage_weight: NonNegativeFloat = 0.0
    max_attention_shift: PositiveInt | None = None  # encoder frames per step
    # The maximum length is that of the longest training target, plus this many tokens per encoder frame.
    tokens_a_frame: NonNegativeFloat = Field(default=0.5, le=10)
    batch_seconds: PositiveFloat = 30
    precision: Literal["auto", "fp32"] = "auto"  # of a pretrained transformer on a CPU
    test_snr_db: tuple[_Decibels, ...] = Field(default=(6, 9, 12, 15, 18, 21, 24), min_length=1)  # with test noise

    @property
    def has_attention_penalty(self) -> bool:
        return bool(self.coverage_weight or self.max_attention_shift)

    def find_model_conflicts(self, model: ModelConfig) -> Iterator[str]:
        """Yield an error message for each setting that does not apply to `model`."""
        if self.ctc_weight and not (model.ctc_weight and model.decoder):
            yield f"decode.ctc_weight={self.ctc_weight} needs a model with both a decoder and a CTC head. Set it to 0."
        if self.temperature != 1 and not model.decoder:
            yield f"decode.temperature={self.temperature} needs a model with a decoder. Set it to 1."
        if self.has_attention_penalty and not isinstance(model.decoder, AttentionRNNConfig):
            yield "decode.coverage_weight and max_attention_shift need a gru or lstm decoder. Remove them."

    def build_search_scorer(
        self, bundle: ModelBundle, language_model: LanguageModel | None = None
    ) -> WeightedSumScorer:
        """Return the scorer of the model's heads and grammar, with the attention penalties and shallow fusion."""
        model, tokenizer = bundle
        if conflicts := list(self.find_model_conflicts(model.config)):
            raise UserError(" ".join(conflicts))
        weighted_scorers = list(build_scorer(model, tokenizer, self.ctc_weight, self.temperature).parts)
        if self.has_attention_penalty:
            weight, scorer = weighted_scorers[0]
            assert isinstance(scorer, DecoderScorer)
            penalty_scorer = AttentionPenaltyScorer(scorer, weight, self.coverage_weight, self.max_attention_shift)
            weighted_scorers[0] = (1, penalty_scorer)
        if self.lm_weight:
            assert language_model
            weighted_scorers.append((self.lm_weight, LanguageModelScorer(language_model)))
        return WeightedSumScorer(weighted_scorers)
