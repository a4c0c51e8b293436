"""The outputs of one node: as the graph declares them, and as its op implies."""

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from proflake._importers.inference.operands import MismatchError, Operands, by_op_type
from proflake._importers.inference.shape_rules import shape_rule
from proflake._importers.inference.tensor import (
    MOST_VALUES,
    Gap,
    Shape,
    Tensor,
    checked,
    contradict,
    elements,
    hardest_gap,
    narrowed,
    shape_of,
)
from proflake._importers.inference.tensor_lists import list_rule
from proflake._importers.inference.value_rules import SHAPE_READERS, constant_values, value_rule

Port = tuple[str, int]
"""A node's name and one of its output slots."""
CONTROL = -2
"""The slot of a control input, which waits for a node and takes none of its outputs."""
MAX_CALL_DEPTH = 50
RESOURCE = 20
"""TensorFlow's number for the type of a variable's handle."""
_SHAPE_ATTRIBUTE_OPS = {"Placeholder", "PlaceholderV2", "PlaceholderWithDefault", "Variable", "VariableV2"}
_UNKNOWN_TO_RULE = (LookupError, ValueError, TypeError, ArithmeticError)

# A function's body names a tensor by its role, as in `norm:batch_mean:0`. These ops have several roles, in this order.
_roles = by_op_type({
    "FusedBatchNorm(V.)?": "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3",
    "FusedBatchNormGrad(V.)?": "x_backprop scale_backprop offset_backprop",
    "(Ref)?Switch": "output_false output_true",
    "(Ref)?Merge": "output value_index",
    "MaxPoolWithArgmax": "output argmax",
    "TopK(V2)?": "values indices",
    "Unique": "y idx",
    "(Sparse)?SoftmaxCrossEntropyWithLogits": "loss backprop",
    "BroadcastGradientArgs": "r0 r1",
    "LSTMBlockCell|BlockLSTM(V2)?": "i cs f o ci co h",
    "GRUBlockCell": "r u c h",
    "CudnnRNN(V.)?": "output output_h output_c",
    "NonMaxSuppressionV4": "selected_indices valid_outputs",
    "TensorListPopBack": "output_handle tensor",
    "TensorArrayV3": "handle flow",
})  # fmt: skip
_FIRST_ROLES = {"output", "y", "loss", "values", "components"}


def port_of(tensor: str, nodes: Mapping[str, Any], functions: Mapping[str, Any]) -> Port:
    """Return the output that `split:1`, `norm:y:0` or `^train` names. Its slot is -1 if that is unknown."""
    if tensor.startswith("^"):
        return tensor[1:], CONTROL
    name, *place = tensor.split(":")
    index = int(place[-1]) if place and re.fullmatch("[0-9]{1,9}", place[-1]) else 0
    if len(place) < 2 or (node := nodes.get(name)) is None:
        return name, index
    role, function = place[0], functions.get(node.op)
    if roles := [result.name for result in function.signature.output_arg] if function else _roles(node.op):
        roles = roles.split() if isinstance(roles, str) else roles
        return name, roles.index(role) + index if role in roles else -1
    if node.op.startswith(("Quantize", "Requantiz")):
        return name, 1 if "min" in role else 2 if "max" in role else 0
    is_index_enough = role in _FIRST_ROLES or has_rule(node.op) or len(set(declared_shapes(node))) <= 1
    return name, index if is_index_enough else -1


def listed_shapes(node: Any, name: str) -> list[Shape]:
    return list(map(shape_of, node.attr[name].list.shape)) if name in node.attr else []


def declared_shapes(node: Any, producer_version: int = 22) -> list[Shape]:
    """Return the shapes that a node's attributes state for its outputs."""
    listed = listed_shapes(node, "_output_shapes")
    if not listed and "shape" in node.attr and (node.op in _SHAPE_ATTRIBUTE_OPS or node.op == "EnsureShape"):
        shape = shape_of(node.attr["shape"].shape)
        # Before TensorFlow 1.2, a placeholder's empty shape meant an unknown one.
        return [None if shape == () and node.op == "Placeholder" and producer_version < 22 else shape]
    return listed or listed_shapes(node, "output_shapes")


def with_declared(outputs: Sequence[Tensor], declared: Sequence[Shape]) -> list[Tensor]:
    """Fill what was not inferred from what is declared. Freezing a graph can leave stale shapes, which are ignored."""
    merged = [*outputs, *[Tensor()] * (len(declared) - len(outputs))]
    for slot, shape in enumerate(declared):
        if merged[slot].shape != shape and not contradict(merged[slot].shape, shape):
            merged[slot] = merged[slot]._replace(shape=narrowed(merged[slot].shape, shape))
    return merged


def _constant(op: Operands) -> list[Tensor]:
    if not op.attr("value").HasField("tensor"):
        return []
    tensor = op.attr("value").tensor
    shape = shape_of(tensor.tensor_shape)
    return [Tensor(shape, constant_values(tensor, shape))]


def _variable_handle(op: Operands) -> list[Tensor]:
    return [Tensor((), held=Tensor(shape_of(op.attr("shape").shape) if "shape" in op.node.attr else None))]


_forwarding_rule: Callable[[str], Callable[[Operands], list[Tensor]] | None] = by_op_type({
    "(Ref)?(Identity|Enter|Exit|NextIteration)|LoopCond|Snapshot|(Stop|Prevent)Gradient|EnsureShape|CheckNumerics"
    "|PlaceholderWithDefault|DeepCopy|Print|GuaranteeConst|XlaSharding": lambda op: op.inputs[:1],
    "IdentityN": lambda op: op.inputs,
    "(Ref)?Switch": lambda op: op.inputs[:1] * 2,
    "_SwitchN": lambda op: op.inputs[:1] * min(op.attr("num_outs").i, MOST_VALUES),
    "ReadVariableOp": lambda op: [op.inputs[0].held or Tensor(gap=op.inputs[0].gap)],
    "VarHandleOp": _variable_handle,
    "(Host)?Const": _constant,
})  # fmt: skip


def has_rule(op_type: str) -> bool:
    return bool(_forwarding_rule(op_type) or list_rule(op_type) or shape_rule(op_type))


def implied_outputs(node: Any, inputs: list[Tensor]) -> list[Tensor]:
    """Return what the op's rules tell of its outputs. The list is empty if they tell nothing."""
    op = Operands(node, inputs)
    try:
        if rule := _forwarding_rule(node.op) or list_rule(node.op):
            return rule(op)
        if not (shapes_of := shape_rule(node.op)):
            return []
        shapes = shapes_of(op)
    except MismatchError:
        return [Tensor(gap=Gap("mismatch"))]
    except _UNKNOWN_TO_RULE:
        return []
    outputs = [Tensor(checked(shape)) for shape in (shapes if isinstance(shapes, tuple) else [shapes])]
    has_values = node.op in SHAPE_READERS or any(tensor.values is not None for tensor in inputs)
    if has_values and (values_of := value_rule(node.op)) and all(map(_is_small, outputs)):
        with suppress(*_UNKNOWN_TO_RULE):
            return _with_values(outputs, values_of(op), hardest_gap(inputs))
    return outputs


def _is_small(tensor: Tensor) -> bool:
    return 0 <= elements(tensor.shape) <= MOST_VALUES


def _with_values(outputs: list[Tensor], results: Any, gap: Gap | None) -> list[Tensor]:
    valued = []
    for tensor, result in zip(outputs, results if isinstance(results, tuple) else [results], strict=True):
        values = tuple(np.array(result, object).reshape(elements(tensor.shape)).tolist())
        is_data = gap is None and values.count(None) == len(values) > 0
        valued.append(tensor if is_data else Tensor(tensor.shape, values, gap=gap if None in values else None))
    return valued


def argument_tensors(function: Any, given: Sequence[Tensor], use_declared: bool = True) -> list[Tensor]:
    """Return a function's arguments: what the caller passes, completed by what the function declares."""
    listed, arguments = listed_shapes(function, "_input_shapes"), []
    for place, argument in enumerate(function.signature.input_arg):
        tensor, declared = given[place] if place < len(given) else Tensor(), listed[place : place + 1]
        if argument.type == RESOURCE:
            if argument.handle_data and (tensor.held is None or tensor.held.shape is None):
                tensor = tensor._replace(shape=(), held=Tensor(shape_of(argument.handle_data[0].shape)))
        elif use_declared:
            if place in function.arg_attr:
                declared += listed_shapes(function.arg_attr[place], "_output_shapes")
            tensor = with_declared([tensor], declared[:1])[0]
        arguments.append(tensor)
    return arguments


def functions_of(graph_def: Any) -> dict[str, Any]:
    return {function.signature.name: function for function in graph_def.library.function}


def by_name(nodes: Sequence[Any]) -> dict[str, Any]:
    """Of two nodes with one name, the first counts. The dict lists the nodes last to first."""
    return {node.name: node for node in reversed(nodes)}


def called_functions(node: Any, functions: dict[str, Any]) -> dict[str, Any]:
    """Return the functions that a node runs, by attribute. tf.data's ops (`output_types`) only hold theirs."""
    names = {"": node.op}
    if functions and not has_rule(node.op) and "output_types" not in node.attr:
        for key, value in sorted(node.attr.items()):
            names[key] = value.func.name
            names |= {f"branch{place}": func.name for place, func in enumerate(value.list.func)}
    return {key: functions[name] for key, name in names.items() if name in functions}


def data_inputs(node: Any) -> list[str]:
    return [tensor for tensor in node.input if not tensor.startswith("^")]


def returned_tensors(function: Any) -> list[str]:
    return [function.ret.get(result.name, "") for result in function.signature.output_arg]
