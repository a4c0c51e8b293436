"""Function bodies, and the graphs that an input holds beside its main one."""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from proflake._importers.graph_def.nodes import NODE_COLUMNS, decode_nodes
from proflake._importers.output import Sink
from proflake._importers.tensorflow.attrs import attr_rows
from proflake._importers.tensorflow.details import as_json
from proflake._io.arrays import positions


class Subgraphs:
    """Keeps each distinct graph once, though every step's RunMetadata may repeat it."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self._rows: list[dict[str, Any]] = []
        self._by_content: dict[tuple[str, bytes], dict[str, Any]] = {}

    def add_graph(self, graph_def: Any, kind: str, step: int | None = None) -> bool:
        """Returns whether the graph is new."""
        content = kind, hashlib.sha256(graph_def.SerializeToString(deterministic=True)).digest()
        is_new = content not in self._by_content
        if is_new:
            rest = type(graph_def)()
            rest.CopyFrom(graph_def)
            if rest.HasField("library"):
                rest.library.ClearField("function")
            row = self._by_content[content] = self._new_row(kind, as_json(rest, without=("node",)))
            self._add_nodes([row], [graph_def.node])
            self.add_functions(graph_def, row["subgraph_id"])
        steps = self._by_content[content]["steps"]
        if step is not None and steps[-1:] != [step]:
            steps.append(step)
        return is_new

    def add_functions(self, graph_def: Any, parent_id: int | None = None) -> None:
        functions = graph_def.library.function
        rows = [
            self._new_row("function", as_json(function, without=("node_def",)), function.signature.name, parent_id)
            for function in functions
        ]
        self._add_nodes(rows, [function.node_def for function in functions])

    def finish(self) -> None:
        self._sink.add("subgraphs", pa.Table.from_pylist(self._rows))

    def _new_row(self, kind: str, json: str, name: str | None = None, parent_id: int | None = None) -> dict[str, Any]:
        keys = {"subgraph_id": len(self._rows), "parent_id": parent_id}
        self._rows.append(keys | {"kind": kind, "name": name, "steps": [], "json": json})
        return self._rows[-1]

    def _add_nodes(self, rows: list[dict[str, Any]], bodies: list[Sequence[Any]]) -> None:
        node_defs = [node for body in bodies for node in body]
        if not node_defs:
            return
        nodes, with_more = decode_nodes(node_defs)
        ids = np.repeat([row["subgraph_id"] for row in rows], [len(body) for body in bodies])
        keys = {"subgraph_id": ids, "position": positions(ids)}
        more = {at: as_json(node_defs[at], without=NODE_COLUMNS) for at in with_more}
        columns = {
            **{name: nodes.field(name) for name in ("name", "op", "device")},
            "inputs": nodes.field("input"),
            "json": pa.array(map(more.get, range(len(nodes))), pa.string()),
        }
        self._sink.add("subgraph_nodes", pa.table(keys | columns))
        owners, attrs = attr_rows(nodes.field("attr"))
        self._sink.add("subgraph_attrs", pa.table({name: key[owners] for name, key in keys.items()} | attrs))
