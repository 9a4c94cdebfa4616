"""The Transformer decoder as a scorer."""

from dataclasses import dataclass

import torch
from torch import Tensor

from voxrepro.nn.core.padded import Padded
from voxrepro.nn.decoders.transformer import KVCache, TransformerDecoder
from voxrepro.nn.layers.multi_head_attention import KeysAndValues


@dataclass(frozen=True)
class TransformerScorer:
    """Scores tokens by the Transformer decoder's log-probabilities at `temperature`. Its state is the KV cache."""

    decoder: TransformerDecoder
    temperature: float = 1.0

    def init_state(self, encoded: Padded, beam_size: int) -> KVCache:
        return self.decoder.init_cache(encoded)

    def score_tokens(self, state: KVCache, last_tokens: Tensor) -> tuple[Tensor, KVCache]:
        logits, state = self.decoder.advance_cache(last_tokens.reshape(-1, 1), state)
        return (logits.float() / self.temperature).log_softmax(dim=-1).view(*last_tokens.shape, -1), state

    def reorder_state(self, state: KVCache, parents: Tensor) -> KVCache:
        offsets = torch.arange(len(parents), device=parents.device)[:, None] * parents.shape[1]
        return state._replace(self_attention=_select_indices(state.self_attention, (offsets + parents).flatten()))

    def select_utterances(self, state: KVCache, batch_indices: Tensor) -> KVCache:
        hypothesis_indices = torch.arange(len(state.self_attention[0][0]), device=batch_indices.device)
        hypothesis_indices = hypothesis_indices.view(len(state.encoder_mask), -1)[batch_indices]
        return KVCache(
            cross_attention=_select_indices(state.cross_attention, batch_indices),
            encoder_mask=state.encoder_mask[batch_indices],
            self_attention=_select_indices(state.self_attention, hypothesis_indices.flatten()),
        )


def _select_indices(layers: list[KeysAndValues], indices: Tensor) -> list[KeysAndValues]:
    return [(keys.index_select(0, indices), values.index_select(0, indices)) for keys, values in layers]
