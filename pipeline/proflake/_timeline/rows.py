"""A trace's rows of `events` and `execs`, made a block of events at a time so that they take little memory."""

from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise, zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from proflake._io.arrays import Ints, labels, masked
from proflake._schema.op_table import COLLECTIVES
from proflake._timeline.activities import ACTIVITIES
from proflake._timeline.columns import Indices, Numbering, Rows, Sparse, blocks, compact_labels, gather
from proflake._timeline.events import CATEGORIES, OP, Timeline
from proflake._timeline.execs import Executions, Results, exec_rows
from proflake._timeline.steps import Steps

HOST = "/device:cpu:0"
"""What tfprof's tables call the host. They have an accelerator's name in lower case."""

Columns = dict[str, pa.Array]


class Meanings(NamedTuple):
    """What an importer has worked out for each event."""

    category: NDArray[np.int8]
    activity: NDArray[np.int8]
    node: Rows
    steps: Steps
    collective: Sparse
    """The events that do a collective, each with its index in COLLECTIVES."""
    executions: Rows
    """The ids of the ops and kernels that `execs` sums for their nodes."""
    picos_of: Callable[[Ints], Ints]
    """Gives the time that `execs` charges for each of some executions."""
    results_of: Callable[[Ints], Results | None] = lambda ids: None


def rows_of(
    events: Timeline, meanings: Meanings, own_columns: Iterable[Columns], origin_nanos: int
) -> Iterator[tuple[str, pa.Table]]:
    """Yield rows with their table's name. `own_columns` adds or replaces columns of `events` for each block."""
    devices, device_of_lane = _devices(events)
    steps = meanings.steps
    batches = _in_whole_steps(events, meanings.executions, steps)
    # Rows of `events` are quicker to make than to write, so the sums are worked out while the writer catches up.
    for rows, batch in zip_longest(_event_rows(events, meanings, own_columns), batches):
        if rows is not None:
            yield "events", rows
            events.spill.release()
        if batch is not None:
            ids = batch.astype(np.int64)
            what = meanings.node[ids], steps.numbers[steps.of_event[ids]], meanings.category[ids] != OP
            executions = Executions(*what, device_of_lane[events.lane[ids]], events.start[ids], meanings.picos_of(ids))
            for part in exec_rows(executions, devices, origin_nanos, meanings.results_of(ids)):
                yield "execs", part
            events.spill.release()
    events.spill.settle()


def unless_negative(**columns: NDArray[Any]) -> Columns:
    """Make NULL of -1, and leave out the columns that would be all NULL."""
    masks = {name: values < 0 for name, values in columns.items()}
    return {name: masked(columns[name].astype(np.int64), mask) for name, mask in masks.items() if not mask.all()}


def placements(events: Timeline, node: Rows, ran: Indices, nodes: int) -> list[str]:
    """Return each node's canonical device: the first accelerator on which one of the events `ran`, else the host.

    It is empty for a node that has none of those events.
    """
    devices, device_of_lane = _devices(events)
    placed = np.full(nodes, len(devices))
    for block in reversed(blocks(len(ran))):
        ids = ran[block][::-1]
        device, of_node = device_of_lane[events.lane[ids]], node[ids]
        placed[of_node[placed[of_node] == len(devices)]] = 0
        placed[of_node[device > 0]] = device[device > 0]
    return [devices[index] if index < len(devices) else "" for index in placed.tolist()]


def _event_rows(events: Timeline, meanings: Meanings, own_columns: Iterable[Columns]) -> Iterator[pa.Table]:
    devices, lanes = (
        pa.array([getattr(lane, part) for lane in events.lanes], pa.string()).dictionary_encode()
        for part in ("device", "name")
    )
    on_device = np.array([lane.is_accelerator for lane in events.lanes], np.int32)
    for block, own in zip(blocks(len(events)), own_columns, strict=True):
        lane, step = events.lane[block].astype(np.intp, copy=False), meanings.steps.of_event[block].astype(np.intp)
        columns = {
            "step": masked(meanings.steps.numbers.take(step), step < 0),
            "name": compact_labels(events.name[block], events.names),
            "device": compact_labels(devices.indices.to_numpy()[lane], devices.dictionary),
            "lane": compact_labels(lanes.indices.to_numpy()[lane], lanes.dictionary),
            "side": labels(on_device[lane], ["host", "device"]),
            "category": labels(meanings.category[block], CATEGORIES),
            "activity": labels(meanings.activity[block], ACTIVITIES),
            "start_picos": events.start[block],
            "duration_picos": events.duration[block],
        }
        if len(meanings.collective.events):
            kinds = meanings.collective.at(np.arange(block.start, block.stop), -1)
            columns["collective"] = labels(kinds.clip(0), COLLECTIVES, kinds < 0)
        yield pa.table(columns | unless_negative(node_id=meanings.node[block]) | own)


def _devices(events: Timeline) -> tuple[list[str], Rows]:
    """Return the devices as tfprof names them, the host first, and each lane's index among them."""
    devices = Numbering([HOST])
    of_lane = [devices.number(lane.device.lower()) if lane.is_accelerator else 0 for lane in events.lanes]
    return devices.values, np.array(of_lane, np.int32)


def _in_whole_steps(events: Timeline, ids: Rows, steps: Steps) -> list[Rows]:
    """Cut the events that have a step into batches of whole steps, about one batch for each block of all events."""
    size = len(ids) // max(len(blocks(len(events))), 1) + 1
    step_ends = np.cumsum(np.bincount(gather(steps.of_event, ids) + 1, minlength=1))
    ids = events.spill.keep(ids[np.argsort(gather(steps.of_event, ids), kind="stable")])
    events.spill.settle()
    bounds = np.unique(step_ends[np.searchsorted(step_ends, np.r_[step_ends[0] : len(ids) : size, len(ids)])])
    return [ids[first:last] for first, last in pairwise(bounds.tolist())]
