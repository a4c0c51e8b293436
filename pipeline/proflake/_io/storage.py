"""Names, lists and opens input files, on a local disk or behind a URL."""

import errno
import os
import posixpath
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from proflake._errors import InputError, MalformedError, ProflakeError
from proflake._io import cloud, remote
from proflake._io.remote import FileInfo as FileInfo
from proflake._io.secrets import without_secrets

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]+://")
_PACKED = re.compile(r"(\.(gz|gzip|zst|zstd|xz|bz2))+$", re.IGNORECASE)
_FORM = re.compile(r"(\.(pb|pbtxt|pbtext|binpb|txtpb|textproto|prototxt|proto|bin|txt|json))+$", re.IGNORECASE)


class AbsentError(InputError):
    """There is no such file or folder."""


class UnreachableError(InputError):
    """A file or folder could not be read, so nobody knows whether it holds a profile."""


def is_url(path: str) -> bool:
    return bool(_URL.match(path))


def as_text(path: str) -> str:
    """The path as it may be stored and printed: without secrets, and with any byte that is not UTF-8 spelt out."""
    return os.fsencode(without_secrets(path)).decode(errors="backslashreplace")


def folder_of(path: str) -> str:
    """The folder that holds a file, for naming and grouping. It has no secrets, so it may not serve for fetching."""
    return os.path.dirname(without_secrets(path)) or os.curdir


def plain_name(path: str) -> str:
    """The file's name in lower case, without an ending such as `.gz`."""
    return _PACKED.sub("", os.path.basename(without_secrets(path))).lower()


def stem(path: str) -> str:
    """The file's name without the endings that only give its form, such as `.pbtxt.gz`."""
    return _FORM.sub("", _PACKED.sub("", os.path.basename(without_secrets(path))))


def short_name(path: str) -> str:
    """The normalised path, made relative to the working folder if it is inside it. This is how runs are named."""
    return as_text(normalised(path).removeprefix(os.path.join(os.getcwd(), "")))


def normalised(path: str) -> str:
    """The absolute path without `.`, `..` and secrets. Links are not resolved."""
    if not is_url(path):
        return os.path.abspath(path)
    scheme, _, rest = without_secrets(path).partition("://")
    return f"{scheme}://{posixpath.normpath(rest)}"


def resolved(path: str) -> str:
    """The path without links and secrets. An object's key stays as it is, since `a//b` and `a/b` are two objects."""
    if not is_url(path):
        return os.path.realpath(path)
    return without_secrets(path).rstrip("/") if path.partition("://")[0] in cloud.SCHEMES else normalised(path)


@contextmanager
def as_input_errors(path: str) -> Iterator[None]:
    """Turn a failure to reach the path into an InputError, whose type says what is known of the file."""
    try:
        yield
    except (ProflakeError, MalformedError):
        raise
    except Exception as error:
        # Each of fsspec's drivers has exceptions of its own.
        if not isinstance(error, OSError) and not is_url(path):
            raise
        cause = without_secrets(getattr(error, "strerror", None) or str(error) or type(error).__name__)
        if isinstance(error, FileNotFoundError) or getattr(error, "errno", None) in (errno.ENOTDIR, errno.ELOOP):
            raise AbsentError(as_text(path), "No such file or directory") from None
        if isinstance(error, cloud.ArchivedObjectError):
            raise InputError(as_text(path), cause) from None
        raise UnreachableError(as_text(path), cause) from None


def entry_at(path: str) -> FileInfo:
    """Find out whether the path is a file or a folder. Raises InputError if it is neither."""
    if not is_url(path):
        with as_input_errors(path):
            return FileInfo(path, stat.S_ISDIR(os.stat(path).st_mode))
    try:
        with as_input_errors(path):
            if path.endswith("/") or path.count("/") < 3:
                raise FileNotFoundError
            file = remote.file_at(path)
    except InputError:
        # A user who may read only the keys below a prefix is refused the prefix itself.
        if entries(path):
            return FileInfo(path, True)
        raise
    # An empty object may stand for a folder.
    return FileInfo(path, True) if not file.size and not file.is_folder and entries(path) else file


def exists(path: str) -> bool:
    try:
        return bool(entry_at(path))
    except UnreachableError:
        raise
    except InputError:
        return False


def entries(folder: str) -> list[FileInfo]:
    """What a folder holds, in order of name. The empty path is the working folder."""
    with as_input_errors(folder):
        if is_url(folder):
            return sorted(remote.entries(folder), key=lambda entry: entry.path)
        with os.scandir(folder or os.curdir) as found:
            return sorted(_local_entry(os.path.join(folder, item.name), item) for item in found)


def open_file(file: FileInfo, read_ahead: int) -> BinaryIO:
    return remote.open_file(file, read_ahead) if is_url(file.path) else open(file.path, "rb")


def modified(file: FileInfo) -> float:
    with as_input_errors(file.path):
        return remote.modified(file) if is_url(file.path) else os.path.getmtime(file.path)


def _local_entry(path: str, item: os.DirEntry[str]) -> FileInfo:
    if not item.is_symlink():
        return FileInfo(path, item.is_dir(), False, not item.is_dir() and not item.is_file())
    is_folder = os.path.isdir(item)
    return FileInfo(path, is_folder, True, os.path.exists(item) and not is_folder and not os.path.isfile(item))
