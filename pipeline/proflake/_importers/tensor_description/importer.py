"""A TensorDescription alone: a run of one node, whose output it describes."""

import pyarrow as pa

from proflake._importers.graph_def.nodes import spelt_as_tfprof
from proflake._importers.nodes.graph import Graph, emit_graph
from proflake._importers.op_log.entries import add_op_logs
from proflake._importers.output import Facts, Sink
from proflake._importers.plan import RunPlan
from proflake._importers.run_metadata.tensors import Shapes, tensor_columns
from proflake._io import columnar


def flatten(plan: RunPlan, sink: Sink) -> Facts:
    data = b"".join(plan.sources[0].message_chunks())
    description, shapes = columnar.decode("run.TensorDescription", [data], ("TensorDescription.shape",)), Shapes(sink)
    shape = shapes.column(shapes.numbers(description.field("shape")))
    sink.add(
        "tensors", pa.table({"node_id": [0], "role": ["output"], "slot": [0]} | tensor_columns(description, shape))
    )
    graph = Graph(pa.table({"node_id": [0], "name": ["tensor"], "op": ["Tensor"], "shape": spelt_as_tfprof(shape)}))
    warnings = add_op_logs(graph, plan, sink)
    emit_graph(graph, sink)
    return Facts(has_trace=graph.has_trace, lacks=["no graph"], warnings=warnings)
