"""Python stack traces. Nodes share their stacks, and stacks their frames, so each distinct one is held once."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from proflake._io.arrays import Ints, fields, ints, items, positions
from proflake._timeline.columns import Numbering

MAX_DEPTH = 1000
"""The limit for the frames of a stack, and for the scopes of a name. It is Python's default limit of recursion."""
FRAME_TEXTS = ("file", "function", "line")

Frame = tuple[str, int, str]
"""A file, a line's number and a function."""
Stack = tuple[Frame, ...]
"""Frames, outermost first."""


@dataclass(frozen=True)
class Stacks:
    frames: pa.StructArray
    """The distinct frames, with the columns of `traces`."""
    distinct: pa.ListArray
    """The distinct stacks, as indices of frames, outermost first."""
    of_node: Ints
    """For each node, which of them is its stack."""

    @classmethod
    def from_frames(cls, stacks: list[Stack], of_node: Ints, **constants: int) -> "Stacks | None":
        """Each node has the stack at its index in `of_node`. Return None if no stack has a frame.

        `constants` are further columns of `traces`, with one value for all frames.
        """
        frames = Numbering()
        distinct = pa.array([list(map(frames.number, stack)) for stack in stacks], pa.list_(pa.int64()))
        if not (count := len(frames.values)):
            return None
        columns = dict(zip(("file", "lineno", "function"), zip(*frames.values, strict=True), strict=True))
        constant = {name: (value,) * count for name, value in ({"line": "", "func_start_line": -1} | constants).items()}
        return cls(pa.record_batch(columns | constant).to_struct_array(), distinct, of_node)

    def depths(self) -> Ints:
        """How many frames each node has."""
        return ints(self.distinct.value_lengths())[self.of_node]

    def filled_from(self, other: "Stacks") -> "Stacks":
        """These stacks, with the other's for each node that has none."""
        chosen = np.where(self.depths() > 0, self.of_node, other.of_node + len(self.distinct))
        shifted = pa.ListArray.from_arrays(other.distinct.offsets, ints(other.distinct.values) + len(self.frames))
        return Stacks(pa.concat_arrays([self.frames, other.frames]), pa.concat_arrays([self.distinct, shifted]), chosen)

    def rows(self, node_ids: Ints) -> pa.Table:
        """The rows of `traces`."""
        rows, chosen = items(self.distinct.take(self.of_node))
        columns = {"node_id": node_ids[rows], "position": positions(rows)}
        for name, column in fields(self.frames).items():
            columns[name] = (column.dictionary_encode() if name in FRAME_TEXTS else column).take(chosen)
        return pa.table(columns)
