"""`rename`."""

import os
from typing import Any

from proflake._arguments import Path
from proflake._errors import LakeError, UsageError
from proflake._housekeeping.changes import Change, change_each, require_sound
from proflake._housekeeping.choose import Chosen, choose
from proflake._housekeeping.restaging import staged_again
from proflake._io.storage import as_text
from proflake._lake import commit, create, layout
from proflake._lake.inventory import Inventory
from proflake._lake.records import Record
from proflake._lake.storage import LostRaceError, Store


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
    # The name that is shown of a run with an old secret is not the one that it is stored under.
    if not source and inventory.with_secrets():
        source = choose(store, None, None).records.get(old)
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
    try:
        with staged_again(store, store, record, name) as (folder, row):
            create.prepare(store, folder)
            commit.succeed(store, folder, row | columns, record, is_rename=True)
    except LostRaceError:
        raise LakeError(f"another writer changed the run {record.run!r} meanwhile; try again") from None
    return str(row["run_id"])
