"""Gives the sink an XSpace's rows of `events` and `execs`."""

from collections.abc import Iterator

import numpy as np
import pyarrow.compute as pc

from proflake._importers.output import Sink
from proflake._importers.xspace.analysis import Analysis
from proflake._importers.xspace.compiled_programs import Compiled
from proflake._importers.xspace.events import Events
from proflake._importers.xspace.ops import LineRole
from proflake._importers.xspace.plane import Planes
from proflake._io.arrays import Mask, ints, labels, masked
from proflake._timeline.columns import Rows, blocks, compact_labels, ids_where
from proflake._timeline.events import COPY, KERNEL
from proflake._timeline.nesting import self_times
from proflake._timeline.rows import Columns, Meanings, placements, rows_of, unless_negative


def emit_events_and_execs(
    events: Events, planes: Planes, found: Analysis, compiled: Compiled, nodes: int, origin_nanos: int, sink: Sink
) -> list[str]:
    """Return each node's canonical device."""
    # A TPU's wait for a copy is an instruction like any other, so it has a self time too.
    is_timed = (events.category <= KERNEL) | ((events.category == COPY) & events.on(LineRole.XLA_OPS))
    ran = events.spill.keep(ids_where((events.node >= 0) & is_timed))
    what = events.category, found.activity, events.node, found.steps, compiled.collectives
    meanings = Meanings(*what, ran, events.charged_picos, compiled.results)
    for table, rows in rows_of(events, meanings, _own_columns(events, planes, found, compiled, is_timed), origin_nanos):
        sink.add(table, rows)
    return placements(events, events.node, ran, nodes)


def _own_columns(
    events: Events, planes: Planes, found: Analysis, compiled: Compiled, is_timed: Mask
) -> Iterator[Columns]:
    parents = events.spill.keep(_parents(events, is_timed))
    events.spill.settle()
    kind_ids = np.append(ints(planes.kind_dictionary.ids), 0)
    has_label = np.asarray(pc.not_equal(planes.display_names, ""))
    plane_of = np.array([line.plane.index for line in events.lanes], np.int64)
    is_derived = np.array([line.role in (LineRole.SUMMARY, LineRole.STEPS) for line in events.lanes], bool)

    for block, own in zip(blocks(len(events)), self_times(parents, events.charged_picos), strict=True):
        ids, kinds, line = np.arange(block.start, block.stop), events.kind[block].astype(np.intp), events.lane[block]
        occurrences = events.stats["num_occurrences"].at(ids, -1)
        shown = compact_labels(kinds, planes.display_names)
        own[found.wrappers[slice(*np.searchsorted(found.wrappers, [block.start, block.stop]))] - block.start] = 0
        columns = {
            "event_id": ids,
            "label": labels(shown.indices.to_numpy(), shown.dictionary, is_null=~has_label.take(kinds)),
            "is_derived": is_derived[line],
            "start_picos": masked(events.start[block], occurrences >= 0),
            "plane_index": plane_of[line],
            "line_index": line,
            "metadata_id": masked(kind_ids.take(kinds), kinds == len(kind_ids) - 1),
        } | unless_negative(
            device_duration_picos=events.stats["device_duration_ps"].at(ids, -1),
            self_picos=np.where(is_timed[block], own, -1),
            parent_id=parents[block],
            cause_id=found.cause[block],
            num_occurrences=occurrences,
        )
        yield columns | compiled.columns(ids)


def _parents(events: Events, is_timed: Mask) -> Rows:
    """The innermost timed event around each timed event on its line; -1 for none."""
    # Kernels that overlap on a stream run side by side, and events that sum up others have no place in time.
    is_placed = is_timed & ~events.on(LineRole.STREAM)
    is_placed[events.stats["num_occurrences"].events] = False
    return events.nesting(events.lane.ends, among=is_placed)
