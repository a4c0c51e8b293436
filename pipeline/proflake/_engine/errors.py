"""Turning DuckDB's errors into proflake's."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import duckdb

from proflake._errors import LakeError, QueryError


@contextmanager
def also_as_query_errors() -> Iterator[None]:
    """Raise each of DuckDB's errors as one that can be caught as a QueryError too."""
    try:
        yield
    except duckdb.Error as error:
        if isinstance(error, QueryError):
            raise
        raise _query_error(type(error), *error.args) from None


@contextmanager
def unless_it_fails(on_failure: Callable[[duckdb.Error], object] = lambda _: None) -> Iterator[None]:
    """Pass any error of DuckDB's in the block to `on_failure`, except an interrupt, which must still stop the query."""
    try:
        yield
    except duckdb.InterruptException:
        raise
    except duckdb.Error as error:
        on_failure(error)


def _query_error(kind: Any, *arguments: object) -> Exception:
    """An error that can be caught as a QueryError, and as DuckDB's own `kind`."""
    return _both_kinds(kind)(*arguments)


@cache
def _both_kinds(kind: type[Exception]) -> type[Exception]:
    # The class has no name to be imported by, so pickle is told how to make it again.
    methods = {"__reduce__": lambda error: (_query_error, (kind, *error.args)), "__module__": "proflake"}
    return type("QueryError", (QueryError, kind), methods)


@contextmanager
def as_proflake_errors() -> Iterator[None]:
    """Raise DuckDB's errors as ours alone, keeping its hints."""
    try:
        yield
    except duckdb.IOException as error:
        raise LakeError(_with_hint(error)) from None
    except duckdb.Error as error:
        raise QueryError(_with_hint(error).removeprefix("Invalid Input Error: ")) from None
    except RuntimeError as error:
        # Where DuckDB notices Ctrl-C by itself, it raises this in place of Python's exception.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


def _with_hint(error: duckdb.Error) -> str:
    names_our_file = re.search(r"-[0-9a-f]{16}\.parquet", str(error))
    return str(error) + " (`proflake verify` names the damaged runs)" * bool(names_our_file)
