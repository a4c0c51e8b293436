"""Publishing a run on a local disk."""

import json
import os
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from proflake._errors import LakeError
from proflake._lake import layout
from proflake._schema import TABLES


def create(lake: str) -> None:
    if layout.is_lake(lake):
        layout.check_version(lake)
        return
    for name, table in TABLES.items():
        os.makedirs(os.path.join(lake, name), exist_ok=True)
        pq.write_table(table.arrow().empty_table(), os.path.join(lake, layout.empty_path(name)), store_schema=False)
    with open(os.path.join(lake, layout.MARKER), "w") as marker:
        json.dump({"format_version": layout.FORMAT_VERSION}, marker)


def commit(lake: str, staging: str, record: dict[str, Any]) -> None:
    create(lake)
    for file in record["files"]:
        os.rename(os.path.join(staging, f"{file['table_name']}.parquet"), os.path.join(lake, file["path"]))
    staged = os.path.join(staging, "runs.parquet")
    pq.write_table(pa.Table.from_pylist([record], TABLES["runs"].arrow()), staged, store_schema=False)
    try:
        os.link(staged, os.path.join(lake, layout.record_path(record["run"])))
    except FileExistsError:
        raise LakeError(f"{lake}: already has a run named {record['run']!r}") from None
