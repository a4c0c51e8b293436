"""Ingesting one run: decide, decode into staged files, commit. Workers and Spark's tasks do the same."""

import time
from collections.abc import Collection
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any, NamedTuple

from proflake._errors import InputError, LakeError, ProflakeError, interrupt_behind, unexpected
from proflake._importers.flatten import flatten
from proflake._importers.output import EVERYTHING, Facts
from proflake._importers.plan import RunPlan
from proflake._importers.registry import KINDS
from proflake._ingest import rules
from proflake._ingest.outcome import Outcome
from proflake._ingest.parquet import ParquetSink
from proflake._ingest.rules import Job, Write
from proflake._lake import commit, create, layout
from proflake._lake.storage import LostRaceError, Store, explained
from proflake._version import VERSION

_ATTEMPTS = 3


class Result(NamedTuple):
    outcome: Outcome
    hashes: tuple[str, ...] = ()
    """The hashes of the run's inputs, if the run was written."""


class Writer:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._prepared = False

    def ingest(self, job: Job) -> Result:
        """Ingest one run. Any error becomes a `failed` outcome, so that the other runs go on."""
        started = time.monotonic()
        try:
            with explained(self._store.url, "write to"):
                result = self._ingest(job)
        except Exception as error:
            result = Result(failure(job, error))
        result.outcome.seconds = round(time.monotonic() - started, 6)
        return result

    def _ingest(self, job: Job) -> Result:
        first = decision = self._decide(job)
        attempts = 0
        while isinstance(decision, Write):
            if decision != first:
                raise LakeError(f"another writer changed the run {decision.plan.name!r} meanwhile; try again")
            try:
                return self._write(job, decision)
            except LostRaceError as error:
                # The winner may have stored just what we would. If nobody won, a new attempt is safe.
                decision, attempts = self._decide(job), attempts + 1
                if attempts == _ATTEMPTS and isinstance(decision, Write):
                    raise LakeError(f"{self._store.url} keeps refusing the commit of {error}; try again") from error
        return Result(decision)

    def _decide(self, job: Job) -> Outcome | Write:
        return rules.decide(self._store, job, rules.stored_for(self._store, job))

    def _write(self, job: Job, write: Write) -> Result:
        plan = write.plan
        run_id = layout.new_run_id(plan.name)
        with commit.staging(self._store, run_id) as staging:
            row, warnings = stage(plan, run_id, str(staging))
            if job.is_refresh and write.displaced:
                rules.check_sources(plan, write.displaced)  # a file may have changed since it was hashed
            # The lake is made only after decoding, so that a bad input leaves no empty lake.
            if not self._prepared:
                create.prepare(self._store, staging)
                self._prepared = True
            commit.commit(self._store, staging, row | write.kept, write.displaced)
        outcome = job.outcome("replaced" if write.displaced else "added")
        outcome.run, outcome.run_id, outcome.tags, outcome.warnings = plan.name, run_id, plan.tags, warnings
        outcome.rows, outcome.bytes = (sum(file[size] for file in row["files"]) for size in ("rows", "bytes"))
        return Result(outcome, tuple(source["sha256"] for source in row["sources"]))


def failure(job: Job, error: Exception) -> Outcome:
    if isinstance(error, InputError):
        outcome = job.outcome("failed", error.cause)
        outcome.path = error.path
        return outcome
    if isinstance(error, ProflakeError):
        return job.outcome("failed", str(error))
    if isinstance(error, MemoryError):
        return job.outcome("failed", "out of memory")
    if interrupt := interrupt_behind(error):
        raise interrupt from None
    return job.outcome("failed", unexpected(error))


def stage(
    plan: RunPlan, run_id: str, folder: str, wanted: Collection[str] = EVERYTHING
) -> tuple[dict[str, Any], list[str]]:
    """Write the run's tables into a folder. Return its row of `runs`, and the warnings for the user."""
    with ParquetSink(folder, plan.name, run_id, wanted) as sink:
        facts = flatten(plan, sink)
        files = sink.finish()
    return row_of(plan, run_id, facts) | {"files": files}, facts.warnings


def row_of(plan: RunPlan, run_id: str, facts: Facts) -> dict[str, Any]:
    """Return the run's row of `runs`, without the column `files`."""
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
        "revision": KINDS[plan.kind].revision,
        "source_versions": [source.version for source in plan.sources],
        "captured_at_from": facts.captured_at and "capture",
        "options": sorted(plan.options.items()),
        **{name: value for name, value in asdict(facts).items() if name != "warnings"},
    }
