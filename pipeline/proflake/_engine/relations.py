"""The DuckDB relation that `Lake.sql` returns. It runs its query only when its rows are fetched, which may be late."""

import re
from collections.abc import Callable
from functools import cache, wraps
from typing import Any

import duckdb

from proflake._engine import errors

Relation = duckdb.DuckDBPyRelation

_FETCHES_ROWS = re.compile(r"fetch\w*|to_\w+|write_\w+|df|arrow|pl|show")
_TAKES_SQL = re.compile(r"filter|project|select|aggregate|apply|order|sort|join|query|update")
_HAS_QUERY = re.compile(r"\bFROM\b", re.IGNORECASE)


def guarded(
    relation: Relation, ask_again: Callable[[duckdb.Error], Relation | None], provide: Callable[[str], None]
) -> Relation:
    """Return the relation, changed in three ways. A statement that gives no rows has None in its place.

    A query in the arguments of a method such as `filter` is first given to `provide`, which creates what it names.
    An error in fetching its rows is first given to `ask_again`, which may return another relation to fetch them from.
    Otherwise the error is raised as one that is a QueryError too.
    """
    if relation is not None:
        # A relation has no room for another attribute, so each gets a class of its own.
        members = {"__slots__": (), "_ask_again": staticmethod(ask_again), "_provide": staticmethod(provide)}
        relation.__class__ = type(Relation.__name__, (_guarded_class(),), members)
    return relation


@cache
def _guarded_class() -> type:
    methods = {
        name: _guard(member) if _FETCHES_ROWS.fullmatch(name) else _deriving(member, bool(_TAKES_SQL.fullmatch(name)))
        for name, member in vars(Relation).items()
        if callable(member) and not name.startswith("_")
    }
    return type(Relation.__name__, (Relation,), methods | {"__slots__": ()})


def _deriving(method: Callable[..., Any], takes_sql: bool) -> Callable[..., Any]:
    @wraps(method)
    def derive(relation: Any, *arguments: Any, **keywords: Any) -> Any:
        with errors.also_as_query_errors():
            for argument in (*arguments, *keywords.values()) if takes_sql else ():
                if isinstance(argument, str | duckdb.Expression) and _HAS_QUERY.search(str(argument)):
                    relation._provide(str(argument))
            result = method(relation, *arguments, **keywords)
        return guarded(result, lambda _: None, relation._provide) if type(result) is Relation else result

    return derive


def _guard(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def fetch(relation: Any, *arguments: Any, **keywords: Any) -> Any:
        with errors.also_as_query_errors():
            try:
                return method(relation, *arguments, **keywords)
            except duckdb.Error as error:
                if (fresh := relation._ask_again(error)) is None:
                    raise
            return method(fresh, *arguments, **keywords)

    return fetch
