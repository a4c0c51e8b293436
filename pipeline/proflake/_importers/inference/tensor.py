"""What is known of a tensor without running the graph, and why the rest is not known."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

from proflake._importers.tensorflow.attrs import dims

Shape = Sequence[int] | None
"""None for an unknown rank, and -1 for an unknown size."""
MOST_VALUES = 1024
"""The values of larger tensors are not followed. Those that decide shapes and loops are far smaller."""

# The kinds of gap in a shape, the hardest to fill first.
_PRIORITY = ("mismatch", "loop", "data", "variable", "shape", "rank", "batch")


class Gap(NamedTuple):
    """Why a shape, a value or a number of executions is unknown."""

    kind: str
    """`assumptions` words each kind for the user."""
    tensor: str = ""
    """The tensor or op at which the gap begins."""
    shape: Shape = None
    """What is known of that tensor's shape."""


class Weight(NamedTuple):
    name: str
    kind: str
    """`variable`, `frozen` for a constant that was made from a variable, or `constant`."""
    dtype: int
    shape: Shape


class Tensor(NamedTuple):
    """It is hashable, so that a function is analysed only once for the same arguments."""

    shape: Shape = None
    values: tuple[Any, ...] | None = None
    """The flattened elements, each None if unknown. For a list of tensors, this is its length."""
    held: "Tensor | None" = None
    """The value behind a variable's handle, or what the elements of a list have in common."""
    gap: Gap | None = None
    weight: Weight | None = None
    """The variable or constant that it is, perhaps cast or reshaped."""

    @property
    def content(self) -> "Tensor":
        return self.held or self

    @property
    def scalar(self) -> Any:
        return self.values[0] if self.values is not None and len(self.values) == 1 else None


UNKNOWN = Tensor()


def is_complete(shape: Shape) -> bool:
    return shape is not None and -1 not in shape


def checked(shape: Shape) -> Shape:
    """Return the shape as a tuple, with -1 for every size that is negative or does not fit 64 bits."""
    return None if shape is None else tuple([size if 0 <= size < 2**63 else -1 for size in shape])


def shape_of(proto: Any) -> Shape:
    """Convert a TensorShapeProto."""
    return checked(dims(proto))


def elements(shape: Shape) -> int:
    """Return the number of elements, or -1 if it is unknown."""
    return -1 if shape is None or -1 in shape else math.prod(shape)


def narrowed(shape: Shape, other: Shape) -> Shape:
    """Return `shape`, with what it leaves unknown taken from `other`."""
    if shape is None or other is None or len(shape) != len(other):
        return other if shape is None else shape
    return tuple([size if size >= 0 else alternative for size, alternative in zip(shape, other, strict=True)])


def contradict(shape: Shape, other: Shape) -> bool:
    if shape is None or other is None:
        return False
    return len(shape) != len(other) or any(a != b and min(a, b) >= 0 for a, b in zip(shape, other, strict=True))


def hardest_gap(tensors: Iterable[Tensor]) -> Gap | None:
    gaps = [gap for tensor in tensors for gap in (tensor.gap, tensor.held and tensor.held.gap) if gap]
    return min(gaps, key=lambda gap: _PRIORITY.index(gap.kind), default=None)


def either(a: Tensor, b: Tensor, where: str) -> Tensor:
    """Return what holds for both tensors, which meet at the op `where`: after two branches, or in a loop."""
    if a == b:
        return a
    shape = values = None
    if a.shape is not None and b.shape is not None and len(a.shape) == len(b.shape):
        shape = tuple(size if size == other else -1 for size, other in zip(a.shape, b.shape, strict=True))
    if a.shape == b.shape and a.values is not None and b.values is not None:
        values = tuple(value if value == other else None for value, other in zip(a.values, b.values, strict=False))
    held = either(a.held, b.held, where) if a.held and b.held else a.held or b.held
    gap = a.gap or b.gap or (None if is_complete(shape) else Gap("data", where, shape))
    return Tensor(shape, values, held, gap, a.weight if a.weight == b.weight else None)


def common(tensors: Iterable[Tensor], where: str) -> Tensor:
    """Return what holds for all the tensors."""
    return reduce(lambda a, b: either(a, b, where), tensors)


@dataclass(frozen=True)
class Ramp:
    """An integer that is `start + stride * turn`, so that a loop's turns can be counted without going through them.

    `loop` keeps the counters of nested loops apart.
    """

    loop: int
    start: int
    stride: int

    def at(self, turn: int) -> int:
        return self.start + self.stride * turn


@dataclass(frozen=True)
class Until:
    """A condition that holds for the first `turns` turns, and not for the next one."""

    loop: int
    turns: float


def over_turns(op_type: str, *values: Any) -> Ramp | Until | None:
    """Apply an op to two values of which at least one changes with the turn. Returns None if no rule covers it."""
    loops = {value.loop for value in values if isinstance(value, Ramp | Until)}
    if len(loops) != 1 or len(values) != 2:
        return None
    (loop,) = loops
    if op_type == "LogicalAnd":
        return Until(loop, min(value.turns for value in values if isinstance(value, Until)))
    if not all(isinstance(value, Ramp | int) for value in values):
        return None
    a, b = (value if isinstance(value, Ramp) else Ramp(loop, value, 0) for value in values)
    if op_type in ("Add", "AddV2"):
        return Ramp(loop, a.start + b.start, a.stride + b.stride)
    if op_type.startswith("Greater"):
        a, b = b, a
    start, stride = a.start - b.start, a.stride - b.stride
    if op_type == "Sub":
        return Ramp(loop, start, stride)
    if op_type not in ("Less", "LessEqual", "Greater", "GreaterEqual"):
        return None
    # The condition is now `start + stride * turn < 0`.
    start -= op_type.endswith("Equal")
    return Until(loop, 0 if start >= 0 else math.inf if stride <= 0 else -(start // stride))
