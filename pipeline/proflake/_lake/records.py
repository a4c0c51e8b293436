"""Runs' records, as writers and maintenance read and write them."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from proflake._lake import layout
from proflake._lake.storage import Blob, Store
from proflake._schema import TABLES

_FEW_TEXTS = 50


@dataclass(frozen=True)
class Record:
    """What is stored under a name. One that cannot be read has only a key and a version."""

    key: str
    version: str
    run: str = ""
    run_id: str = ""
    kind: str = ""
    tags: dict[str, str] = field(default_factory=dict)
    sources: list[dict[str, Any]] = field(default_factory=list)
    files: list[dict[str, Any]] = field(default_factory=list)

    @property
    def damaged(self) -> bool:
        return not self.run_id

    @property
    def path(self) -> str:
        return layout.record_path(self.key)


def write(row: dict[str, Any], path: str) -> None:
    # Uncompressed, for `Records.mentioning`.
    rows = pa.Table.from_pylist([row], TABLES["runs"].arrow())
    pq.write_table(rows, path, compression="none", use_dictionary=False, write_statistics=False, store_schema=False)


def read(store: Store, key: str) -> Record | None:
    path = layout.record_path(key)
    blob = store.read([path]).get(path)
    return _parse(key, blob) if blob else None


def _parse(key: str, blob: Blob) -> Record:
    try:
        file = pq.ParquetFile(pa.BufferReader(blob.data), pre_buffer=False)
        (row,) = file.read(["run", "run_id", "kind", "tags", "sources", "files"], use_threads=False).to_pylist()
        record = Record(key, blob.version, **row | {"tags": dict(row["tags"])})
        if _is_sound(record):
            return record
    except (pa.ArrowException, OSError, ValueError, KeyError, TypeError, AttributeError):
        pass
    return Record(key, blob.version)


def _is_sound(record: Record) -> bool:
    """A record says what to delete, so it must name nothing but its own run's files."""
    return (
        bool(re.fullmatch(layout.RUN_ID, record.run_id) and record.sources)
        and record.key == layout.key_of(record.run_id) == layout.name_key(record.run)
        and all(re.fullmatch(rf"\w+/{record.run_id}\.parquet", file["path"]) for file in record.files)
    )


class Records:
    """All the records of a lake. Fetching one is far quicker than parsing it, so each is parsed only if needed."""

    def __init__(self, store: Store) -> None:
        keys = {f"runs/{name}": name[:24] for name in sorted(store.list("runs")) if layout.RECORD_NAME.fullmatch(name)}
        self._blobs = {keys[path]: blob for path, blob in store.read(keys).items()}
        self._parsed: dict[str, Record] = {}

    def get(self, key: str) -> Record | None:
        return self._parse([key])[0] if key in self._blobs else None

    def all(self) -> list[Record]:
        return self._parse(self._blobs)

    def mentioning(self, texts: Collection[str]) -> list[Record]:
        """At least those that hold one of the texts."""
        if len(texts) > _FEW_TEXTS:
            return self.all()
        needles = [text.encode() for text in texts]
        return self._parse(key for key, blob in self._blobs.items() if any(needle in blob.data for needle in needles))

    def _parse(self, keys: Iterable[str]) -> list[Record]:
        keys = list(keys)
        self._parsed |= {key: _parse(key, self._blobs[key]) for key in keys if key not in self._parsed}
        return [self._parsed[key] for key in keys]
