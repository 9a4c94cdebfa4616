"""A pretrained text encoder of the BERT family. A word's vector is that of its first subword piece."""

from functools import partial
from typing import Any

import torch

from voxrepro.data.input_tokenizers import PIECE_PADDING_ID, PieceTokenizer
from voxrepro.nn.core.padded import Padded, get_padded_length
from voxrepro.nn.frontends.network import FrontendBlock, TextFrontendNetwork


class BertNetwork(TextFrontendNetwork):
    """The embeddings and Transformer layers of a BERT or RoBERTa model, with its subword tokenizer."""

    def __init__(self, model: Any, tokenizer: PieceTokenizer) -> None:
        super().__init__()
        self.embeddings = model.embeddings
        self.layers = model.encoder.layer
        self.feature_dim = model.config.hidden_size
        for name, buffer in list(self.embeddings.named_buffers()):  # make them persistent, so that they are saved
            self.embeddings.register_buffer(name, buffer)
        self.tokenizer = tokenizer

    def list_blocks(self) -> list[FrontendBlock]:
        layer_blocks = [FrontendBlock(partial(_run_layer, layer), [layer]) for layer in self.layers]
        return [FrontendBlock(self._compute_embeddings, [self.embeddings]), *layer_blocks]

    def select_word_frames(self, frames: Padded, tokens: Padded) -> Padded:
        word_ends = tokens.data[..., 1].cumsum(dim=1)
        word_counts = word_ends[:, -1].clamp(min=1)  # a padding entry has no words
        word_indices = torch.arange(get_padded_length(word_counts, word_ends.shape[1]), device=word_ends.device)
        positions = (word_ends[:, None] <= word_indices[:, None]).sum(dim=2).clamp(max=word_ends.shape[1] - 1)
        return Padded(frames.gather_steps(positions), word_counts)

    def _compute_embeddings(self, tokens: Padded) -> Padded:
        ids = tokens.data[..., 0]
        return Padded(self.embeddings(ids.clamp(min=0)), tokens.lengths - (ids == PIECE_PADDING_ID).sum(dim=1))


def _run_layer(layer: Any, frames: Padded) -> Padded:
    return Padded(layer(frames.data, frames.compute_mask()[:, None, None]), frames.lengths)
