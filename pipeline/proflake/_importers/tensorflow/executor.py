"""What kind of work each event of TensorFlow's executor is, in a RunMetadata and in the timeline made of it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from proflake._importers.tensorflow.devices import Place
from proflake._io.arrays import Ints, Mask, labels, matching
from proflake._timeline.columns import Numbering, groups, ranks
from proflake._timeline.events import CATEGORIES, COPY, KERNEL, OP, OTHER, TRANSFER

NO_NODE = "^(_SOURCE|RecvTensor)$|MEMCPY"
"""The names of which tfprof makes no node."""
# A GPU's work is listed under its stream, and again under these lanes, each of which gathers more streams.
_GATHERING_LANES = {"memcpy": 1, "stream:all": 2}


class Listed(NamedTuple):
    """Some events, as columns."""

    places: list[Place]
    place: Ints
    """Each event's index in `places`."""
    name: pa.DictionaryArray
    """On a stream and in the host tracer's list, this may be `name:Op`."""
    label: pa.DictionaryArray
    """As in `y = MatMul(x, w)`. Only the op type is looked at."""
    node: Ints
    """A number for the part of the name before any colon; -1 for one that matches NO_NODE."""
    step: Ints
    start: Ints
    duration: Ints


class Roles(NamedTuple):
    category: Ints
    on_device: Mask
    is_derived: Mask
    has_node: Mask

    def columns(self, rows: Ints | slice = slice(None)) -> dict[str, pa.Array]:
        """The columns of `events` that the roles fill."""
        return {
            "side": labels(self.on_device[rows], ["host", "device"]),
            "category": labels(self.category[rows], CATEGORIES),
            "is_derived": pa.array(self.is_derived[rows]),
        }


def roles_of(events: Listed) -> Roles:
    streams = [(place.stream or "").lower() for place in events.places]
    is_sync = np.array([stream.startswith("sync") for stream in streams], bool)[events.place]
    on_device = np.array([bool(stream) for stream in streams], bool)[events.place] & ~is_sync
    is_traced = np.array(["/host:" in place.device.lower() for place in events.places], bool)[events.place]
    is_transfer = matching(events.name, "^RecvTensor(:|$)|:_(Host)?(Send|Recv)$")
    is_transfer |= matching(events.label, r" = _(Host)?(Send|Recv)\(")

    is_derived, is_copy = np.zeros(len(events.node), bool), matching(events.name, "MEMCPY") & ~is_traced
    if len(rows := np.flatnonzero(on_device)):
        is_copy[rows] |= np.array(["mem" in stream for stream in streams])[events.place[rows]] | is_transfer[rows]
        is_copy[rows] |= matching(events.name.take(rows), "(?i)(^|:)mem(cpy|set)")
        breadth = np.array([_GATHERING_LANES.get(stream, 0) for stream in streams])[events.place[rows]]
        is_derived[rows], is_copy[rows] = _repeats(events, rows, breadth, is_copy[rows])
    is_other = is_sync | ((events.node < 0) & ~on_device)
    has_node = events.node >= 0
    if is_traced.any() or is_copy.any():
        execution, _ = groups(events.step, events.node)
        ran = np.isin(execution, execution[~is_traced & ~on_device & ~is_other])
        # The host tracer lists the executor's ops a second time, as `name:Op`, among calls into the runtime.
        is_derived |= is_traced & ran
        is_other |= is_traced & ~ran & ~matching(events.name, r"^[^:\s]+:[A-Z_]\w*(#.*)?$")
        # A copy is an op's only if that op ran. Otherwise it is named after an edge of the graph.
        has_node &= ran | ~(is_copy | is_other)
    cases = {COPY: is_copy, KERNEL: on_device, TRANSFER: is_transfer, OTHER: is_other}
    return Roles(np.select(list(cases.values()), list(cases), OP), on_device, is_derived, has_node & ~is_sync)


def _repeats(events: Listed, rows: Ints, breadth: Ints, is_copy: Mask) -> tuple[Mask, Mask]:
    """Among the events on a GPU's lanes: which repeat one on a narrower lane, and which any lane shows to be a copy."""
    devices = Numbering()
    device = np.array([devices.number(place.device) for place in events.places])[events.place[rows]]
    interval, first = groups(events.step[rows], device, events.start[rows], events.duration[rows])
    counts = np.zeros((len(first), len(_GATHERING_LANES) + 2), np.int64)
    np.add.at(counts, (interval, breadth + 1), 1)
    on_narrower_lanes = np.maximum.accumulate(counts, axis=1)[interval, breadth]
    is_derived = ranks(interval * counts.shape[1] + breadth) < on_narrower_lanes
    is_alone = counts.max(axis=1)[interval] == 1
    return is_derived, is_copy | (is_alone & np.isin(interval, interval[is_copy]))
