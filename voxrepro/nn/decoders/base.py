"""The decoders' base class."""

from torch import Tensor, nn

from voxrepro.nn.core.padded import Padded
from voxrepro.nn.losses import compute_cross_entropy_losses, get_previous_tokens


class Decoder(nn.Module):
    """A decoder, by default trained with teacher forcing: `forward(encoded, previous_tokens)` returns the logits."""

    def compute_losses(self, encoded: Padded, targets: Padded, label_smoothing: float = 0.0) -> Tensor:
        """Return each utterance's loss, of shape (batch,), summed over `targets`, which end with the end token."""
        logits = self(encoded, get_previous_tokens(targets))
        return compute_cross_entropy_losses(logits, targets.data, self.get_loss_weights(targets), label_smoothing)

    def get_loss_weights(self, targets: Padded) -> Tensor:
        """Return each token's weight in the loss, of shape (batch, steps)."""
        return targets.compute_mask()

    def compute_max_lengths(self, encoded: Padded, default_lengths: Tensor) -> Tensor:
        """Return each utterance's maximum number of search steps, of shape (batch,)."""
        return default_lengths

    def get_pretrained_parameters(self) -> list[nn.Parameter]:
        """Return the parameters that train at the learning rate of the pretrained frontend."""
        return []
