"""The rows of `events`, `execs` and `accelerators`."""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from proflake._importers.chrome_json.ancestry import Mask, Rows, take
from proflake._importers.chrome_json.pytorch.capture import COMPILING, PYTORCHS_OWN, Capture, Role
from proflake._importers.chrome_json.pytorch.nesting import Nesting
from proflake._importers.chrome_json.pytorch.steps import Steps
from proflake._importers.chrome_json.reader import Reader
from proflake._importers.common import activities
from proflake._importers.common.intervals import BLOCK, blocks, nearest
from proflake._importers.common.numbering import Numbering
from proflake._importers.common.timed_ops import CATEGORIES, COPY, KERNEL, OP, OTHER, STEP, Executions, emit_execs
from proflake._importers.output import Sink
from proflake._io.arrays import labels

HOST = "/device:cpu:0"
_WAITS = "^_?c10d_functional::wait_tensor$"
"""The op in which DTensor and compiled code wait for a collective."""


class Places(NamedTuple):
    """The devices and lanes. The host is device 0."""

    device: Rows
    """For each interval."""
    gpus: list[str]
    """The number of each device after the host, which is its `pid`."""
    threads: list[str]
    streams: list[str]
    """The name of each of the reader's threads, as a thread of the host and as a stream."""

    def names(self) -> list[str]:
        return ["/host:CPU", *(f"/device:GPU:{gpu}" for gpu in self.gpus)]

    def canonical_names(self) -> list[str]:
        return [HOST, *map(str.lower, self.names()[1:])]


class Findings(NamedTuple):
    """What the importer has worked out for each interval; -1 for none."""

    step: Rows
    node: Rows
    call: Rows
    activity: NDArray[np.int8]
    collective: Rows
    """An index into `collective_kinds`."""
    collective_kinds: list[str]


def places_of(capture: Capture, reader: Reader) -> Places:
    on_device, gpus = capture.has_role(Role.KERNEL, Role.COPY, Role.ON_DEVICE), Numbering()
    pairs = [reader.pid_and_tid(thread) for thread in range(len(reader.threads.values))]
    of_thread = np.zeros(len(pairs), np.int32)
    for thread in np.unique(capture.thread[on_device]).tolist():
        of_thread[thread] = 1 + gpus.number(pairs[thread][0])
    threads = [reader.thread_names.get(thread, f"thread {tid}").strip() for thread, (_, tid) in enumerate(pairs)]
    streams = [f"stream {tid.removeprefix('stream ')}" for _, tid in pairs]
    return Places(of_thread[capture.thread] * on_device, gpus.values, threads, streams)


def activities_of(capture: Capture, nesting: Nesting, is_product: Mask, is_collective: Mask) -> NDArray[np.int8]:
    """An annotation is no work. One around loading data or compiling also says what the ops inside it are for."""
    is_annotation = nesting.is_op & capture.has_role(Role.ANNOTATION)
    # FSDP's annotations hold the names of layers. One such as `input_layer` has the word, but it multiplies matrices.
    has_word = is_annotation & capture.named(activities.INPUT_WORDS) & ~capture.named(PYTORCHS_OWN)
    starts, product_starts = capture.start[has_word], np.sort(capture.start[is_product])
    before, by_the_end = np.searchsorted(product_starts, [starts, starts + capture.duration[has_word]])
    has_word[has_word.copy()] = before == by_the_end
    is_input = nearest(has_word | is_annotation & capture.named(r"^enumerate\(Data"), nesting.parent) >= 0
    # A thread that only loads data prefetches it. The steps wait for that thread, if at all, somewhere else.
    steers = capture.has_role(Role.MARKER) | nesting.is_op & ~is_input
    is_prefetch = is_input & steers.any() & ~np.isin(capture.thread, np.unique(capture.thread[steers]))
    is_wait = nearest(capture.named(_WAITS), nesting.parent) >= 0
    cases = {
        activities.COMMUNICATION: is_collective,
        activities.COPYING: capture.has_role(Role.COPY),
        activities.COMPILE: nesting.is_op & (nearest(is_annotation & capture.named(COMPILING), nesting.parent) >= 0),
        activities.BACKGROUND: nesting.is_op & is_prefetch,
        activities.INPUT: nesting.is_op & is_input,
        activities.COMPUTE: nesting.is_op & ~is_annotation & ~is_wait | capture.has_role(Role.KERNEL),
    }
    return _first_that_applies(cases, activities.NONE)


def emit_events(capture: Capture, nesting: Nesting, steps: Steps, places: Places, found: Findings, sink: Sink) -> None:
    on_streams = {KERNEL: capture.has_role(Role.KERNEL), COPY: capture.has_role(Role.COPY)}
    category = _first_that_applies({OP: nesting.is_op, STEP: steps.is_marker, **on_streams}, OTHER)
    is_derived = nesting.is_repeat | capture.has_role(Role.ON_DEVICE) | capture.named(r"^PyTorch Profiler \(")
    lanes, event_ids = pa.array(places.threads + places.streams, pa.string()), np.append(capture.event_id, -1)
    for part in blocks(len(capture)):
        launch, on_device, step = nesting.launch[part], places.device[part] > 0, found.step[part]
        numbers: dict[str, NDArray[Any]] = {
            "node_id": found.node[part],
            "call_id": found.call[part],
            "bytes": capture.bytes[part],
            "parent_id": event_ids[nesting.parent[part]],
            "cause_id": event_ids[np.where(launch >= 0, launch, nesting.owner[part])],
            "self_picos": np.where(category[part] <= COPY, nesting.self_picos[part], -1),
            "step": take(steps.numbers, step),
        }
        columns = {
            **{name: pa.array(column, mask=column < 0) for name, column in numbers.items()},
            "event_id": capture.event_id[part],
            "name": _texts(capture.name[part], capture.names),
            "device": labels(places.device[part], places.names()),
            "lane": _texts(capture.thread[part] + len(places.threads) * on_device, lanes),
            "side": labels(on_device, ["host", "device"]),
            "category": labels(category[part], CATEGORIES),
            "activity": labels(found.activity[part], activities.ACTIVITIES),
            "collective": _texts(found.collective[part], pa.array(found.collective_kinds, pa.string())),
            "is_derived": is_derived[part],
            "start_picos": capture.start[part],
            "duration_picos": capture.duration[part],
        }
        sink.add("events", pa.table(columns))

    # Ops nest several deep, so `execs` gets self times. It is summed a few whole steps at a time, to save memory.
    rows = np.flatnonzero((category <= KERNEL) & (found.node >= 0) & (found.step >= 0))
    rows = rows[np.argsort(found.step[rows], kind="stable")]
    ordered = found.step[rows]
    for first, last in pairwise([*np.unique(np.searchsorted(ordered, ordered[::BLOCK])).tolist(), len(rows)]):
        batch = rows[first:last]
        what = found.node[batch], steps.numbers[found.step[batch]], category[batch] == KERNEL, places.device[batch]
        executions = Executions(*what, capture.start[batch], nesting.self_picos[batch])
        emit_execs(executions, places.canonical_names(), capture.origin_nanos or 0, sink)


def emit_accelerators(properties: object, places: Places, sink: Sink) -> None:
    """`properties` is the capture's list `deviceProperties`, which has the host's unused GPUs too."""
    listed = [each for each in properties if isinstance(each, dict)] if isinstance(properties, list) else []
    by_number = {str(each.get("id")): each for each in listed}
    # ROCm's kernels number the GPUs differently from this list. Where all are alike, the number does not matter.
    alike = listed[0] if len({str(each.get("name")) for each in listed}) == 1 else {}
    for gpu, device in zip(places.gpus, places.names()[1:], strict=True):
        stated = by_number.get(gpu, alike)
        major, minor, cores, size = (
            value if type(value := stated.get(key)) is int and 0 <= value < 2**63 else None
            for key in ("computeMajor", "computeMinor", "numSms", "totalGlobalMem")
        )
        row = {"device": device, "model": str(stated["name"]) if stated.get("name") else None}
        row |= {"compute_capability": None if None in (major, minor) else f"{major}.{minor}"}
        sink.add("accelerators", pa.Table.from_pylist([row | {"cores": cores, "memory_bytes": size}]))


def _first_that_applies(cases: dict[int, Mask], otherwise: int) -> NDArray[np.int8]:
    return np.select(list(cases.values()), list(map(np.int8, cases)), np.int8(otherwise))


def _texts(codes: NDArray[Any], texts: pa.Array) -> pa.DictionaryArray:
    """NULL for a negative code. The dictionary holds only the texts in use, as Parquet stores it in each row group."""
    encoded = pc.dictionary_encode(pa.array(codes, mask=codes < 0))
    return pa.DictionaryArray.from_arrays(encoded.indices, texts.take(encoded.dictionary))
