"""The graph of a recognizer: its own encoder, scorers and beam search, traced for one utterance."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from torch import Tensor
from torch.nn import functional
from torch.utils import _pytree as pytree

from voxrepro.export.layers import use_traceable_layers
from voxrepro.export.loop import append_loop
from voxrepro.export.tracing import trace_function
from voxrepro.inference.beam_search import BeamState, run_search_steps
from voxrepro.inference.pretrained import PretrainedRecognizer
from voxrepro.inference.recognizer import Recognizer, pool_frames
from voxrepro.nn.core.padded import Padded
from voxrepro.nn.decoders.transformer import KVCache
from voxrepro.runtime.onnx_recognizer import NBEST_INPUT, OUTPUT_NAMES, TEXT_INPUT, WAVEFORM_INPUT
from voxrepro.search.ctc import compute_best_paths
from voxrepro.tokenizer.base import END

# Two examples, whose sizes all differ and exceed 1, show which dimensions vary.
_EXAMPLE_SIZES = (5, 8)
_SAMPLES_PER_WORD = 2417
_RESULT_FIELDS = ("nbest_tokens", "nbest_total_scores", "is_capped")  # of BeamState, in the order of OUTPUT_NAMES


class _SearchState(NamedTuple):
    beams: BeamState
    scorer_state: Any


def trace_recognizer(recognizer: Recognizer) -> ir.Model:
    """Return a model with the inputs and outputs that OnnxRecognizer expects, and fp32 weights."""
    recognizer.model.requires_grad_(False)
    inputs = (generate_input(recognizer, _EXAMPLE_SIZES[0]), 2)
    other_inputs = (generate_input(recognizer, _EXAMPLE_SIZES[1]), recognizer.beam_size + 2)
    with torch.no_grad():
        initial_state, _ = _start_search(recognizer, *inputs)
        first_state = _advance_search(recognizer, initial_state)
        second_state = _advance_search(recognizer, first_state)
        third_state = _advance_search(recognizer, second_state)
        other_state, _ = _start_search(recognizer, *other_inputs)
        for _ in range(3):
            other_state = _advance_search(recognizer, other_state)
    # A loop's state has one structure. Where a scorer's first step changes it, that step precedes the loop.
    has_first_step = pytree.tree_structure(initial_state) != pytree.tree_structure(first_state)
    tensors = _list_tensors(second_state)
    next_tensors = _list_tensors(third_state)
    carried_indices = [index for index, tensor in enumerate(tensors) if tensor is not next_tensors[index]]

    def run_prologue(values: Tensor, nbest: int) -> list[Tensor]:
        state, encoded = _start_search(recognizer, values, nbest)
        state = _advance_search(recognizer, state) if has_first_step else state
        if isinstance(recognizer, PretrainedRecognizer) and recognizer.model.ctc:
            state = _finish_greedily(state, Padded(recognizer.model.ctc(encoded.data), encoded.lengths))
        return [_is_active(state), pool_frames(encoded), *_list_tensors(state)]

    def run_step(*state_tensors: Tensor) -> list[Tensor]:
        state = _advance_search(recognizer, _replace_tensors(second_state, state_tensors))
        return [_is_active(state), *(_list_tensors(state)[index] for index in carried_indices)]

    with use_traceable_layers(recognizer.model):
        model = trace_function(run_prologue, inputs, other_inputs)
        step = trace_function(run_step, tensors, _list_tensors(other_state)).graph
    condition, embedding, *state = model.graph.outputs
    growing_dims = [
        np.flatnonzero(np.not_equal(tensors[index].shape, next_tensors[index].shape)).tolist()
        for index in carried_indices
    ]
    results = append_loop(model.graph, step, state, condition, carried_indices, growing_dims)
    outputs = [*(results[BeamState._fields.index(name)] for name in _RESULT_FIELDS), embedding]
    _declare_interface(model, TEXT_INPUT if recognizer.takes_text else WAVEFORM_INPUT, outputs)
    return model


def generate_input(recognizer: Recognizer, word_count: int) -> Tensor:
    """Return a tokenized text of `word_count` words, or white noise of about their duration."""
    if recognizer.input_tokenizer:
        return torch.from_numpy(recognizer.input_tokenizer.tokenize_text("example " * word_count))
    return torch.randn(word_count * _SAMPLES_PER_WORD, generator=torch.Generator().manual_seed(0)) / 20


def _start_search(recognizer: Recognizer, values: Tensor, nbest: int) -> tuple[_SearchState, Padded]:
    encoded = recognizer.model.encode_inputs(Padded(values[None], torch.full((1,), values.shape[0])))
    max_lengths = recognizer.model.compute_max_lengths(encoded, recognizer.config.tokens_a_frame)
    beam_size = cast("int", torch.sym_max(recognizer.beam_size, nbest))
    scorer_state = recognizer.scorer.init_state(encoded, beam_size)
    scorer_state = pytree.tree_map_only(
        KVCache, partial(_fill_cache, beam_size), scorer_state, lambda node: isinstance(node, KVCache)
    )
    return _SearchState(BeamState.create_empty(max_lengths, beam_size, nbest, capacity=1), scorer_state), encoded


def _fill_cache(beam_size: int, cache: KVCache) -> KVCache:
    """Return `cache` with keys and values of length 0. A first step before the loop would duplicate the decoder."""
    _, head_count, _, head_size = cache.cross_attention[0][0].shape
    empty = torch.zeros(beam_size, head_count, 0, head_size)
    return cache._replace(self_attention=[(empty, empty)] * len(cache.cross_attention))


def _advance_search(recognizer: Recognizer, state: _SearchState) -> _SearchState:
    beams, scorer_state, _ = run_search_steps(recognizer.scorer, recognizer.config, 1, *state)
    return _SearchState(beams.expand_capacity(1), scorer_state)


def _finish_greedily(state: _SearchState, logits: Padded) -> _SearchState:
    """Return the search finished with the best CTC path if `nbest` is 1, as PretrainedRecognizer does."""
    tokens, total_scores = compute_best_paths(logits)
    is_greedy = torch.full((1,), state.beams.nbest_tokens.shape[1]) == 1
    tokens = functional.pad(tokens, (0, state.beams.prefixes.shape[2]), value=END)
    beams = state.beams.expand_capacity(logits.data.shape[1])
    beams = beams._replace(
        total_scores=beams.total_scores.masked_fill(is_greedy, -torch.inf),
        nbest_tokens=tokens[:, None].where(is_greedy, beams.nbest_tokens),
        nbest_total_scores=total_scores[:, None].where(is_greedy, beams.nbest_total_scores),
    )
    return state._replace(beams=beams)


def _is_active(state: _SearchState) -> Tensor:
    return state.beams.total_scores.max() > -torch.inf


def _list_tensors(state: _SearchState) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_leaves(state) if isinstance(leaf, Tensor)]


def _replace_tensors(state: _SearchState, tensors: Sequence[Tensor]) -> _SearchState:
    remaining_tensors = iter(tensors)
    replaced: _SearchState = pytree.tree_map_only(Tensor, lambda _: next(remaining_tensors), state)
    return replaced


def _declare_interface(model: ir.Model, input_name: str, outputs: Sequence[ir.Value]) -> None:
    """Make `outputs`, without their batch dimension, those of `model`, and name all its values."""
    graph = model.graph
    axes = ir.val("batch_axis", const_value=ir.tensor(np.array([0])))
    graph.register_initializer(axes)
    squeezes = [ir.node("Squeeze", [value, axes]) for value in outputs]
    graph.extend(squeezes)
    graph.outputs.clear()
    graph.outputs.extend(node.outputs[0] for node in squeezes)
    passes.RemoveUnusedNodesPass()(model)
    passes.DeduplicateHashedInitializersPass()(model)

    # The two traces reuse names, also of dimensions, and ONNX Runtime takes equal names for equal sizes.
    for graph_index, subgraph in enumerate(model.graphs()):
        values = [*subgraph.inputs, *(value for node in subgraph for value in node.outputs)]
        for index, value in enumerate(values):
            value.name = f"value_{graph_index}_{index}"
            if value.is_graph_input() and value.shape is not None:
                value.shape = ir.Shape([size if isinstance(size, int) else None for size in value.shape])
            else:
                value.shape = None
        for index, node in enumerate(subgraph):
            node.name = f"node_{graph_index}_{index}"

    for value, name in zip(graph.inputs, (input_name, NBEST_INPUT), strict=True):
        value.name = name
    dtypes = (ir.DataType.INT64, ir.DataType.FLOAT, ir.DataType.BOOL, ir.DataType.FLOAT)
    shapes: list[list[str]] = [["hypotheses", "steps"], ["hypotheses"], [], ["dimensions"]]
    for value, name, dtype, shape in zip(graph.outputs, OUTPUT_NAMES, dtypes, shapes, strict=True):
        value.name = name
        value.dtype = dtype
        value.shape = ir.Shape(shape)
