"""The interface between the trainer and a network."""

from collections.abc import Iterable

from torch import Tensor, nn

from voxrepro.nn.core.padded import Padded


class TrainableModel(nn.Module):
    """The base class of the speech model and the language model."""

    def forward(self, inputs: Padded, targets: Padded, label_smoothing: float = 0.0) -> Tensor:
        """Return each utterance's loss (batch,), summed over its tokens. It is infinite if no alignment exists.

        A batch entry with an empty target is padding: its loss is 0, and it affects no gradient and no statistic.
        """
        raise NotImplementedError

    def fit_statistics(self, inputs: Iterable[Padded]) -> None:
        """Estimate normalization statistics from a sample of the training inputs, before the first step."""

    def start_epoch(self, epoch: int) -> None:
        """Apply the settings that depend on `epoch`, which counts from 1."""

    def get_pretrained_parameters(self) -> list[nn.Parameter]:
        """Return the parameters that may have a separate learning rate."""
        return []

    def get_idle_parameters(self) -> list[nn.Parameter]:
        """Return the parameters that receive no gradient for the rest of the run."""
        return []

    def copy_trainable_state(self) -> dict[str, Tensor]:
        """Return a copy, on the CPU, of the parameters and buffers that training changes."""
        return {name: tensor.detach().to("cpu", copy=True) for name, tensor in self._get_trainable_state().items()}

    def _get_trainable_state(self) -> dict[str, Tensor]:
        return self.state_dict(keep_vars=True)
