"""The rows of `events`, `execs` and `accelerators`."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from proflake._importers.chrome_json.pytorch.capture import GPU, Capture, Role
from proflake._importers.chrome_json.pytorch.nesting import Nesting
from proflake._importers.output import Sink
from proflake._timeline.columns import Rows, Sparse, blocks, ids_where
from proflake._timeline.events import COPY, KERNEL, OP, OTHER, STEP
from proflake._timeline.rows import Columns, Meanings, rows_of, unless_negative
from proflake._timeline.steps import Steps


def emit_events(
    capture: Capture,
    nesting: Nesting,
    steps: Steps,
    node: Rows,
    call: Rows,
    activity: NDArray[np.int8],
    collectives: Sparse,
    sink: Sink,
) -> None:
    category = np.full(len(capture), OTHER, np.int8)
    category[capture.has_role(Role.KERNEL)], category[capture.has_role(Role.COPY)] = KERNEL, COPY
    category[steps.markers], category[nesting.is_op] = STEP, OP
    is_derived = nesting.is_repeat | capture.has_role(Role.ON_DEVICE) | capture.is_named(r"^PyTorch Profiler \(")
    event_ids = np.append(capture.event_id, -1)

    def own_columns() -> Iterator[Columns]:
        for block in blocks(len(capture)):
            launch = nesting.launch[block]
            yield {"event_id": event_ids[block], "is_derived": is_derived[block]} | unless_negative(
                call_id=call[block],
                bytes=capture.bytes[block],
                parent_id=event_ids[nesting.parent[block]],
                cause_id=event_ids[np.where(launch >= 0, launch, nesting.owner[block])],
                self_picos=np.where(category[block] <= COPY, nesting.self_picos[block], -1),
            )

    # Ops nest several deep, so `execs` gets their self times.
    executions = ids_where((category <= KERNEL) & (node >= 0))
    meanings = Meanings(category, activity, node, steps, collectives, executions, nesting.self_picos.take)
    for table, rows in rows_of(capture, meanings, own_columns(), capture.origin_nanos or 0):
        sink.add(table, rows)


def emit_accelerators(properties: object, capture: Capture, sink: Sink) -> None:
    """`properties` is the capture's list `deviceProperties`, which has the host's unused GPUs too."""
    listed = [each for each in properties if isinstance(each, dict)] if isinstance(properties, list) else []
    by_number = {str(each.get("id")): each for each in listed}
    # ROCm's kernels number the GPUs differently from this list. Where all are alike, the number does not matter.
    alike = listed[0] if len({str(each.get("name")) for each in listed}) == 1 else {}
    for device in dict.fromkeys(lane.device for lane in capture.lanes if lane.is_accelerator):
        stated = by_number.get(device.removeprefix(GPU), alike)
        major, minor, cores, size = (
            value if type(value := stated.get(key)) is int and 0 <= value < 2**63 else None
            for key in ("computeMajor", "computeMinor", "numSms", "totalGlobalMem")
        )
        row = {"device": device, "model": str(stated["name"]) if stated.get("name") else None}
        row |= {"compute_capability": None if None in (major, minor) else f"{major}.{minor}"}
        sink.add("accelerators", pa.Table.from_pylist([row | {"cores": cores, "memory_bytes": size}]))
