"""`drop`, `verify` and `vacuum`."""

import hashlib
import os
import re
import time
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from typing import Any, NamedTuple

from proflake._errors import LakeError, UsageError
from proflake._lake import commit, create, layout, records
from proflake._lake.records import Record, Records
from proflake._lake.storage import WORK, Store, explained, open_store
from proflake._schema import TABLES

_WORK_NAME = re.compile(rf"({layout.RUN_ID}|[0-9a-f]{{24}}(?=\.lock))(\.lock|\.probe)?")


class Problem(NamedTuple):
    """A file of a lake that is missing or damaged."""

    run: str | None
    """None if the file is of no run, or is a record too damaged to tell."""
    path: str
    problem: str


def drop(lake: str | os.PathLike[str], runs: str | Iterable[str]) -> None:
    """Remove runs by name. An unknown name raises LakeError, once the others are gone."""
    store = layout.open_lake(lake)
    with explained(store, "change"):
        names = [runs] if isinstance(runs, str) else dict.fromkeys(runs)
        unknown = [run for run in names if not commit.drop(store, run)]
    if unknown:
        raise LakeError(f"{os.fspath(lake)}: has no run named {', '.join(map(repr, unknown))}")


def verify(lake: str | os.PathLike[str]) -> list[Problem]:
    """Check every run's files by size, row count and checksum. A sound lake gives an empty list."""
    store = layout.open_lake(lake)
    with explained(store, "read"), ThreadPoolExecutor() as threads:
        found = threads.map(lambda record: run_problems(store, record), Records(store).all())
        return [*_table_problems(store), *(problem for problems in found for problem in problems)]


def run_problems(store: Store, record: Record | None) -> list[Problem]:
    while record:
        if record.damaged:
            return [Problem(None, record.path, "the record is damaged")]
        causes = {file["path"]: _file_problem(store, file) for file in record.files}
        problems = [Problem(record.run, path, cause) for path, cause in causes.items() if cause]
        # The files of a run that was replaced or dropped meanwhile are rightly gone.
        if not problems or (current := records.read(store, record.key)) == record:
            return problems
        record = current
    return []


def _file_problem(store: Store, expected: dict[str, Any]) -> str | None:
    try:
        with store.open(expected["path"]) as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
            size, footer = file.tell(), create.footer(file)
    except FileNotFoundError:
        return "missing"
    except OSError as error:
        return f"unreadable: {error.strerror or error}"
    if footer and footer.num_rows != expected["rows"]:
        return f"damaged: {footer.num_rows} rows, not {expected['rows']}"
    if size != expected["bytes"]:
        return f"damaged: {size} bytes, not {expected['bytes']}"
    return None if sha256 == expected["sha256"] else "damaged: the checksum differs"


def _table_problems(store: Store) -> Iterator[Problem]:
    """A table that has no files at all is one that the lake's writers did not know yet."""
    for table in TABLES:
        path = layout.empty_path(table)
        if store.stat(path):
            with store.open(path) as file:
                footer = create.footer(file)
            if not footer or footer.num_rows:
                yield Problem(None, path, "damaged")
        elif store.list(table) and not store.stat(path):
            yield Problem(None, path, "missing")


def vacuum(lake: str | os.PathLike[str], *, older_than: timedelta | None = None, dry_run: bool = False) -> list[str]:
    """Delete what crashed writers left, and return the paths. It is safe beside live writers.

    Files younger than `older_than` are spared: by default none on a disk, where locks tell, and 24 hours on S3.
    """
    store = open_store(lake)
    with explained(store, "vacuum"):
        # The first writer may have died before there was a lake.
        if store.list("").keys() != {WORK}:
            layout.open_lake(lake)
        seconds = store.grace_seconds if older_than is None else older_than.total_seconds()
        if seconds < 0:
            raise UsageError("the age of files to spare cannot be negative")
        if store.grace_seconds and seconds < 2 * store.commit_seconds:
            warnings.warn("sparing less than 2 hours is safe only while nothing writes to the lake", stacklevel=2)
        before = time.time() - seconds if seconds else float("inf")
        deleted = []
        for paths in _abandoned(store, before):
            deleted += paths
            if not dry_run:
                store.delete(paths)
        return sorted(deleted)


def _abandoned(store: Store, before: float) -> Iterator[list[str]]:
    """Groups of paths, each given while the lock that guards it is held."""
    for name, entry in store.list(WORK).items():
        match = _WORK_NAME.fullmatch(name)
        # An empty lock has not been taken yet. Its maker would have to start again if it went.
        is_fresh_lock = name.endswith(".lock") and not entry.size and time.time() - entry.modified < 60
        if not match or entry.modified >= before or is_fresh_lock:
            continue
        # Taking a dead writer's lock and letting it go removes the lock's file.
        with store.lock(match[1], wait=False) as held:
            if held and not name.endswith(".lock") and store.stat(path := f"{WORK}/{name}"):
                inside = [] if name.endswith(".probe") else store.list(path)
                yield [*(f"{path}/{file}" for file in inside), path]

    # Files are listed before records are read, so that one committed in between is seen to be.
    files = defaultdict(list)
    for table in TABLES.keys() - {"runs"}:
        for name, entry in store.list(table).items():
            if (match := layout.DATA_NAME.fullmatch(name)) and entry.modified < before:
                files[match[1]].append(f"{table}/{name}")
    for run_id in sorted(files.keys() - {record.run_id for record in Records(store).all()}):
        with store.lock(key := layout.key_of(run_id), wait=False) as held:
            record = records.read(store, key)
            if held and not (record and (record.damaged or record.run_id == run_id)):
                yield [path for path in files[run_id] if store.stat(path)]
