"""`summarize`: storing the rows of the small views, so that queries over many runs need not compute them.

It first adds a part for each batch of runs that lack one. Then it merges the parts that are small or have outdated
rows, so that the files are few and hold each of the lake's runs once. `_lake/summaries.py` describes the files.
"""

import json
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, product

import duckdb

from proflake._engine import catalog
from proflake._engine.session import Session
from proflake._engine.summaries import Run
from proflake._errors import LakeError, ProflakeError
from proflake._lake import commit, layout, summaries
from proflake._lake.snapshot import LakeReader
from proflake._lake.storage import explained

# A batch is computed in memory, by one query.
_MOST_RUNS_PER_BATCH = 1000
_MOST_ROWS_PER_BATCH = 5_000_000
# A small part is merged whenever there is another, and a full one only to remove outdated rows.
_SMALL_PART_BYTES = 8 << 20
_FULL_PART_BYTES = 512 << 20

Failures = dict[str, str]
AddParts = Callable[[Session, list[list[str]]], Failures]
"""A way to add a part for each of some batches of runs: here, or on Spark's executors."""


@dataclass(frozen=True)
class Summarized:
    """What `summarize` did, or with `dry_run` would do."""

    added: list[str] = field(repr=False)
    """The names of the runs whose rows were computed and stored."""
    unchanged: int
    """How many runs had their rows stored already."""
    failed: dict[str, str]
    """For each run whose rows cannot be computed, the reason."""


def summarize(lake: str | os.PathLike[str], *, dry_run: bool = False) -> Summarized:
    """Store the rows of the small views, such as `steps`, for the runs of `lake` that lack them.

    Queries then read those rows in place of computing them. The files, under `summaries/` in the lake, are a cache:
    deleting them loses nothing. Returns a `Summarized`. A run that cannot be read is named in its `failed`.
    """
    return summarize_with(add_parts, lake, dry_run)


def summarize_with(add: AddParts, lake: str | os.PathLike[str], dry_run: bool = False) -> Summarized:
    with closing(Session(reader := LakeReader(lake))) as session, explained(reader.root, "summarize"):
        if dry_run:
            lacking, unchanged = session.consistently(partial(_runs_to_add, session))
            return Summarized([run.name for run in lacking], unchanged, {})
        with reader.store.lock(summaries.LOCK):
            abandoned = summaries.abandoned(reader.store, float("inf"))
            lacking, unchanged = session.consistently(partial(_runs_to_add, session))
            failed = add(session, _batches(session, lacking)) if lacking else {}
            session.consistently(partial(_merge_parts, session))
            # Without locks, the writer of an unfinished part may have been alive, and have finished it by now.
            reader.store.delete(set(abandoned).intersection(summaries.abandoned(reader.store, float("inf"))))
    return Summarized([run.name for run in lacking if run.name not in failed], unchanged, failed)


def _runs_to_add(session: Session) -> tuple[list[Run], int]:
    """The runs that no sound part holds, and the number of the others."""
    stored = session.database.summaries
    for part, view in product(stored.parts(), catalog.summarized()):
        stored.can_read(view, part, whole=False)
    runs = session.database.records.runs()
    _, lacking = stored.assign(runs)
    return lacking, len(runs) - len(lacking)


def _batches(session: Session, runs: Sequence[Run]) -> list[list[str]]:
    query = f"SELECT run, list_sum([file.rows FOR file IN files]) {session.database.records.rows(runs)} ORDER BY run"
    sizes = dict(session.database.connection.execute(query).fetchall())
    weights = {run: max((rows or 0), _MOST_ROWS_PER_BATCH // _MOST_RUNS_PER_BATCH) for run, rows in sizes.items()}
    return list(_groups(weights, _MOST_ROWS_PER_BATCH))


def _groups(sizes: Mapping[str, int], limit: int) -> Iterator[list[str]]:
    """Split the keys, in order, into groups whose sizes add up to at most the limit, or that have one key."""
    group: list[str] = []
    total = 0
    for key, size in sizes.items():
        if group and total + size > limit:
            yield group
            group, total = [], 0
        group.append(key)
        total += size
    if group:
        yield group


def add_parts(session: Session, batches: list[list[str]]) -> Failures:
    """Add a part for each batch. A batch that fails is halved until the runs to blame are found."""
    failed: Failures = {}
    for batch in batches:
        try:
            runs = session.consistently(partial(_compute, session, batch))
        except ProflakeError as error:
            if len(batch) == 1:
                failed[batch[0]] = str(error).splitlines()[0]
            else:
                failed |= add_parts(session, [batch[: len(batch) // 2], batch[len(batch) // 2 :]])
            continue
        try:
            _write_part(session, runs, "SELECT unnest(_row) FROM (SELECT unnest({}) AS _row FROM _batch)".format)
        except duckdb.IOException as error:
            raise LakeError(f"cannot summarize {session.reader.root}: {error}") from None
    return failed


def _compute(session: Session, names: Sequence[str]) -> list[Run]:
    """Put each view's rows, as one list, into the table `_batch`. In one query, the views share all common work."""
    runs = session.database.records.runs(names)
    lists = ", ".join(f"(SELECT list(_row) FROM {view} _row) AS {view}" for view in catalog.summarized())
    clause = session.database.with_clause(catalog.summarized(), runs)
    session.database.connection.execute(f"CREATE OR REPLACE TEMP TABLE _batch AS {clause}SELECT {lists}")
    return runs


def _write_part(session: Session, runs: Sequence[Run], query_for: Callable[[str], str]) -> None:
    """Publish a new part, with the runs' records and the rows that `query_for` gives for each view."""
    if not runs:
        return
    versions = catalog.literal(json.dumps([{"run_id": run.run_id, "record_version": run.version} for run in runs]))
    records = f"""
        {session.database.records.rows(runs)}
        JOIN (SELECT unnest({versions}::JSON::STRUCT(run_id VARCHAR, record_version VARCHAR)[], recursive := true))
        USING (run_id)"""
    queries = {"runs": records} | {view: query_for(view) for view in catalog.summarized()}
    store = session.reader.store
    with commit.staging(store, layout.new_run_id(summaries.FOLDER)) as folder:
        staged = {view: os.path.join(folder, f"{view}.parquet") for view in queries}
        for view, query in queries.items():
            session.database.connection.execute(
                f"COPY (FROM ({query}) ORDER BY run, #3) TO {catalog.literal(staged[view])} (COMPRESSION zstd)"
            )
        summaries.publish(store, summaries.new_part(catalog.digest()), staged)


def _merge_parts(session: Session) -> None:
    """Rewrite the parts that are small or outdated, and delete those that are of no use."""
    store, stored = session.reader.store, session.database.summaries
    files = {part: entries for part, entries in summaries.files(store).items() if "runs" in entries}
    by_part, _ = stored.assign(session.database.records.runs())
    summaries.delete(store, {part: views for part, views in files.items() if part not in by_part})

    sizes = {part: sum(entry.size for entry in files[part].values()) for part in by_part if part in files}
    outdated = {part for part in sizes if stored.parts()[part] != {run.state: run.version for run in by_part[part]}}
    # A part is left until the smaller ones outweigh it, so a row is rewritten only each time that its part doubles.
    to_merge: dict[str, int] = {}
    smaller_bytes = 0
    ascending = sorted(sizes, key=sizes.__getitem__)
    for place, part in enumerate(ascending):
        if sizes[part] < max(_SMALL_PART_BYTES, min(smaller_bytes, _FULL_PART_BYTES // 2)):
            to_merge = {each: sizes[each] for each in ascending[: place + 1]}
        smaller_bytes += sizes[part]
    for group in _groups(to_merge | {part: sizes[part] for part in sorted(outdated)}, _FULL_PART_BYTES):
        if len(group) > 1 or group[0] in outdated:
            runs = {part: by_part[part] for part in group}
            _write_part(session, list(chain(*runs.values())), partial(stored.rows, by_part=runs))
            summaries.delete(store, {part: files[part] for part in group})
