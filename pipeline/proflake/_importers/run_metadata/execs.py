"""NodeExecStats entries as tfprof keeps them: `execs`, `memory` and each node's device, oddities included."""

import re
from collections.abc import Collection

import numpy as np
import pyarrow as pa

from proflake._importers.output import Sink
from proflake._importers.run_metadata.node_stats import NodeStats
from proflake._importers.tensorflow.devices import host_of
from proflake._io.arrays import Ints, Mask, ints, items, last_of_each, matching, offsets_of, sums
from proflake._schema.profile import EXEC_BYTES
from proflake._timeline.columns import Numbering, groups, ranks


class ExecMerger:
    def __init__(self, sink: Sink, repeated_steps: Collection[int]) -> None:
        """Entries of `repeated_steps` come in more than one message, so they wait for `finish`."""
        self._sink = sink
        self._repeated_steps = list(repeated_steps)
        self._waiting: list[tuple[pa.Table, pa.Table]] = []
        self._devices = Numbering([""])
        self._canonical = np.zeros(0, np.int64)

    def add(self, entries: NodeStats, node_count: int) -> Mask:
        """Returns the entries whose memory tfprof keeps."""
        names = [listing.lower() for listing in entries.listings]
        device = entries.spread([self._devices.number(name) for name in names], int)
        # tfprof takes only these for a CPU or GPU itself.
        is_plain = entries.spread([re.fullmatch(r".*/(device:)?[cg]pu:\d+", name) is not None for name in names])
        is_accelerator = entries.spread(["stream:all" in name for name in names])
        is_canonical = self._settle_devices(entries.node_id, device, is_plain, node_count)
        start, duration = entries.ints("all_start_micros"), entries.ints("op_end_rel_micros")
        kept, has_memory = (entries.node_id >= 0) & (is_canonical | ~is_plain), is_canonical & (start > 0)
        columns = {
            "node_id": entries.node_id,
            "step": entries.step,
            "device": device,
            "start": start,
            "duration": np.where(start > 0, np.where(duration == 0, 1, duration), 0),
            "is_cpu": is_plain & ~is_accelerator,
            "is_accelerator": is_accelerator,
            "has_memory": has_memory,
        }
        times, memory = pa.table(columns), _memory(entries, entries.spread(["cpu" in name for name in names]))
        waits = np.isin(entries.step, self._repeated_steps)
        self._emit(times.filter(kept & ~waits), memory.filter(has_memory & ~waits))
        if waits.any():
            self._waiting.append((times.filter(kept & waits), memory.filter(has_memory & waits)))
        return has_memory

    def finish(self, node_count: int) -> dict[str, pa.Array]:
        """Returns the columns of `nodes` that name devices."""
        if self._waiting:
            self._emit(*(pa.concat_tables(parts) for parts in zip(*self._waiting, strict=True)))
        canonical = np.pad(self._canonical, (0, node_count - len(self._canonical)))
        hosts = list(map(host_of, self._devices.values))
        return {
            "canonical_device": pa.array(self._devices.values).take(canonical),
            "host_device": pa.array(hosts).take(canonical),
        }

    def _settle_devices(self, node_ids: Ints, device: Ints, is_plain: Mask, node_count: int) -> Mask:
        """tfprof ties a node to the first CPU or GPU that it ran on. Returns which entries are on that device."""
        self._canonical = np.pad(self._canonical, (0, node_count - len(self._canonical)))
        rows = np.flatnonzero(is_plain & (node_ids >= 0))
        new = rows[self._canonical[node_ids[rows]] == 0]
        nodes, first = np.unique(node_ids[new], return_index=True)
        self._canonical[nodes] = device[new[first]]
        is_canonical = np.zeros(len(node_ids), bool)
        is_canonical[rows] = self._canonical[node_ids[rows]] == device[rows]
        return is_canonical

    def _emit(self, times: pa.Table, memory: pa.Table) -> None:
        node_id, step, device, start, duration, is_cpu, is_accelerator, has_memory = map(ints, times.columns)
        row, first = groups(step, node_id)
        count, timed = len(first), start > 0
        earliest, latest = np.full(count, np.iinfo(np.int64).max), np.zeros(count, np.int64)
        np.minimum.at(earliest, row[timed], start[timed])
        np.maximum.at(latest, row[timed], (start + duration)[timed])
        cpu, accelerator = sums(row, duration * is_cpu, count), sums(row, duration * is_accelerator, count)
        _, seen = groups(row, np.argsort(np.argsort(np.array(self._devices.values, object)))[device])
        devices = pa.array(self._devices.values).take(device[seen])
        columns = {
            "node_id": node_id[first],
            "step": step[first],
            "run_count": sums(row, is_cpu * timed, count),
            "all_start_micros": np.where(latest > 0, earliest, 0),
            "latest_end_micros": latest,
            "exec_micros": cpu + accelerator,
            "cpu_exec_micros": cpu,
            "accelerator_exec_micros": accelerator,
            "devices": pa.ListArray.from_arrays(offsets_of(row[seen], count), devices),
        }
        # These are the entries of `memory`, in the same order.
        row = row[has_memory > 0]
        sizes = {name: sums(row, ints(memory[name]), count) for name in EXEC_BYTES}
        self._sink.add("execs", pa.table(columns | sizes))
        self._sink.add("memory", memory.append_column("position", pa.array(ranks(row))))


def is_gpu_allocator(usage: pa.StructArray) -> Mask:
    """tfprof looks for `GPU` in upper case, which leaves out the host's `gpu_host_bfc`."""
    return matching(usage.field("allocator_name").dictionary_encode(), "GPU")


def _memory(entries: NodeStats, on_host: Mask) -> pa.Table:
    """The ExecMemory that tfprof would make of each entry."""
    count, stats = len(entries), entries.stats.field("memory_stats")
    temp, persistent = ints(stats.field("temp_memory_size")), ints(stats.field("persistent_memory_size"))
    rows, usage = items(entries.stats.field("memory"))
    total, peak, live = (sums(rows, ints(usage.field(f"{name}_bytes")), count) for name in ("total", "peak", "live"))
    in_use = np.zeros(count, np.int64)
    np.maximum.at(in_use, rows, ints(usage.field("allocator_bytes_in_use")) * is_gpu_allocator(usage))
    columns = {
        "node_id": entries.node_id,
        "step": entries.step,
        "memory_micros": entries.ints("all_start_micros") + entries.ints("op_end_rel_micros"),
        "requested_bytes": total + temp + persistent,
        "peak_bytes": peak + temp + persistent,
        "residual_bytes": live + persistent,
        "host_temp_bytes": temp * on_host,
        "host_persistent_bytes": persistent * on_host,
        "accelerator_temp_bytes": temp * ~on_host,
        "accelerator_persistent_bytes": persistent * ~on_host,
        "allocator_bytes_in_use": in_use,
    }
    return pa.table(columns | _output_memory(entries))


def _output_memory(entries: NodeStats) -> dict[str, pa.Array]:
    rows, outputs = items(entries.stats.field("output"))
    buffers = outputs.field("tensor_description").field("allocation_description")
    described = np.flatnonzero(ints(buffers.is_valid()) & ints(outputs.field("tensor_description").is_valid()))
    rows, slots = rows[described], ints(outputs.field("slot"))[described]
    sizes = np.maximum(ints(buffers.field("allocated_bytes")), ints(buffers.field("requested_bytes")))[described]
    last = last_of_each(groups(rows, slots)[0])
    values = pa.StructArray.from_arrays([sizes[last], buffers.field("ptr").take(described[last])], ["bytes", "ptr"])
    return {
        "output_bytes": pa.array(sums(rows, sizes, len(entries))),
        "output_memory": pa.MapArray.from_arrays(offsets_of(rows[last], len(entries)), slots[last], values),
    }
