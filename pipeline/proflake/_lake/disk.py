"""A lake on a POSIX file system: `flock` for turns, `link` and `rename` to publish, `fsync` to last."""

import errno
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import BinaryIO

from proflake._errors import LakeError
from proflake._lake.storage import WORK, Blob, Entry, LostRaceError
from proflake._schema import MARKER

_MISSING = (FileNotFoundError, NotADirectoryError)
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)
_SYNCS_AT_ONCE = 8


class DiskStore:
    grace_seconds = 0.0
    commit_seconds = float("inf")

    def __init__(self, folder: str) -> None:
        self.url = os.path.realpath(folder)
        # A lake's folder is made along with its first staging folder, and goes again if nothing lands.
        self._made = list(_missing_folders(self.url))

    def _at(self, path: str) -> str:
        return os.path.join(self.url, path)

    def list(self, folder: str) -> dict[str, Entry]:
        try:
            names = os.listdir(self._at(folder))
        except FileNotFoundError:
            return {}
        return {name: entry for name in names if (entry := self.stat(os.path.join(folder, name)))}

    def stat(self, path: str) -> Entry | None:
        try:
            status = os.stat(self._at(path))
        except _MISSING:
            return None
        return Entry(_version(status), status.st_mtime, status.st_size)

    def read(self, paths: Iterable[str]) -> dict[str, Blob]:
        blobs = {}
        for path in paths:
            with suppress(*_MISSING), self.open(path) as file:
                blobs[path] = Blob(file.read(), _version(os.fstat(file.fileno())))
        return blobs

    def open(self, path: str) -> BinaryIO:
        return open(self._at(path), "rb")

    @contextmanager
    def staging(self, run_id: str) -> Iterator[str]:
        folder = self._at(f"{WORK}/{run_id}")
        with self.lock(run_id):
            try:
                os.mkdir(folder)
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def lock(self, name: str, wait: bool = True) -> Iterator[bool]:
        path = self._at(f"{WORK}/{name}.lock")
        try:
            file = _locked(path, wait)
            if file is None:
                yield False
                return
            with file:
                try:
                    yield True
                finally:
                    with suppress(OSError):
                        os.remove(path)
        finally:
            self.tidy()

    def tidy(self) -> None:
        # A lake keeps its work folder: on a full disk, `drop` could not make one.
        if self.stat(MARKER):
            return
        with suppress(OSError):
            for folder in [self._at(WORK), *self._made]:
                with suppress(FileNotFoundError):
                    os.rmdir(folder)

    def publish(self, files: Mapping[str, str]) -> None:
        _fsync_all(files.values())
        for path, staged in files.items():
            if not os.path.isdir(folder := os.path.dirname(self._at(path))):
                os.makedirs(folder, exist_ok=True)
            os.rename(staged, self._at(path))

    def swap(self, path: str, staged: str, expected: str | None) -> None:
        _fsync(staged)
        self._expect(path, expected)
        if expected is None:
            # Unlike `rename`, `link` refuses to overwrite, even for a writer that our locks do not reach.
            try:
                os.link(staged, self._at(path))
                return
            except FileExistsError:
                raise LostRaceError(path) from None
            except OSError as error:
                if error.errno not in (errno.EPERM, errno.ENOTSUP, errno.ENOSYS):
                    raise
        os.rename(staged, self._at(path))

    def remove(self, path: str, expected: str) -> None:
        self._expect(path, expected)
        os.remove(self._at(path))

    def _expect(self, path: str, expected: str | None) -> None:
        entry = self.stat(path)
        if (entry.version if entry else None) != expected:
            raise LostRaceError(path)

    def flush(self, folders: Iterable[str]) -> None:
        # Also the folders above: whoever made them may not have lived to do this.
        above = {os.path.dirname(folder) for folder in [self.url, *self._made]}
        _fsync_all([*map(self._at, folders), self.url, *(folder for folder in above if os.access(folder, os.R_OK))])

    def delete(self, paths: Iterable[str]) -> None:
        for path in paths:
            with suppress(FileNotFoundError):
                (os.rmdir if os.path.isdir(self._at(path)) else os.remove)(self._at(path))

    def check_swaps(self, staging: str) -> None:
        pass

    def filesystem(self) -> None:
        return None


def _version(status: os.stat_result) -> str:
    return f"{status.st_ino}-{status.st_mtime_ns}-{status.st_size}"


def _missing_folders(folder: str) -> Iterator[str]:
    while not os.path.lexists(folder):
        yield folder
        folder = os.path.dirname(folder)


def _locked(path: str, wait: bool) -> BinaryIO | None:
    """Holders delete their lock file, so a lock counts only while its file is in place."""
    import fcntl  # Windows has none, and can still read a lake.

    while True:
        file = _create(path)
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            with suppress(FileNotFoundError):
                if os.path.samestat(os.fstat(file.fileno()), os.stat(path)):
                    file.truncate(1)  # tells `vacuum` that it has been taken, and needs no free space
                    return file
        except BlockingIOError:
            file.close()
            return None
        except BaseException as error:
            file.close()
            if isinstance(error, OSError) and error.errno in _NO_LOCKS:
                lake = os.path.dirname(os.path.dirname(path))
                raise LakeError(f"{lake}: writing needs `flock`: mount the file system with locking on") from None
            raise
        file.close()


def _create(path: str) -> BinaryIO:
    """Another writer may tidy the folder away between the two steps."""
    for _ in range(100):
        with suppress(FileNotFoundError):
            with suppress(FileExistsError):
                os.makedirs(os.path.dirname(path))
            return open(path, "ab")
    raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)


def _fsync_all(paths: Iterable[str]) -> None:
    """At once, so that they can share a commit of the file system's journal."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_SYNCS_AT_ONCE) as threads:
        list(threads.map(_fsync, paths))


def _fsync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        # Some file systems cannot sync a folder.
        if error.errno != errno.EINVAL:
            raise
    finally:
        os.close(descriptor)
