"""Checking a lake's files, and deleting those that belong to no run."""

import hashlib
import os
import re
import time
import warnings
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import chain
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from proflake._arguments import age
from proflake._lake import commit, create, layout, records, summaries
from proflake._lake.inventory import Inventory
from proflake._lake.records import Record
from proflake._lake.storage import WORK, Store, explained
from proflake._schema import TABLES

_FILES_IN_MEMORY = 4
_GRACE = timedelta(hours=24)
_WORK_NAME = re.compile(rf"({layout.RUN_ID}|[0-9a-f]{{24}}(?=\.lock))(\.lock|\.probe)?")


class Problem(NamedTuple):
    """A file of a lake that is missing or damaged."""

    run: str | None
    """None if the file belongs to no run, or is a record too damaged to give its run's name."""
    path: str
    problem: str


def verify(lake: str | os.PathLike[str]) -> list[Problem]:
    """Check every run's files by size, row count and checksum, and return the problems. A sound lake has none.

    A damaged summary gets only a warning, since queries do without it and no data is lost.
    """
    store = layout.open_lake(lake)
    with explained(store.url, "read"), ThreadPoolExecutor(_FILES_IN_MEMORY) as threads:
        _check_summaries(store)
        found = threads.map(lambda record: run_problems(store, record), Inventory(store).all())
        return [*_table_problems(store), *(problem for problems in found for problem in problems)]


def run_problems(store: Store, record: Record | None) -> list[Problem]:
    """Check the files of one run."""
    while record:
        if record.damaged:
            return [Problem(None, record.path, "the record is damaged")]
        causes = {file["path"]: read_checked(store, file)[1] for file in record.files}
        problems = [Problem(record.run, path, cause) for path, cause in causes.items() if cause]
        # The files of a run that was replaced or dropped meanwhile are rightly gone.
        if not problems or (current := records.read(store, record.key)) == record:
            return problems
        record = current
    return []


def read_checked(store: Store, expected: dict[str, Any]) -> tuple[bytes, str | None]:
    """Return the bytes of a file that a record lists, and what is wrong with them, if anything."""
    try:
        data = store.read([expected["path"]])[expected["path"]].data
    except KeyError:
        return b"", "missing"
    except OSError as error:
        return b"", f"unreadable: {error.strerror or error}"
    if (footer := create.footer(data)) and footer.num_rows != expected["rows"]:
        return data, f"damaged: {footer.num_rows} rows, not {expected['rows']}"
    if len(data) != expected["bytes"]:
        return data, f"damaged: {len(data)} bytes, not {expected['bytes']}"
    return data, None if hashlib.sha256(data).hexdigest() == expected["sha256"] else "damaged: the checksum differs"


def _check_summaries(store: Store) -> None:
    for part, views in summaries.files(store).items():
        for view in views:
            # A file that has gone since the listing was merged into another by `summarize`.
            for path, blob in store.read([summaries.path(view, part)]).items():
                try:
                    deque(pq.ParquetFile(pa.BufferReader(blob.data)).iter_batches(), maxlen=0)
                except (pa.ArrowException, OSError):
                    warnings.warn(f"{store.url}: the summary {path} is damaged: delete it, and summarize", stacklevel=3)


def _table_problems(store: Store) -> Iterator[Problem]:
    """Check each table's `0.parquet`. A table with no files at all is newer than the lake's writers, and is fine."""
    present = store.read(map(layout.empty_path, TABLES))
    for table in TABLES:
        if blob := present.get(path := layout.empty_path(table)):
            if not (footer := create.footer(blob.data)) or footer.num_rows:
                yield Problem(None, path, "damaged")
        elif (names := store.list(table)) and os.path.basename(path) not in names:
            yield Problem(None, path, "missing")


def delete_abandoned(lake: str | os.PathLike[str], older_than: str | timedelta | None, dry_run: bool) -> list[str]:
    """Delete the files that crashed writers left, unless they are younger than the age, and return their paths."""
    store = layout.open_store(lake)
    with explained(store.url, "vacuum"):
        # The first writer may have died before there was a lake.
        if store.list("").keys() != {WORK}:
            layout.open_lake(lake)
        default = timedelta() if store.has_locks else _GRACE
        seconds = age(default if older_than is None else older_than, "--older-than").total_seconds()
        if is_unsafe := not store.has_locks and seconds < 2 * commit.UPLOAD_SECONDS:
            warnings.warn("sparing less than 2 hours is safe only while nothing writes to the lake", stacklevel=2)
        before = time.time() - seconds if seconds else float("inf")
        deleted = []
        tombstones = _tombstones(store) if store.has_locks or is_unsafe else ()
        for paths in chain(_abandoned(store, before, dry_run), tombstones):
            deleted += paths
            if not dry_run:
                store.delete(paths)
        return deleted


def _abandoned(store: Store, before: float, dry_run: bool) -> Iterator[list[str]]:
    """Yield the paths to delete in groups, each while holding the lock that guards it."""
    for name, entry in store.list(WORK).items():
        match = _WORK_NAME.fullmatch(name)
        # An empty lock has not been taken yet. Its maker would have to start again if it went.
        is_fresh_lock = name.endswith(".lock") and not entry.size and time.time() - entry.modified < 60
        if not match or entry.modified >= before or is_fresh_lock:
            continue
        # Taking a dead writer's lock and letting it go removes the lock's file.
        with store.lock(match[1], wait=False) as held:
            if held and not name.endswith(".lock") and name in store.list(WORK):
                path = f"{WORK}/{name}"
                inside = [] if name.endswith(".probe") else store.list(path)
                yield [*(f"{path}/{file}" for file in inside), path]

    with store.lock(summaries.LOCK, wait=False) as held:
        yield summaries.abandoned(store, before) if held else []

    # Files are listed before records are read, so that a run which is committed in between keeps its files.
    files = defaultdict(list)
    for table in TABLES.keys() - {"runs"}:
        for name, entry in store.list(table).items():
            if (match := layout.DATA_NAME.fullmatch(name)) and entry.modified < before:
                files[match[1]].append(f"{table}/{name}")
    inventory = Inventory(store)
    if not dry_run:
        commit.remove_superseded(store, inventory.superseded, wait=False)
    for old in inventory.superseded:
        if dry_run or not (now := records.read(store, old.key)) or now.run_id != old.run_id:
            yield [file["path"] for file in old.files]
    stored = {record.run_id for record in [*inventory.all(), *inventory.superseded]}
    for run_id in sorted(files.keys() - stored):
        with store.lock(key := layout.key_of(run_id), wait=False) as held:
            record = records.read(store, key)
            if held and not (record and (record.damaged or record.run_id == run_id)):
                yield files[run_id]


def _tombstones(store: Store) -> Iterator[list[str]]:
    """On an object store, deleting a tombstone while a writer replaces it would delete that writer's run."""
    for name, entry in store.list("runs").items():
        if (match := layout.RECORD_NAME.fullmatch(name)) and entry.size == layout.TOMBSTONE_BYTES:
            with store.lock(match[1], wait=False) as held:
                if held and not records.read(store, match[1]):
                    yield [f"runs/{name}"]
