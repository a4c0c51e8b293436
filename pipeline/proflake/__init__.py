"""TensorFlow profiles as Parquet tables, with DuckDB SQL views that equal tfprof.

The names here are the whole public interface. Each is imported on first use, which keeps start-up quick.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from proflake._errors import InputError, LakeError, ProflakeError, QueryError, UsageError
from proflake._version import VERSION as __version__

if TYPE_CHECKING:
    from proflake._api import Lake, open
    from proflake._ingest.batch import ingest
    from proflake._ingest.transient import flatten

_HOMES = {
    "Lake": "_api",
    "flatten": "_ingest.transient",
    "ingest": "_ingest.batch",
    "open": "_api",
}

__all__ = [
    "InputError",
    "Lake",
    "LakeError",
    "ProflakeError",
    "QueryError",
    "UsageError",
    "__version__",
    "flatten",
    "ingest",
    "open",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'proflake' has no attribute {name!r}")
    return getattr(import_module(f"proflake.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
