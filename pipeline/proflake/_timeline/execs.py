"""The rows of `execs`, which are tfprof's sums for each step and node, made from the events of a trace."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from proflake._errors import MalformedError
from proflake._io.arrays import Ints, Mask, labels, offsets_of, sums
from proflake._schema.profile import EXEC_BYTES
from proflake._timeline.clock import PICOS_PER_MICRO


class Executions(NamedTuple):
    """The events that `execs` sums, as columns: ops on a host, and kernels."""

    node: NDArray[Any]
    step: NDArray[Any]
    is_kernel: Mask
    device: NDArray[Any]
    """An index into the list of devices that `exec_rows` is given."""
    start_picos: Ints
    duration_picos: Ints


class Results(NamedTuple):
    """For each event of `Executions`, what a compiled program adds to it."""

    bytes: Ints
    """The size of what it made; -1 if unknown."""
    executions: Ints
    """How many executions of an instruction it counts for; -1 if it is none, as a launch is."""


def exec_rows(
    executions: Executions, devices: list[str], origin_nanos: int, results: Results | None = None
) -> Iterator[pa.Table]:
    """Sum the executions per step and node, and only then round to microseconds."""
    if not len(executions.node):
        return
    if executions.duration_picos.sum(dtype=np.float64) >= 2.0**62:
        raise MalformedError("the ops of a step take more than 53 days in all, the limit")
    order = np.lexsort((executions.device, executions.node, executions.step))
    node, step, is_kernel, device, start, duration = (column[order] for column in executions)
    is_first = np.r_[True, (node[1:] != node[:-1]) | (step[1:] != step[:-1])]
    firsts, group = np.flatnonzero(is_first), np.cumsum(is_first) - 1
    on_host, kernels = (np.bincount(group[side], minlength=len(firsts)) for side in (~is_kernel, is_kernel))
    cpu, accelerator = (
        _micros(sums(group, np.where(side, duration, 0), len(firsts))) for side in (~is_kernel, is_kernel)
    )
    origin_micros, nanos = divmod(origin_nanos, 1000)
    seen = np.flatnonzero(is_first | np.r_[True, device[1:] != device[:-1]])
    device_lists = offsets_of(group[seen], len(firsts))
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
        yield pa.table(columns | dict.fromkeys(EXEC_BYTES, made_bytes)).filter(made)
        yield pa.table(columns).filter(~made)
    else:
        yield pa.table(columns)


def _micros(picos: Ints) -> Ints:
    return (picos + PICOS_PER_MICRO // 2) // PICOS_PER_MICRO
