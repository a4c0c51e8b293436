"""Nodes and execs for a capture that has no graph, made from the names and times of its events."""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from proflake._errors import MalformedError
from proflake._importers.common.checkpoint import add_checkpoint
from proflake._importers.common.clock import PICOS_PER_MICRO
from proflake._importers.common.nodes import Graph, emit_graph
from proflake._importers.common.op_logs import add_op_logs
from proflake._importers.output import Sink
from proflake._importers.plan import RunPlan
from proflake._io.arrays import Ints, labels, offsets_of
from proflake._schema.profile import EXEC_BYTES

CATEGORIES = ["op", "kernel", "copy", "transfer", "step", "other"]
OP, KERNEL, COPY, TRANSFER, STEP, OTHER = range(len(CATEGORIES))


class Executions(NamedTuple):
    """The events that `execs` sums, as columns: ops on a host, and kernels."""

    node: NDArray[Any]
    step: NDArray[Any]
    is_kernel: NDArray[np.bool_]
    device: NDArray[Any]
    """An index into the list of devices that `emit_execs` is given."""
    start_picos: Ints
    duration_picos: Ints


class Results(NamedTuple):
    """For each event of `Executions`, what a compiled program adds to it."""

    bytes: Ints
    """The size of what it made; -1 if unknown."""
    executions: Ints
    """How many executions of an instruction it counts for; -1 if it is none, as a launch is."""


class OpTable:
    """Numbers ops in the order in which they are met. An op is known by its name."""

    def __init__(self) -> None:
        self.ids: dict[str, int] = {}
        self._types: dict[str, str | None] = {}

    def node_id(self, name: str, op_type: str | None) -> int:
        self._types[name] = self._types.get(name) or op_type
        return self.ids.setdefault(name, len(self.ids))

    def graph(self, placed: list[str], hosts: list[str]) -> Graph:
        """The nodes, given the canonical device and the host device of each."""
        ops = [op_type or "Unknown" for op_type in self._types.values()]
        texts = {"name": list(self.ids), "op": ops, "true_op": list(self._types.values())}
        texts |= {"canonical_device": placed, "host_device": hosts}
        types = [sorted({op, device} - {""}) for op, device in zip(ops, placed, strict=True)]
        columns = {name: pa.array(column, pa.string()) for name, column in texts.items()}
        op_types = pa.array(types, pa.list_(pa.string()))
        return Graph(pa.table({"node_id": np.arange(len(ops)), **columns, "op_types": op_types}))


def emit_execs(
    executions: Executions, devices: list[str], origin_nanos: int, sink: Sink, results: Results | None = None
) -> None:
    """Sum the executions per step and node, and only then round to microseconds."""
    if not len(executions.node):
        return
    if executions.duration_picos.sum(dtype=np.float64) >= 2.0**62:
        raise MalformedError("the ops of a step take more than 53 days in all, the limit")
    order = np.lexsort((executions.device, executions.node, executions.step))
    node, step, is_kernel, device, start, duration = (column[order] for column in executions)
    is_first = np.r_[True, (node[1:] != node[:-1]) | (step[1:] != step[:-1])]
    firsts = np.flatnonzero(is_first)
    kernels = _sums(is_kernel, firsts)
    on_host = np.diff(np.r_[firsts, len(node)]) - kernels
    cpu, accelerator = (_micros(_sums(duration * side, firsts)) for side in (~is_kernel, is_kernel))
    origin_micros, nanos = divmod(origin_nanos, 1000)
    seen = np.flatnonzero(is_first | np.r_[True, device[1:] != device[:-1]])
    device_lists = offsets_of(np.cumsum(is_first)[seen] - 1, len(firsts))
    columns = {
        "node_id": node[firsts],
        "step": step[firsts],
        "run_count": np.where(on_host, on_host, kernels),
        "all_start_micros": origin_micros + _micros(np.minimum.reduceat(start, firsts) + nanos * 1000),
        "latest_end_micros": origin_micros + _micros(np.maximum.reduceat(start + duration, firsts) + nanos * 1000),
        "exec_micros": cpu + accelerator,
        "cpu_exec_micros": cpu,
        "accelerator_exec_micros": accelerator,
        "devices": pa.ListArray.from_arrays(device_lists, labels(device[seen], devices)),
    }
    if results:
        made, counts = (np.maximum.reduceat(column[order], firsts) >= 0 for column in results)
        made_bytes, run_count = (np.add.reduceat(column[order].clip(0), firsts) for column in results)
        columns["run_count"] = np.where(counts, run_count, columns["run_count"])
        sink.add("execs", pa.table(columns | dict.fromkeys(EXEC_BYTES, made_bytes)).filter(made))
        sink.add("execs", pa.table(columns).filter(~made))
    else:
        sink.add("execs", pa.table(columns))


def emit_nodes(graph: Graph, plan: RunPlan, sink: Sink) -> list[str]:
    """Emit the graph, with what the run's op log and checkpoint add to it. Returns warnings."""
    warnings = add_op_logs(graph, plan, sink) + add_checkpoint(graph, plan)
    emit_graph(graph, sink)
    return warnings


def _sums(values: NDArray[Any], firsts: Ints) -> Ints:
    """Sum the values from each of `firsts` to the next. Most stretches are short, and on those `reduceat` is slow."""
    before: Ints = np.append(0, np.cumsum(values, dtype=np.int64))[np.append(firsts, len(values))]
    return before[1:] - before[:-1]


def _micros(picos: Ints) -> Ints:
    return (picos + PICOS_PER_MICRO // 2) // PICOS_PER_MICRO
