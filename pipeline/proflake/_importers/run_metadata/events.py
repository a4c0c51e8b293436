"""NodeExecStats entries as rows of `events`."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proflake._importers.run_metadata.node_stats import NodeStats
from proflake._importers.tensorflow.executor import Listed, Roles, roles_of
from proflake._io.arrays import Ints, sums
from proflake._timeline.clock import Clock
from proflake._timeline.columns import groups


def classified(entries: NodeStats) -> Roles:
    names, labels = (entries.stats.field(name).dictionary_encode() for name in ("node_name", "timeline_label"))
    times = entries.ints("all_start_micros"), entries.ints("op_end_rel_micros")
    return roles_of(Listed(entries.places, entries.listing, names, labels, entries.node_id, entries.step, *times))


def event_rows(entries: NodeStats, roles: Roles, clock: Clock) -> pa.Table:
    rows = np.flatnonzero((entries.ints("all_start_micros") > 0) | (entries.ints("all_start_nanos") > 0))
    devices = pa.array([place.device for place in entries.places], pa.string()).dictionary_encode()
    texts = entries.stats.field("timeline_label").take(rows)
    columns = {
        **entries.keys(rows),
        "name": entries.stats.field("node_name").take(rows),
        "label": pc.if_else(pc.equal(texts, ""), None, texts),
        "device": devices.take(entries.listing[rows]),
        "lane": _lanes(entries).take(rows),
        **roles.columns(rows),
        "node_id": pa.array(entries.node_id[rows], mask=~roles.has_node[rows]),
        **_times(entries, rows, clock),
    }
    return pa.table(columns)


def _lanes(entries: NodeStats) -> pa.Array:
    threads = entries.ints("thread_id")
    lane, first = groups(entries.listing, threads)
    names = [
        entries.places[listing].stream
        or entries.thread_names[listing].get(thread, f"thread {thread}" if thread else None)
        for listing, thread in zip(entries.listing[first].tolist(), threads[first].tolist(), strict=True)
    ]
    return pa.array(names, pa.string()).dictionary_encode().take(lane)


def _times(entries: NodeStats, rows: Ints, clock: Clock) -> dict[str, Any]:
    """An event lasts until the end of the op's own work, as in tfprof, but to the nanosecond where that is known."""
    has_op_end = (entries.ints("op_end_rel_micros") != 0) | (entries.ints("op_end_rel_nanos") != 0)
    lists_op_ends = sums(entries.listing, has_op_end.astype(np.int64), len(entries.listings))[entries.listing] > 0
    start, start_nanos = _micros_and_rest(entries, "all_start")
    length, length_nanos = np.where(
        lists_op_ends, _micros_and_rest(entries, "op_end_rel"), _micros_and_rest(entries, "all_end_rel")
    )
    picos = clock.picos(start[rows], length[rows])
    return {
        "start_picos": picos["start_picos"] + 1000 * start_nanos[rows],
        "duration_picos": picos["duration_picos"] + 1000 * length_nanos[rows],
    }


def _micros_and_rest(entries: NodeStats, time: str) -> tuple[Ints, Ints]:
    nanos = entries.ints(f"{time}_nanos")
    return np.where(nanos != 0, nanos // 1000, entries.ints(f"{time}_micros")), nanos % 1000
