"""OptimizedFunctionGraph: a function as the runtime placed and optimized it."""

import pyarrow as pa

from proflake._importers.graph_def.model import Model
from proflake._importers.output import Facts, Sink
from proflake._importers.plan import RunPlan
from proflake._importers.run_metadata.importer import flatten_graph_run
from proflake._importers.tensorflow.details import add_details, detail_rows
from proflake._io import messages, protos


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
    return flatten_graph_run(plan, sink, Model(function.function_graph))
