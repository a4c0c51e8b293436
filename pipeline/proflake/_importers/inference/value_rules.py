"""The values of small tensors, which decide shapes, branches and the turns of loops.

The rules work on NumPy arrays of Python objects, so that single elements can be unknown, as the batch size is in the
output of `Shape`.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from proflake._importers.inference.operands import Operands, by_op_type
from proflake._importers.inference.shape_rules import broadcast_axes, concatenated, slice_index, split, stitched_rows
from proflake._importers.inference.tensor import MOST_VALUES, Ramp, Shape, elements, over_turns

# By TensorFlow's number for a type: how a constant stores it as bytes, and the field that lists it otherwise.
_STORED_AS = {
    1: ("<f4", "float_val"),
    2: ("<f8", "double_val"),
    3: ("<i4", "int_val"),
    9: ("<i8", "int64_val"),
    10: ("?", "bool_val"),
}
_MOST_FLOATS = 8
_CASTS: dict[int, Callable[[Any], Any]] = {1: lambda x: float(np.float32(x)), 2: float, 3: int, 9: int, 10: bool}
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": operator.add, "AddV2": operator.add, "Sub": operator.sub, "Mul": operator.mul, "Neg": operator.neg,
    "RealDiv": operator.truediv, "Div": operator.truediv, "TruncateDiv": operator.truediv, "Pow": math.pow,
    "FloorDiv": operator.floordiv, "FloorMod": operator.mod, "Mod": math.fmod, "Maximum": max, "Minimum": min,
    "Abs": abs, "Floor": math.floor, "Ceil": math.ceil, "Round": round, "Sqrt": math.sqrt, "Square": lambda x: x * x,
}  # fmt: skip
_TESTS: dict[str, Callable[..., Any]] = {
    "Less": operator.lt, "LessEqual": operator.le, "Greater": operator.gt, "GreaterEqual": operator.ge,
    "Equal": operator.eq, "NotEqual": operator.ne,
    "LogicalAnd": operator.and_, "LogicalOr": operator.or_, "LogicalNot": operator.not_,
}  # fmt: skip
_REDUCTIONS = {"Sum": "Add", "Prod": "Mul", "Max": "Maximum", "Min": "Minimum", "All": "LogicalAnd", "Any": "LogicalOr"}


def constant_values(tensor: Any, shape: Shape) -> tuple[Any, ...] | None:
    """Return the elements of a TensorProto if it is small. A list that is too short repeats its last value."""
    count, is_float = elements(shape), tensor.dtype in (1, 2)
    if tensor.dtype not in _STORED_AS or not 0 <= count <= (_MOST_FLOATS if is_float else MOST_VALUES):
        return None
    layout, field = _STORED_AS[tensor.dtype]
    content = tensor.tensor_content
    listed = np.frombuffer(content, layout, count).tolist() if content else getattr(tensor, field)[:count]
    return tuple(listed + (listed[-1:] or [_CASTS[tensor.dtype](0)]) * (count - len(listed)))


def _apply(op_type: str, dtype: int, *values: Any) -> Any:
    """Compute one element of an element-wise op, rounded to the type `dtype` as TensorFlow would."""
    if op_type == "LogicalAnd" and False in values:
        return False
    if None in values:
        return None
    if not all(isinstance(value, int | float) for value in values):
        return over_turns(op_type, *values)
    if op_type in _TESTS:
        return _TESTS[op_type](*values)
    result = _ARITHMETIC[op_type](*values)
    return _CASTS[dtype](result) if abs(result) < 2**63 else None


def _element_wise(op: Operands) -> Any:
    kind, dtype, arrays = op.node.op, op.attr("T").type, [op.array(index) for index in range(len(op.inputs))]
    return np.frompyfunc(lambda *values: _apply(kind, dtype, *values), len(arrays), 1)(*arrays)


def _reduce(op: Operands) -> Any:
    kind, dtype, array = _REDUCTIONS[op.node.op], op.attr("T").type, op.array(0)
    if not array.size:
        return {"Add": 0, "Mul": 1}[kind]
    combine = np.frompyfunc(lambda a, b: _apply(kind, dtype, a, b), 2, 1)
    return reduce(lambda rest, axis: combine.reduce(rest, axis, keepdims=True), op.constants(1), array)


def _cast(op: Operands) -> Any:
    cast = _CASTS[op.attr("DstT").type]
    return [
        cast(value) if isinstance(value, int | float) else value if cast is int and isinstance(value, Ramp) else None
        for value in op.array(0).flat
    ]


def _select(op: Operands) -> Any:
    choose = np.frompyfunc(lambda test, a, b: a if test is True or a == b else b if test is False else None, 3, 1)
    test, a, b = map(op.array, range(3))
    # The older Select aligns its condition with the first axis, and SelectV2 with the last.
    return choose(test.reshape(test.shape + (1,) * (a.ndim - test.ndim) * (op.node.op == "Select")), a, b)


def _shape(op: Operands, index: int = 0) -> list[int | None]:
    return [None if size < 0 else size for size in op.shape(index)]


def _concat(op: Operands) -> Any:
    parts, axis = concatenated(op)
    return np.concatenate([op.array(index) for index in parts], axis)


def _split(op: Operands) -> Any:
    axis = op.constant(2)
    ends = np.cumsum([shape[axis] for shape in split(op)])
    return tuple(np.split(op.array(0), ends[:-1], axis))


def _slice(op: Operands) -> Any:
    bounds = zip(op.constants(1), op.constants(2), strict=True)
    return op.array(0)[tuple(slice(begin, None if size < 0 else begin + size) for begin, size in bounds)]


def _gather(op: Operands) -> Any:
    if op.attr("batch_dims").i:
        raise LookupError("no rule")
    return op.array(0).take(op.constants(1), op.constant(2) if op.inputs[2:] else 0)


def _stitch(op: Operands) -> Any:
    count = len(op.inputs) // 2
    rows: dict[int, Any] = {}
    for index in range(count):
        rows.update(zip(op.constants(index), op.array(count + index).flat, strict=True))
    return [rows.get(row) for row in stitched_rows(op)]


SHAPE_READERS = ("Shape", "VariableShape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike")
"""The ops whose output follows from the shape of their input alone."""

_RULES: dict[str, Callable[[Operands], Any]] = {
    "|".join([*_ARITHMETIC, *_TESTS]): _element_wise,
    "|".join(_REDUCTIONS): _reduce,
    "(Variable)?Shape": _shape,
    "ShapeN": lambda op: tuple(_shape(op, index) for index in range(len(op.inputs))),
    "Size": lambda op: None if -1 in op.shape(0) else elements(op.shape(0)),
    "Rank": lambda op: len(op.shape(0)),
    "(Zeros|Ones)Like": lambda op: [_CASTS[op.attr("T").type](op.node.op == "OnesLike")] * elements(op.shape(0)),
    "Reshape|Squeeze|ExpandDims": lambda op: op.array(0),
    "Cast": _cast,
    "Select(V2)?": _select,
    "Pack": lambda op: np.stack([op.array(index) for index in range(len(op.inputs))], op.attr("axis").i),
    "Unpack": lambda op: tuple(np.moveaxis(op.array(0), op.attr("axis").i, 0)),
    "Split": lambda op: tuple(np.split(op.array(1), op.attr("num_split").i, op.constant(0))),
    "SplitV": _split,
    "Concat(V2)?": _concat,
    "StridedSlice": lambda op: op.array(0)[tuple(slice_index(op))],
    "Slice": _slice,
    "Gather(V2)?": _gather,
    "Transpose": lambda op: op.array(0).transpose(op.constants(1)),
    "ReverseV2": lambda op: np.flip(op.array(0), tuple(op.constants(1))),
    "Tile": lambda op: np.tile(op.array(0), op.constants(1)),
    "Pad": lambda op: np.pad(op.array(0), np.reshape(op.constants(1), (-1, 2))),
    "Fill": lambda op: [op.inputs[1].scalar] * elements(op.constants(0)),
    "BroadcastTo": lambda op: np.broadcast_to(op.array(0), op.constants(1)),
    "Range": lambda op: list(range(op.constant(0), op.constant(1), op.constant(2))),
    "InvertPermutation": lambda op: np.argsort(op.constants(0)).tolist(),
    "BroadcastArgs": lambda op: list(np.broadcast_shapes(op.constants(0), op.constants(1))),
    "BroadcastGradientArgs": lambda op: tuple(broadcast_axes(op)),
    "DynamicStitch": _stitch,
}
value_rule = by_op_type(_RULES)
"""A rule returns anything that NumPy can flatten, or a tuple of such for an op with several outputs."""
