"""Making a lake, and giving an older one the tables and columns of this version."""

from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from proflake._errors import LakeError
from proflake._lake import layout
from proflake._lake.commit import staged
from proflake._lake.storage import WORK, LostRaceError, Store, explained
from proflake._schema import MARKER, TABLES

# A fresh volume has `lost+found`, and the macOS Finder leaves `.DS_Store`.
_HARMLESS = {WORK, "lost+found", ".DS_Store"}


def check_usable(store: Store) -> None:
    """Refuse a place that is neither a lake nor empty."""
    if layout.has_marker(store):
        return
    with explained(store.url, "make a lake of"):
        others = sorted(store.list("").keys() - _HARMLESS)
    # Another writer may be making the lake. It writes the marker first, so a second look for that settles it.
    if others and not layout.has_marker(store):
        raise LakeError(f"{store.url}: not a lake, and it holds other things, such as {others[0]}: name a new folder")


def prepare(store: Store, folder: Path) -> None:
    """Get the lake ready for a commit. Any number of writers may do so at once, and any may die halfway."""
    if not store.is_disk:
        _check_conditional_writes(store, folder)
    mark(store, folder)
    empty_files = {layout.empty_path(table): _empty_file(table) for table in TABLES}
    present = store.read(empty_files)
    outdated = {
        path: staged(folder, path.replace("/", "."), data)
        for path, data in empty_files.items()
        if path not in present or present[path].data != data
    }
    if outdated:
        store.publish(outdated)


def mark(store: Store, folder: Path) -> None:
    """Make the store a lake of this version's format. An earlier format needs no change but that of the marker."""
    if not (marker := layout.read_marker(store)):
        check_usable(store)
    if not marker or marker.data != layout.MARKER_BYTES:
        with store.lock(layout.name_key(MARKER)), suppress(LostRaceError):
            store.swap(MARKER, staged(folder, MARKER, layout.MARKER_BYTES), marker)


def _check_conditional_writes(store: Store, folder: Path) -> None:
    """Refuse a store that lets a file be created twice, or replaced by a writer that read an older version."""
    probe = f"{WORK}/{layout.new_run_id('')}.probe"
    try:
        store.publish({probe: staged(folder, "probe", b"first")})
        older = store.read([probe])[probe]
        store.publish({probe: staged(folder, "probe", b"second")})
        for wrong in (None, older):
            with suppress(LostRaceError):
                store.swap(probe, str(folder / "probe"), wrong)
                raise LakeError(f"{store.url}: the store ignores conditional writes, so runs could be lost")
    finally:
        with suppress(OSError):
            store.delete([probe])


def _empty_file(table: str) -> bytes:
    buffer = pa.BufferOutputStream()
    pq.ParquetWriter(buffer, TABLES[table].arrow(), store_schema=False).close()
    return bytes(buffer.getvalue())
