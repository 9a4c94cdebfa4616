"""Joining the graphs of a prologue and of a step with ONNX's Loop operator."""

from collections.abc import Sequence

import onnx_ir as ir


def append_loop(
    graph: ir.Graph,
    step: ir.Graph,
    state: Sequence[ir.Value],
    condition: ir.Value,
    carried_indices: Sequence[int],
    growing_dims: Sequence[Sequence[int]],
) -> dict[int, ir.Value]:
    """Append to `graph` a loop that runs `step` while `condition` holds, and return its results by index in `state`.

    `step` maps the whole state to the next condition and the values at `carried_indices`. The others are constant.
    `growing_dims` has, for each carried value, the dimensions whose size changes from step to step.
    """
    for value in list(step.initializers.values()):
        del step.initializers[value.name or ""]
        value.name = f"step.{value.name}"
        graph.register_initializer(value)
    step_inputs = list(step.inputs)
    for index, step_input in enumerate(step_inputs):
        if index not in carried_indices:
            step_input.replace_all_uses_with(state[index])
    for index, dims in zip(carried_indices, growing_dims, strict=True):
        _read_initial_sizes(step_inputs[index], state[index], dims)
    step.inputs.clear()
    step.inputs.extend([_create_scalar(ir.DataType.INT64), _create_scalar(ir.DataType.BOOL)])
    step.inputs.extend(step_inputs[index] for index in carried_indices)
    _move_invariant_nodes(step, graph)
    inputs = [None, condition, *(state[index] for index in carried_indices)]
    loop = ir.node("Loop", inputs, {"body": step}, num_outputs=len(carried_indices))
    graph.append(loop)
    return dict(zip(carried_indices, loop.outputs, strict=True))


def _read_initial_sizes(carried_value: ir.Value, initial_value: ir.Value, growing_dims: Sequence[int]) -> None:
    """Read each size that does not grow from `initial_value`, so that arithmetic on it is invariant in the loop."""
    assert carried_value.shape is not None
    for node in carried_value.consumers():
        if node.op_type == "Shape":
            dims = range(len(carried_value.shape))[node.attributes.get_int("start") : node.attributes.get_int("end")]
            if set(dims).isdisjoint(growing_dims):
                node.replace_input_with(0, initial_value)


def _move_invariant_nodes(step: ir.Graph, graph: ir.Graph) -> None:
    """Move each node whose result is the same in every step to `graph`, where it runs once."""
    varying_values = set(step.inputs)
    for node in list(step):
        if varying_values.isdisjoint(node.inputs) and not any(value.is_graph_output() for value in node.outputs):
            step.remove(node)
            graph.append(node)
        else:
            varying_values.update(node.outputs)


def _create_scalar(dtype: ir.DataType) -> ir.Value:
    return ir.Value(type=ir.TensorType(dtype), shape=ir.Shape([]))
