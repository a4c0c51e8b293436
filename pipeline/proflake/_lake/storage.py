"""What a lake needs from the place where it is kept. `disk.py` and `objects.py` provide it."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import NamedTuple, Protocol

from proflake._errors import LakeError

WORK = "_work"
"""The folder for staged files and locks. It is outside the tables' folders, where a glob would find them."""


class Entry(NamedTuple):
    version: str
    """A value that changes whenever the file does."""
    modified: float
    size: int


class Blob(NamedTuple):
    data: bytes
    version: str
    condition: object = None
    """What an object store must be sent to replace only this version."""


class LostRaceError(Exception):
    """`swap` did not find the version that it expected."""


class Store(Protocol):
    """Paths are relative to the lake. A file appears whole or not at all, and every read sees every finished write."""

    url: str
    """The lake's absolute path or URL."""
    is_disk: bool
    """False for an object store. That has no locks, so only a file's age shows that its writer is gone."""

    def list(self, folder: str) -> dict[str, Entry]:
        """Return a folder's files and subfolders by name. A missing folder is empty."""

    def read(self, paths: Iterable[str]) -> dict[str, Blob]:
        """Return the contents of some files, leaving out those that are missing."""

    def publish(self, files: Mapping[str, str]) -> None:
        """Durably move staged local files (the values) to their paths (the keys)."""

    def swap(self, path: str, staged: str | None, expected: Blob | None) -> None:
        """Durably put a staged file in place of the `expected` one, or of none. The caller holds the path's lock.

        With no staged file this removes the expected one, which only a disk can do safely.
        """

    def delete(self, paths: Iterable[str]) -> None:
        """Delete some files. A missing file is no error."""

    def lock(self, name: str, wait: bool = True) -> AbstractContextManager[bool]:
        """Take a lock, which dies with the process, and say whether that worked. Without locks it always works."""


@contextmanager
def explained(url: str, action: str) -> Iterator[None]:
    """Turn a storage failure, such as a full disk, into one line that names the lake."""
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
        raise LakeError(f"cannot {action} {url}: {cause}") from error
