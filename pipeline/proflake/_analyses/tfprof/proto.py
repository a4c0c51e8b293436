"""tfprof's output protos. Its trees can be deeper than protobuf will parse or write, so nothing here recurses."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from proflake._analyses.tfprof.options import METRICS
from proflake._analyses.tfprof.request import Request
from proflake._engine.session import Row
from proflake._io import protos, wire

_MEASURES = ["run_count", *(metric.column for metric in METRICS.values())]


class Tree(NamedTuple):
    kind: Any
    """The protobuf message class of the vertices."""
    vertices: list[tuple[int | None, bytes]]
    """In pre-order: the parent's index, and the serialized vertex without its children."""

    def serialized(self) -> Iterator[bytes]:
        tag = wire.varint(self.kind.DESCRIPTOR.fields_by_name["children"].number << 3 | wire.LENGTH)
        sizes, headers = [len(own) for _, own in self.vertices], [b""] * len(self.vertices)
        for index, (parent, _) in reversed(list(enumerate(self.vertices))):
            if parent is not None:
                headers[index] = tag + wire.varint(sizes[index])
                sizes[parent] += len(headers[index]) + sizes[index]
        for header, (_, own) in zip(headers, self.vertices, strict=True):
            yield header + own

    def message(self) -> Any:
        root = self.kind()
        built: list[Any] = []
        for parent, own in self.vertices:
            built.append(root if parent is None else built[parent].children.add())
            built[-1].MergeFromString(own)
        return root


def tree(request: Request) -> Tree:
    kind = protos.message("report.MultiGraphNodeProto" if request.is_grouped else "report.GraphNodeProto")
    fields = ["name", *(field.name for field in kind.DESCRIPTOR.fields if field.type == field.TYPE_INT64)]
    rows = request.rows(f"parent_position, {request.key} AS key, {', '.join(fields)}")
    # Serialized messages merge by concatenation, so a vertex is its row's fields followed by its nodes' fields.
    more = _members(request, kind) if request.is_grouped else _nodes(request, kind)
    vertices = []
    for row in rows:
        parent, key = row.pop("parent_position"), row.pop("key")
        vertices.append((parent, kind(**row).SerializeToString() + more.get(key, b"")))
    return Tree(kind, vertices)


def _nodes(request: Request, kind: Any) -> Mapping[object, bytes]:
    nodes = request.ask("SELECT node_id, devices, input_shapes, tensor_value FROM _tfprof_details($run, $o)")
    return {
        node["node_id"]: kind(**_placement(node), tensor_value=node["tensor_value"]).SerializeToString()
        for node in nodes
    }


def _members(request: Request, kind: Any) -> Mapping[object, bytes]:
    groups: dict[object, Any] = defaultdict(kind)
    columns = ", ".join(["key", "name", "devices", "input_shapes", *_MEASURES])
    for node in request.ask(f"SELECT {columns} FROM _tfprof_members($view, $run, $o) ORDER BY name"):
        metrics = {prefix + name: node[name] for name in _MEASURES for prefix in ("", "total_")}
        groups[node["key"]].graph_nodes.add(name=node["name"], total_definition_count=1, **metrics, **_placement(node))
    return {key: group.SerializeToString() for key, group in groups.items()}


def _placement(node: Row) -> dict[str, Any]:
    shape = protos.message("values.TensorShapeProto")
    shapes = {
        index: shape(dim=[{"size": size} for size in sizes], unknown_rank=not sizes)
        for index, sizes in node["input_shapes"].items()
    }
    return {"devices": node["devices"], "input_shapes": shapes}


def advice(reports: Mapping[str, list[str]]) -> Any:
    message = protos.message("report.AdviceProto")()
    for name, texts in reports.items():
        message.checkers[name].reports.extend(texts)
    return message
