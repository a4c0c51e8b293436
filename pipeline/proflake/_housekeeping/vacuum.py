"""`vacuum`: remove what a lake should not hold, which is the files of crashed writers and the secrets of old runs."""

import os
from datetime import timedelta

from proflake._arguments import Path
from proflake._housekeeping.choose import choose
from proflake._housekeeping.renaming import store_under
from proflake._lake import commit, layout, maintenance, summaries
from proflake._lake.inventory import Inventory
from proflake._lake.records import Record
from proflake._lake.storage import Store, explained


def vacuum(lake: Path, *, older_than: str | timedelta | None = None, dry_run: bool = False) -> list[str]:
    """Delete what crashed writers left, and return the paths. It is safe beside live writers.

    Files younger than `older_than`, such as `"12h"`, are spared: by default none on a disk, where locks show which
    files are in use, and 24 hours on an object store. A run in which an older release stored the password or query of
    a URL is written again without it, and its old files are among the paths.
    """
    deleted = maintenance.delete_abandoned(lake, older_than, dry_run)
    if layout.is_lake(os.fspath(lake)):
        with explained((store := layout.open_store(lake)).url, "vacuum"):
            deleted += _remove_secrets(store, dry_run)
    return sorted(deleted)


def _remove_secrets(store: Store, dry_run: bool) -> list[str]:
    if not Inventory(store).with_secrets():
        return []
    # The summaries copy the records and the runs' names. They go first, since nothing would show that they are left.
    parts = summaries.files(store)
    deleted = [summaries.path(view, part) for part, views in parts.items() for view in views]
    if not dry_run:
        summaries.delete(store, parts)
    for name, record in choose(store, None, None).records.items():
        if record.has_secret:
            deleted += _write_clean(store, record, name, dry_run)
    return deleted


def _write_clean(store: Store, record: Record, name: str, dry_run: bool) -> list[str]:
    """A record is cleaned as it is read, so it only has to be written again. Every row holds the name, though."""
    has_clean_name = layout.name_key(name) == record.key
    if not dry_run and has_clean_name:
        commit.amend(store, record.key, lambda _: {})
    elif not dry_run:
        store_under(store, record, name, {})
    return [record.path, *(file["path"] for file in record.files if not has_clean_name)]
