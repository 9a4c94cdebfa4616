"""The transducer (RNN-T; Graves, 2012): given a frame and the previous tokens, it emits a token or a blank."""

import math
from typing import Literal

import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.config.base import Config, Probability
from voxrepro.nn.core.padded import Padded, get_padded_length
from voxrepro.nn.decoders.base import Decoder
from voxrepro.nn.losses import compute_transducer_losses, remove_end_token
from voxrepro.tokenizer.base import END


class TransducerConfig(Config):
    """The settings of `model.decoder` with `kind: transducer`."""

    kind: Literal["transducer"]
    hidden: PositiveInt = 512  # of the predictor's GRU
    embedding: PositiveInt = 128
    joint: PositiveInt = 512
    dropout: Probability = 0.0

    def build_module(self, encoder_size: int, vocab_size: int) -> "Transducer":
        return Transducer(self, encoder_size, vocab_size)


class Transducer(Decoder):
    """A GRU prediction network and an additive joint network. The blank has the end token's index."""

    def __init__(self, config: TransducerConfig, encoder_size: int, vocab_size: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(vocab_size, config.embedding)
        self.dropout = nn.Dropout(config.dropout)
        self.recurrent = nn.GRU(config.embedding, config.hidden, batch_first=True)
        self.encoder_projection = nn.Linear(encoder_size, config.joint)
        self.predictor_projection = nn.Linear(config.hidden, config.joint)
        self.output = init_blank_bias(nn.Linear(config.joint, vocab_size))

    def compute_losses(self, encoded: Padded, targets: Padded, label_smoothing: float = 0.0) -> Tensor:
        """Return the negative log-likelihood (batch,) of `targets`, marginalized over all alignments."""
        tokens = remove_end_token(targets)
        labels = tokens.data[:, : get_padded_length(tokens.lengths, tokens.data.shape[1])]
        frames = encoded.data[:, : get_padded_length(encoded.lengths, encoded.data.shape[1])]
        predictor_output, _ = self.run_predictor(functional.pad(labels, (1, 0), value=END))
        logits = self.compute_joint_logits(self.encoder_projection(frames)[:, :, None], predictor_output[:, None])
        return compute_transducer_losses(Padded(logits, encoded.lengths), Padded(labels, tokens.lengths))

    def run_predictor(self, previous_tokens: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Map tokens (batch, steps) to the projected output (batch, steps, joint) and the state (1, batch, hidden)."""
        with torch.autocast(previous_tokens.device.type, enabled=False):  # cuDNN's GRU would run in unscaled fp16
            hidden, next_state = self.recurrent(self.dropout(self.embedding(previous_tokens)), state)
        return self.predictor_projection(self.dropout(hidden)), next_state

    def compute_joint_logits(self, encoder_output: Tensor, predictor_output: Tensor) -> Tensor:
        """Map the two projected outputs, which broadcast to (..., joint), to fp32 logits (..., vocabulary)."""
        logits: Tensor = self.output((encoder_output + predictor_output).relu_())
        return logits.float()


def init_blank_bias(head: nn.Linear) -> nn.Linear:
    """Return `head` with a bias toward the blank.

    Most frames are blank. If the head had to learn that, the encoder would first be driven to ignore its input.
    """
    with torch.no_grad():
        head.bias[END] = math.log(head.out_features) + 1
    return head
