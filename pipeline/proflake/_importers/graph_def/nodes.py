"""A GraphDef's own nodes, as tfprof loads them, with their `edges` and `attrs`."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proflake._importers.output import Sink
from proflake._importers.tensorflow.attrs import attr_rows, drop_bulk
from proflake._importers.tensorflow.details import add_details, add_rows, detail_rows
from proflake._io import columnar
from proflake._io.arrays import Ints, ints, items, offsets_of, positions

NODE_COLUMNS = ("name", "op", "input", "device", "attr")
_RARE = ("experimental_debug_info", "experimental_type")
_SHAPE = pa.list_(pa.int64())


def decode_nodes(node_defs: Sequence[Any]) -> tuple[pa.StructArray, list[int]]:
    """The nodes as columns, and the places of those that have more than NODE_COLUMNS."""
    raw = ("AttrEntry.value", *(f"NodeDef.{name}" for name in _RARE))
    nodes = columnar.decode("graph.NodeDef", [node.SerializeToString() for node in node_defs], raw)
    return nodes, np.flatnonzero(sum(ints(nodes.field(name).value_lengths()) for name in _RARE)).tolist()


def flatten_nodes(graph_def: Any, sink: Sink) -> tuple[pa.Table, pa.Table]:
    """Give the sink the graph's `attrs` and `details`, and return its rows of `nodes` and `edges`."""
    node_defs = _first_definitions(graph_def, sink)
    nodes, with_more = decode_nodes(node_defs)
    add_details(sink, graph_def, without=("node", "library"))
    add_details(sink, graph_def.library, without=("function",))
    add_rows(
        sink,
        "details",
        [row for at in with_more for row in detail_rows(node_defs[at], NODE_COLUMNS, node_defs[at].name)],
    )

    rows, columns = attr_rows(nodes.field("attr"))
    attrs = pa.table({"node_id": rows, **columns})
    sink.add("attrs", attrs)
    edges = _edges(nodes)
    described = {
        "node_id": np.arange(len(nodes)),
        "name": nodes.field("name"),
        "op": nodes.field("op"),
        "true_op": nodes.field("op"),
        "requested_device": nodes.field("device"),
        "shape": _shapes(attrs, len(nodes)),
        "output_shapes": _output_shapes(attrs, len(nodes)),
        "src_output_index": _slots_as_tfprof(edges, len(nodes)),
    }
    return pa.table(described), edges


def _first_definitions(graph_def: Any, sink: Sink) -> list[Any]:
    """Of two nodes with one name, tfprof takes the first. The other is kept as a detail."""
    first: dict[str, Any] = {}
    repeated = type(graph_def)()
    for node in graph_def.node:
        if first.setdefault(node.name, node) is not node:
            repeated.node.append(node)
            for value in repeated.node[-1].attr.values():
                drop_bulk(value)
    add_details(sink, repeated)
    return list(first.values())


def _edges(nodes: pa.StructArray) -> pa.Table:
    rows, inputs = items(nodes.field("input"))
    parts = pc.extract_regex(inputs, r"(?s)^(?P<control>\^?)(?P<producer>[^:]*)(?::(?P<slot>\d{1,9})$)?")
    is_control = pc.equal(parts.field("control"), "^")
    slots = pc.utf8_lpad(parts.field("slot"), 1, "0").cast(pa.int64())
    columns = {
        "node_id": rows,
        "input_index": positions(rows),
        "source_id": pc.index_in(parts.field("producer"), nodes.field("name")).cast(pa.int64()),
        "source_slot": pc.if_else(is_control, None, slots),
        "is_control": is_control,
        "input": inputs,
    }
    return pa.table(columns)


def _slots_as_tfprof(edges: pa.Table, count: int) -> pa.MapArray:
    """tfprof loses the slot of every input, and writes 0."""
    known = edges.filter(edges["source_id"].is_valid())
    rows, producers = np.divmod(np.unique(ints(known["node_id"]) * count + ints(known["source_id"])), max(count, 1))
    return pa.MapArray.from_arrays(offsets_of(rows, count), producers, np.zeros(len(rows), np.int64))


def _named(attrs: pa.Table, name: str, kind: str, column: str) -> tuple[Ints, pa.Array]:
    chosen = attrs.select(["node_id", column]).filter(
        pc.and_(pc.equal(attrs["name"], name), pc.equal(attrs["kind"], kind))
    )
    return ints(chosen["node_id"]), chosen[column].combine_chunks()


def _shapes(attrs: pa.Table, count: int) -> pa.Array:
    rows, shapes = _named(attrs, "shape", "shape", "shape")
    return spelt_as_tfprof(shapes.take(pc.index_in(np.arange(count), pa.array(rows))))


def _output_shapes(attrs: pa.Table, count: int) -> pa.MapArray:
    rows, lists = _named(attrs, "_output_shapes", "list", "list_shape")
    owners, shapes = items(lists)
    return pa.MapArray.from_arrays(offsets_of(rows[owners], count), positions(owners), spelt_as_tfprof(shapes))


def spelt_as_tfprof(shapes: pa.Array) -> pa.Array:
    """Convert shapes to tfprof's spelling: `[1]` for a scalar and `[]` for an unknown rank."""
    is_scalar = pc.equal(shapes.value_lengths(), 0)
    return pc.if_else(is_scalar, pa.scalar([1], _SHAPE), shapes).fill_null(pa.scalar([], _SHAPE))
