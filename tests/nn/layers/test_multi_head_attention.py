import torch

from voxrepro.nn.layers.multi_head_attention import MultiHeadAttention, TransformerLayersConfig


@torch.no_grad()
def test_bf16_attention_matches_the_fused_fp32_kernel():
    torch.manual_seed(0)
    attention = MultiHeadAttention(TransformerLayersConfig(layers=1, hidden=32, heads=2), 32).eval()
    hidden = 3 * torch.randn(2, 9, 32)
    causal_mask = torch.ones(9, 9, dtype=torch.bool).tril()

    def run_attention():
        return attention(attention.project_queries(hidden), attention.project_keys_and_values(hidden), causal_mask)

    with torch.autocast("cpu"):
        actual = run_attention()
    torch.testing.assert_close(actual.float(), run_attention(), atol=0.05, rtol=0)
