"""Dynamic int8 quantization of the linear layers, and 16-bit storage of the other large constants."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import onnx_ir as ir
from onnx_ir.passes import common as passes

from voxrepro.export.operators import LINEAR_TAG

_RUNTIME_DOMAIN = "com.microsoft"
_MAX_INT8 = 127
_MIN_HALF_PRECISION_SIZE = 2**16  # elements; a smaller constant is not worth rounding


class LinearLayer(NamedTuple):
    """What a caller may select a layer by."""

    is_in_loop: bool  # it runs in each step of the search
    input_size: int
    output_size: int


type LayerSelector = Callable[[LinearLayer], bool]


def quantize_model(fp32_model: ir.Model, select_layer: LayerSelector) -> ir.Model:
    """Return a copy in which the selected layers multiply in int8. The others compute in fp32."""
    model = fp32_model.clone()
    model.opset_imports[_RUNTIME_DOMAIN] = 1
    quantized_weights: dict[ir.Value, list[ir.Value]] = {}
    for node in list(model.graph.all_nodes()):
        weight = node.inputs[1] if LINEAR_TAG in node.metadata_props else None
        if weight is None or weight.const_value is None:
            continue
        if select_layer(LinearLayer(node.graph is not model.graph, *weight.const_value.shape.numpy())):
            if weight not in quantized_weights:
                arrays = quantize_weight(weight.const_value.numpy())
                quantized_weights[weight] = [
                    _add_constant(model, f"{weight.name}.{suffix}", array)
                    for suffix, array in zip(("int8", "scales"), arrays, strict=True)
                ]
            _replace_product(node, *quantized_weights[weight])
    passes.RemoveUnusedNodesPass()(model)
    for constant in list(model.graph.initializers.values()):
        _store_in_half_precision(model, constant)
    passes.RemoveUnusedNodesPass()(model)
    return model


def quantize_weight(weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return `weight` (inputs, outputs) in int8, and the scale of each output.

    An x86 CPU without VNNI adds two adjacent products in 16 bits. That cannot saturate here, since the sum of two
    adjacent weights is within 128 too, which costs less precision than the usual 7-bit weights.
    """
    ranges = np.maximum(np.abs(weight).max(axis=0), np.abs(weight[1:] + weight[:-1]).max(axis=0, initial=0))
    scales = np.where(ranges > 0, ranges / _MAX_INT8, 1).astype(np.float32)
    return np.rint(weight / scales).astype(np.int8), scales


def _replace_product(product: ir.Node, weight: ir.Value, scales: ir.Value) -> None:
    """Replace the MatMul `product`, and the addition of its bias."""
    last_node = product
    inputs = [product.inputs[0], weight, scales]
    match product.outputs[0].consumers():
        case [ir.Node(op_type="Add", inputs=[_, ir.Value(const_value=tensor) as bias]) as addition] if (
            tensor is not None and tensor.shape == scales.shape and not product.outputs[0].is_graph_output()
        ):
            last_node = addition
            inputs += [None, bias]
    _replace_node(last_node, [ir.node("DynamicQuantizeMatMul", inputs, domain=_RUNTIME_DOMAIN)])


def _store_in_half_precision(model: ir.Model, constant: ir.Value) -> None:
    """A table is converted after each lookup. ONNX Runtime converts any other constant once, when it loads the file."""
    assert constant.const_value is not None
    if constant.const_value.dtype != ir.DataType.FLOAT or constant.const_value.size < _MIN_HALF_PRECISION_SIZE:
        return
    array = constant.const_value.numpy()
    with np.errstate(over="ignore"):
        rounded = array.astype(np.float16)
    if np.isinf(rounded).sum() > np.isinf(array).sum() or _is_fourier_basis(constant):
        return
    stored = _add_constant(model, f"{constant.name}.fp16", rounded)
    if all(node.op_type == "Gather" for node in constant.consumers()):
        for node in constant.consumers():
            lookup = ir.node("Gather", [stored, node.inputs[1]], dict(node.attributes))
            lookup.outputs[0].name = f"{node.outputs[0].name}.fp16"
            _replace_node(node, [lookup, ir.node("Cast", lookup.outputs, {"to": ir.DataType.FLOAT})])
    else:
        cast = ir.node("Cast", [stored], {"to": ir.DataType.FLOAT})
        cast.outputs[0].name = f"{constant.name}.fp32"
        constant.replace_all_uses_with(cast.outputs[0])
        model.graph.insert_before(model.graph[0], cast)


def _is_fourier_basis(constant: ir.Value) -> bool:
    """That is the one factor of a product other than a linear layer's. Rounding it would add noise at -70 dB."""
    return any(node.op_type == "MatMul" and LINEAR_TAG not in node.metadata_props for node in constant.consumers())


def _add_constant(model: ir.Model, name: str, array: np.ndarray) -> ir.Value:
    tensor = ir.tensor(array)
    value = ir.val(name, tensor.dtype, array.shape, const_value=tensor)
    model.graph.register_initializer(value)
    return value


def _replace_node(node: ir.Node, new_nodes: list[ir.Node]) -> None:
    assert node.graph is not None
    ir.convenience.replace_nodes_and_values(node.graph, node, [node], new_nodes, node.outputs, new_nodes[-1].outputs)
