"""Every change to which runs a lake has. A run exists exactly while its record does.

Files are published before the record that names them, and deleted only once it is certain that no record does or
will. What is left when that is not certain, `vacuum` removes later.
"""

import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from proflake._errors import LakeError
from proflake._lake import layout, records
from proflake._lake.records import Record
from proflake._lake.storage import LostRaceError, Store, UnansweredError

_DROP_ATTEMPTS = 20


def commit(store: Store, staging: str, row: dict[str, Any], displaced: Record | None) -> None:
    """Publish a staged run in place of `displaced`, or of nothing. LostRaceError if something else is there."""
    key = layout.key_of(row["run_id"])
    files = {file["path"]: os.path.join(staging, f"{file['table_name']}.parquet") for file in row["files"]}
    records.write(row, staged_record := os.path.join(staging, "runs.parquet"))
    with store.lock(key):
        try:
            _publish_in_time(store, files)
        except BaseException:
            _discard(store, files)
            raise
        try:
            store.swap(layout.record_path(key), staged_record, displaced.version if displaced else None)
        except (LostRaceError, OSError) as error:
            current = records.read(store, key)
            if not current or current.run_id != row["run_id"]:
                if not isinstance(error, UnansweredError):
                    _discard(store, files)
                raise
        _settle(store, displaced)


def drop(store: Store, run: str) -> bool:
    """Remove a run, and say whether there was one."""
    key = layout.name_key(run)
    with store.lock(key):
        record = records.read(store, key)
        if record is None:
            return False
        for _ in range(_DROP_ATTEMPTS):
            with suppress(LostRaceError, UnansweredError):
                store.remove(record.path, record.version)
                # Not another look: a run that is there by now came after the drop, and stays.
                _settle(store, record)
                return True
            current = records.read(store, key)
            if not current or current.version != record.version:
                _settle(store, record)
            if not current:
                return True
            record = current
    raise LakeError(f"{store.url}: could not drop {run!r}: its record keeps changing, or the store does not answer")


def _publish_in_time(store: Store, files: dict[str, str]) -> None:
    # Wall time, since the monotonic clock stands still while a machine sleeps.
    started = time.time()
    store.publish(files)
    store.flush(map(os.path.dirname, files))
    if time.time() - started > store.commit_seconds:
        raise LakeError(f"{store.url}: the upload took over an hour, so a vacuum may take its files; try again")


def _settle(store: Store, displaced: Record | None) -> None:
    """If the record's change were lost in a power cut, the old record would be back and need its files."""
    store.flush(["runs"])
    if displaced:
        _discard(store, [file["path"] for file in displaced.files])


def _discard(store: Store, paths: Iterable[str]) -> None:
    with suppress(OSError):
        store.delete(paths)
