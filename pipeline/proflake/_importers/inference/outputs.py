"""The outputs of one node: as the graph declares them, and as its op implies."""

from collections.abc import Callable, Sequence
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

RESOURCE = 20
"""TensorFlow's number for the type of a variable's handle."""
_SHAPE_ATTRIBUTE_OPS = {"Placeholder", "PlaceholderV2", "PlaceholderWithDefault", "Variable", "VariableV2"}
_UNKNOWN_TO_RULE = (LookupError, ValueError, TypeError, ArithmeticError)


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


def argument_tensors(function: Any, given: Sequence[Tensor], use_declared: bool = True) -> dict[str, Tensor]:
    """Return a function's arguments by name: what the caller passes, completed by what the function declares."""
    listed, arguments = listed_shapes(function, "_input_shapes"), {}
    for place, argument in enumerate(function.signature.input_arg):
        tensor, declared = given[place] if place < len(given) else Tensor(), listed[place : place + 1]
        if argument.type == RESOURCE:
            if argument.handle_data and (tensor.held is None or tensor.held.shape is None):
                tensor = tensor._replace(shape=(), held=Tensor(shape_of(argument.handle_data[0].shape)))
        elif use_declared:
            if place in function.arg_attr:
                declared += listed_shapes(function.arg_attr[place], "_output_shapes")
            tensor = with_declared([tensor], declared[:1])[0]
        arguments[argument.name] = tensor
    return arguments
