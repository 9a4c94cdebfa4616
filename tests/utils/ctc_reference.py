"""The CTC likelihood by torch's own implementation, as the reference for the search's prefix scores."""

import torch


def compute_ctc_log_likelihood(logits, tokens):
    """Return log P(`tokens`) in double precision, for `logits` of shape (frames, vocab)."""
    log_probabilities = logits.double().log_softmax(dim=-1)[:, None]
    targets = torch.tensor([tokens], dtype=torch.long)
    loss = torch.nn.functional.ctc_loss(log_probabilities, targets, [len(logits)], [len(tokens)], reduction="sum")
    return -float(loss)
