"""The nodes of a run and the edges between them. Every importer ends by emitting these."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proflake._errors import MalformedError
from proflake._importers.nodes.code_tree import code_tree
from proflake._importers.nodes.trees import graph_tree, scope_tree
from proflake._importers.output import Sink
from proflake._io.arrays import Ints, ints, items, offsets_of
from proflake._timeline.stacks import Stacks


@dataclass
class Graph:
    nodes: pa.Table
    """Rows of `nodes`, with at least `node_id`, `name` and `op`."""
    edges: pa.Table | None = None
    """Rows of `edges`, with at least `node_id`, `input_index` and `source_id`."""
    stacks: Stacks | None = None
    has_trace: bool = False
    may_end_in_cycles: bool = False
    """Whether the graph tree takes in the nodes that lead only to a cycle, which tfprof leaves out."""

    def __post_init__(self) -> None:
        """Fill in the columns that tfprof reads and the importer left out, with a ProfileNode's defaults."""
        count = len(self.nodes)
        defaults = {
            "op_types": pa.ListArray.from_arrays(np.arange(count + 1, dtype=np.int32), self.column("op")),
            "canonical_device": pa.repeat("", count),
            "host_device": pa.repeat("", count),
            "shape": empty_lists(pa.list_(pa.int64()), count),
            "float_ops": pa.repeat(0, count),
        }
        self.set_columns(**{name: column for name, column in defaults.items() if name not in self.nodes.column_names})

    def column(self, name: str) -> pa.Array:
        return self.nodes[name].combine_chunks()

    def set_columns(self, **columns: pa.Array) -> None:
        self.nodes = pa.table(dict(zip(self.nodes.column_names, self.nodes.columns, strict=True)) | columns)


def add_types(graph: Graph, rows: Ints, types: pa.Array) -> None:
    """Add a type to the node in each of the rows, keeping `op_types` a sorted set."""
    had_rows, had = items(graph.column("op_types"))
    encoded = pa.concat_arrays([had, types]).dictionary_encode()
    order = ints(pc.sort_indices(encoded.dictionary))
    width = max(len(order), 1)
    pairs = np.unique(np.concatenate([had_rows, rows]) * width + np.argsort(order)[ints(encoded.indices)])
    values = encoded.dictionary.take(order[pairs % width])
    graph.set_columns(op_types=pa.ListArray.from_arrays(offsets_of(pairs // width, len(graph.nodes)), values))


def emit_graph(graph: Graph, sink: Sink) -> None:
    """Check the graph, and give the sink its `nodes`, `edges`, `traces` and `trees`."""
    names, node_ids = graph.column("name"), graph.column("node_id")
    listed = names.to_pylist()
    if len(set(listed)) < len(listed):
        raise MalformedError(f"two nodes are named {Counter(listed).most_common(1)[0][0]!r}")
    consumers = producers = np.zeros(0, np.int64)
    if graph.edges is not None:
        require_nodes(graph, graph.edges["source_id"].drop_null(), "an input")
        sink.add("edges", graph.edges)
        edges = graph.edges.filter(graph.edges["source_id"].is_valid())
        consumers, producers = (ints(pc.index_in(edges[end], node_ids)) for end in ("node_id", "source_id"))
        order = np.lexsort((ints(edges["input_index"]), consumers))
        consumers, producers = consumers[order], producers[order]
    if graph.stacks and sink.wants("traces"):
        sink.add("traces", graph.stacks.rows(ints(node_ids)))

    name_order = ints(pc.sort_indices(names))
    trees = {"scope": scope_tree(names, node_ids)}
    if sink.wants("graph tree"):
        trees["graph"] = graph_tree(names, name_order, consumers, producers, graph.may_end_in_cycles)
    stacks = graph.stacks if graph.has_trace and sink.wants("code tree") else None
    if stacks and (code := code_tree(listed, name_order, ints(node_ids), stacks)):
        trees["code"] = code
    for view, tree in trees.items():
        sink.add("trees", tree.rows)
        graph.set_columns(**{f"{view}_position": pa.array(tree.of_node, mask=tree.of_node < 0)})
    sink.add("nodes", graph.nodes)


def require_nodes(graph: Graph, node_ids: pa.Array | pa.ChunkedArray, referrer: str) -> None:
    missing = node_ids.filter(pc.invert(pc.is_in(node_ids, graph.column("node_id"))))
    if len(missing):
        raise MalformedError(f"{referrer} refers to node id {missing[0]}, which the file lacks; is it truncated?")


def empty_lists(kind: pa.DataType, count: int) -> pa.Array:
    return pa.array([[]], kind).take(np.zeros(count, np.int64))
