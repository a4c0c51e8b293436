"""`refresh`: read stale runs again from the files that they were ingested from."""

import os
import re

from proflake._arguments import Path
from proflake._discover import sniff
from proflake._discover.grouping import step_of
from proflake._errors import InputError
from proflake._housekeeping.choose import Runs, choose
from proflake._importers.plan import RunPlan
from proflake._importers.registry import KINDS, identify, kinds_with
from proflake._ingest import batch, rules
from proflake._ingest.outcome import IngestError, Outcome
from proflake._ingest.rules import Job
from proflake._io import pipes, storage
from proflake._io.source import Source
from proflake._lake import layout
from proflake._lake.records import Record


def refresh(
    lake: Path, runs: Runs = None, *, where: str | None = None, dry_run: bool = False, jobs: int | None = None
) -> list[Outcome]:
    """Read again each run that an older revision of its importer stored, keeping its name, tags and options.

    A file that a newer format knows better gets that kind, and that format's tags besides its own.

    `runs` (names or globs) and `where` (a SQL condition on `runs`) narrow the choice, which by default is every run.
    `dry_run` and `jobs` are as for `ingest`. Returns one Outcome for each chosen run: `replaced`, or `unchanged` if
    it was not stale. A run with a source that is gone or has changed stays as it is, and counts as `failed`.
    IngestError then carries the same list, and the other runs have been refreshed.
    """
    processes = batch.process_count(jobs)
    store = layout.open_lake(lake)
    chosen = choose(store, runs, where)
    outcomes = [Outcome(os.fspath(lake), "failed", message=f"has no run named {name!r}") for name in chosen.unmatched]
    stale = []
    for name, record in chosen.records.items():
        try:
            if record.damaged:
                raise InputError(record.path, "the record is damaged")
            if rules.is_stale(record):
                stale.append(Job(_plan_of(record), is_refresh=True))
            else:
                paths = [source["path"] for source in record.sources]
                outcomes.append(
                    Outcome(paths[0], "unchanged", name, record.run_id, record.kind, None, paths, record.tags)
                )
        except InputError as error:
            outcomes.append(Outcome(error.path, "failed", name, message=rules.stays(error, name).cause))
    by_key = {record.key: record for record in chosen.records.values()}
    outcomes += [result.outcome for result in batch.run_here(store, by_key, stale, processes, dry_run)]
    outcomes.sort(key=lambda outcome: outcome.run or "")
    batch.warn([warning for outcome in outcomes for warning in outcome.warnings])
    if any(outcome.status == "failed" for outcome in outcomes):
        raise IngestError(outcomes)
    return outcomes


def _plan_of(record: Record) -> RunPlan:
    """Make the plan that `discover` would make of the run's files today."""
    sources = [identify(_source_at(stored["location"], stored["path"]), stored["kind"]) for stored in record.sources]
    for position, source in enumerate(source for source in sources if source.kind in kinds_with("step")):
        source.step = step_of(source, position)
    main = sources[0]
    # A newer format may know a Chrome trace better. A protobuf message keeps its kind, which `--kind` may have told.
    if not KINDS[main.kind].recognise or (kind := sniff.kind_of(main)) == main.kind:
        return RunPlan(record.run, record.kind, sources, record.tags, record.options)
    tags = KINDS[kind].tags(identify(main, kind))
    if "capture" in tags and not main.path.startswith(os.pardir):
        # The folder is written as `ingest` was given it, whatever the working folder is now.
        tags["capture"] = storage.short_name(os.path.dirname(main.path))
    return RunPlan(record.run, KINDS[kind].run_kind or kind, sources, tags | record.tags, record.options)


def _source_at(location: str, path: str) -> Source:
    if not storage.is_url(location):
        if not os.path.isabs(location) or pipes.is_pipe(location):
            raise InputError(location, "a pipe cannot be read again")
        if not os.path.exists(location):
            # A record spells out the bytes of a file's name that are not UTF-8, as in `\xff`.
            location = re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: os.fsdecode(bytes.fromhex(byte[1])), location)
    source = Source(location)
    source.path = path  # a step's number comes from the name as it was given, which may be a link's
    return source
