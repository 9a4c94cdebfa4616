import pytest
import torch
from torch.nn import functional

from voxrepro.nn.layers.cpu_dropout import CPUDropoutMode


def apply_dropout(inputs, probability, seed):
    torch.manual_seed(seed)
    with CPUDropoutMode():
        return torch.nn.Dropout(probability)(inputs)


@pytest.mark.parametrize("probability", [0.05, 0.1, 0.5])
def test_mask_has_the_rate_and_scale_of_dropout_and_applies_to_the_gradient(probability):
    inputs = torch.ones(3, 333, 1001, requires_grad=True)
    outputs = apply_dropout(inputs, probability, seed=0)
    is_dropped = (outputs == 0).flatten().float()
    assert is_dropped.mean().item() == pytest.approx(probability, abs=0.002)
    assert (is_dropped[1:] * is_dropped[:-1]).mean().item() == pytest.approx(probability**2, abs=0.002)
    assert outputs.unique().tolist() == pytest.approx([0, 1 / (1 - probability)], abs=1e-4)
    outputs.sum().backward()
    torch.testing.assert_close(inputs.grad, outputs)


def test_mask_follows_from_torchs_seed_and_is_not_torchs_own():
    inputs = torch.ones(2**16)
    outputs = apply_dropout(inputs, 0.5, seed=0)
    assert outputs.equal(apply_dropout(inputs, 0.5, seed=0))
    assert not outputs.equal(apply_dropout(inputs, 0.5, seed=1))
    torch.manual_seed(0)
    assert not outputs.equal(functional.dropout(inputs))


def test_evaluation_mode_drops_nothing():
    inputs = torch.ones(2**16)
    with CPUDropoutMode():
        assert torch.nn.Dropout().eval()(inputs).equal(inputs)


def test_attention_drops_torchs_weights_and_ignores_padding():
    torch.manual_seed(0)
    queries, keys = torch.randn(2, 2, 4, 100, 8)
    values = torch.eye(100).expand(2, 4, -1, -1)  # so that the output is the weights
    mask = (torch.arange(100) < torch.tensor([[100], [60]]))[:, None, None]
    expected = functional.scaled_dot_product_attention(queries, keys, values, mask, scale=0.2)
    with CPUDropoutMode():
        actual = functional.scaled_dot_product_attention(queries, keys, values, mask, dropout_p=0.25, scale=0.2)
    torch.testing.assert_close(actual, expected * (actual > 0) / 0.75)
    assert (actual[0] == 0).float().mean().item() == pytest.approx(0.25, abs=0.01)
