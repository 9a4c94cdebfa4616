import torch
import transformers

from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.encoders.conformer import ConformerConfig, apply_rotary_embedding
from voxrepro.nn.layers.multi_head_attention import compute_sinusoids


def test_rotary_embedding_matches_llama():
    vectors = torch.randn(1, 2, 7, 8)
    llama = transformers.models.llama.modeling_llama
    cosines, sines = llama.LlamaRotaryEmbedding(transformers.LlamaConfig(head_dim=8))(vectors, torch.arange(7)[None])
    expected, _ = llama.apply_rotary_pos_emb(vectors, vectors, cosines, sines)
    torch.testing.assert_close(apply_rotary_embedding(vectors, *compute_sinusoids(7, 8)), expected)


@torch.no_grad()
def test_receptive_field_is_the_sum_of_the_attention_window_and_the_convolutions():
    sizes = {"layers": 1, "hidden": 32, "heads": 2, "feed_forward": 32}
    config = ConformerConfig(kind="conformer", channels=[4], time_pool=[1], kernel=3, reach=4, **sizes)
    conformer = config.build_module(5).eval()
    features = torch.randn(30, 5)
    original_output = conformer(pad_sequences([features])).data[0]
    features[15] += 9
    is_changed = (conformer(pad_sequences([features])).data[0] - original_output).abs().amax(dim=1) > 1e-6
    radius = 2 + 4 + 1  # subsampling, attention, and the depthwise convolution
    assert is_changed.nonzero()[:, 0].tolist() == list(range(15 - radius, 15 + radius + 1))
