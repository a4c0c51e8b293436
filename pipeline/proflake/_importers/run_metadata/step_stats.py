"""Writes every table that StepStats fill, a batch of steps at a time."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proflake._importers.output import Sink
from proflake._importers.run_metadata.calls import CallFlattener
from proflake._importers.run_metadata.definitions import Definitions
from proflake._importers.run_metadata.execs import ExecMerger, is_gpu_allocator
from proflake._importers.run_metadata.node_stats import NodeStats, node_stats_of
from proflake._importers.run_metadata.tensors import ShapeTable, buffer_columns, tensor_columns
from proflake._importers.tensorflow.details import add_rows
from proflake._importers.tensorflow.executor import Listed, Roles, roles_of
from proflake._io.arrays import Ints, Mask, constant, fields, items, offsets_of, positions, sums
from proflake._timeline.clock import Clock
from proflake._timeline.columns import Numbering, groups

_NESTED = ("memory", "output", "referenced_tensor", "memory_stats")


class StepStatsFlattener:
    def __init__(self, sink: Sink, nodes: Numbering, definitions: Definitions, repeated_steps: Collection[int]) -> None:
        self._sink, self._nodes = sink, nodes
        self._event_count = 0
        self.shapes = ShapeTable(sink)
        self.clock = Clock()
        self.execs = ExecMerger(sink, repeated_steps)
        self.calls = CallFlattener(sink, nodes, definitions, self.shapes)
        self.miss_accelerator_stream = False

    def add(self, steps: list[int], owners: Ints, devices: pa.StructArray) -> None:
        """Take a batch of messages. `steps` has each message's step, and `owners` each device's message."""
        device_steps = np.array(steps, np.int64)[owners]
        entries = node_stats_of(devices, device_steps, self._nodes, self._event_count)
        self._note_devices(entries, owners, device_steps)
        if not len(entries):
            return
        self._event_count += len(entries)
        names, labels = (entries.stats.field(name).dictionary_encode() for name in ("node_name", "timeline_label"))
        times = entries.ints("all_start_micros"), entries.ints("op_end_rel_micros")
        roles = roles_of(Listed(entries.places, entries.listing, names, labels, entries.node_id, entries.step, *times))
        self._sink.add("events", _event_rows(entries, roles, self.clock))
        self._add_allocations(entries, self.execs.add(entries, len(self._nodes.values)))
        call_ids = self.calls.add(entries, roles, self._add_tensors(entries))
        self._add_node_stats(entries, call_ids)

    def _note_devices(self, entries: NodeStats, owners: Ints, steps: Ints) -> None:
        names = [listing.lower() for listing in entries.listings]
        with_gpu = {owner for owner, name in zip(owners, names, strict=True) if "gpu" in name}
        with_all = {owner for owner, name in zip(owners, names, strict=True) if "gpu" in name and "stream:all" in name}
        self.miss_accelerator_stream |= with_gpu != with_all
        shared = {"message": "DeviceStepStats", "field": "thread_names"}
        rows = [
            shared | {"owner": listing, "step": step, "key": str(thread), "value": name}
            for listing, step, threads in zip(entries.listings, steps.tolist(), entries.thread_names, strict=True)
            for thread, name in sorted(threads.items())
        ]
        add_rows(self._sink, "details", rows)

    def _add_tensors(self, entries: NodeStats) -> Ints:
        """Returns the number of each output's shape."""
        rows, outputs = items(entries.stats.field("output"))
        descriptions = outputs.field("tensor_description")
        shapes = self.shapes.numbers(descriptions.field("shape"))
        keys = entries.keys(rows) | {"role": constant("output", len(rows)), "slot": outputs.field("slot")}
        self._sink.add("tensors", pa.table(keys | tensor_columns(descriptions, self.shapes.column(shapes))))
        rows, buffers = items(entries.stats.field("referenced_tensor"))
        keys = entries.keys(rows) | {"role": constant("referenced", len(rows)), "slot": positions(rows)}
        self._sink.add("tensors", pa.table(keys | buffer_columns(buffers)))
        return shapes

    def _add_allocations(self, entries: NodeStats, is_kept_by_tfprof: Mask) -> None:
        entry_of_usage, usage = items(entries.stats.field("memory"))
        usage_of_change, changes = items(usage.field("allocation_records"))
        rows = entry_of_usage[usage_of_change]
        columns = {
            **entries.keys(rows),
            **fields(changes, "alloc_micros", "alloc_bytes"),
            "allocator_name": usage.field("allocator_name").dictionary_encode().take(usage_of_change),
            "device": entries.devices(rows),
            "is_dropped_by_tfprof": ~(is_kept_by_tfprof[rows] & is_gpu_allocator(usage)[usage_of_change]),
        }
        self._sink.add("allocations", pa.table(columns))

    def _add_node_stats(self, entries: NodeStats, call_ids: Ints) -> None:
        stats = entries.stats
        rows, usage = items(stats.field("memory"))
        usage = pa.record_batch(fields(usage)).drop_columns("allocation_records").to_struct_array()
        columns = {
            **entries.keys(),
            "call_id": pa.array(call_ids, mask=call_ids < 0),
            "device": pa.array(entries.listings).dictionary_encode().take(entries.listing),
            **{name: stats.field(name) for name in stats.type.names if name not in _NESTED},
            **fields(stats.field("memory_stats")),
            "memory": pa.ListArray.from_arrays(offsets_of(rows, len(entries)), usage),
        }
        self._sink.add("node_stats", pa.table(columns))


def _event_rows(entries: NodeStats, roles: Roles, clock: Clock) -> pa.Table:
    rows = np.flatnonzero((entries.ints("all_start_micros") > 0) | (entries.ints("all_start_nanos") > 0))
    texts = entries.stats.field("timeline_label").take(rows)
    columns = {
        **entries.keys(rows),
        "name": entries.stats.field("node_name").take(rows),
        "label": pc.if_else(pc.equal(texts, ""), None, texts),
        "device": entries.devices(rows),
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
