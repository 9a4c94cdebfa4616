"""Tracing a function of tensors to an ONNX graph."""

import logging
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from onnxscript import optimizer
from torch import Tensor, nn

from voxrepro.export.operators import LINEAR_TAG, TRANSLATIONS, FunctionRewriter
from voxrepro.utils.errors import UserError, get_first_line

_OPSET_VERSION = 20  # the first with Gelu


class _FunctionModule(nn.Module):
    """A function as a module, which is what torch.onnx takes. The weights that it uses become constants."""

    def __init__(self, function: Callable[..., Sequence[Tensor]]) -> None:
        super().__init__()
        self._function = function

    def forward(self, inputs: list[Any]) -> Sequence[Tensor]:
        # With gradients enabled, attention takes its plain path. No weight requires one.
        with FunctionRewriter(), torch.enable_grad():
            return self._function(*inputs)


def trace_function(
    function: Callable[..., Sequence[Tensor]], inputs: Sequence[Tensor | int], other_inputs: Sequence[Tensor | int]
) -> ir.Model:
    """Return the graph of `function(*inputs)`. An integer, and each dimension that differs in `other_inputs`, vary."""
    dynamic_shapes = [
        {dim: torch.export.Dim.AUTO for dim, size in enumerate(first.shape) if size != second.shape[dim]}
        if isinstance(first, Tensor) and isinstance(second, Tensor)
        else torch.export.Dim.DYNAMIC
        for first, second in zip(inputs, other_inputs, strict=True)
    ]
    # An input that shares its memory with another would be traced as the same input.
    copies = [
        value.clone(memory_format=torch.contiguous_format) if isinstance(value, Tensor) else value for value in inputs
    ]
    for name in ("torch.onnx", "onnx_ir", "onnxscript"):  # they warn of a missing torchvision, and of skipped passes
        logging.getLogger(name).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):  # of deprecations within torch
            program = torch.onnx.export(
                _FunctionModule(function).eval(),
                (copies,),
                dynamic_shapes=(dynamic_shapes,),
                custom_translation_table=TRANSLATIONS,
                opset_version=_OPSET_VERSION,
                optimize=False,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise create_trace_error(get_first_line(error.__cause__ or error)) from error
    assert program
    model = program.model
    optimizer.fold_constants(model, input_size_limit=sys.maxsize, output_size_limit=sys.maxsize)
    ir.passes.Sequential(
        passes.RemoveUnusedNodesPass(),
        passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0),
        passes.DeduplicateInitializersPass(),
        passes.CommonSubexpressionEliminationPass(),
        passes.IdentityEliminationPass(),
    )(model)
    for node in model.graph:  # the other metadata are stack traces, with the paths of this machine
        for key in node.metadata_props.keys() - {LINEAR_TAG}:
            del node.metadata_props[key]
    model.graph.metadata_props.clear()
    return model


def create_trace_error(cause: str) -> UserError:
    return UserError(
        f"This model cannot be exported to ONNX, since its code does not trace to one graph for all inputs: {cause}. "
        "Use the model's directory, or see 'Your own layers' in voxrepro's docs/export.md."
    )
