"""Gives the sink an XSpace's rows of `events` and `execs`, a block of events at a time."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from proflake._importers.common.activities import ACTIVITIES
from proflake._importers.common.intervals import blocks, gather
from proflake._importers.common.steps import Mask
from proflake._importers.common.timed_ops import CATEGORIES, COPY, KERNEL, OP, Executions, emit_execs
from proflake._importers.output import Sink
from proflake._importers.xspace.compiled import Compiled
from proflake._importers.xspace.events import Events, Small
from proflake._importers.xspace.ops import Role
from proflake._importers.xspace.plane import Planes, compact_labels
from proflake._importers.xspace.steps import Steps
from proflake._importers.xspace.work import Work
from proflake._io.arrays import Ints, ints, labels, masked
from proflake._io.spill import Spill

HOST = "/device:cpu:0"


def emit_events_and_execs(
    events: Events, planes: Planes, work: Work, compiled: Compiled, nodes: int, origin_nanos: int, sink: Sink
) -> list[str]:
    """Return each node's canonical device: the first accelerator that it ran on, else the host."""
    devices = [HOST, *(plane.name.lower() for plane in planes.all)]
    device_of_line = np.array([line.plane.is_accelerator * (line.plane.index + 1) for line in events.lines], np.int32)
    is_timed = _is_timed(events)
    ran = events.spill.keep(_ids_where((events.node >= 0) & is_timed))
    placed = np.full(nodes, len(devices))
    placed[gather(events.node, ran)] = 0
    on_devices = ran[gather(events.on_lines(device_of_line > 0), ran)][::-1]
    placed[events.node[on_devices]] = device_of_line[events.line_of(on_devices)]

    # Rows of `events` are quicker to make than to write, so the sums are worked out while the writer catches up.
    steps, batches = work.steps, _in_whole_steps(ran, work.steps, events.spill)
    for rows, batch in zip_longest(_event_rows(events, planes, work, compiled, is_timed), batches):
        if rows is not None:
            sink.add("events", rows)
            events.spill.release()
        if batch is not None:
            ids = batch.astype(np.int64)
            where = events.node[ids], steps.numbers[steps.of_event[ids]], events.category[ids] != OP
            device = device_of_line[events.line_of(ids)]
            executions = Executions(*where, device, events.start[ids], _charged_picos(events, ids))
            emit_execs(executions, devices, origin_nanos, sink, compiled.results(ids))
            events.spill.release()
    events.spill.settle()
    return [devices[index] if index < len(devices) else "" for index in placed.tolist()]


def _in_whole_steps(ids: Small, steps: Steps, spill: Spill) -> list[Small]:
    """Cut the events that have a step into batches of whole steps, about one batch for each block of all events."""
    size = len(ids) // max(len(blocks(len(steps.of_event))), 1) + 1
    step_ends = np.cumsum(np.bincount(gather(steps.of_event, ids) + 1, minlength=1))
    ids = spill.keep(_sorted_by(ids, steps.of_event))
    spill.settle()
    bounds = np.unique(step_ends[np.searchsorted(step_ends, np.r_[step_ends[0] : len(ids) : size, len(ids)])])
    return [ids[first:last] for first, last in pairwise(bounds.tolist())]


def _event_rows(events: Events, planes: Planes, work: Work, compiled: Compiled, is_timed: Mask) -> Iterator[pa.Table]:
    parents = events.spill.keep(_parents(events, is_timed))
    events.spill.settle()
    children = _by_parent(parents)
    kinds_known, lines, steps = planes.kind_dictionary, events.lines, work.steps
    kind_ids = np.append(ints(kinds_known.ids), 0)
    has_label = np.asarray(pc.not_equal(planes.display_names, ""))
    plane_of = np.array([line.plane.index for line in lines], np.int64)
    is_device = np.array([line.plane.is_accelerator for line in lines], np.int32)
    is_derived = np.array([line.role in (Role.SUMMARY, Role.STEPS) for line in lines], bool)
    lanes = pa.array([line.lane for line in lines], pa.string()).dictionary_encode()
    lane_of, plane_names = lanes.indices.to_numpy(), pa.array([plane.name for plane in planes.all], pa.string())

    for span in blocks(len(events.start)):
        ids = np.arange(span.start, span.stop)
        kinds, step = events.kind[span].astype(np.intp), steps.of_event[span].astype(np.intp)
        line = events.lines_in(span)
        occurrences = events.stats["num_occurrences"].at(ids, -1)
        shown = compact_labels(kinds, planes.display_names)
        own = _self_picos(events, span, parents, children, work.wrappers)
        columns = {
            "event_id": ids,
            "step": masked(steps.numbers.take(step), step < 0),
            "name": compact_labels(events.name[span], events.names),
            "label": labels(shown.indices.to_numpy(), shown.dictionary, is_null=~has_label.take(kinds)),
            "device": compiled.devices(ids, compact_labels(plane_of[line], plane_names)),
            "lane": compact_labels(lane_of[line], lanes.dictionary),
            "side": labels(is_device[line], ["host", "device"]),
            "category": labels(events.category[span], CATEGORIES),
            "is_derived": is_derived[line],
            "start_picos": masked(events.start[span], occurrences >= 0),
            "duration_picos": events.duration[span],
            "activity": labels(work.activity[span], ACTIVITIES),
            "plane_index": plane_of[line],
            "line_index": line,
            "metadata_id": masked(kind_ids.take(kinds), kinds == len(kinds_known.ids)),
        } | _unless_negative(
            node_id=events.node[span],
            device_duration_picos=events.stats["device_duration_ps"].at(ids, -1),
            self_picos=np.where(is_timed[span], own, -1),
            parent_id=parents[span],
            cause_id=work.cause[span],
            num_occurrences=occurrences,
        )
        yield pa.table(columns | compiled.columns(ids))


def _is_timed(events: Events) -> Mask:
    """Whether each event has a self time. A TPU's wait for a copy is an instruction like any other."""
    is_timed: Mask = (events.category <= KERNEL) | ((events.category == COPY) & events.on(Role.XLA_OPS))
    return is_timed


def _parents(events: Events, is_timed: Mask) -> Small:
    """The innermost timed event around each timed event on its line; -1 for none."""
    # Kernels that overlap on a stream run side by side, and events that sum up others have no place in time.
    is_placed = is_timed & ~events.on(Role.STREAM)
    is_placed[events.stats["num_occurrences"].events] = False
    return events.nesting(events.line_ends, among=is_placed)


def _by_parent(parents: Small) -> Small:
    return _sorted_by(_ids_where(parents >= 0), parents)


def _self_picos(events: Events, span: slice, parents: Small, children: Small, wrappers: Ints) -> Ints:
    """The time of each event in the span, without that of its children. `children` is sorted by their parents."""
    own = events.stats["device_duration_ps"].at(np.arange(span.start, span.stop), events.duration[span])
    first, last = (bisect_left(children, bound, key=parents.__getitem__) for bound in (span.start, span.stop))
    inside = children[first:last].astype(np.int64)
    np.subtract.at(own, parents[inside] - span.start, _charged_picos(events, inside))
    own[wrappers[slice(*np.searchsorted(wrappers, [span.start, span.stop]))] - span.start] = 0
    return own.clip(0)


def _charged_picos(events: Events, ids: Ints) -> Ints:
    return events.stats["device_duration_ps"].at(ids, events.duration[ids])


def _ids_where(mask: Mask) -> Small:
    return np.arange(len(mask), dtype=np.int32)[mask]


def _sorted_by(ids: Small, keys: Small) -> Small:
    return ids[np.argsort(gather(keys, ids), kind="stable")]


def _unless_negative(**columns: NDArray[Any]) -> dict[str, pa.Array]:
    """Make NULL of -1, and leave out the columns that would be all NULL."""
    masks = {name: values < 0 for name, values in columns.items()}
    return {name: masked(columns[name].astype(np.int64), mask) for name, mask in masks.items() if not mask.all()}
