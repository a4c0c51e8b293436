"""Staging a stored run again from its own files, for `rename` and `copy`. Every row holds the run's name and id."""

import pathlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from proflake._errors import LakeError
from proflake._ingest.parquet import relabel
from proflake._lake import commit, layout, records, verification
from proflake._lake.records import Record
from proflake._lake.storage import LostRaceError, Store


@contextmanager
def staged_again(
    origin: Store, store: Store, record: Record, name: str
) -> Iterator[tuple[pathlib.Path, dict[str, Any]]]:
    """Stage a run's files under a name and a new `run_id`, and give the folder and the row to commit.

    Even a copy gets a new `run_id`, because the commit is safe only if no two attempts ever share a file's name.
    """
    with commit.staging(store, run_id := layout.new_run_id(name)) as folder:
        files = []
        for file in record.files:
            data, problem = verification.read_checked(origin, file)
            if problem:
                if (now := records.read(origin, record.key)) is None or now.run_id != record.run_id:
                    raise LostRaceError(record.path)
                raise LakeError(f"{origin.url}: {file['path']} of the run {record.run!r} is {problem}")
            files.append(relabel(data, file["table_name"], str(folder), name, run_id))
        yield folder, record.row | {"run": name, "run_id": run_id, "files": files}
