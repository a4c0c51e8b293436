"""Where things are in a lake, and what they are called."""

import hashlib
import json
import os

from proflake._errors import LakeError

FORMAT_VERSION = 1
MARKER = "_proflake.json"


def name_key(run: str) -> str:
    """A file name for a run's name, which may hold anything."""
    return hashlib.sha256(run.encode(errors="surrogateescape")).hexdigest()[:24]


def new_run_id(run: str) -> str:
    return f"{name_key(run)}-{os.urandom(8).hex()}"


def record_path(run: str) -> str:
    return f"runs/{name_key(run)}.parquet"


def table_path(table: str, run_id: str) -> str:
    return f"{table}/{run_id}.parquet"


def empty_path(table: str) -> str:
    return table_path(table, "0")


def is_lake(path: str) -> bool:
    return os.path.isfile(os.path.join(path, MARKER))


def check_version(lake: str) -> None:
    try:
        with open(os.path.join(lake, MARKER), "rb") as marker:
            version = int(json.load(marker)["format_version"])
    except (FileNotFoundError, NotADirectoryError):
        raise LakeError(f"{lake}: not a lake: it has no {MARKER}") from None
    except (ValueError, KeyError, TypeError):
        raise LakeError(f"{lake}: its {MARKER} is damaged") from None
    if version > FORMAT_VERSION:
        raise LakeError(f"{lake}: has format version {version}; this proflake reads up to {FORMAT_VERSION}. Upgrade it")
