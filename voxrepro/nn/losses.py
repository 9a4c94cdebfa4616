"""The training losses: teacher-forced cross-entropy (NLL), CTC and transducer (RNN-T), each summed over an utterance.

`SpeechModel.compute_losses` interpolates the decoder's loss and the CTC loss by `ctc_weight`.
"""

import torch
from torch import Tensor
from torch.nn import functional

from voxrepro.nn.core.device import uses_static_shapes
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.layers.forward_algorithm import BLANK, compute_static_ctc_losses, compute_static_transducer_losses
from voxrepro.tokenizer.base import END

assert BLANK == END  # they share one output unit


def get_previous_tokens(targets: Padded) -> Tensor:
    """Return the decoder's inputs under teacher forcing, of shape (batch, steps). The first is the end token."""
    return functional.pad(targets.data[:, :-1], (1, 0), value=END)


def remove_end_token(targets: Padded) -> Padded:
    return Padded(targets.data, (targets.lengths - 1).clamp(min=0))


def compute_cross_entropy_losses(
    logits: Tensor, tokens: Tensor, weights: Tensor | float, label_smoothing: float
) -> Tensor:
    """Map logits (batch, steps, vocabulary), and tokens and their weights (batch, steps), to losses (batch,)."""
    flat_logits = logits.float().flatten(0, 1)
    losses = functional.cross_entropy(flat_logits, tokens.flatten(), reduction="none", label_smoothing=label_smoothing)
    return (losses.view_as(tokens) * weights).sum(dim=1)


def compute_ctc_losses(logits: Padded, targets: Padded) -> Tensor:
    """Return each utterance's CTC loss, of shape (batch,).

    A target longer than `logits.lengths` allows gets an infinite loss and a zero gradient, where torch's gradient would
    be NaN for the whole batch.
    """
    log_probabilities = logits.data.float().log_softmax(dim=-1)
    if uses_static_shapes(logits.data.device):
        return compute_static_ctc_losses(Padded(log_probabilities, logits.lengths), targets)
    time_major = log_probabilities.transpose(0, 1)
    losses = functional.ctc_loss(
        time_major, targets.data, logits.lengths, targets.lengths, BLANK, reduction="none", zero_infinity=True
    )
    # A repeated token needs one more frame, for the blank before it.
    repeat_counts = ((targets.data.diff() == 0) & targets.compute_mask()[:, 1:]).sum(dim=1)
    return losses.masked_fill(targets.lengths + repeat_counts > logits.lengths, torch.inf)


def compute_transducer_losses(logits: Padded, targets: Padded) -> Tensor:
    """Map logits (batch, frames, 1 + tokens, vocabulary) to each utterance's transducer loss, of shape (batch,)."""
    if uses_static_shapes(logits.data.device):
        return compute_static_transducer_losses(logits, targets)
    from torchaudio.functional import rnnt_loss  # no other recipe needs its compiled library

    tokens = targets.data.int().contiguous()
    losses: Tensor = rnnt_loss(
        logits.data, tokens, logits.lengths.int(), targets.lengths.int(), BLANK, reduction="none"
    )
    return losses
