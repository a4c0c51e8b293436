"""A lake on S3, Google Cloud Storage or Azure. There are no locks, so conditional writes decide every race."""

import posixpath
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import obstore
from obstore.exceptions import AlreadyExistsError, PreconditionError

from proflake._io import cloud
from proflake._lake.storage import Blob, Entry, LostRaceError

_T = TypeVar("_T")
_REQUESTS_AT_ONCE = 10


class ObjectStore:
    is_disk = False

    def __init__(self, url: str) -> None:
        self.url = url
        self._client, self._prefix = cloud.locate(f"{url}/")

    def list(self, folder: str) -> dict[str, Entry]:
        (listing,) = _for_each(partial(obstore.list_with_delimiter, self._client), [self._prefix + folder]).values()
        return {posixpath.basename(path): Entry("", float("inf"), 0) for path in listing["common_prefixes"]} | {
            posixpath.basename(item["path"]): Entry(_version(item), item["last_modified"].timestamp(), item["size"])
            for item in listing["objects"]
            if item["path"] != (self._prefix + folder).rstrip("/")  # some tools store a key for the folder itself
        }

    def read(self, paths: Iterable[str]) -> dict[str, Blob]:
        def get(path: str) -> Blob | None:
            with suppress(FileNotFoundError):
                reply = obstore.get(self._client, self._prefix + path)
                meta: Any = reply.meta
                condition = {name: meta[name] for name in ("e_tag", "version") if meta[name]}
                return Blob(bytes(reply.bytes()), _version(meta), condition)
            return None

        return {path: blob for path, blob in _for_each(get, paths).items() if blob}

    def publish(self, files: Mapping[str, str]) -> None:
        client, _ = cloud.locate(self.url, "upload")

        def put(path: str) -> None:
            obstore.put(client, self._prefix + path, Path(files[path]), max_concurrency=cloud.PARTS_AT_ONCE)

        _for_each(put, files)

    def swap(self, path: str, staged: str | None, expected: Blob | None) -> None:
        def put(path: str) -> None:
            assert staged
            mode: Any = expected.condition if expected else "create"
            try:
                obstore.put(self._client, self._prefix + path, Path(staged), mode=mode)
            except (AlreadyExistsError, PreconditionError):
                raise LostRaceError(path) from None

        _for_each(put, [path])

    def delete(self, paths: Iterable[str]) -> None:
        def delete(path: str) -> None:
            with suppress(FileNotFoundError):
                obstore.delete(self._client, self._prefix + path)

        _for_each(delete, paths)

    def lock(self, name: str, wait: bool = True) -> AbstractContextManager[bool]:
        return nullcontext(True)


def _version(meta: Any) -> str:
    """Azure quotes an ETag in a reply's header, but not in a listing."""
    return str(meta["e_tag"]).strip('"')


def _for_each(request: Callable[[str], _T], paths: Iterable[str]) -> dict[str, _T]:
    """Make a request for each path, on other threads: while obstore waits for a reply, it does not notice Ctrl-C."""
    paths, threads = list(paths), ThreadPoolExecutor(_REQUESTS_AT_ONCE)
    try:
        with cloud.as_os_errors():
            return dict(zip(paths, threads.map(request, paths), strict=True))
    except Exception:
        threads.shutdown()  # the caller may now delete what the other requests are uploading
        raise
    finally:
        threads.shutdown(wait=False)
