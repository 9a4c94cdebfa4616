"""CUDA graphs emulated on a CPU: a capture records operators with their tensors, and a replay runs no other Python."""

from unittest import mock

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from benchmarks.operators import SYNCHRONIZING_OPERATORS
from voxrepro.nn.core import cuda_graphs
from voxrepro.nn.core.cuda_graphs import Graph, list_tensors, map_tensors

requires_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
DEVICE_TYPES = ["cpu", pytest.param("cuda", marks=requires_cuda)]
_DYNAMIC_SHAPE_SWITCH = "voxrepro.nn.core.device.DYNAMIC_SHAPE_DEVICE_TYPES"


@pytest.fixture(name="device", params=DEVICE_TYPES)
def select_graph_device(request, monkeypatch):
    """Return a CPU that emulates graphs, and a GPU. A test module imports this function to get the fixture."""
    monkeypatch.setenv("VOXREPRO_CUDA_GRAPHS", "1")
    if request.param == "cpu":
        emulate_gpu(monkeypatch)
    return torch.device(request.param)


def emulate_gpu(monkeypatch):
    """Make a CPU take a GPU's code path: static shapes, and graphs."""
    monkeypatch.setenv("VOXREPRO_CUDA_GRAPHS", "1")
    monkeypatch.setattr(_DYNAMIC_SHAPE_SWITCH, ())
    monkeypatch.setattr(cuda_graphs, "GraphRecorder", EmulatedRecorder)


def use_dynamic_shapes():
    """Return a context manager in which a CPU takes its usual code path, even after `emulate_gpu`."""
    return mock.patch(_DYNAMIC_SHAPE_SWITCH, ("cpu",))


class EmulatedRecorder:
    """A replacement for GraphRecorder that records ATen operators on a tape."""

    memory_fraction = 0.0

    def __init__(self, device):
        pass

    def capture_graph(self, function, arguments):
        buffers = map_tensors(torch.Tensor.clone, arguments)
        tape = _Tape()
        try:
            with torch.random.fork_rng([]), tape:
                outputs = function(*buffers)
        finally:
            tape.restore_mutated_tensors()  # a real capture runs nothing
        return Graph(tape.replay_calls, list_tensors(buffers), outputs)


class _Tape(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self._calls = []
        self._original_values = []

    def __torch_dispatch__(self, operator, types, arguments=(), options=None):
        options = options or {}
        if operator.overloadpacket in SYNCHRONIZING_OPERATORS:
            raise RuntimeError(f"{operator} is not permitted when a stream is capturing")
        values = dict(zip((argument.name for argument in operator._schema.arguments), arguments, strict=False))
        for argument in operator._schema.arguments:
            if argument.is_write:
                tensors = list_tensors([(values | options).get(argument.name)])
                self._original_values += [(tensor.data, tensor.clone()) for tensor in tensors]
        result = operator(*arguments, **options)
        if torch.Tag.inplace_view not in operator.tags:
            # `.data` keeps the memory and the present shape, as a kernel's arguments do.
            frozen_options = {name: _freeze_tensors(value) for name, value in options.items()}
            output_buffers = _freeze_tensors(list_tensors([result]))
            self._calls.append((operator, _freeze_tensors(arguments), frozen_options, output_buffers))
        return result

    def restore_mutated_tensors(self):
        for tensor, original in reversed(self._original_values):
            tensor.copy_(original)
        self._original_values.clear()

    def replay_calls(self):
        for operator, arguments, options, buffers in self._calls:
            results = list_tensors([operator(*arguments, **options)])
            for buffer, result in zip(buffers, results, strict=True):
                if buffer.data_ptr() != result.data_ptr():
                    buffer.copy_(result)


def _freeze_tensors(tree):
    return map_tensors(lambda tensor: tensor.data, tree)
