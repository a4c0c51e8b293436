"""An XSpace's events as a few numbers each, in arrays that span all its lines."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from proflake._importers.xla.lookup import Reference
from proflake._importers.xspace.ops import LineRole
from proflake._importers.xspace.plane import Plane
from proflake._io.arrays import Ints, Mask, matching
from proflake._timeline.columns import Indices, Rows, Sparse
from proflake._timeline.events import Lane, LaneByLane, Timeline
from proflake._timeline.nesting import enclosing

_NESTED_AT_ONCE = 1 << 19


class Texts(NamedTuple):
    """A text that only some events have."""

    codes: Sparse
    """Indices into `values`."""
    values: list[str]

    def at(self, events: Ints) -> list[str]:
        """The text of each event, which is empty if it has none."""
        return [self.values[code] if code >= 0 else "" for code in self.codes.at(events, -1).tolist()]

    def matching(self, pattern: str) -> Ints:
        """The events in whose text the regular expression is found."""
        return self.codes.where(matching(pa.array(self.values, pa.string()), pattern)[self.codes.values]).events


@dataclass
class Line(Lane):
    plane: Plane
    role: LineRole
    timestamp_ns: int
    events: slice


@dataclass(kw_only=True)
class Events(Timeline):
    """The events of all lines, line after line. The analysis corrects `category` and `node` in place."""

    lane: LaneByLane
    lanes: list[Line]  # type: ignore[assignment]
    kind: Indices
    """Its row among the kinds of all planes."""
    category: NDArray[np.int8]
    node: Rows
    reference: Sparse
    """For the events of XLA's instructions, an index into `references`. They have no node until those are linked."""
    references: list[Reference]
    stats: dict[str, Sparse]
    texts: dict[str, Texts]
    """Some text stats of the events on threads."""

    def on(self, *roles: LineRole) -> Mask:
        """Whether each event is on a line with one of the roles."""
        return self.on_lines(np.array([line.role in roles for line in self.lanes], bool))

    def on_lines(self, is_chosen: Mask) -> Mask:
        """Whether each event is on one of the chosen lines."""
        return np.repeat(is_chosen, np.diff(self.lane.ends, prepend=0))

    def charged_picos(self, ids: Ints) -> Ints:
        """The lengths that totals prefer: by a TPU's own clock, or until a CPU's other threads finished the op."""
        return self.stats["device_duration_ps"].at(ids, self.duration[ids])

    def nesting(self, lane_ends: Ints, among: Mask | None = None, as_instants: Mask | None = None) -> Rows:
        """Do what `enclosing` does, a few lanes at a time. `as_instants` marks events that have no length."""
        around = np.empty(len(self.start), np.int32)
        bounds = lane_ends[np.diff(lane_ends // _NESTED_AT_ONCE, append=-1) != 0]

        def nest(first: int, last: int) -> None:
            span, durations = slice(first, last), self.duration[first:last]
            if as_instants is not None and as_instants[span].any():
                durations = np.where(as_instants[span], 0, durations)
            ends = lane_ends[slice(*np.searchsorted(lane_ends, [first, last], "right"))] - first
            around[span] = enclosing(self.start[span], durations, ends, None if among is None else among[span])
            np.add(around[span], first, out=around[span], where=around[span] >= 0)
            self.spill.settle()

        # NumPy releases the GIL, and the writers are idle now, so a long capture gains from a second thread.
        with ThreadPoolExecutor(2) as threads:
            list((threads.map if len(bounds) > 1 else map)(nest, [0, *bounds.tolist()], bounds.tolist()))
        return around
