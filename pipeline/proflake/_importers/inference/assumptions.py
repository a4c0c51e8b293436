"""Applying `--batch-size` and `--input-shape`, and saying which of them would fill a gap."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import NamedTuple

from proflake._importers.inference.tensor import Gap, Shape, Tensor, contradict, is_complete, narrowed

# The data decides the first axis of these ops' results, so it is no batch size. For the second list, that holds only
# where no input has an open shape.
_SIZED_BY_DATA = re.compile(
    r"Where|Unique.*|NonMaxSuppression.*|DynamicPartition|ListDiff|Segment.*|DecodeJpeg|DecodePng"
)
_SIZED_BY_VALUES = re.compile("Range|LinSpace|(Strided)?Slice|SplitV|Pad(V2)?|TopKV2|Tensor(List|Array).*")
_MOST_FLAGS = 8
_REASONS = {
    "batch": "the batch size is open; pass --batch-size",
    "shape": "the shape of {tensor} is open; pass {flags}",
    "rank": "the shape of {tensor} is unknown; pass {flags}",
    "data": "the shape of {tensor} depends on the data; pass {flags}",
    "variable": "the graph lacks the shape of the variable {tensor}; pass {flags}, or export a SavedModel",
    "mismatch": "the shapes that reach {tensor} do not fit together; check --batch-size and --input-shape",
    "loop": "the number of turns of the loop {tensor} does not follow from constants and shapes",
    "branch": "the data decides whether its branch of {tensor} runs",
    "nesting": "calls or loops are nested too deeply, or in too many ways, to follow",
    "call": "the function of a {tensor} is not followed",
}


class Assumptions:
    """The user's sizes, as they apply to one signature."""

    def __init__(self, batch_size: int | None, shapes: Mapping[str, Shape]) -> None:
        """`shapes` is keyed by tensor, as in `split:1`."""
        self._batch_size, self._shapes = batch_size, shapes
        self.used: set[str] = set()
        """The keys of `shapes` that were met, and `batch` once the batch size has filled an axis."""
        self.overrides_graph = False
        """Whether a shape was given that differs from the graph's, whose other declared shapes are then stale."""

    def settle(self, tensor: Tensor, label: str, slot: int, op_type: str, inherited: Gap | None) -> Tensor:
        """Apply the sizes to an op's output. If its shape stays open, note why: `inherited`, or else this op."""
        if self._shapes and (key := f"{label}:{slot}") in self._shapes:
            self.used.add(key)
            tensor, inherited = self._with_shape(tensor, self._shapes[key]), None
        shape = tensor.shape
        if is_complete(shape):
            return tensor._replace(gap=None) if tensor.gap and None not in (tensor.values or ()) else tensor
        name = f"{label}:{slot}" if slot else label
        gap = tensor.gap or inherited or Gap("rank", name, shape)
        if _SIZED_BY_DATA.fullmatch(op_type) or (_SIZED_BY_VALUES.fullmatch(op_type) and not (tensor.gap or inherited)):
            gap = Gap("data", name, shape)
        elif gap.kind == "rank" and op_type in ("Shape", "ShapeN"):
            gap = gap._replace(kind="shape")
        elif gap.kind == "mismatch" and not gap.tensor:
            gap = Gap("mismatch", name)
        elif gap.kind == "rank" and shape:
            # Only the first op whose rank is known gets the batch size. After it, a first axis may mean anything.
            if shape[0] < 0 and self._batch_size:
                self.used.add("batch")
                shape = (self._batch_size, *shape[1:])
            gap = Gap("batch") if -1 not in shape[1:] else Gap("shape", gap.tensor, shape if gap.shape else None)
        return tensor._replace(shape=shape, gap=None if is_complete(shape) else gap)

    def _with_shape(self, tensor: Tensor, shape: Shape) -> Tensor:
        if tensor.held:
            weight = tensor.weight and tensor.weight._replace(shape=shape)
            return tensor._replace(held=Tensor(shape), weight=weight)
        self.overrides_graph |= contradict(shape, tensor.shape)
        return tensor if shape == tensor.shape else Tensor(narrowed(shape, tensor.shape))


class Input(NamedTuple):
    key: str
    """The name by which the signature knows it."""
    tensor: str
    shape: Shape


def explainer(inputs: list[Input]) -> Callable[[Gap], str]:
    """Make a function that words a gap. Where the gap begins at an input, its flags name all the open inputs."""
    keys = {one.tensor.removesuffix(":0"): one.key for one in inputs}
    open_inputs = [(one.key, one.shape) for one in inputs if not is_complete(one.shape)][:_MOST_FLAGS]

    @cache
    def explain(gap: Gap) -> str:
        wanted = open_inputs if gap.tensor in keys and open_inputs else [(gap.tensor, gap.shape)]
        flags = " ".join(f"--input-shape {name}={_spelt(shape)}" for name, shape in wanted)
        flags += ", with a size for each ?" * ("?" in flags)
        return _REASONS[gap.kind].format(tensor=keys.get(gap.tensor, gap.tensor), flags=flags)

    return explain


def _spelt(shape: Shape) -> str:
    return "SIZE,SIZE,..." if shape is None else ",".join("?" if size < 0 else str(size) for size in shape)
