"""`rename` and `copy`, which store a run again from its own files. Every row holds the run's name and `run_id`."""

import os
import pathlib
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from proflake._arguments import Path, as_list
from proflake._errors import LakeError, UsageError
from proflake._housekeeping.changes import Change, change_each, require_sound
from proflake._housekeeping.choose import Chosen, Runs, choose
from proflake._ingest.parquet import relabel
from proflake._io.storage import as_text
from proflake._lake import commit, create, dropped, layout, maintenance, records
from proflake._lake.inventory import Inventory
from proflake._lake.records import Record
from proflake._lake.storage import LostRaceError, Store, explained


def rename(lake: Path, old: str, new: str, *, dry_run: bool = False) -> list[Change]:
    """Give the run named `old` the name `new`, which no run may have. A later `ingest` does not undo this.

    The run keeps everything but its `run_id`. Returns a list of one Change, or raises ChangeError, a LakeError. If
    the call is killed, the run is whole under one of the two names, and the same call again finishes the job.
    """
    if not new:
        raise UsageError("a run's name cannot be empty")
    store, old, new = layout.open_lake(lake), as_text(old), as_text(new)
    inventory = Inventory(store)
    source, target = inventory.get(layout.name_key(old)), inventory.get(layout.name_key(new))
    if not source and target and layout.key_of(target.renamed_from or "") == layout.name_key(old):
        source = target

    def rename_one(name: str, record: Record) -> Change:
        require_sound(store, record)
        commit.remove_superseded(store, [] if dry_run else inventory.superseded)
        if record is target:
            return Change(new, "unchanged", record.run_id, record.tags, "the run has that name already")
        if target:
            raise LakeError(f"{os.fspath(lake)}: already has a run named {new!r}: drop or rename that one first")
        if dry_run:
            return Change(new, "would_rename", None, record.tags)
        return Change(new, "renamed", store_under(store, record, new, {"ingested_as": record.ingested_as}), record.tags)

    return change_each(store, os.fspath(lake), Chosen({old: source}, []) if source else Chosen({}, [old]), rename_one)


def store_under(store: Store, record: Record, name: str, columns: dict[str, Any]) -> str:
    """Store a run again under a name that no run has, with some columns changed. Return its new `run_id`."""
    with _staged_again(store, store, record, name) as (folder, row):
        create.prepare(store, folder)
        commit.succeed(store, folder, row | columns, record, is_rename=True)
    return str(row["run_id"])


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
    `unchanged`, under whatever name, and one that was dropped there is `skipped` unless `runs` names it exactly. One
    that differs from the run of the same name fails. `replace` overrides the last two. Returns a Change for each run.
    If any failed, ChangeError carries the same list, and the others have been copied.
    """
    origin, store = layout.open_lake(from_lake), layout.open_store(to_lake)
    if origin.url == store.url:
        raise UsageError(f"{store.url}: cannot copy a lake into itself")
    create.check_usable(store)
    chosen, present = choose(origin, runs, where), Inventory(store)
    named = set() if runs is None else set(chosen.records).intersection(map(as_text, as_list(runs)))
    main_hashes = {record.hashes[0] for record in chosen.records.values() if not record.damaged}
    stored, gone = _by_main_hash(present.mentioning(main_hashes)), _by_main_hash(dropped.read(store))
    originals = Inventory(origin)
    with explained(store.url, "write to"):
        commit.remove_superseded(store, [] if dry_run else present.superseded)
    preparing, is_prepared = threading.Lock(), False

    def prepare(folder: pathlib.Path) -> None:
        nonlocal is_prepared
        with preparing:
            if not is_prepared:
                create.prepare(store, folder)
                # A lake that is moved whole must not get its dropped runs back from the next ingest.
                if runs is None and where is None and not present.keys():
                    dropped.remember(store, folder, dropped.read(origin))
                is_prepared = True

    def is_twin(other: Record, record: Record) -> bool:
        """A run that this call may overwrite is no twin, and nor is a duplicate that the first lake keeps too."""
        if other.run in chosen.records:
            return False
        is_renamed = (other.ingested_as, _inputs(other)) == (record.ingested_as, _inputs(record))
        return is_renamed or (record.is_timed and record.run not in named and not originals.get(other.key))

    def copy_one(name: str, record: Record) -> Change:
        require_sound(origin, record)
        there, others = present.get(record.key), [each for each in stored[record.hashes[0]] if each.run != name]
        if not there and (twin := next((other for other in others if is_twin(other, record)), None)):
            return Change(name, "unchanged", twin.run_id, twin.tags, f"already stored as {twin.run!r}")
        was_dropped = any(record.is_timed or each.ingested_as == record.ingested_as for each in gone[record.hashes[0]])
        if was_dropped and not (there or replace or name in named):
            return Change(name, "skipped", message="it was dropped there; name it itself, or use --replace")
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
                prepare(folder)
                # A capture that another run holds has no id here, or the two runs would be taken for one.
                columns = {"renamed_from": None, "capture_id": None if others else record.capture_id}
                commit.commit(store, folder, row | columns, there)
        except LakeError:
            if not (winner := records.read(store, record.key)) or winner == there or _inputs(winner) != _inputs(record):
                raise
            return Change(name, "unchanged", winner.run_id, winner.tags, "another writer stored it meanwhile")
        return Change(name, "replaced" if there else "added", row["run_id"], record.tags)

    return change_each(store, os.fspath(from_lake), chosen, copy_one)


def _by_main_hash(runs: list[Record]) -> dict[str, list[Record]]:
    by_hash = defaultdict(list)
    for record in runs:
        by_hash[record.hashes[0]].append(record)
    return by_hash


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
