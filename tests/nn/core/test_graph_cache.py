"""`GraphCache` of nn.core.cuda_graphs, with real graphs on a GPU and emulated ones on a CPU."""

import itertools
import re

import pytest
import torch

from tests.utils.graph_emulation import select_graph_device  # noqa: F401
from voxrepro.nn.core import cuda_graphs
from voxrepro.nn.core.cuda_graphs import GraphCache


def test_recurring_signature_is_captured_and_replayed_on_new_inputs(device):
    total = torch.zeros(3, device=device)
    call_count = 0

    def accumulate_sum(values, factor):
        nonlocal call_count
        call_count += 1
        return total.add_(factor * values.sum()) + 0

    graphs = GraphCache(accumulate_sum, device, get_state=lambda: [total])
    results = [graphs(torch.full([2], float(value), device=device), 1) for value in range(1, 6)]
    assert [result[0].item() for result in results] == [2, 6, 12, 20, 30]
    assert call_count == 3  # the first call, the capture, and its verification
    assert graphs.graph_count == 1
    assert graphs(torch.ones(5, device=device), 1)[0] == 35
    assert graphs(torch.ones(2, device=device), 10)[0] == 55


def test_replay_draws_the_same_random_numbers_as_eager_execution(device):
    def apply_dropout(values):
        return torch.nn.functional.dropout(values, 0.5)

    graphs = GraphCache(apply_dropout, device)
    for seed in range(4):
        torch.manual_seed(seed)
        actual = graphs(torch.ones(99, device=device))
        torch.manual_seed(seed)
        assert torch.equal(actual, apply_dropout(torch.ones(99, device=device)))
    assert graphs.graph_count == 1


def test_graph_that_differs_from_eager_execution_is_discarded(device, caplog):
    counter = itertools.count()
    graphs = GraphCache(lambda values: values + next(counter), device)
    results = [graphs(torch.zeros(1, device=device)).item() for _ in range(6)]
    assert results == [0, 2, 4, 6, 7, 8]  # each capture also consumes a value
    assert graphs.graph_count == 0
    assert not graphs.is_enabled
    assert re.search("a replay .* eager execution", caplog.text)


def test_function_that_synchronizes_runs_eagerly(device, caplog):
    graphs = GraphCache(lambda values: torch.rand_like(values) * 0 + values.sum().item(), device)
    assert [graphs(torch.full([1], float(value), device=device)).item() for value in range(4)] == [0, 1, 2, 3]
    assert "CUDA graphs are off" in caplog.text
    torch.cuda.empty_cache()


@pytest.mark.parametrize(
    ("limit_name", "limit", "graph_count"), [("_MAX_GRAPH_COUNT", 2, 2), ("_MAX_MEMORY_FRACTION", 0, 0)]
)
def test_signatures_beyond_a_limit_run_eagerly(device, monkeypatch, limit_name, limit, graph_count):
    monkeypatch.setattr(cuda_graphs, limit_name, limit)
    graphs = GraphCache(torch.sum, device)
    sizes = [1, 2, 3, 4] * 3
    assert [graphs(torch.ones(size, device=device)).item() for size in sizes] == sizes
    assert graphs.graph_count == graph_count


def test_graphs_are_off_by_default(device, monkeypatch):
    monkeypatch.delenv("VOXREPRO_CUDA_GRAPHS")
    graphs = GraphCache(torch.square, device)
    for _ in range(3):
        assert graphs(torch.tensor(3, device=device)) == 9
    assert graphs.graph_count == 0
