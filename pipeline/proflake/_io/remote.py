"""Lists and reads files behind URLs: through obstore on S3, GCS and Azure, and through fsspec anywhere else.

obstore cannot represent a key with `/./` in it, or with `//`, which TensorFlow writes when `logdir` ends in a slash.
fsspec's driver reads those keys, and no others.
"""

import io
import os
import re
from typing import Any, BinaryIO, NamedTuple, cast

from proflake._io import cloud, pipes

_UNUSUAL_KEY = re.compile(r"//|/\.\.?(/|$)|[\0-\x1f\x7f]")


class FileInfo(NamedTuple):
    """A file or folder, here or behind a URL."""

    path: str
    is_folder: bool
    is_link: bool = False
    is_special: bool = False
    """Whether it is a pipe, a socket or a device."""
    size: int = 0
    modified: float | None = None
    """Seconds since 1970, if the listing gave them."""
    version: str | None = None
    """An object store's ETag, which changes whenever the contents do."""


def file_at(url: str) -> FileInfo:
    """Look up one file, which needs no permission to list its folder."""
    if not _suits_obstore(url):
        filesystem, inner = _filesystem(url)
        return _fsspec_entry(url, filesystem.info(inner))
    store, key = cloud.locate(url, "input")
    with cloud.as_os_errors():
        return _object_entry(url, store.head(key))


def entries(folder: str) -> list[FileInfo]:
    folder = folder.rstrip("/")
    if not _suits_obstore(folder):
        return _fsspec_entries(folder)
    store, key = cloud.locate(folder)
    try:
        with cloud.as_os_errors():
            listing = store.list_with_delimiter(key or None)
    except cloud.UnusualKeyError:
        return _fsspec_entries(folder)
    bucket = folder.removesuffix(key).rstrip("/")
    # Some tools store an empty object for the folder itself.
    files = [_object_entry(f"{bucket}/{item['path']}", item) for item in listing["objects"] if item["path"] != key]
    return files + [FileInfo(f"{bucket}/{prefix}", True) for prefix in listing["common_prefixes"]]


def open_file(file: FileInfo, read_ahead: int) -> BinaryIO:
    if _suits_obstore(file.path):
        return io.BufferedReader(_ObjectReader(file), min(read_ahead, file.size + 1))
    filesystem, inner = _filesystem(file.path)
    opened = filesystem.open(inner, "rb", block_size=read_ahead)
    # A web server states no size for a reply that it encodes or streams, and then the reply can only be read in order.
    return cast(BinaryIO, opened) if file.size else pipes.Spool(opened).open()


def modified(file: FileInfo) -> float:
    if file.modified is not None:
        return file.modified
    filesystem, inner = _filesystem(file.path)
    return float(filesystem.modified(inner).timestamp())


class _ObjectReader(io.RawIOBase):
    """Reads ranges of one version of an object. obstore's own reader would mix two if the object were rewritten."""

    def __init__(self, file: FileInfo) -> None:
        self._store, self._key = cloud.locate(file.path, "input")
        self._size, self._offset = file.size, 0
        self._pinned: dict[str, str] = {}

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._size)[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        if self._offset >= self._size:
            return 0
        with cloud.as_os_errors():
            wanted = (self._offset, self._offset + len(buffer))
            reply = self._store.get(self._key, options={"range": wanted, **self._pinned})
            self._size, version = reply.meta["size"], reply.meta["e_tag"]
            data = memoryview(reply.bytes())
        self._pinned = {"if_match": version} if version else {}
        buffer[: len(data)] = data
        self._offset += len(data)
        return len(data)


def _suits_obstore(url: str) -> bool:
    scheme, _, rest = url.partition("://")
    return scheme in cloud.SCHEMES and not _UNUSUAL_KEY.search(rest)


def _object_entry(url: str, meta: dict[str, Any]) -> FileInfo:
    # Azure quotes an ETag in a reply's headers and not in a listing.
    version = (meta["e_tag"] or "").strip('"') or None
    return FileInfo(url, False, size=meta["size"], modified=meta["last_modified"].timestamp(), version=version)


def _fsspec_entries(folder: str) -> list[FileInfo]:
    filesystem, inner = _filesystem(folder)
    # A folder whose name is empty or dots cannot be listed on an object store, so it joins its children's names.
    is_flat = folder.partition("://")[0] in cloud.SCHEMES
    items = filesystem.find(inner, detail=True).values() if is_flat else filesystem.ls(inner, detail=True)
    found = {}
    for item in items:
        if child := re.match(r"((?:/\.{0,2}(?=/))*/[^/]+)(/?)", item["name"].removeprefix(inner.rstrip("/"))):
            path = folder + child[1]
            found[path, bool(child[2])] = FileInfo(path, True) if child[2] else _fsspec_entry(path, item)
    return list(found.values())


def _fsspec_entry(url: str, info: dict[str, Any]) -> FileInfo:
    # The query of a web address is not stored, and two addresses that differ in it may have equal ETags.
    version = None if "?" in url else str(info.get("ETag") or info.get("etag") or "").strip('"') or None
    return FileInfo(url, info["type"] == "directory", size=info.get("size") or 0, version=version)


def _filesystem(url: str) -> tuple[Any, str]:
    scheme = url.partition("://")[0]
    # The driver must reach the store that obstore does.
    options = {"endpoint_url": cloud.locate(url)[0].config.get("endpoint_url_s3")} if scheme == "s3" else {}
    try:
        from fsspec.core import url_to_fs

        # A cached listing would hide what a job has written since this process last looked.
        filesystem, inner = url_to_fs(url, use_listings_cache=False, **options)
    except ImportError as error:
        what = "a key with `//` or `/./`" if scheme in cloud.SCHEMES else f"{scheme}:// URLs"
        raise OSError(f"to read {what}, install fsspec and its driver ({error})") from None
    return filesystem, inner
