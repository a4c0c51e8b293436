"""What a reader needs from a lake: which records there are, and paths that DuckDB can open."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager

from proflake._errors import LakeError
from proflake._lake import layout
from proflake._lake.storage import explained


class LakeReader:
    def __init__(self, lake: str | os.PathLike[str], keys: Collection[str] | None = None) -> None:
        """With `keys`, the lake seems to have only the records that have those."""
        self._keys = keys
        self._store = layout.open_lake(lake)
        self.root = self._store.url.rstrip("/") + "/"
        self.filesystem = self._store.filesystem()

    def duckdb_root(self) -> str:
        """The root, to start a glob with."""
        if os.sep == "/" and "\\" in self.root:
            raise LakeError(f"{self._store.url}: DuckDB's globs cannot spell a backslash; rename the folder")
        return re.sub(r"[*?[]", r"[\g<0>]", self.root)

    def records(self, run: str | None = None) -> dict[str, str]:
        """The key of every record, or of one run's, with a value that changes when the record does."""
        keys = self._keys if run is None else [layout.name_key(run)]
        with explained(self._store, "read"):
            if keys is not None:
                return {key: entry.version for key in keys if (entry := self._store.stat(layout.record_path(key)))}
            entries = self._store.list("runs").items()
        return {name.removesuffix(".parquet"): e.version for name, e in entries if layout.RECORD_NAME.fullmatch(name)}

    @contextmanager
    def record_files(self, keys: Collection[str]) -> Iterator[list[str]]:
        """Local paths of some records. DuckDB would fetch remote ones with several requests each."""
        paths = sorted(map(layout.record_path, keys))
        if self.filesystem is None:
            yield [self.root + path for path in paths]
            return
        import tempfile

        with tempfile.TemporaryDirectory(prefix="proflake-") as folder:
            os.mkdir(os.path.join(folder, "runs"))
            with explained(self._store, "read"):
                blobs = self._store.read(paths)
            for path, blob in blobs.items():
                with open(os.path.join(folder, path), "wb") as copy:
                    copy.write(blob.data)
            yield [os.path.join(folder, path) for path in paths]
