"""The CTC and transducer losses with static shapes.

torch's and torchaudio's read the lengths on the host, which a CUDA graph cannot do. So on a GPU, the forward
algorithm runs here, one lattice state at a time: along the frames it is a cumulative sum. That sum reaches thousands,
and its differences have to stay exact, so it is in float64.
"""

import torch
from torch import Tensor
from torch.nn import functional

from voxrepro.nn.core.padded import Padded

BLANK = 0


def compute_static_transducer_losses(logits: Padded, targets: Padded) -> Tensor:
    """Map logits (batch, frames, 1 + tokens, vocabulary) to each utterance's loss, of shape (batch,)."""
    labels = functional.pad(targets.data, (0, 1), value=BLANK)
    arc_labels = torch.stack([torch.full_like(labels, BLANK), labels], dim=2)[:, None].expand(*logits.data.shape[:3], 2)
    arc_scores = logits.data.log_softmax(dim=-1).gather(3, arc_labels).double()
    blanks, emissions = arc_scores.permute(3, 2, 0, 1).contiguous()  # each (1 + tokens, batch, frames)
    blank_sums = blanks.cumsum(dim=2)
    earlier_blanks = blank_sums - blanks
    # A state's forward variable, less the blanks that it would have emitted from frame 0 on.
    alphas = [torch.zeros_like(blanks[0])]
    for transition in earlier_blanks[:-1] + emissions[:-1] - earlier_blanks[1:]:
        alphas.append((alphas[-1] + transition).logcumsumexp(dim=1))
    totals = (torch.stack(alphas) + blank_sums).transpose(0, 1).flatten(1)
    final_indices = targets.lengths * blanks.shape[2] + logits.lengths - 1
    log_likelihoods: Tensor = totals.gather(1, final_indices[:, None])[:, 0]
    return -log_likelihoods.float()


def compute_static_ctc_losses(log_probabilities: Padded, targets: Padded) -> Tensor:
    """Map log-probabilities (batch, frames, vocabulary) to each utterance's loss, of shape (batch,).

    The backward variables are the forward variables of the reversed problem, so one loop computes both.
    """
    batch_size, frame_count, _ = log_probabilities.data.shape
    frame_counts = log_probabilities.lengths
    labels = torch.stack([torch.full_like(targets.data, BLANK), targets.data], dim=2).flatten(1)
    states = Padded(functional.pad(labels, (0, 1), value=BLANK), 2 * targets.lengths + 1)
    emissions = log_probabilities.data.gather(2, states.data[:, None].expand(-1, frame_count, -1)).mT

    def reverse_lattice(values: Tensor) -> Tensor:
        return Padded(Padded(values.mT, frame_counts).reverse_sequences().mT, states.lengths).reverse_sequences()

    with torch.no_grad():
        scores = emissions.double()
        bidirectional_scores = torch.cat([scores, reverse_lattice(scores)])
        bidirectional_labels = torch.cat([states.data, states.reverse_sequences()])
        alphas, reversed_betas = _run_ctc_forward_algorithm(bidirectional_scores, bidirectional_labels).split(
            batch_size
        )
        # An alignment starts in one of the first two states.
        first_betas = reversed_betas.take_along_dim(frame_counts[:, None, None] - 1, dim=2)[..., 0]
        offsets = states.lengths[:, None] - torch.arange(states.data.shape[1], device=labels.device)
        log_likelihoods = first_betas.masked_fill((offsets < 1) | (offsets > 2), -torch.inf).logsumexp(dim=1)
        occupancies = (alphas + reverse_lattice(reversed_betas) - scores - log_likelihoods[:, None, None]).exp()
        is_valid = states.compute_mask()[:, :, None] & log_probabilities.compute_mask()[:, None]
        occupancies = occupancies.where(is_valid & log_likelihoods.isfinite()[:, None, None], 0).float()
    # The gradient of a log-likelihood with respect to an emission score is the state's occupancy at that frame.
    surrogates = (occupancies * emissions).sum(dim=(1, 2))
    losses: Tensor = (surrogates.detach() - surrogates) - log_likelihoods.float()
    return losses


def _run_ctc_forward_algorithm(emissions: Tensor, labels: Tensor) -> Tensor:
    """Map emission scores (batch, states, frames) and labels (batch, states) to the forward variables."""
    emissions = emissions.transpose(0, 1).contiguous()
    state_count, batch_size, frame_count = emissions.shape
    sums = emissions.cumsum(dim=2)
    earlier_sums = sums - emissions
    # An alignment skips the blank between two tokens only if they differ.
    skip_scores = torch.where(labels == functional.pad(labels, (2, 0), value=BLANK)[:, :-2], -torch.inf, 0.0)
    skip_scores = skip_scores.T[..., None].double()
    # Index 0 of the states, and of the frames, is the start.
    alphas = emissions.new_full((1 + state_count, batch_size, 1 + frame_count), -torch.inf)
    alphas[0, :, 0].zero_()
    previous_frame_alphas = alphas[..., :-1].unbind()
    output_alphas = alphas[1:, :, 1:].unbind()
    for state in range(state_count):
        entries = previous_frame_alphas[state]
        if state % 2:
            entries = torch.logaddexp(entries, previous_frame_alphas[state - 1] + skip_scores[state])
        torch.add((entries - earlier_sums[state]).logcumsumexp(dim=1), sums[state], out=output_alphas[state])
    return alphas[1:, :, 1:].transpose(0, 1)
