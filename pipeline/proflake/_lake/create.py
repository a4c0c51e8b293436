"""Making a lake, and giving an older one the tables and columns of this version."""

import os
from contextlib import suppress
from typing import BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from proflake._errors import LakeError
from proflake._lake import layout
from proflake._lake.storage import WORK, Blob, LostRaceError, Store, explained
from proflake._schema import MARKER, TABLES

# A fresh volume has the first, and the Finder leaves the second.
_HARMLESS = {WORK, "lost+found", ".DS_Store"}


def check_usable(store: Store) -> None:
    """Refuse a place that is neither a lake nor empty."""
    if layout.has_marker(store):
        return
    with explained(store, "make a lake of"):
        others = sorted(store.list("").keys() - _HARMLESS)
    # The marker comes before all else, so this look settles a race with whoever is making the lake.
    if others and not layout.has_marker(store):
        raise LakeError(f"{store.url}: not a lake, and it holds other things, such as {others[0]}: name a new folder")


def prepare(store: Store, staging: str) -> None:
    """Get the lake ready for a commit. Any number of writers may do so at once, and any may die halfway."""
    store.check_swaps(staging)
    if not layout.has_marker(store):
        check_usable(store)
        staged = _stage(staging, MARKER, layout.marker())
        with store.lock(layout.name_key(MARKER)), suppress(LostRaceError):
            store.swap(MARKER, staged, None)
        store.flush([])
    present = store.read(map(layout.empty_path, TABLES))
    outdated = {}
    for table in TABLES:
        path, empty = layout.empty_path(table), _empty_file(table)
        if _lacks_columns(present.get(path), empty):
            outdated[path] = _stage(staging, f"{table}.0.parquet", empty)
    if outdated:
        store.publish(outdated)


def _stage(staging: str, name: str, data: bytes) -> str:
    with open(path := os.path.join(staging, name), "wb") as file:
        file.write(data)
    return path


def _empty_file(table: str) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.ParquetWriter(buffer, TABLES[table].arrow(), store_schema=False).close()
    return bytes(buffer.getvalue())


def _lacks_columns(present: Blob | None, ours: bytes) -> bool:
    """One that a later version wrote has more columns than ours, and stays."""
    if present is None or present.data == ours:
        return present is None
    return _columns(present.data) < _columns(ours)


def _columns(data: bytes) -> set[str]:
    metadata = footer(pa.BufferReader(data))
    return {column.path for column in metadata.schema} if metadata else set()


def footer(file: BinaryIO) -> pq.FileMetaData | None:
    """None if the file is not Parquet."""
    try:
        return pq.read_metadata(file)
    except (pa.ArrowException, OSError):
        return None
