"""OptimizedFunctionGraph: a function as the runtime placed and optimized it."""

import pyarrow as pa

from proflake._flatten.details import add_details, detail_rows
from proflake._flatten.output import Facts, Sink
from proflake._flatten.session.model import Model
from proflake._flatten.session.session import flatten_session
from proflake._read import messages, protos
from proflake._read.plan import RunPlan


def flatten(plan: RunPlan, sink: Sink) -> Facts:
    function = messages.read("graph.OptimizedFunctionGraph", plan.sources[0])
    add_details(sink, detail_rows(function, without=("function_graph",)))
    names = dict.fromkeys(node.name for node in function.function_graph.node)
    node_ids = {name: node_id for node_id, name in enumerate(names)}
    returning = {
        node.attr["index"].i: node_ids[node.name]
        for node in function.function_graph.node
        if node.op in ("_Retval", "_DeviceRetval") and "index" in node.attr
    }
    results = [
        {"node_id": returning.get(slot), "role": "return", "slot": slot, "dtype": protos.data_type_name(dtype)}
        for slot, dtype in enumerate(function.ret_types)
    ]
    sink.add("tensors", pa.Table.from_pylist(results))
    return flatten_session(plan, sink, Model(function.function_graph))
