"""Where things are in a lake, and what they are called."""

import hashlib
import json
import os
import re

from proflake._errors import LakeError
from proflake._lake.storage import Store, can_keep_lake, explained, open_store
from proflake._schema import MARKER

FORMAT_VERSION = 1

RUN_ID = "[0-9a-f]{24}-[0-9a-f]{16}"
# Only files with such names are ever read as records, or deleted.
RECORD_NAME = re.compile(r"[0-9a-f]{24}\.parquet")
DATA_NAME = re.compile(rf"({RUN_ID})\.parquet")


def name_key(run: str) -> str:
    """A file name for a run's name, which may hold anything."""
    return hashlib.sha256(run.encode(errors="surrogateescape")).hexdigest()[:24]


def new_run_id(run: str) -> str:
    return f"{name_key(run)}-{os.urandom(8).hex()}"


def key_of(run_id: str) -> str:
    return run_id.partition("-")[0]


def record_path(key: str) -> str:
    return f"runs/{key}.parquet"


def table_path(table: str, run_id: str) -> str:
    return f"{table}/{run_id}.parquet"


def empty_path(table: str) -> str:
    return table_path(table, "0")


def marker() -> bytes:
    return json.dumps({"format_version": FORMAT_VERSION}).encode() + b"\n"


def is_lake(path: str) -> bool:
    if not path or not can_keep_lake(path):
        return False
    store = open_store(path)
    with explained(store, "read"):
        return store.stat(MARKER) is not None


def open_lake(lake: str | os.PathLike[str]) -> Store:
    """The store of a lake that exists, in a format that this version knows."""
    store = open_store(lake)
    if not has_marker(store):
        raise LakeError(f"{os.fspath(lake)}: not a lake: it has no {MARKER}")
    return store


def has_marker(store: Store) -> bool:
    """Refuses a marker that is damaged, or of a newer format."""
    with explained(store, "read"):
        blob = store.read([MARKER]).get(MARKER)
    if blob is None:
        return False
    try:
        version = int(json.loads(blob.data)["format_version"])
    except (ValueError, KeyError, TypeError):
        raise LakeError(f"{store.url}: its {MARKER} is damaged") from None
    if version > FORMAT_VERSION:
        raise LakeError(
            f"{store.url}: has format version {version}; this proflake reads up to {FORMAT_VERSION}. Upgrade it"
        )
    return True
