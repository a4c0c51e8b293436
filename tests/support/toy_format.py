"""A whole format in one module: a line `TOY`, then a line for each op with its step, name, type, start and duration."""

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from proflake._importers.format import Format
from proflake._importers.nodes.from_events import OpTable, emit_nodes
from proflake._importers.output import Facts

TOY = Format(
    "toy",
    "a toy capture",
    __name__,
    provides=("timings",),
    recognise=lambda head: head.startswith(b"TOY\n"),
    clutter={r".*\.toy-index": "an index of a toy capture"},
    tags=lambda source: {"maker": "toy"},
)


def flatten(plan, sink):
    options = pyarrow.csv.ReadOptions(skip_rows=1, column_names=["step", "name", "op", "start", "micros"])
    ops = pyarrow.csv.read_csv(pa.BufferReader(plan.sources[0].text().encode()), options)
    nodes = OpTable()
    node_ids = [nodes.node_id(op["name"], op["op"]) for op in ops.to_pylist()]
    emit_nodes(nodes.graph([""] * len(nodes.ids), [""] * len(nodes.ids)), plan, sink)
    both = {"step": ops["step"], "node_id": node_ids}
    picos = {name: pc.multiply(ops[name], 10**6) for name in ("start", "micros")}
    same = {"device": "/device:CPU:0", "lane": "main", "side": "host", "category": "op", "is_derived": False}
    events = {
        "event_id": range(len(ops)),
        "name": ops["name"],
        "start_picos": picos["start"],
        "duration_picos": picos["micros"],
        "self_picos": picos["micros"],
    }
    sink.add("events", pa.table(both | events | {name: [value] * len(ops) for name, value in same.items()}))
    execs = {
        "run_count": [1] * len(ops),
        "all_start_micros": ops["start"],
        "latest_end_micros": pc.add(ops["start"], ops["micros"]),
        "exec_micros": ops["micros"],
        "cpu_exec_micros": ops["micros"],
        "accelerator_exec_micros": [0] * len(ops),
    }
    sink.add("execs", pa.table(both | execs))
    return Facts(steps=ops["step"].unique().to_pylist(), origin_nanos=0)
