"""Replaying a function's kernels as CUDA graphs, so that the GPU does not wait for Python to launch each one."""

import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import torch
from torch import Tensor

from voxrepro.nn.core.device import get_memory_bytes, uses_static_shapes
from voxrepro.utils.errors import get_first_line
from voxrepro.utils.garbage_collection import disable_garbage_collector

log = logging.getLogger(__name__)

_MAX_GRAPH_COUNT = 96
_MAX_MEMORY_FRACTION = 0.4  # of the device: eager execution has to fit beside the graphs
_MAX_MISMATCH_COUNT = 3  # one mismatch can be an fp16 gradient at the edge of overflow
_COMPARISON_CHUNK_SIZE = 2**24

# Graphs have fixed input buffers, and a process can capture only one at a time.
_lock = threading.RLock()


def uses_cuda_graphs(device: torch.device) -> bool:
    return uses_static_shapes(device) and os.environ.get("VOXREPRO_CUDA_GRAPHS") == "1"


class Graph(NamedTuple):
    """A captured CUDA graph, with its static input and output buffers."""

    launch: Callable[[], None]
    inputs: list[Tensor]
    outputs: Any

    def replay_graph(self, inputs: Sequence[Tensor]) -> Any:
        for buffer, tensor in zip(self.inputs, inputs, strict=True):
            buffer.copy_(tensor)
        self.launch()
        return map_tensors(Tensor.clone, self.outputs)  # the next graph of the pool overwrites them


class GraphCache[**Arguments, Result]:
    """Calls `function`, and from the second call with the same signature on, replays its CUDA graph instead.

    A signature is the shapes and dtypes of the tensor arguments and the values of the others. Arguments and results
    are tensors or constants, nested in tuples and lists. `function` must not synchronize with the host, and may modify
    only the tensors that `get_state` returns. The first replay of each graph has to match eager execution within the
    relative error `tolerance`. Unless `uses_cuda_graphs(device)`, and after a failure, every call is eager.
    """

    def __init__(
        self,
        function: Callable[Arguments, Result],
        device: torch.device,
        tolerance: float = 1e-5,
        get_state: Callable[[], list[Tensor]] = list,
    ) -> None:
        self._function: Callable[..., Result] = function
        self._device = device
        self._tolerance = tolerance
        self._get_state = get_state
        self.is_enabled = uses_cuda_graphs(device)
        self.capture_seconds = 0.0
        self._mismatch_count = 0
        self._graphs: dict[str, Graph] = {}
        self._seen_signatures: set[str] = set()
        self._recorder = GraphRecorder(device)

    @property
    def graph_count(self) -> int:
        return len(self._graphs)

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        if not self.is_enabled:
            return self._function(*arguments)
        signature = repr(map_tensors(lambda tensor: (*tensor.shape, tensor.dtype), arguments))
        with _lock:
            if graph := self._graphs.get(signature):
                result: Result = graph.replay_graph(list_tensors(arguments))
                return result
            if signature in self._seen_signatures and self._has_capacity():
                start_time = time.perf_counter()
                result = self._capture_and_verify(signature, arguments)
                self.capture_seconds += time.perf_counter() - start_time
                return result
            if self._has_capacity():
                self._seen_signatures.add(signature)
        return self._function(*arguments)

    def disable_replay(self, reason: str) -> None:
        """Free the graphs, and run eagerly from now on."""
        log.warning("CUDA graphs are off for the rest of this run, which is slower: %s", reason)
        self.is_enabled = False
        self._graphs.clear()
        self._recorder = GraphRecorder(self._device)

    def _has_capacity(self) -> bool:
        return len(self._graphs) < _MAX_GRAPH_COUNT and self._recorder.memory_fraction < _MAX_MEMORY_FRACTION

    def _capture_and_verify(self, signature: str, arguments: tuple[Any, ...]) -> Result:
        """Capture a graph, and keep it if its first replay matches. The result and the state are the eager ones."""
        try:
            graph = self._recorder.capture_graph(self._function, arguments)
            state = [tensor.detach() for tensor in self._get_state()]
            saved_state = [tensor.clone() for tensor in state]
        except RuntimeError as error:
            self.disable_replay(get_first_line(error))
            return self._function(*arguments)

        with torch.random.fork_rng([self._device] if self._device.type == "cuda" else []):
            actual = graph.replay_graph(list_tensors(arguments))
        for tensor, saved in zip(state, saved_state, strict=True):
            replayed = tensor.clone()
            tensor.copy_(saved)
            saved.copy_(replayed)
        expected = self._function(*arguments)

        pairs = zip([*list_tensors(actual), *saved_state], [*list_tensors(expected), *state], strict=True)
        relative_error = float(torch.stack([_compute_relative_error(*pair) for pair in pairs]).max())
        if relative_error <= self._tolerance:
            self._graphs[signature] = graph
        else:
            self._mismatch_count += 1
            if self._mismatch_count >= _MAX_MISMATCH_COUNT:
                self.disable_replay(f"a replay has a relative error of {relative_error:.2g} against eager execution")
        return expected


class GraphRecorder:
    """Captures graphs into one memory pool, so that together they need little more than the largest one."""

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._last_graph: torch.cuda.CUDAGraph | None = None
        self.memory_fraction = 0.0  # of the device's memory, reserved by the graphs and their input buffers

    @disable_garbage_collector()  # destroying another graph during a capture would invalidate it
    def capture_graph(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Graph:
        """Record the kernels of `function` on copies of `arguments`, without running them."""
        graph = torch.cuda.CUDAGraph()
        pool = self._last_graph.pool() if self._last_graph else None
        try:
            with torch.cuda.device(self._device), torch.cuda.stream(torch.cuda.current_stream()):
                torch.cuda.empty_cache()
                reserved_bytes = torch.cuda.memory_reserved()
                buffers = map_tensors(Tensor.clone, arguments)
                with torch.cuda.graph(graph, pool, _get_capture_stream(self._device), "thread_local"):
                    outputs = function(*buffers)
                added_bytes = torch.cuda.memory_reserved() - reserved_bytes
        except RuntimeError:
            # A failed capture leaves torch's random generator in capture mode, until another capture ends.
            with torch.cuda.graph(torch.cuda.CUDAGraph(), None, _get_capture_stream(self._device), "thread_local"):
                torch.zeros((), device=self._device)
            raise
        self._last_graph = graph
        self.memory_fraction += added_bytes / get_memory_bytes(self._device)
        return Graph(graph.replay, list_tensors(buffers), outputs)


@cache
def _get_capture_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def map_tensors(function: Callable[[Tensor], Any], tree: Any) -> Any:
    """Return `tree` with `function` applied to each tensor in its nested tuples and lists."""
    if isinstance(tree, Tensor):
        return function(tree)
    if isinstance(tree, tuple | list):
        children = [map_tensors(function, child) for child in tree]
        return type(tree)(*children) if hasattr(tree, "_fields") else type(tree)(children)
    return tree


def list_tensors(tree: Any) -> list[Tensor]:
    tensors: list[Tensor] = []
    map_tensors(tensors.append, tree)
    return tensors


def _compute_relative_error(actual: Tensor, expected: Tensor) -> Tensor:
    """Return the norm of the difference over the norm of `expected`. A non-finite value has to be so in both."""
    squared_norms = expected.new_zeros(2, dtype=torch.float64)
    chunks = (tensor.flatten().split(_COMPARISON_CHUNK_SIZE) for tensor in (actual, expected))
    for actual_chunk, expected_chunk in zip(*chunks, strict=True):
        is_finite = expected_chunk.isfinite()
        reference = expected_chunk.double().where(is_finite, 0)
        difference = (actual_chunk.double() - reference).where(is_finite | actual_chunk.isfinite(), 0)
        squared_norms += torch.stack([difference.square().sum(), reference.square().sum()])
    return (squared_norms[0] / squared_norms[1].clamp(min=1e-30)).sqrt()
