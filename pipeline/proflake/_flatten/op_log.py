"""OpLogProto: types, FLOPs and stack traces by node name. It is a run of its own, or adds to another's nodes."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proflake._errors import MalformedError
from proflake._flatten.graph import Graph, emit_graph
from proflake._flatten.output import Facts, Sink
from proflake._flatten.stacks import decode_stacks, string_table
from proflake._read import columnar, wire
from proflake._read.arrays import Ints, constant, ints, items, last_of_each, merged, offsets_of
from proflake._read.plan import RunPlan
from proflake._read.source import Source


class _Log(NamedTuple):
    source: Source
    entries: pa.StructArray
    strings: pa.Table


def flatten(plan: RunPlan, sink: Sink) -> Facts:
    logs = [_read(source) for source in plan.of_kind("op_log")]
    names = pa.chunked_array([log.entries.field("name") for log in logs]).unique()
    if not len(names):
        raise MalformedError("the op log has no entries")
    no_types = pa.repeat(pa.scalar([], pa.list_(pa.string())), len(names))
    columns = {"node_id": np.arange(len(names)), "name": names, "op": pa.repeat("Unknown", len(names))}
    graph = Graph(pa.table(columns | {"op_types": no_types}))
    for log in logs:
        _add(graph, log, sink, len(names))
    emit_graph(graph, sink)
    return Facts(has_trace=graph.has_trace, lacks=["no graph"])


def add_op_logs(graph: Graph, plan: RunPlan, sink: Sink, known: int | None = None) -> list[str]:
    """Give the first `known` nodes (all, by default) what the run's op logs have and they lack. Returns warnings."""
    return [
        f"{source.path}: the op log names none of the run's nodes"
        for source in plan.of_kind("op_log")
        if not _add(graph, _read(source), sink, len(graph.nodes) if known is None else known)
    ]


def add_types(graph: Graph, rows: Ints, types: pa.Array) -> None:
    """Add a type to the node in each of the rows, keeping `op_types` a sorted set."""
    had_rows, had = items(graph.column("op_types"))
    encoded = pa.concat_arrays([had, types]).dictionary_encode()
    order = ints(pc.sort_indices(encoded.dictionary))
    width = max(len(order), 1)
    pairs = np.unique(np.concatenate([had_rows, rows]) * width + np.argsort(order)[ints(encoded.indices)])
    values = encoded.dictionary.take(order[pairs % width])
    graph.set_columns(op_types=pa.ListArray.from_arrays(offsets_of(pairs // width, len(graph.nodes)), values))


def _read(source: Source) -> _Log:
    with source.blame():
        pieces = list(wire.pieces(source.message_chunks()))
        log = columnar.decode("profile.OpLogProto", pieces, raw=("OpLogEntry.code_def",))
        entries = log.field("log_entries").values
        if len(entries) and not ints(pc.binary_length(entries.field("name"))).any():
            raise MalformedError("not an OpLogProto: no entry has a name")
        return _Log(source, entries, string_table(log.field("id_to_string").values))


def _add(graph: Graph, log: _Log, sink: Sink, known: int) -> bool:
    """Returns False if the log is evidently another graph's."""
    sink.add("strings", log.strings.append_column("source_kind", constant("op_log", len(log.strings))))
    found = pc.index_in(log.entries.field("name"), graph.column("name")[:known])
    entries, rows = log.entries.filter(found.is_valid()), ints(found.drop_null())

    entry_of_type, types = items(entries.field("types"))
    add_types(graph, rows[entry_of_type], types)

    # Of several entries for one node, tfprof takes the last FLOPs that are not 0, and the first trace.
    logged, float_ops = ints(entries.field("float_ops")), ints(graph.column("float_ops")).copy()
    counted = np.flatnonzero((logged != 0) & (float_ops[rows] == 0))
    counted = counted[last_of_each(rows[counted])]
    float_ops[rows[counted]] = logged[counted]
    graph.set_columns(float_ops=pa.array(float_ops))

    traced = np.flatnonzero(ints(entries.field("code_def").value_lengths()))
    if len(traced):
        traced_rows, first = np.unique(rows[traced], return_index=True)
        entry_of_node = np.full(len(graph.nodes), -1)
        entry_of_node[traced_rows] = traced[first]
        code_defs = merged(entries.field("code_def")).take(pa.array(entry_of_node, mask=entry_of_node < 0))
        with log.source.blame():
            stacks = decode_stacks(code_defs.fill_null(b""), log.strings)
        graph.stacks = graph.stacks.filled_from(stacks) if graph.stacks else stacks
        graph.has_trace = True
    return len(rows) > 0 or not len(log.entries)
