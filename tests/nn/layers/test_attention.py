import torch

from voxrepro.nn.core.padded import pad_sequences
from voxrepro.nn.layers.attention import KeyValueAttention


def compute_context(attention, states, encoded):
    context, _ = attention(states, attention.precompute_memory(encoded), previous_weights=None)
    return context


@torch.no_grad()
def test_key_value_attention_matches_torch_multi_head_attention():
    attention = KeyValueAttention(8, 8, 8, head_count=2)
    reference = torch.nn.MultiheadAttention(8, 2, batch_first=True)
    reference.in_proj_weight.copy_(torch.cat([attention.query.weight, attention.key.weight, attention.value.weight]))
    reference.in_proj_bias.copy_(torch.cat([attention.query.bias, attention.key.bias, attention.value.bias]))
    reference.out_proj.weight.copy_(torch.eye(8))
    encoded = pad_sequences([torch.randn(6, 8), torch.randn(2, 8)])
    states = torch.randn(2, 3, 8)
    expected, _ = reference(states, encoded.data, encoded.data, key_padding_mask=~encoded.compute_mask())
    torch.testing.assert_close(compute_context(attention, states, encoded), expected)


@torch.no_grad()
def test_cosine_attention_is_invariant_to_query_and_key_scale():
    attention = KeyValueAttention(8, 8, 8, head_count=2, cosine_scale=10)
    encoded = pad_sequences([torch.randn(6, 8)])
    states = torch.randn(1, 3, 8)
    expected = compute_context(attention, states, encoded)
    for parameter in [*attention.query.parameters(), *attention.key.parameters()]:
        parameter *= 50
    torch.testing.assert_close(compute_context(attention, states, encoded), expected)
