import copy
from functools import partial

import pytest
import torch

from voxrepro.training.optimizers import AdadeltaConfig, AdamWConfig


@pytest.mark.parametrize(
    ("config", "build_reference"),
    [
        (AdadeltaConfig(kind="adadelta"), partial(torch.optim.Adadelta, rho=0.95, eps=1e-8)),
        (AdamWConfig(), torch.optim.AdamW),
    ],
    ids=["adadelta", "adamw"],
)
def test_optimizer_matches_torch_with_scaled_gradients_and_skipped_steps(config, build_reference):
    torch.manual_seed(0)
    actual = [torch.randn(300, 300), torch.randn(3)]
    expected = copy.deepcopy(actual)
    optimizer = config.build_optimizer([{"params": actual, "lr": 0.5}], 0.1)
    reference = build_reference(expected, lr=0.5, weight_decay=0.1)
    for is_skipped in (True, False, False, True, False):
        gradient_scale = torch.nan if is_skipped else 8.0
        for parameter, reference_parameter in zip(actual, expected, strict=True):
            reference_parameter.grad = torch.randn_like(reference_parameter)
            parameter.grad = reference_parameter.grad * gradient_scale
        optimizer.grad_scale = torch.tensor(gradient_scale)
        optimizer.found_inf = torch.tensor(float(is_skipped))
        optimizer.step()
        if not is_skipped:
            reference.step()
        torch.testing.assert_close(actual, expected, atol=1e-5, rtol=1e-5)
