"""Reads an op log that has no graph. Each of its entries becomes a node."""

import numpy as np
import pyarrow as pa

from proflake._errors import MalformedError
from proflake._importers.checkpoint.variable_values import add_checkpoint
from proflake._importers.nodes.graph import Graph, emit_graph
from proflake._importers.op_log.entries import add_log, read_log
from proflake._importers.output import Facts, Sink
from proflake._importers.plan import RunPlan


def flatten(plan: RunPlan, sink: Sink) -> Facts:
    logs = [read_log(source) for source in plan.of_kind("op_log")]
    names = pa.chunked_array([log.entries.field("name") for log in logs]).unique()
    if not len(names):
        raise MalformedError("the op log has no entries")
    no_types = pa.repeat(pa.scalar([], pa.list_(pa.string())), len(names))
    columns = {"node_id": np.arange(len(names)), "name": names, "op": pa.repeat("Unknown", len(names))}
    graph = Graph(pa.table(columns | {"op_types": no_types}))
    for log in logs:
        add_log(graph, log, sink, len(names))
    warnings = add_checkpoint(graph, plan)
    emit_graph(graph, sink)
    return Facts(has_trace=graph.has_trace, warnings=warnings)
