"""The base classes of the frontends' networks."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from voxrepro.data.input_tokenizers import InputTokenizer
from voxrepro.nn.core.padded import Padded


class FrontendBlock(NamedTuple):
    """The unit of freezing: one stage of a frontend's forward pass."""

    run: Callable[[Padded], Padded]
    modules: Sequence[nn.Module]  # those that are frozen with the block


class FrontendNetwork(nn.Module):
    """A sequence of blocks, so that the first ones can be frozen and cached. An empty waveform gives one frame."""

    feature_dim: int
    max_batch_size: int | None = None  # of a search on a CPU, if the output's length does not follow the input's

    def list_blocks(self) -> list[FrontendBlock]:
        """Return the blocks. A pretrained Transformer has one for its convolutions or embeddings, and one per layer."""
        return [FrontendBlock(self, [self])]


class TextFrontendNetwork(FrontendNetwork):
    """A network for text. Its first block takes the output of `tokenize_text`."""

    tokenizer: InputTokenizer

    def tokenize_text(self, text: str) -> Tensor:
        return torch.from_numpy(self.tokenizer.tokenize_text(text))

    def select_word_frames(self, frames: Padded, tokens: Padded) -> Padded:
        """Return one frame per word, from the last block's output `frames` for the input `tokens`."""
        return frames
