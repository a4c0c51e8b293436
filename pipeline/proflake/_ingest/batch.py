"""`ingest`: find the runs, set aside those that the lake has, write the rest, and report on each."""

import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace as changed
from datetime import timedelta
from functools import partial
from itertools import zip_longest

from proflake import _limits
from proflake._arguments import Path, as_list
from proflake._discover.discover import discover
from proflake._discover.selection import Selection
from proflake._errors import UsageError
from proflake._importers.plan import InputOptions
from proflake._ingest import rules
from proflake._ingest.one_run import Result, Writer, failure
from proflake._ingest.outcome import IngestError, Outcome
from proflake._ingest.progress import progress, reading
from proflake._ingest.rules import Job, Write
from proflake._io.source import Fingerprint, Ingested
from proflake._io.storage import as_text
from proflake._lake import commit, create, layout
from proflake._lake.records import Record, Records
from proflake._lake.storage import Store, explained

Runner = Callable[[Store, Records, Sequence[Job]], list[Result]]
"""A function that does the jobs, on this machine or on Spark, and returns their results in the same order."""

_WARNINGS_SHOWN = 10
_BYTES_PER_WORKER = 1 << 30


def ingest(
    lake: Path,
    paths: Path | Iterable[Path],
    *,
    run: str | None = None,
    tags: Mapping[str, str] | None = None,
    replace: bool = False,
    dry_run: bool = False,
    jobs: int | None = None,
    op_log: Path | None = None,
    checkpoint_path: Path | None = None,
    kind: str | None = None,
    batch_size: int | None = None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    since: str | timedelta | None = None,
    exclude: str | Iterable[str] | None = None,
    tags_from: str | None = None,
    allow_empty: bool = False,
) -> list[Outcome]:
    """Add the runs in some files, folders or globs to a lake, which is made if need be.

    `run` is the run's name, or a prefix where there are several. Several runs are spread over `jobs` processes, by
    default one per core and per GiB of memory. With `jobs=1` this process does them. Returns what became of each
    input. If any failed, IngestError carries the same list, and the others have landed.

    `since` takes only runs with a file younger than an age, such as `"36h"`, and `exclude` leaves out what matches one
    or more globs. `tags_from` is a template of paths, such as `"{team}/{model}/**"`. With `allow_empty`, finding no
    run is not an error.

    `batch_size` and `input_shapes`, such as `{"x": [1, 224, 224, 3]}`, give the sizes that a model's file leaves open.
    """
    options = InputOptions.of(op_log, checkpoint_path, kind, batch_size=batch_size, input_shapes=input_shapes)
    runner = partial(run_here, processes=process_count(jobs), dry_run=dry_run)
    selection = Selection.of(since, exclude, tags_from, allow_empty)
    return ingest_with(runner, lake, as_list(paths), options, run, tags, replace, selection, dry_run)


def ingest_with(
    runner: Runner,
    lake: Path,
    paths: Sequence[str],
    options: InputOptions,
    run: str | None,
    tags: Mapping[str, str] | None,
    replace: bool,
    selection: Selection,
    dry_run: bool = False,
) -> list[Outcome]:
    tags = {as_text(str(key)): as_text(str(value)) for key, value in (tags or {}).items()}
    if run == "" or "" in tags:
        raise UsageError("a run's name and a tag's key cannot be empty")
    store = layout.open_store(lake)
    create.check_usable(store)
    run = run and as_text(run)
    with explained(store.url, "read"):
        records = Records(store)
    # If a job replaced the record that a killed `rename` left, the run would count under both names.
    half_renamed = records.leave_out_renamed()
    with explained(store.url, "write to"):
        for successor in [] if dry_run else half_renamed:
            commit.finish_rename(store, successor)
    found = discover(paths, options, run, tags, selection, partial(_ingested_files, records))
    jobs = [Job(plan, replace, run, tags, options.kind, selection.tag_keys) for plan in found.plans]
    _find_aliases(jobs, records)
    results = runner(store, records, jobs)
    _note_copies(results, records)

    outcomes = [result.outcome for result in results]
    outcomes += [Outcome(path, "failed", message=cause) for path, cause in found.failed]
    if not outcomes and not selection.allow_empty:
        hint = " that --since and --exclude leave; --allow-empty accepts that" * bool(found.unchosen)
        outcomes = [Outcome(path, "failed", message=f"no profile was found there{hint}") for path in paths]
    outcomes += [Outcome(path, "skipped", message=reason) for path, reason in found.skipped]
    warn([warning for outcome in outcomes for warning in outcome.warnings])
    if any(outcome.status == "failed" for outcome in outcomes):
        raise IngestError(outcomes)
    return outcomes


def _ingested_files(records: Records, locations: Collection[str]) -> dict[str, Ingested]:
    """Return every file of the runs that came from these locations, as it was when last ingested."""
    files = {}
    whole = [record for record in records.mentioning(locations) if not record.damaged]
    for record in sorted(whole, key=lambda record: record.row["ingested_at"]):
        for source, version in zip_longest(record.sources, record.row.get("source_versions") or ()):
            fingerprint = Fingerprint(source["bytes"], source["sha256"])
            files[source["location"]] = Ingested(source["kind"], fingerprint, version, record.ingested_tags)
    return files


def _find_aliases(jobs: list[Job], records: Records) -> None:
    """Tell each job the other names under which the lake has a run from the same file, or its own run renamed."""
    by_name, by_location = {job.plan.name: job for job in jobs}, defaultdict(list)
    for job in jobs:
        if job.asked_name != job.plan.name:
            by_location[job.plan.sources[0].location].append(job)
    for record in records.mentioning([*by_location, *by_name]):
        if not record.damaged:
            same_file = by_location.get(record.sources[0]["location"], [])
            found = [job for job in same_file if job.may_go_by(record.ingested_as) or job.may_go_by(record.run)]
            for job in [*found, *filter(None, [by_name.get(record.ingested_as)])]:
                if record.run not in (job.plan.name, *job.aliases):
                    job.aliases.append(record.run)


def run_here(
    store: Store, records: Records | Mapping[str, Record], jobs: Sequence[Job], processes: int, dry_run: bool
) -> list[Result]:
    """Do the jobs on this machine, and return their results in the same order."""
    if len(jobs) == 1 and not dry_run:
        with reading(jobs[0].plan.sources):
            return [Writer(store).ingest(jobs[0])]
    # Deciding only hashes the inputs, which threads do well. So a rerun with nothing new starts no process.
    results = []
    with ThreadPoolExecutor(processes) as threads, progress("checking", len(jobs), unit="run") as advance:
        for outcome in threads.map(partial(_predict, store, records), jobs):
            results.append(Result(outcome))
            advance(1)
    pending = [at for at, result in enumerate(results) if result.outcome.status.startswith("would") and not dry_run]
    with progress("ingesting", len(pending), unit="run") as advance:
        for index, result in _write_all(store, [jobs[at] for at in pending], processes):
            result.outcome.seconds = round(result.outcome.seconds + results[pending[index]].outcome.seconds, 6)
            results[pending[index]] = result
            advance(1)
    return results


def _predict(store: Store, records: Records | Mapping[str, Record], job: Job) -> Outcome:
    """Say what ingesting the job would do, without doing it."""
    started, stored = time.monotonic(), [records.get(layout.name_key(name)) for name in [job.plan.name, *job.aliases]]
    try:
        with explained(store.url, "read"):
            decision = rules.decide(store, job, [record for record in stored if record])
    except Exception as error:
        decision = failure(job, error)
    if isinstance(decision, Write):
        outcome = job.outcome("would_replace" if decision.displaced else "would_add")
        decision = changed(outcome, run=decision.plan.name, tags=decision.plan.tags)
    return changed(decision, seconds=round(time.monotonic() - started, 6))


def _write_all(store: Store, jobs: Sequence[Job], processes: int) -> Iterator[tuple[int, Result]]:
    # fsspec's files in memory exist in this process alone.
    if processes == 1 or not jobs or any(job.plan.sources[0].address.startswith("memory://") for job in jobs):
        return enumerate(map(Writer(store).ingest, jobs))
    from proflake._ingest.workers import ingest_in_workers

    return ingest_in_workers(store.url, jobs, processes)


def process_count(jobs: int | None) -> int:
    """Return `jobs`, or by default as many workers as the cores and the memory of the machine or container allow."""
    if jobs is not None and jobs < 1:
        raise UsageError("jobs must be 1 or more")
    return jobs or max(1, min(_limits.cores(), _limits.memory_bytes() // _BYTES_PER_WORKER))


def _note_copies(results: list[Result], records: Records) -> None:
    """Warn of each written run whose inputs have the same bytes as another run's."""
    written = {result.outcome.run: result for result in results if result.hashes}
    originals = {
        tuple(source["sha256"] for source in record.sources): record.run
        for record in records.mentioning({result.hashes[0] for result in written.values()})
        if record.run not in written
    }
    for outcome, hashes in written.values():
        original = originals.setdefault(hashes, outcome.run or "")
        if original != outcome.run:
            outcome.warnings.append(f"{outcome.path}: stored, though the run {original!r} has the same bytes")


def warn(messages: Sequence[str]) -> None:
    for message in messages[:_WARNINGS_SHOWN]:
        warnings.warn(message, stacklevel=4)
    if len(messages) > _WARNINGS_SHOWN:
        warnings.warn(f"and {len(messages) - _WARNINGS_SHOWN} more warnings", stacklevel=4)
