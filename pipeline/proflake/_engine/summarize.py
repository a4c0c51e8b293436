"""`summarize`: storing the rows of the small views, so that queries over many runs need not compute them.

It first adds a part for each batch of runs that lack one. Then it merges the parts that are small or have outdated
rows, so that the files are few and hold each of the lake's runs once. `_lake/summaries.py` describes the files.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, product

import duckdb

from proflake._engine import catalog
from proflake._engine.session import Session
from proflake._engine.summaries import Run
from proflake._engine.views import groups
from proflake._errors import LakeError, ProflakeError
from proflake._lake import summaries
from proflake._lake.snapshot import LakeReader
from proflake._lake.storage import explained

# A small part is merged whenever there is another, and a full one only to remove outdated rows.
_SMALL_PART_BYTES = 8 << 20
_FULL_PART_BYTES = 512 << 20

Failures = dict[str, str]
AddParts = Callable[[Session, list[list[Run]]], Failures]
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
        find_lacking = partial(session.consistently, partial(_runs_to_add, session))
        if dry_run:
            lacking, unchanged = find_lacking()
            return Summarized([run.name for run in lacking], unchanged, {})
        with reader.store.lock(summaries.LOCK):
            abandoned = summaries.abandoned(reader.store, float("inf"))
            lacking, unchanged = find_lacking()
            failed = add(session, session.views.batches(catalog.summarized(), lacking)) if lacking else {}
            session.consistently(partial(_merge_parts, session))
            # Without locks, the writer of an unfinished part may have been alive, and have finished it by now.
            reader.store.delete(set(abandoned).intersection(summaries.abandoned(reader.store, float("inf"))))
    return Summarized([run.name for run in lacking if run.name not in failed], unchanged, failed)


def _runs_to_add(session: Session) -> tuple[list[Run], int]:
    """Return the runs that no sound part holds, and the number of the others."""
    for part, view in product(session.summaries.parts(), catalog.summarized()):
        session.summaries.can_read(view, part, whole=False)
    _, lacking = session.summaries.assign(runs := session.records.runs())
    return lacking, len(runs) - len(lacking)


def add_parts(session: Session, runs_by_batch: list[list[Run]]) -> Failures:
    """Add a part for each batch. A batch that fails is halved until the runs to blame are found."""

    def compute(batch: list[Run]) -> tuple[list[Run], dict[str, str]]:
        runs = session.records.runs(run.name for run in batch)  # as they are now, after any writer's change
        return runs, session.views.compute(catalog.summarized(), runs)

    failed: Failures = {}
    for batch in runs_by_batch:
        try:
            runs, queries = session.consistently(partial(compute, batch))
        except ProflakeError as error:
            if len(batch) == 1:
                failed[batch[0].name] = str(error).splitlines()[0]
            else:
                failed |= add_parts(session, [batch[: len(batch) // 2], batch[len(batch) // 2 :]])
            continue
        try:
            _write_part(session, runs, queries)
        except duckdb.IOException as error:
            raise LakeError(f"cannot summarize {session.reader.root}: {error}") from None
    return failed


def _write_part(session: Session, runs: Sequence[Run], queries: dict[str, str]) -> None:
    """Publish a new part, with the runs' records and the rows of each fact's query."""
    if runs:
        session.summaries.write(runs, queries | {"runs": session.records.rows(runs)})


def _merge_parts(session: Session) -> None:
    """Rewrite the parts that are small or outdated, and delete those that are of no use."""
    store, stored = session.reader.store, session.summaries
    files = {part: entries for part, entries in summaries.files(store).items() if "runs" in entries}
    by_part, _ = stored.assign(session.records.runs())
    summaries.delete(store, {part: views for part, views in files.items() if part not in by_part})

    sizes = {part: sum(entry.size for entry in files[part].values()) for part in by_part if part in files}
    outdated = {
        part for part in sizes if stored.parts()[part] != {run.state: run.copied_version for run in by_part[part]}
    }
    # A part is left until the smaller ones outweigh it, so a row is rewritten only each time that its part doubles.
    to_merge: dict[str, int] = {}
    smaller_bytes = 0
    ascending = sorted(sizes, key=sizes.__getitem__)
    for place, part in enumerate(ascending):
        if sizes[part] < max(_SMALL_PART_BYTES, min(smaller_bytes, _FULL_PART_BYTES // 2)):
            to_merge = {each: sizes[each] for each in ascending[: place + 1]}
        smaller_bytes += sizes[part]
    for group in groups(to_merge | {part: sizes[part] for part in sorted(outdated)}, _FULL_PART_BYTES):
        if len(group) > 1 or group[0] in outdated:
            runs = {part: by_part[part] for part in group}
            _write_part(
                session, list(chain(*runs.values())), {view: stored.rows(view, runs) for view in catalog.summarized()}
            )
            summaries.delete(store, {part: files[part] for part in group})
