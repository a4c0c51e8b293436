"""What a reader needs from a lake: which records there are, and paths that DuckDB can open."""

import os
import re

from proflake._lake import layout


class LakeReader:
    def __init__(self, lake: str) -> None:
        layout.check_version(lake)
        self._root = os.path.abspath(lake)

    def duckdb_root(self) -> str:
        """What to put before a path in the lake. DuckDB takes every path for a glob, so this is escaped."""
        return re.sub(r"[*?[]", r"[\g<0>]", self._root) + "/"

    def records(self, run: str | None = None) -> dict[str, object]:
        """The path of every record, or of one run's, with a value that changes when the record does."""
        if run is None:
            names = sorted(set(os.listdir(os.path.join(self._root, "runs"))) - {"0.parquet"})
            paths = [f"runs/{name}" for name in names if name.endswith(".parquet")]
        else:
            paths = [layout.record_path(run)]
        found: dict[str, object] = {}
        for path in paths:
            try:
                status = os.stat(os.path.join(self._root, path))
            except FileNotFoundError:
                continue
            found[path] = (status.st_ino, status.st_mtime_ns, status.st_size)
        return found
