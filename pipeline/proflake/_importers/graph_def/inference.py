"""The outputs of one node: as the graph declares them, and as its op implies."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from proflake._importers.graph_def.operands import MismatchError, Operands, by_op_type
from proflake._importers.graph_def.shape_rules import shape_rule
from proflake._importers.graph_def.static_tensor import (
    MOST_VALUES,
    Gap,
    Shape,
    Tensor,
    checked,
    contradict,
    elements,
    hardest_gap,
    narrowed,
)
from proflake._importers.graph_def.tensor_lists import list_rule
from proflake._importers.graph_def.value_rules import SHAPE_READERS, constant_values, value_rule
from proflake._importers.tensorflow.attrs import dims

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


def slot_of(tensor: str, producer: Any, function: Any = None) -> int:
    """Return which output `split:1` or `norm:y:0` names, or -1 if unknown. `function` is the producer's op, if any."""
    _, *place = tensor.split(":")
    index = int(place[-1]) if place and re.fullmatch("[0-9]{1,9}", place[-1]) else 0
    if len(place) < 2 or producer is None:
        return index
    role = place[0]
    roles = [result.name for result in function.signature.output_arg] if function else _roles(producer.op)
    if roles:
        roles = roles.split() if isinstance(roles, str) else roles
        return roles.index(role) + index if role in roles else -1
    if producer.op.startswith(("Quantize", "Requantiz")):
        return 1 if "min" in role else 2 if "max" in role else 0
    if role in _FIRST_ROLES or has_rule(producer.op):
        return index
    return index if len(set(declared_shapes(producer))) <= 1 else -1


def listed_shapes(attrs: Any, name: str) -> list[Shape]:
    return [checked(dims(shape)) for shape in attrs[name].list.shape] if name in attrs else []


def declared_shapes(node: Any, producer_version: int = 22) -> list[Shape]:
    """Return the shapes that a node's attributes state for its outputs."""
    listed = listed_shapes(node.attr, "_output_shapes")
    if not listed and "shape" in node.attr and (node.op in _SHAPE_ATTRIBUTE_OPS or node.op == "EnsureShape"):
        shape = checked(dims(node.attr["shape"].shape))
        # Before TensorFlow 1.2, a placeholder's empty shape meant an unknown one.
        return [None if shape == () and node.op == "Placeholder" and producer_version < 22 else shape]
    return listed or listed_shapes(node.attr, "output_shapes")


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
    shape = checked(dims(tensor.tensor_shape))
    return [Tensor(shape, constant_values(tensor, shape))]


def _variable_handle(op: Operands) -> list[Tensor]:
    return [Tensor((), held=Tensor(checked(dims(op.attr("shape").shape)) if "shape" in op.node.attr else None))]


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
    listed, arguments = listed_shapes(function.attr, "_input_shapes"), []
    for place, argument in enumerate(function.signature.input_arg):
        tensor, declared = given[place] if place < len(given) else Tensor(), listed[place : place + 1]
        if argument.type == RESOURCE:
            if argument.handle_data and (tensor.held is None or tensor.held.shape is None):
                tensor = tensor._replace(shape=(), held=Tensor(checked(dims(argument.handle_data[0].shape))))
        elif use_declared:
            if place in function.arg_attr:
                declared += listed_shapes(function.arg_attr[place].attr, "_output_shapes")
            tensor = with_declared([tensor], declared[:1])[0]
        arguments.append(tensor)
    return arguments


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
