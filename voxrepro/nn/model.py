"""The speech model and its joint loss: a frontend, normalization, an encoder, and a decoder, a CTC head or both."""

from collections.abc import Iterable
from typing import Literal, Self

from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from voxrepro.config.base import Config
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.core.trainable_model import TrainableModel
from voxrepro.nn.decoders import DecoderConfig
from voxrepro.nn.decoders.tagger import TaggerConfig
from voxrepro.nn.decoders.transducer import init_blank_bias
from voxrepro.nn.decoders.transformer import TransformerConfig
from voxrepro.nn.encoders import EncoderConfig
from voxrepro.nn.frontends.frontend import Frontend
from voxrepro.nn.layers.normalization import GlobalCMVN, UtteranceNorm
from voxrepro.nn.layers.spec_augment import SpecAugment
from voxrepro.nn.losses import compute_ctc_losses, remove_end_token


class ModelConfig(Config):
    """The settings of `model`: everything after the frontend."""

    normalize: Literal["corpus", "utterance"] | None
    masking: SpecAugment | None = None
    encoder: EncoderConfig | None
    decoder: DecoderConfig | None
    ctc_weight: float = Field(0.0, ge=0, le=1)  # of the CTC loss; the decoder's loss has 1 - ctc_weight
    ctc_last_epoch: PositiveInt | None = None  # later epochs use only the decoder's loss

    @model_validator(mode="after")
    def _validate_heads(self) -> Self:
        is_ctc_only = self.ctc_weight == 1
        has_decoder = self.decoder is not None
        if is_ctc_only == has_decoder:
            raise ValueError("ctc_weight must be 1 if decoder is null, and below 1 if it is not")
        if self.ctc_last_epoch and self.ctc_weight in (0, 1):
            raise ValueError("ctc_last_epoch requires both a decoder and a CTC head (0 < ctc_weight < 1)")
        if self.ctc_weight and isinstance(self.decoder, TaggerConfig):
            raise ValueError("ctc_weight must be 0 with the tagger")
        if isinstance(self.decoder, TransformerConfig) and self.decoder.pretrained and (self.normalize or self.encoder):
            raise ValueError("normalize and encoder must be null, since a pretrained decoder expects its own encoder")
        return self


class LengthStats(Config):
    """The lengths of a model's training data."""

    target: PositiveInt  # the longest target, in tokens
    seconds: float = 0.0  # the 99th percentile of the recordings' durations


class SpeechModel(TrainableModel):
    """An encoder with a decoder, a CTC head, or both (joint CTC/attention training)."""

    def __init__(self, config: ModelConfig, frontend: Frontend, vocab_size: int, length_stats: LengthStats) -> None:
        super().__init__()
        self.config = config
        self.length_stats = length_stats
        self.frontend = frontend
        normalizers = {"corpus": GlobalCMVN(frontend.feature_dim), "utterance": UtteranceNorm(), None: nn.Identity()}
        self.normalizer = normalizers[config.normalize]
        self.encoder = config.encoder.build_module(frontend.feature_dim) if config.encoder else nn.Identity()
        encoder_size = config.encoder.output if config.encoder else frontend.feature_dim
        self.decoder = config.decoder.build_module(encoder_size, vocab_size) if config.decoder else None
        self.ctc = init_blank_bias(nn.Linear(encoder_size, vocab_size)) if config.ctc_weight else None
        self.ctc_weight = config.ctc_weight
        self.has_statistics = False

    def forward(self, inputs: Padded, targets: Padded, label_smoothing: float = 0.0) -> Tensor:
        is_utterance = targets.lengths > 0
        encoded = self.encode_features(self.frontend(inputs), is_utterance)
        return self.compute_losses(encoded, targets, label_smoothing).where(is_utterance, 0)

    def encode_inputs(self, inputs: Padded) -> Padded:
        return self.encode_features(self.frontend(inputs))

    def encode_features(self, features: Padded, is_utterance: Tensor | bool = True) -> Padded:
        """Return the encoder's output, of shape (batch, frames, encoder size).

        `is_utterance` (batch,) is false for a padding entry, which gets length 0 so that the batch norms exclude it.
        """
        features = self.normalizer(features)
        if self.training and self.config.masking:
            features = self.config.masking.augment_features(features)
        encoded, lengths = self.encoder(Padded(features.data, features.lengths * is_utterance))
        return Padded(encoded, lengths.clamp(min=1))

    def compute_losses(self, encoded: Padded, targets: Padded, label_smoothing: float = 0.0) -> Tensor:
        """Return each utterance's loss (batch,), summed over its tokens. Too few frames for CTC make it infinite."""
        losses = encoded.data.new_zeros(len(encoded.data)).float()
        if self.decoder:
            losses += (1 - self.ctc_weight) * self.decoder.compute_losses(encoded, targets, label_smoothing)
        if self.ctc and self.ctc_weight:
            logits = Padded(self.ctc(encoded.data), encoded.lengths)
            losses += self.ctc_weight * compute_ctc_losses(logits, remove_end_token(targets))
        return losses

    def compute_max_lengths(self, encoded: Padded, tokens_a_frame: float = 0.0) -> Tensor:
        """Return each utterance's limit on output tokens (batch,). By default, every training target is within it."""
        max_lengths = self.length_stats.target + (encoded.lengths * tokens_a_frame).ceil().long()
        return self.decoder.compute_max_lengths(encoded, max_lengths) if self.decoder else max_lengths

    def fit_statistics(self, inputs: Iterable[Padded]) -> None:
        if isinstance(self.normalizer, GlobalCMVN) and not self.has_statistics:
            self.normalizer.fit_statistics(map(self.frontend, inputs))

    def start_epoch(self, epoch: int) -> None:
        last_epoch = self.config.ctc_last_epoch
        self.ctc_weight = self.config.ctc_weight if last_epoch is None or epoch <= last_epoch else 0.0

    def get_pretrained_parameters(self) -> list[nn.Parameter]:
        decoder_parameters = self.decoder.get_pretrained_parameters() if self.decoder else []
        return [*self.frontend.parameters(), *decoder_parameters]

    def get_idle_parameters(self) -> list[nn.Parameter]:
        return list(self.ctc.parameters()) if self.ctc and not self.ctc_weight else []

    def _get_trainable_state(self) -> dict[str, Tensor]:
        return {
            name: tensor
            for name, tensor in super()._get_trainable_state().items()
            if tensor.requires_grad or not (name.startswith("frontend.") or isinstance(tensor, nn.Parameter))
        }
