"""The interface of an encoder's settings."""

from abc import abstractmethod
from typing import TYPE_CHECKING

from torch import nn

from voxrepro.config.base import Config


class BaseEncoderConfig(Config):
    """Each subclass has a literal `kind`, which is how `model.encoder` selects it."""

    if TYPE_CHECKING:  # a field or a property

        @property
        def output(self) -> int:
            """The size of the encoder's output frames."""

    @abstractmethod
    def build_module(self, input_size: int) -> nn.Module:
        """Return a module from Padded (batch, time, input_size) to Padded (batch, time, output)."""
