"""Tracing of the ATen operators that code dispatches, and of those that would synchronize the host with a GPU."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.weak import WeakIdKeyDictionary

from voxrepro.nn.core.cuda_graphs import list_tensors, map_tensors

_aten = torch.ops.aten
SYNCHRONIZING_OPERATORS = {
    _aten._local_scalar_dense,
    _aten._ctc_loss,
    _aten._unique2,
    _aten.equal,
    _aten.is_nonzero,
    _aten.masked_select,
    _aten.nonzero,
    _aten.repeat_interleave,
}


class OperatorTrace(TorchDispatchMode):
    """A dispatch mode that records the operators on device tensors, with their argument shapes.

    View operators launch no kernel, and are excluded. A CPU tensor counts as a device tensor if it is in
    `device_tensors` or is computed from one that is.
    """

    def __init__(self, device_tensors: list[Tensor] | None = None) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.operators: list[str] = []
        self.synchronizations: list[str] = []
        self._device_tensors = WeakIdKeyDictionary(dict.fromkeys(device_tensors or []))

    def __torch_dispatch__(self, operator: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = operator(*args, **kwargs)
        inputs = list_tensors([*args, *kwargs.values()])
        outputs = list_tensors([result])
        if operator.namespace == "aten" and any(map(self._is_on_device, inputs + outputs)):
            self._device_tensors.update(dict.fromkeys(outputs))
            if not operator.is_view:
                self.operators.append(f"{operator}{map_tensors(lambda tensor: list(tensor.shape), args)}")
            # A copy from pageable memory also synchronizes, and a CUDA graph would replay it from freed memory.
            is_transfer = len({tensor.is_cpu for tensor in inputs + outputs if tensor.ndim}) > 1
            if operator.overloadpacket in SYNCHRONIZING_OPERATORS or is_transfer:
                self.synchronizations.append(str(operator))
        return result

    def _is_on_device(self, tensor: Tensor) -> bool:
        return not tensor.is_cpu or tensor in self._device_tensors


@contextmanager
def simulate_device(device: torch.device) -> Iterator[None]:
    """Patch a training step to run eagerly on tensors that have shapes and no data.

    `copy_to_device` dispatches no transfer, so the step's scalars count as inputs, like its batch.
    """
    with ExitStack() as stack:
        stack.enter_context(mock.patch.dict("os.environ", VOXREPRO_CUDA_GRAPHS="0"))
        for module in ("voxrepro.nn.core.padded", "voxrepro.training.updater"):
            stack.enter_context(mock.patch(f"{module}.copy_to_device", _create_placeholder))
        stack.enter_context(mock.patch("torch._fused_adamw_"))  # torch 2.11 cannot run it on tensors without data
        if device.type == "meta":  # unsupported by autocast and the fused optimizers
            stack.enter_context(mock.patch("torch.autocast", return_value=nullcontext()))
            stack.enter_context(mock.patch("torch.is_autocast_enabled", return_value=False))
            stack.enter_context(mock.patch("torch.optim.adam._device_dtype_check_for_fused"))
        yield


def _create_placeholder(tensor: Tensor, device: torch.device) -> Tensor:
    return torch.empty(tensor.shape, dtype=tensor.dtype, device=device)
