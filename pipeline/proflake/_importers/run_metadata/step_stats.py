"""Writes every table that StepStats fill, a batch of steps at a time."""

from collections.abc import Collection

import numpy as np
import pyarrow as pa

from proflake._importers.graph_def.definitions import Definitions
from proflake._importers.output import Sink
from proflake._importers.run_metadata.calls import Calls
from proflake._importers.run_metadata.events import classified, event_rows
from proflake._importers.run_metadata.execs import Execs, is_gpu_allocator
from proflake._importers.run_metadata.node_stats import NodeStats, node_stats_of
from proflake._importers.run_metadata.tensors import Shapes, buffer_columns, tensor_columns
from proflake._importers.tensorflow.details import add_details
from proflake._io.arrays import Ints, Mask, constant, items, offsets_of, positions
from proflake._timeline.clock import Clock
from proflake._timeline.columns import Numbering

_NESTED = ("memory", "output", "referenced_tensor", "memory_stats")


class StepStatsFlattener:
    def __init__(self, sink: Sink, nodes: Numbering, definitions: Definitions, repeated_steps: Collection[int]) -> None:
        self._sink, self._nodes = sink, nodes
        self._event_count = 0
        self.shapes = Shapes(sink)
        self.clock = Clock()
        self.execs = Execs(sink, repeated_steps)
        self.calls = Calls(sink, nodes, definitions, self.shapes)
        self.miss_accelerator_stream = False

    def add(self, steps: list[int], owners: Ints, devices: pa.StructArray) -> None:
        """Take a batch of messages. `steps` has each message's step, and `owners` each device's message."""
        device_steps = np.array(steps, np.int64)[owners]
        entries = node_stats_of(devices, device_steps, self._nodes, self._event_count)
        self._note_devices(entries, owners, device_steps)
        if not len(entries):
            return
        self._event_count += len(entries)
        roles = classified(entries)
        self._sink.add("events", event_rows(entries, roles, self.clock))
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
        add_details(self._sink, rows)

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
        devices = pa.array([place.device for place in entries.places]).dictionary_encode()
        columns = {
            **entries.keys(rows),
            **{name: changes.field(name) for name in ("alloc_micros", "alloc_bytes")},
            "allocator_name": usage.field("allocator_name").dictionary_encode().take(usage_of_change),
            "device": devices.take(entries.listing[rows]),
            "is_dropped_by_tfprof": ~(is_kept_by_tfprof[rows] & is_gpu_allocator(usage)[usage_of_change]),
        }
        self._sink.add("allocations", pa.table(columns))

    def _add_node_stats(self, entries: NodeStats, call_ids: Ints) -> None:
        stats, memory_stats = entries.stats, entries.stats.field("memory_stats")
        rows, usage = items(stats.field("memory"))
        totals = [name for name in usage.type.names if name != "allocation_records"]
        devices = pa.array(entries.listings).dictionary_encode()
        usage = pa.StructArray.from_arrays([usage.field(name) for name in totals], totals)
        columns = {
            **entries.keys(),
            "call_id": pa.array(call_ids, mask=call_ids < 0),
            "device": devices.take(entries.listing),
            **{name: stats.field(name) for name in stats.type.names if name not in _NESTED},
            **{name: memory_stats.field(name) for name in memory_stats.type.names},
            "memory": pa.ListArray.from_arrays(offsets_of(rows, len(entries)), usage),
        }
        self._sink.add("node_stats", pa.table(columns))
