"""Device selection and autocast."""

from functools import partial

import pytest
import torch

from voxrepro import UserError
from voxrepro.nn.core.device import enable_autocast, select_device


@pytest.mark.parametrize(
    ("is_available", "message"),
    [(False, "driver cannot run torch's CUDA"), (True, "no kernels for the V100")],
    ids=["old_driver", "old_architecture"],
)
def test_unusable_gpu_is_a_user_error(monkeypatch, is_available, message):
    return_values = {
        "device_count": 1,
        "is_available": is_available,
        "get_device_capability": (7, 0),
        "get_arch_list": ["sm_75", "sm_100", "compute_120"],
        "get_device_name": "V100",
    }
    for function_name in return_values:
        monkeypatch.setattr(torch.cuda, function_name, partial(return_values.get, function_name))
    with pytest.raises(UserError, match=f"{message}.*CUDA_VISIBLE_DEVICES"):
        select_device()
    return_values |= {"is_available": True, "get_device_capability": (8, 6)}
    assert select_device() == torch.device("cuda")


def test_autocast_disables_the_cudnn_attention_backend():
    with enable_autocast(torch.device("cpu"), torch.bfloat16):
        assert not torch.backends.cuda.cudnn_sdp_enabled()
        assert torch.backends.cuda.mem_efficient_sdp_enabled()
