"""Ingesting one run."""

import os
import tempfile
from collections.abc import Collection
from dataclasses import asdict
from datetime import UTC, datetime

from proflake._flatten import flatten
from proflake._flatten.output import Facts
from proflake._lake import commit, layout
from proflake._lake.parquet import ParquetSink
from proflake._read.plan import RunPlan
from proflake._schema import TABLES
from proflake._version import VERSION


def record_of(plan: RunPlan, run_id: str, facts: Facts) -> dict[str, object]:
    """The run's row of `runs`, but for its files."""
    sources = [
        {"path": source.path, "location": source.location, "kind": source.kind, **source.fingerprint()._asdict()}
        for source in plan.sources
    ]
    return {
        "run": plan.name,
        "run_id": run_id,
        "kind": plan.kind,
        "tags": sorted(plan.tags.items()),
        "sources": sources,
        "ingested_at": datetime.now(UTC).replace(tzinfo=None),
        "proflake_version": VERSION,
        **{name: value for name, value in asdict(facts).items() if name != "warnings"},
    }


def ingest_run(lake: str, plan: RunPlan, tables: Collection[str] = TABLES) -> list[str]:
    run_id = layout.new_run_id(plan.name)
    with tempfile.TemporaryDirectory(dir=os.path.dirname(os.path.abspath(lake))) as staging:
        with ParquetSink(staging, plan.name, run_id, tables) as sink:
            facts = flatten(plan, sink)
            files = sink.finish()
        commit.commit(lake, staging, record_of(plan, run_id, facts) | {"files": files})
    return facts.warnings
