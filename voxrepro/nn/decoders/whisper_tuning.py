"""Whisper's decoder during fine-tuning. It has the weights of a TransformerDecoder, and is stored as one."""

from torch import Tensor

from voxrepro.nn.core.device import uses_static_shapes
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.decoders.transformer import KVCache, TransformerConfig, TransformerDecoder
from voxrepro.nn.layers.multi_head_attention import split_attention_bias
from voxrepro.nn.losses import compute_cross_entropy_losses, get_previous_tokens


class WhisperTuningDecoder(TransformerDecoder):
    """A decoder with frozen embeddings, which Whisper ties to its output layer, and without a loss on its prompt.

    A loss on the prompt would teach it that every input is speech in one language.
    """

    def __init__(self, config: TransformerConfig, vocab_size: int, prompt_length: int) -> None:
        super().__init__(config, config.hidden, vocab_size)
        self._prompt_length = prompt_length
        self.embedding.requires_grad_(False)
        self.output.requires_grad_(False)

    def init_cache(self, encoded: Padded) -> KVCache:
        if encoded.data.shape[2] == self.config.hidden:  # the frames have no weights
            return super().init_cache(encoded)
        frames, attention_bias = split_attention_bias(encoded)
        return super().init_cache(Padded(frames, encoded.lengths))._replace(encoder_mask=attention_bias)

    def compute_losses(self, encoded: Padded, targets: Padded, label_smoothing: float = 0.0) -> Tensor:
        """Where shapes may vary, only the scored tokens get logits, which cost as much as whisper-base's layers."""
        hidden, _ = self.compute_hidden_states(get_previous_tokens(targets), self.init_cache(encoded))
        hidden, tokens, is_scored = (
            tensor[:, self._prompt_length :] for tensor in (hidden, targets.data, targets.compute_mask())
        )
        if uses_static_shapes(hidden.device):
            return compute_cross_entropy_losses(self.output(hidden), tokens, is_scored, label_smoothing)
        tokens = tokens[is_scored][:, None]
        losses = compute_cross_entropy_losses(self.output(hidden[is_scored])[:, None], tokens, 1, label_smoothing)
        return losses.new_zeros(is_scored.shape).masked_scatter(is_scored, losses).sum(dim=1)
