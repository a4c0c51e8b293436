"""What a lake needs from the place where it is kept. `disk.py` and `s3.py` provide it."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, BinaryIO, NamedTuple, Protocol

from proflake._errors import LakeError

WORK = "_work"
"""The folder for what writers have in hand. It is outside the tables, since readers' globs take every file."""

_URL = re.compile(r"([a-zA-Z][a-zA-Z0-9+.-]+)://")


class Entry(NamedTuple):
    version: str
    """Changes whenever the file does."""
    modified: float
    size: int


class Blob(NamedTuple):
    data: bytes
    version: str
    """What `swap` and `remove` expect."""


class LostRaceError(Exception):
    """The file is not the one that was expected. Nothing was changed, and nothing will be."""


class UnansweredError(OSError):
    """A request got no clear answer: it may have taken effect, or may yet."""


class Store(Protocol):
    """Paths are relative to the lake. A file appears whole or not at all, and every read sees every finished write."""

    url: str
    """The same from any working folder."""
    grace_seconds: float
    """How old a file must be to be taken for abandoned, where no lock can tell."""
    commit_seconds: float
    """How old a file may be when it is committed: well within the grace."""

    def list(self, folder: str) -> dict[str, Entry]:
        """By name, with subfolders. A missing folder is empty."""

    def stat(self, path: str) -> Entry | None: ...

    def read(self, paths: Iterable[str]) -> dict[str, Blob]:
        """Small files, leaving out those that are missing."""

    def open(self, path: str) -> AbstractContextManager[BinaryIO]: ...

    def staging(self, run_id: str) -> AbstractContextManager[str]:
        """A local folder for one attempt's files, which goes when the block ends."""

    def lock(self, name: str, wait: bool = True) -> AbstractContextManager[bool]:
        """Gives whether the lock is held. It dies with the process. A store whose `swap` needs none always says yes."""

    def tidy(self) -> None:
        """If no lake came of it, remove the empty folders that were made for staging."""

    def publish(self, files: Mapping[str, str]) -> None:
        """Move staged files, the values, to their paths. A power cut may undo that until `flush`, but tears no file."""

    def swap(self, path: str, staged: str, expected: str | None) -> None:
        """Under the lock: put a staged file in place of the expected version, or of nothing. Never retried."""

    def remove(self, path: str, expected: str) -> None:
        """Under the lock: delete the expected version of a file. Never retried."""

    def flush(self, folders: Iterable[str]) -> None:
        """Make the changes in some folders durable, along with those in the lake's own."""

    def delete(self, paths: Iterable[str]) -> None:
        """Those that are missing are no error."""

    def check_swaps(self, staging: str) -> None:
        """Refuse a store that would ignore what `swap` expects."""

    def filesystem(self) -> Any:
        """The fsspec file system that DuckDB needs to read the lake, if any."""


def can_keep_lake(path: str) -> bool:
    url = _URL.match(path)
    return not url or url[1] in ("file", "s3")


def open_store(lake: str | os.PathLike[str]) -> Store:
    path = os.fspath(lake)
    if not path or not can_keep_lake(path):
        raise LakeError(f"{path!r}: a lake is a folder or an s3:// URL")
    if path.startswith("s3://"):
        from proflake._lake.s3 import S3Store

        return S3Store(path)
    from proflake._lake.disk import DiskStore

    return DiskStore(os.path.expanduser(path.removeprefix("file://")))


@contextmanager
def explained(store: Store, action: str) -> Iterator[None]:
    """Turn a storage failure, such as a full disk, into one line that names the lake."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        raise LakeError(f"cannot {action} {store.url}: {cause}") from error
