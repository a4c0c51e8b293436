"""RunMetadata messages, in batches so that memory does not follow their number."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from proflake._errors import InputError, MalformedError
from proflake._importers.graph_def.definitions import Definitions
from proflake._importers.graph_def.subgraphs import Subgraphs
from proflake._importers.output import Sink
from proflake._importers.run_metadata.node_stats import decode_devices
from proflake._importers.run_metadata.step_stats import StepStatsFlattener
from proflake._importers.run_metadata.tensors import Shapes, type_names
from proflake._importers.tensorflow.details import add_details, detail_rows
from proflake._io import columnar, wire
from proflake._io.arrays import Ints, items, offsets_of
from proflake._io.messages import parse
from proflake._io.source import Source

_BATCH_BYTES = 6 << 20
_STEP_STATS = 1


class Step(NamedTuple):
    number: int
    data: bytes
    source: Source
    is_bare: bool = False
    """Whether `data` is a StepStats, not a RunMetadata."""


def add_steps(
    steps: Iterable[Step], stats: StepStatsFlattener, subgraphs: Subgraphs, definitions: Definitions, sink: Sink
) -> set[int]:
    """Returns the numbers of the steps that have StepStats."""
    recorded: set[int] = set()

    def timed() -> Iterator[Step]:
        for step in steps:
            with step.source.blame():
                step_stats, rest = ([step.data], b"") if step.is_bare else wire.split(step.data, _STEP_STATS)
                if rest:
                    meta = parse("run.RunMetadata", rest)
                    _add_graphs(meta, step.number, subgraphs, definitions)
                    _add_costs(meta, step.number, stats.shapes, sink)
            if step_stats:
                recorded.add(step.number)
                yield Step(step.number, b"".join(step_stats), step.source, is_bare=True)

    for batch in _batches(timed()):
        owners, devices = _decode(batch)
        try:
            stats.add([step.number for step in batch], owners, devices)
        except MalformedError as error:
            first, last = batch[0].source.path, batch[-1].source.path
            raise InputError(first, str(error) if first == last else f"in it or a file up to {last}: {error}") from None
    return recorded


def _batches(steps: Iterator[Step]) -> Iterator[list[Step]]:
    batch, size = [], 0
    for step in steps:
        batch.append(step)
        size += len(step.data)
        if size >= _BATCH_BYTES:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _decode(batch: list[Step]) -> tuple[Ints, pa.StructArray]:
    try:
        return decode_devices([step.data for step in batch])
    except MalformedError:
        for step in batch:
            with step.source.blame():
                decode_devices([step.data])
        raise


def _add_graphs(meta: Any, step: int, subgraphs: Subgraphs, definitions: Definitions) -> None:
    for graphs in (meta, *meta.function_graphs):
        for partition in graphs.partition_graphs:
            if subgraphs.add_graph(partition, "partition", step):
                definitions.add_partition(partition)
    for graphs in meta.function_graphs:
        for kind in ("pre_optimization", "post_optimization"):
            if graphs.HasField(f"{kind}_graph"):
                subgraphs.add_graph(getattr(graphs, f"{kind}_graph"), kind, step)


def _add_costs(meta: Any, step: int, shapes: Shapes, sink: Sink) -> None:
    add_details(sink, detail_rows(meta.session_metadata, step=step))
    add_details(sink, detail_rows(meta.cost_graph, without=("node",), step=step))
    if not meta.cost_graph.node:
        return
    decoded = columnar.decode("run.CostGraphDef", [meta.cost_graph.SerializeToString()], ("OutputInfo.shape",))
    nodes = decoded.field("node").values
    rows, outputs = items(nodes.field("output_info"))
    described = {
        **{name: outputs.field(name) for name in ("size", "alias_input_port")},
        "shape": shapes.column(shapes.numbers(outputs.field("shape"))),
        "dtype": type_names(outputs.field("dtype")).dictionary_decode(),
    }
    outputs = pa.StructArray.from_arrays(list(described.values()), list(described))
    columns = {name: nodes.field(name) for name in nodes.type.names} | {
        "step": np.full(len(nodes), step),
        "output_info": pa.ListArray.from_arrays(offsets_of(rows, len(nodes)), outputs),
    }
    sink.add("cost_nodes", pa.table(columns))
