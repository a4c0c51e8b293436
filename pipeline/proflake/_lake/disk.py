"""A lake on a POSIX file system. Writers take turns by `flock`, publish by `rename`, and call `fsync` to last."""

import errno
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from proflake._errors import LakeError
from proflake._lake.storage import WORK, Blob, Entry, LostRaceError, explained
from proflake._schema import MARKER

if TYPE_CHECKING:
    from concurrent.futures import ThreadPoolExecutor


class DiskStore:
    is_disk = True

    def __init__(self, folder: str) -> None:
        self.url = os.path.realpath(folder)
        # These are made along with the first lock, and removed again if no lake comes of it.
        self._new_folders = [str(path) for path in (Path(self.url), *Path(self.url).parents) if not path.exists()]

    @cached_property
    def _threads(self) -> "ThreadPoolExecutor":
        from concurrent.futures import ThreadPoolExecutor  # a reader is spared this import

        return ThreadPoolExecutor(8)

    def _at(self, path: str) -> str:
        return os.path.join(self.url, path)

    def list(self, folder: str) -> dict[str, Entry]:
        entries = {}
        with suppress(FileNotFoundError):
            for name in os.listdir(self._at(folder)):
                with suppress(FileNotFoundError):
                    status = os.stat(os.path.join(self.url, folder, name))
                    entries[name] = Entry(_version(status), status.st_mtime, status.st_size)
        return entries

    def read(self, paths: Iterable[str]) -> dict[str, Blob]:
        blobs = {}
        for path in paths:
            with suppress(FileNotFoundError, NotADirectoryError), open(self._at(path), "rb") as file:
                blobs[path] = Blob(file.read(), _version(os.fstat(file.fileno())))
        return blobs

    def publish(self, files: Mapping[str, str]) -> None:
        self._fsync_all(files.values())
        for path, staged in files.items():
            if not os.path.isdir(folder := os.path.dirname(self._at(path))):
                os.makedirs(folder, exist_ok=True)
            os.rename(staged, self._at(path))
        # The folders above the tables are synced too: the writer that made them may have died before it did so.
        above = {os.path.dirname(folder) for folder in [self.url, *self._new_folders]}
        tables = {os.path.dirname(self._at(path)) for path in files}
        self._fsync_all([*tables, self.url, *(folder for folder in above if os.access(folder, os.R_OK))])

    def _fsync_all(self, paths: Iterable[str]) -> None:
        """Sync on several threads, so that the calls can share one commit of the file system's journal."""
        syncs = [self._threads.submit(_fsync, path) for path in paths]
        if errors := [error for sync in syncs if (error := sync.exception())]:
            raise errors[0]

    def swap(self, path: str, staged: str | None, expected: Blob | None) -> None:
        if self.read([path]).get(path) != expected:
            raise LostRaceError(path)
        try:
            if staged is None:
                os.remove(self._at(path))
            else:
                _fsync(staged)
                (os.rename if expected else _create)(staged, self._at(path))
        finally:
            # Over NFS, a call can fail and still take effect. If this sync fails, the caller must delete nothing.
            with explained(self.url, "write to"):
                _fsync(os.path.dirname(self._at(path)))

    def delete(self, paths: Iterable[str]) -> None:
        for path in map(self._at, paths):
            with suppress(FileNotFoundError):
                (os.rmdir if os.path.isdir(path) else os.remove)(path)

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[bool]:
        file = None
        try:
            file = _take_lock(path := self._at(f"{WORK}/{name}.lock"), wait)
            yield file is not None
        finally:
            if file:
                with file, suppress(OSError):
                    os.remove(path)
            # A lake keeps its work folder, because `drop` could not make one on a full disk.
            if not os.path.exists(self._at(MARKER)):
                with suppress(OSError):
                    self.delete(filter(os.path.isdir, [self._at(WORK), *self._new_folders]))


def _version(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"


def _create(staged: str, path: str) -> None:
    """Unlike `rename`, `link` refuses to overwrite, even for a writer that our locks do not reach."""
    try:
        os.link(staged, path)
    except FileExistsError:
        raise LostRaceError(path) from None
    except OSError as error:
        if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
            raise
        os.rename(staged, path)  # the file system has no hard links


def _take_lock(path: str, wait: bool) -> BinaryIO | None:
    """A holder deletes its lock file when it is done, so a lock counts only if its file is still in place."""
    import fcntl  # Windows has no fcntl, and can still read a lake.

    while True:
        file = _open_lock_file(path)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                    file.truncate(1)  # tells `vacuum` that the lock has been taken, and needs no free space
                    return file
        except BaseException as error:
            file.close()
            if isinstance(error, BlockingIOError):
                return None
            if isinstance(error, OSError) and error.errno in (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP):
                lake = Path(path).parents[1]
                raise LakeError(f"{lake}: writing needs `flock`: mount the file system with locking on") from None
            raise
        file.close()


def _open_lock_file(path: str) -> BinaryIO:
    """This retries, because another writer may remove the empty folder just after we have made it."""
    for _ in range(100):
        with suppress(FileNotFoundError):
            with suppress(FileExistsError):
                os.makedirs(os.path.dirname(path))
            return open(path, "ab")
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def _fsync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno != errno.EINVAL:  # some file systems cannot sync a folder
            raise
    finally:
        os.close(descriptor)
