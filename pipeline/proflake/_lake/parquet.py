"""Writing a run's rows as one Parquet file per table, on a second thread while the first decodes."""

import hashlib
import os
from collections import defaultdict, deque
from collections.abc import Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from proflake._flatten.output import conformed
from proflake._lake.layout import table_path
from proflake._read.arrays import ints
from proflake._schema import TABLES

_ROW_GROUP_ROWS = 100_000
_MAX_QUEUED = 4


def _open_writer(where: Any, table: str, schema: pa.Schema) -> pq.ParquetWriter:
    columns = TABLES[table].columns
    deltas = [column.name for column in columns if column.ascending]
    return pq.ParquetWriter(
        where,
        schema,
        compression="zstd",
        compression_level=3,
        use_dictionary=[leaf for field in schema if field.name not in deltas for leaf in _leaves(field)],
        column_encoding=dict.fromkeys(deltas, "DELTA_BINARY_PACKED"),
        write_statistics=["run", "run_id", "node_id", "step", "tree"],
        # Without Arrow's own schema in the file, dictionary-encoded text reads back as plain text.
        store_schema=False,
    )


def _leaves(field: pa.Field) -> list[str]:
    """Parquet's names for the columns that store a field."""
    kind = field.type
    if pa.types.is_map(kind):
        inner = [f"key_value.{leaf}" for part in (kind.key_field, kind.item_field) for leaf in _leaves(part)]
    elif pa.types.is_list(kind):
        inner = [f"list.{leaf}" for leaf in _leaves(kind.value_field.with_name("element"))]
    elif pa.types.is_struct(kind):
        inner = [leaf for part in kind for leaf in _leaves(part)]
    else:
        return [field.name]
    return [f"{field.name}.{leaf}" for leaf in inner]


class ParquetSink:
    """Writes `<folder>/<table>.parquet` for each of `tables` that gets rows."""

    def __init__(self, folder: str, run: str, run_id: str, tables: Collection[str] = TABLES) -> None:
        self._folder, self._run, self._run_id, self._tables = folder, run, run_id, tables
        self._buffers: dict[str, list[pa.Table]] = defaultdict(list)
        self._writers: dict[str, pq.ParquetWriter] = {}
        self._rows: dict[str, int] = defaultdict(int)
        self._thread = ThreadPoolExecutor(1)
        self._queued: deque[Future[None]] = deque()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown(cancel_futures=True)
        for writer in self._writers.values():
            with suppress(OSError):
                writer.close()
            # One that a full disk kept from closing would try again when it is freed, and print a traceback.
            writer.is_open = False

    def path(self, table: str) -> str:
        return os.path.join(self._folder, f"{table}.parquet")

    def add(self, table: str, rows: pa.Table) -> None:
        if len(rows) and table in self._tables:
            self._buffers[table].append(rows)
            self._rows[table] += len(rows)
            if sum(map(len, self._buffers[table])) >= _ROW_GROUP_ROWS:
                self._flush(table)

    def clear(self) -> None:
        self._buffers.clear()
        for file in self.finish():
            os.remove(self.path(file["table_name"]))
        self._writers.clear()
        self._rows.clear()

    def finish(self) -> list[dict[str, Any]]:
        """Complete the files, and describe them as `runs.files` does."""
        for table in list(self._buffers):
            self._flush(table)
        self._wait(0)
        return [self._close(table) for table in self._writers]

    def _flush(self, table: str) -> None:
        parts = [conformed(table, rows, self._run, self._run_id) for rows in self._buffers.pop(table)]
        if table not in self._writers:
            self._writers[table] = _open_writer(self.path(table), table, parts[0].schema)
        writer = self._writers[table]
        rows = pa.concat_tables([_cast(part, writer.schema) for part in parts])
        self._wait(_MAX_QUEUED - 1)
        self._queued.append(self._thread.submit(_write, writer, rows, TABLES[table].sorted_by))

    def _wait(self, until_queued: int) -> None:
        while len(self._queued) > until_queued:
            self._queued.popleft().result()

    def _close(self, table: str) -> dict[str, Any]:
        self._writers[table].close()
        with open(self.path(table), "rb") as file:
            sha256 = hashlib.file_digest(file, "sha256").hexdigest()
            size = file.tell()
        path = table_path(table, self._run_id)
        return {"table_name": table, "path": path, "bytes": size, "rows": self._rows[table], "sha256": sha256}


def _write(writer: pq.ParquetWriter, rows: pa.Table, sorted_by: str | None) -> None:
    """Few calls, each long and free of the GIL: the decoder lets go of it only now and then."""
    rows = rows.unify_dictionaries()
    if sorted_by:
        rows = rows.combine_chunks().take(np.argsort(ints(rows[sorted_by]), kind="stable"))
    writer.write_table(rows, 10 * _ROW_GROUP_ROWS)


def _cast(rows: pa.Table, schema: pa.Schema) -> pa.Table:
    """One batch may have a column dictionary-encoded and the next not."""
    return rows if rows.schema == schema else rows.cast(schema)
