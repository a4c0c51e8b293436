"""`rename` and `copy`, which store a run again from its own files. Every row holds the run's name and `run_id`."""

import os
import pathlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from proflake._arguments import Path
from proflake._errors import LakeError, UsageError
from proflake._housekeeping.changes import Change, change_each, require_sound
from proflake._housekeeping.choose import Chosen, Runs, choose
from proflake._ingest.parquet import relabel
from proflake._io.storage import as_text
from proflake._lake import commit, create, layout, maintenance, records
from proflake._lake.records import Record, Records
from proflake._lake.storage import LostRaceError, Store, explained


def rename(lake: Path, old: str, new: str, *, dry_run: bool = False) -> list[Change]:
    """Give the run named `old` the name `new`, which no run may have. A later `ingest` does not undo this.

    The run keeps everything but its `run_id`. Returns a list of one Change, or raises ChangeError, a LakeError. If
    the call is killed, the run is whole under one of the two names, and the same call again finishes the job.
    """
    if not new:
        raise UsageError("a run's name cannot be empty")
    store, old, new = layout.open_lake(lake), as_text(old), as_text(new)
    with explained(store.url, "read"):
        stored = Records(store)
    source, target = stored.get(layout.name_key(old)), stored.get(layout.name_key(new))
    # A rename that was killed may have left the record of the name before, which no longer counts as a run.
    successors = stored.mentioning([record.run_id for record in (source, target) if record])
    left_over = {record.renamed_from: record for record in successors}
    source, target = (None if record and record.run_id in left_over else record for record in (source, target))
    if not source and target and layout.key_of(target.renamed_from or "") == layout.name_key(old):
        source = target

    def rename_one(name: str, record: Record) -> Change:
        require_sound(store, record)
        for successor in [] if dry_run else [record, *left_over.values()]:
            commit.finish_rename(store, successor)
        if record is target:
            return Change(new, "unchanged", record.run_id, record.tags, "the run has that name already")
        if target:
            raise LakeError(f"{os.fspath(lake)}: already has a run named {new!r}: drop or rename that one first")
        if dry_run:
            return Change(new, "would_rename", None, record.tags)
        with _staged_again(store, store, record, new) as (folder, row):
            create.prepare(store, folder)
            commit.rename(
                store, folder, row | {"ingested_as": record.ingested_as, "renamed_from": record.run_id}, record
            )
        return Change(new, "renamed", row["run_id"], record.tags)

    return change_each(store, os.fspath(lake), Chosen({old: source}, []) if source else Chosen({}, [old]), rename_one)


def copy(
    from_lake: Path,
    to_lake: Path,
    runs: Runs = None,
    *,
    where: str | None = None,
    replace: bool = False,
    dry_run: bool = False,
) -> list[Change]:
    """Copy runs from one lake into another, which is made if need be. The runs' inputs are not needed.

    `runs` (names or globs) and `where` (a SQL condition on `runs`) narrow the choice, which by default is every run.
    A run keeps everything but its `run_id`, and its files are checked on the way. A run that is there already is left
    `unchanged`. One that differs from the run of the same name fails, unless `replace` is true. Returns a Change for
    each run. If any failed, ChangeError carries the same list, and the others have been copied.
    """
    origin, store = layout.open_lake(from_lake), layout.open_store(to_lake)
    if origin.url == store.url:
        raise UsageError(f"{store.url}: cannot copy a lake into itself")
    create.check_usable(store)
    chosen = choose(origin, runs, where)
    with explained(store.url, "read"):
        present = Records(store)
    half_renamed = {successor.renamed_from: successor for successor in present.leave_out_renamed()}
    # Either lake may have renamed a run. One whose name this call may give to other contents is no lasting twin.
    twins = {
        (record.ingested_as, _inputs(record)): record
        for record in present.mentioning([record.ingested_as for record in chosen.records.values()])
        if record.run not in chosen.records
    }
    preparing, is_prepared = threading.Lock(), False

    def copy_one(name: str, record: Record) -> Change:
        nonlocal is_prepared
        require_sound(origin, record)
        there = records.read(store, record.key)
        if there and there.run_id in half_renamed:
            if not dry_run:
                commit.finish_rename(store, half_renamed[there.run_id])
            there = None
        if not there and (twin := twins.get((record.ingested_as, _inputs(record)))):
            return Change(name, "unchanged", twin.run_id, twin.tags, f"already stored as {twin.run!r}")
        if there and _inputs(there) == _inputs(record):
            differences = [
                what for what in ("tags", "revision", "kind") if getattr(there, what) != getattr(record, what)
            ]
            if not replace or not (differences or maintenance.run_problems(store, there)):
                note = f"keeps its own {' and '.join(differences)}; --replace copies it again" if differences else None
                return Change(name, "unchanged", there.run_id, there.tags, note)
        elif there and not replace:
            raise LakeError(f"{store.url}: already has a run named {name!r}, with other contents: use --replace")
        if dry_run:
            return Change(name, "would_replace" if there else "would_add", None, record.tags)
        try:
            with _staged_again(origin, store, record, name) as (folder, row):
                with preparing:
                    if not is_prepared:
                        create.prepare(store, folder)
                        is_prepared = True
                commit.commit(store, folder, row | {"renamed_from": None}, there, like=record)
        except LakeError:
            if not (winner := records.read(store, record.key)) or winner == there or _inputs(winner) != _inputs(record):
                raise
            return Change(name, "unchanged", winner.run_id, winner.tags, "another writer stored it meanwhile")
        return Change(name, "replaced" if there else "added", row["run_id"], record.tags)

    return change_each(store, os.fspath(from_lake), chosen, copy_one)


def _inputs(record: Record) -> tuple[object, ...]:
    """Two runs hold the same capture if these are equal. The kind is left out, since `refresh` may change it."""
    return *(source["sha256"] for source in record.sources), *sorted(record.options.items())


@contextmanager
def _staged_again(
    origin: Store, store: Store, record: Record, name: str
) -> Iterator[tuple[pathlib.Path, dict[str, Any]]]:
    """Stage a run's files under a name and a new `run_id`, and give the folder and the row to commit.

    Even a copy gets a new `run_id`, because the commit is safe only if no two attempts ever share a file's name.
    """
    with commit.staging(store, run_id := layout.new_run_id(name)) as folder:
        try:
            files = []
            for file in record.files:
                data, problem = maintenance.read_checked(origin, file)
                if problem:
                    if (now := records.read(origin, record.key)) is None or now.run_id != record.run_id:
                        raise LostRaceError(record.path)
                    raise LakeError(f"{origin.url}: {file['path']} of the run {record.run!r} is {problem}")
                files.append(relabel(data, file["table_name"], str(folder), name, run_id))
            yield folder, record.row | {"run": name, "run_id": run_id, "files": files}
        except LostRaceError:
            raise LakeError(f"another writer changed the run {record.run!r} meanwhile; try again") from None
