"""A trace's events as columns. Each importer adds the columns that only its format has."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from proflake._io.arrays import Ints, Mask, matching
from proflake._io.spill import Spill
from proflake._timeline.columns import Indices, gather

CATEGORIES = ["op", "kernel", "copy", "transfer", "step", "other"]
OP, KERNEL, COPY, TRANSFER, STEP, OTHER = range(len(CATEGORIES))


@dataclass
class Lane:
    """A thread or a stream."""

    device: str
    name: str
    is_accelerator: bool


class LaneByLane(NamedTuple):
    """Stands in for the column of lanes where the events are listed lane after lane, and takes no memory per event."""

    ends: Ints
    """For each lane, the id after that of its last event."""

    def __getitem__(self, ids: Indices | slice) -> Ints:  # type: ignore[override]
        if not isinstance(ids, slice):
            return np.searchsorted(self.ends, ids, "right")
        first, last = np.searchsorted(self.ends, [ids.start, ids.stop - 1], "right")
        ends = np.minimum(self.ends[first : last + 1], ids.stop)
        return np.repeat(np.arange(first, last + 1), np.diff(ends, prepend=ids.start))


@dataclass(kw_only=True)
class Timeline:
    """Each array has one item per event. An event's id is its index in them, and times are in picoseconds."""

    start: Ints
    duration: Ints
    name: Indices
    """An index into `names`, which has each name once."""
    names: pa.Array
    lane: Indices | LaneByLane
    """An index into `lanes`."""
    lanes: list[Lane]
    spill: Spill = field(default_factory=Spill)
    """Holds long arrays in temporary files. Release it after a pass over them, to keep the peak of memory low."""
    _matches: dict[str, Mask] = field(default_factory=dict, init=False)

    def __len__(self) -> int:
        return len(self.start)

    def end(self, ids: Indices | slice = slice(None)) -> Ints:
        return self.start[ids] + self.duration[ids]

    def mask(self, ids: Indices) -> Mask:
        """Whether each event is one of the given ones."""
        is_given = np.zeros(len(self), bool)
        is_given[ids] = True
        return is_given

    def names_of(self, ids: Indices) -> list[str]:
        """The events' names. The id -1 has an empty one."""
        return [name or "" for name in self.names.take(pa.array(self.name[ids], mask=ids < 0)).to_pylist()]

    def is_named(self, names: str | Mask, ids: Indices | slice = slice(None)) -> Mask:
        """Whether each event has one of the names: those in which a regular expression is found, or those of a mask."""
        is_chosen, name = self._chosen(names), self.name[ids]
        return gather(is_chosen, name) if is_chosen.any() else np.zeros(len(name), bool)

    def named(self, names: str | Mask) -> Ints:
        """The ids of the events for which `is_named` holds."""
        return np.flatnonzero(self.is_named(names) if self._chosen(names).any() else ())

    def _chosen(self, names: str | Mask) -> Mask:
        if isinstance(names, str) and names not in self._matches:
            self._matches[names] = matching(self.names, names)
        return self._matches[names] if isinstance(names, str) else names
