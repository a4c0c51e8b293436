"""The client for object stores, which lakes and inputs share. It is obstore, an optional dependency."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import lru_cache
from typing import Any, Literal

from proflake._io import cloud_accounts
from proflake._io.secrets import without_secrets

SCHEMES = ("s3", "gs", "az")

# A request that gets a 5xx or 429 reply, or loses its connection, is sent again after waits that grow, with jitter.
# It is not signed again, and S3 and Azure accept a signature for 15 minutes. That is time for nine reads that stall.
RETRIES: Any = {
    "max_retries": 8,
    "retry_timeout": timedelta(minutes=14),
    "backoff": {"base": 3, "max_backoff": timedelta(seconds=10)},
}
# A large download may take long, but must keep moving. Plain HTTP is used only if the user's endpoint asks for it.
_CONNECTION = {"timeout": "6h", "read_timeout": "60s", "allow_http": "true"}
# `read_timeout` runs until the reply starts, so for an upload it is a deadline. It shares the link with other uploads.
_UPLOAD_CONNECTION = _CONNECTION | {"read_timeout": "420s"}
PARTS_AT_ONCE = 2
"""How many parts of one file, of 5 MiB each, are uploaded side by side."""

_VARIABLE_PREFIXES = {"s3": "AWS_", "gs": "GOOGLE_", "az": "AZURE_"}
_CONNECTION_OPTION = re.compile(
    r"allow_(http|invalid_certificates)|(connect_|read_|pool_idle_)?timeout|pool_max_idle_per_host|http[12]_only"
    r"|http2_keep_alive_(interval|timeout|while_idle)|proxy_(url|ca_certificate|excludes)|randomize_addresses|user_agent"
)

Purpose = Literal["any", "upload", "input"]


class ArchivedObjectError(OSError):
    """The object is in a storage class from which it must be restored before it can be read."""


class UnusualKeyError(OSError):
    """obstore met a key that it cannot represent, such as one with `//` or `/./`."""


def locate(url: str, purpose: Purpose = "any") -> tuple[Any, str]:
    """Return obstore's client for the URL's bucket, and the key within the bucket."""
    scheme, _, rest = url.partition("://")
    bucket, _, key = rest.partition("/")
    try:
        from fsspec.config import conf

        with as_os_errors():
            return _client(scheme, bucket, purpose, repr((os.getpid(), os.environ, conf))), key
    except ImportError:
        raise OSError(f"{scheme}:// needs an extra: pip install 'proflake[{scheme}]'") from None


@lru_cache(maxsize=48)
def _client(scheme: str, bucket: str, purpose: Purpose, configuration: str) -> Any:
    """A client keeps its connections open, so it is reused until the `configuration` changes."""
    from obstore.store import AzureStore, GCSStore, S3Store

    settings = dict(_account(scheme, bucket, configuration))
    connection: Any = (_UPLOAD_CONNECTION if purpose == "upload" else _CONNECTION) | _connection_variables(scheme)
    if "root_certificate" in settings:
        connection["root_certificate"] = settings.pop("root_certificate")
    if scheme == "gs" and purpose == "input":
        # Google would otherwise unpack an object with `Content-Encoding: gzip`, and ignore the range that is asked for.
        connection["default_headers"] = {"Accept-Encoding": "gzip"}
    store = {"s3": S3Store, "gs": GCSStore, "az": AzureStore}[scheme]
    return store(bucket, client_options=connection, retry_config=RETRIES, **settings)


@lru_cache(maxsize=16)
def _account(scheme: str, bucket: str, configuration: str) -> dict[str, Any]:
    if scheme == "s3":
        return cloud_accounts.s3(bucket)
    return cloud_accounts.google() if scheme == "gs" else cloud_accounts.azure()


def _connection_variables(scheme: str) -> dict[str, str]:
    """obstore drops its own variables for a connection, such as `AWS_PROXY_URL`, once it is given any such option."""
    prefix = _VARIABLE_PREFIXES[scheme]
    given = {name[len(prefix) :].lower(): value for name, value in os.environ.items() if name.startswith(prefix)}
    return {option: value for option, value in given.items() if _CONNECTION_OPTION.fullmatch(option)}


@contextmanager
def as_os_errors() -> Iterator[None]:
    """Raise the client's errors as one-line OSErrors, such as `403 Forbidden: The token has expired`."""
    try:
        yield
    except Exception as error:
        library = type(error).__module__.partition(".")[0]
        is_absent = isinstance(error, FileNotFoundError)
        if library not in ("obstore", "pyo3_object_store", "botocore", "google") and not is_absent:
            raise
        cause = without_secrets(" ".join(str(error).partition("\n\nDebug source")[0].split()))
        # obstore has no types for these two, so they are told by the code in the store's reply.
        if re.search("<Code>(NoSuchBucket|ContainerNotFound)<", cause):
            raise OSError("the bucket does not exist") from error
        if re.search("<Code>(InvalidObjectState|BlobArchived)<", cause):
            raise ArchivedObjectError("archived: restore it on the object store to read it") from error
        if refusal := re.search(r"status code: (\d+[\w ]*)(?:.*?<Message>(.*?)(?: RequestId:|<))?", cause):
            cause = ": ".join(filter(None, refusal.groups()))
        is_unusual = type(error).__name__ == "InvalidPathError"
        raise (FileNotFoundError if is_absent else UnusualKeyError if is_unusual else OSError)(cause) from error
