"""Reading inputs without a lake of the user's: into memory, or into a scratch lake."""

import warnings
from collections.abc import Collection, Sequence

import pyarrow as pa

from proflake import _flatten
from proflake._errors import InputError
from proflake._flatten.output import MemorySink
from proflake._ingest.one_run import ingest_run, record_of
from proflake._lake.layout import new_run_id
from proflake._read.discover import discover
from proflake._read.plan import InputOptions, Path, RunPlan
from proflake._schema import TABLES


def flatten(
    path: Path, *, op_log: Path | None = None, checkpoint_path: Path | None = None, kind: str | None = None
) -> dict[str, pa.Table]:
    """Every table of the runs in a file or folder, by name, as Arrow. Nothing is written."""
    parts = {name: [table.arrow().empty_table()] for name, table in TABLES.items()}
    for plan in _plans([str(path)], InputOptions.of(op_log, checkpoint_path, kind)):
        sink, run_id = MemorySink(), new_run_id(plan.name)
        facts = _flatten.flatten(plan, sink)
        _warn(facts.warnings)
        for name in TABLES:
            parts[name].append(sink.table(name, plan.name, run_id))
        record = record_of(plan, run_id, facts) | {"files": []}
        parts["runs"].append(pa.Table.from_pylist([record], TABLES["runs"].arrow()))
    return {name: pa.concat_tables(tables) for name, tables in parts.items()}


def fill_scratch_lake(lake: str, paths: Sequence[str], options: InputOptions, tables: Collection[str]) -> None:
    for plan in _plans(paths, options):
        _warn(ingest_run(lake, plan, tables))


def _plans(paths: Sequence[str], options: InputOptions) -> list[RunPlan]:
    found = discover(paths, options)
    if found.failed:
        raise InputError(*found.failed[0])
    if not found.plans:
        raise InputError(", ".join(paths), "not a lake, and it holds no profile")
    return found.plans


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, stacklevel=3)
