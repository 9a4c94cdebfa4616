"""The correspondence between the decoder of transformers' Whisper and TransformerDecoder."""

from collections.abc import Mapping

from torch import Tensor

# From the keys of model.decoder to those of Whisper's config
SIZE_KEYS = {"hidden": "d_model", "heads": "decoder_attention_heads", "feed_forward": "decoder_ffn_dim"}
# From the components of Whisper's weight names to those of TransformerDecoder
_MODULE_NAMES = {
    "self_attn_layer_norm": "self_attention.norm",
    "encoder_attn_layer_norm": "cross_attention.norm",
    "final_layer_norm": "feed_forward.0",
    "self_attn": "self_attention",
    "encoder_attn": "cross_attention",
    "q_proj": "query",
    "k_proj": "key",
    "v_proj": "value",
    "out_proj": "output",
    "fc1": "feed_forward.1",
    "fc2": "feed_forward.3",
    "layer_norm": "norm",
}


def convert_layer_weights(whisper_state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the weights of a Whisper decoder's layers and final norm, under the names of TransformerDecoder."""
    return {
        ".".join(_MODULE_NAMES.get(component, component) for component in name.split(".")): weight
        for name, weight in whisper_state.items()
        if not name.startswith("embed_")
    }
