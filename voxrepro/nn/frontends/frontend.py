"""The frontend: a feature network whose first blocks are frozen, followed by average pooling along time."""

from contextlib import nullcontext
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, NonNegativeInt, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from voxrepro.config.base import Config
from voxrepro.data.conditioning import WaveformConditioner
from voxrepro.nn.core.device import uses_static_shapes
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.core.weights_io import load_network, read_network_config, save_network
from voxrepro.nn.frontends.char_ngrams import CharNgramSpec
from voxrepro.nn.frontends.fbank import FbankConfig
from voxrepro.nn.frontends.huggingface import HuggingFaceSpec
from voxrepro.nn.frontends.network import FrontendNetwork, TextFrontendNetwork
from voxrepro.nn.frontends.speechbrain import SpeechBrainSpec
from voxrepro.nn.layers.cpu_dropout import CPUDropoutMode


class FrontendSpec(Config):
    """The stored description of a frontend, which suffices to rebuild it without the Hub."""

    network: Annotated[HuggingFaceSpec | SpeechBrainSpec | FbankConfig | CharNgramSpec, Field(discriminator="kind")]
    frozen_steps: NonNegativeInt  # the number of frozen blocks
    pool: PositiveInt = 1
    conditioner: WaveformConditioner | None = None  # its caller applies it to each waveform


class Frontend(nn.Module):
    """A feature extractor: `network`, or else a randomly initialized one from `spec`, with freezing and pooling."""

    def __init__(self, spec: FrontendSpec, network: FrontendNetwork | None = None) -> None:
        super().__init__()
        self.spec = spec
        self.network = network or spec.network.build_module()
        blocks = self.network.list_blocks()
        self._frozen_blocks = blocks[: spec.frozen_steps]
        self._trainable_blocks = blocks[spec.frozen_steps :]
        self.feature_dim = self.network.feature_dim
        self.takes_text = isinstance(self.network, TextFrontendNetwork)
        self.requires_grad_(False).eval()
        for block in self._trainable_blocks:
            for module in block.modules:
                module.requires_grad_(True)

    def save_directory(self, directory: Path) -> None:
        save_network(directory, self.spec, self)

    @classmethod
    def load_directory(cls, directory: Path) -> Self:
        spec = read_network_config(directory, FrontendSpec)
        return load_network(directory, lambda: cls(spec))

    def train(self, mode: bool = True) -> Self:
        """Set the training mode. The frozen blocks always stay in evaluation mode."""
        super().train(mode)
        for block in self._frozen_blocks:
            for module in block.modules:
                module.eval()
        return self

    def tokenize_text(self, text: str) -> Tensor:
        """Return the input that `forward` takes for `text`."""
        assert isinstance(self.network, TextFrontendNetwork)
        return self.network.tokenize_text(text)

    def run_frozen_blocks(self, inputs: Padded) -> Padded:
        """Return the output of the frozen blocks, which can be cached. It is pooled if all blocks are frozen."""
        for block in self._frozen_blocks:
            inputs = block.run(inputs)
        return inputs if self._trainable_blocks else _pool_frames(inputs, self.spec.pool)

    def forward(self, inputs: Padded) -> Padded:
        """Map waveforms (batch, samples), tokenized texts or cached features to (batch, frames, feature_dim)."""
        is_raw_input = self.takes_text or inputs.data.ndim == 2
        frames = self.run_frozen_blocks(inputs) if is_raw_input else inputs
        with CPUDropoutMode() if self.training and not uses_static_shapes(frames.data.device) else nullcontext():
            for block in self._trainable_blocks:
                frames = block.run(frames)
        if self._trainable_blocks:
            frames = _pool_frames(frames, self.spec.pool)
        if isinstance(self.network, TextFrontendNetwork):
            return self.network.select_word_frames(frames, inputs)
        return frames


def _pool_frames(frames: Padded, pool_size: int) -> Padded:
    """Return the fp32 mean of each `pool_size` frames. An utterance's last group excludes its padding."""
    mask = frames.compute_mask()[..., None]
    values = frames.data.float().masked_fill(~mask, 0)
    if pool_size == 1:
        return Padded(values, frames.lengths)
    padding = (0, 0, 0, -values.shape[1] % pool_size)
    sums, counts = (
        functional.pad(tensor, padding).unflatten(1, (-1, pool_size)).sum(dim=2) for tensor in (values, mask.float())
    )
    return Padded(sums / counts.clamp(min=1), (frames.lengths + pool_size - 1) // pool_size)
