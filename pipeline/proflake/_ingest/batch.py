"""`ingest`: many inputs into a lake."""

import os
from collections.abc import Iterable, Mapping

from proflake._errors import InputError
from proflake._ingest.one_run import ingest_run
from proflake._read.discover import discover
from proflake._read.plan import InputOptions, Path, path_list


def ingest(
    lake: Path,
    paths: Path | Iterable[Path],
    *,
    run: str | None = None,
    tags: Mapping[str, str] | None = None,
    op_log: Path | None = None,
    checkpoint_path: Path | None = None,
    kind: str | None = None,
) -> None:
    found = discover(path_list(paths), InputOptions.of(op_log, checkpoint_path, kind), run, tags)
    for plan in found.plans:
        ingest_run(os.fspath(lake), plan)
    if found.failed:
        raise InputError(*found.failed[0])
