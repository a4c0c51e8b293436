"""Running a user's statements: giving them what they name, and refusing those that would write to the lake."""

import re
from collections.abc import Callable, Collection
from typing import TypeVar

import duckdb

from proflake._engine import catalog
from proflake._engine.database import Database
from proflake._engine.narrowing import Narrowing, Parameters

_T = TypeVar("_T")

_STRING_OR_COMMENT = re.compile(r"""("[^"]*")|'[^']*'|--[^\n]*|/\*.*?\*/""", re.DOTALL)
_LISTS_NAMES = re.compile(r"\b(show\b|describe\W*$|describe\s+tables|pragma\w*|sqlite_\w+)", re.IGNORECASE)
_READS_CATALOG = re.compile(r"\b(information_schema|duckdb_\w+|pg_\w+)\b", re.IGNORECASE)
_NAME = r'(?:"?(?:memory|temp|main)"?\.)*"?(?P<name>\w+)\b"?(?!\.)'
_CREATES_OR_DROPS = re.compile(
    rf"(?:^|;)\s*(?P<verb>CREATE|DROP)\s+(?:OR\s+REPLACE\s+)?(?:TEMP\w*\s+)?(?P<kind>TABLE|VIEW|MACRO|FUNCTION)\s+"
    rf"(?:TABLE\s+)?(?:IF\s+(?:NOT\s+)?EXISTS\s+)?{_NAME}",
    re.IGNORECASE,
)
_WRITES = re.compile(
    r"(?:^|;|\))\s*(?:DELETE\s+FROM|UPDATE|INSERT\s+(?:OR\s+\w+\s+)?INTO|MERGE\s+INTO|TRUNCATE(?:\s+TABLE)?"
    rf"|(?:ALTER|DROP)\s+(?:TABLE|VIEW)(?:\s+IF\s+EXISTS)?|COPY(?=\s+\S+\s+FROM\b))\s+{_NAME}",
    re.IGNORECASE,
)
_TRANSACTION = re.compile(r"(?:^|;)\s*(?:(BEGIN|START)|COMMIT|END|ROLLBACK|ABORT)\b", re.IGNORECASE)
_AROUND_SELECT = re.compile(
    r"(\s*COPY\s*\()(.*)(\)\s*TO\s.*)"
    r"|(\s*(?:EXPLAIN(?:\s+ANALYZE)?|CREATE\s[\w\s\".]*?TABLE\s[\w\s\".]*?\sAS|INSERT\s+INTO\s+\S+)\s)(.*)()"
    r"|(\s*(?:CREATE|DROP)\s.*)()()|()(.*)()",
    re.IGNORECASE | re.DOTALL,
)


def run(database: Database, query: str, parameters: Parameters, execute: Callable[[str], _T]) -> _T:
    """Create what a user's query names, and `execute` it, narrowed to the runs that can matter."""
    code = _STRING_OR_COMMENT.sub(lambda match: match[1] or " ", query)
    database.find_users_names()
    created = names_after(code, (), drops=False)
    own_names = database.users_names | created
    for write in _WRITES.finditer(code):
        if (name := write["name"].lower()) in catalog.names() and name not in own_names:
            raise duckdb.InvalidInputException(
                f"SQL cannot change `{name}`: a lake is changed by `proflake ingest`, `tag`, `rename` and `drop`"
            )
    if _LISTS_NAMES.search(code) or _READS_CATALOG.search(code):
        database.create_everything(with_comments=bool(_READS_CATALOG.search(code)))
    database.give_way(created)
    try:
        result = _narrowed(database, query, parameters, execute)
    finally:
        database.was_lent = True
        for statement in _TRANSACTION.finditer(code):
            database.note_transaction(is_open=bool(statement[1]))
    database.users_names = names_after(code, database.users_names)
    return result


def _narrowed(database: Database, query: str, parameters: Parameters, execute: Callable[[str], _T]) -> _T:
    before, select, after = around_select(query)
    narrowing = Narrowing(database, parameters)
    # Narrowing tries queries that may fail, and takes a function that it does not know for one of DuckDB's own.
    can_narrow = not (database.in_transaction or database.uses_another_schema)
    if not (can_narrow and catalog.mentioned_in(select) and narrowing.read(select)):
        return _as_written(database, query, execute)
    database.create(narrowing.others.union(catalog.mentioned_in(after)))
    text = select.encode()
    for use in sorted(narrowing.uses, key=lambda use: -use.start):
        clause = database.with_clause([use.name], database.records.runs(use.runs))
        alias = "" if use.has_alias else f' "{use.name.removesuffix("(")}"'
        replacement = b"(%sFROM %s)%s" % (clause.encode(), text[use.start : use.end], alias.encode())
        text = text[: use.start] + replacement + text[use.end :]
    try:
        return execute(before + text.decode() + after)
    except (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException) as error:
        # The query is tried again as it was written, so that DuckDB's message quotes the user's own text.
        if not narrowing.uses and not isinstance(error, duckdb.CatalogException):
            raise
    return _as_written(database, query, execute)


def _as_written(database: Database, query: str, execute: Callable[[str], _T]) -> _T:
    names = catalog.mentioned_in(_CREATES_OR_DROPS.sub(" ", query))
    # A transaction that has failed would refuse to bring the views up to date, and so could never be ended.
    if names or not _TRANSACTION.match(_STRING_OR_COMMENT.sub(" ", query)):
        database.create(names)
    try:
        return execute(query)
    except duckdb.CatalogException:
        if database.has_everything or database.in_transaction or len(database.connection.extract_statements(query)) > 1:
            raise
    # The query names something unknown. With everything created, DuckDB's error can suggest the right name.
    database.create_everything()
    return execute(query)


def around_select(statement: str) -> tuple[str, str, str]:
    """Split a statement such as `COPY (SELECT ...) TO 'a.csv'` into what is before its SELECT, that, and the rest."""
    match = _AROUND_SELECT.fullmatch(statement)
    assert match
    before, select, after = (part for part in match.groups() if part is not None)
    return before, select, after


def names_after(statements: str, names: Collection[str], drops: bool = True) -> set[str]:
    """Return `names` with what the statements create, and without what they drop."""
    after = set(names)
    for match in _CREATES_OR_DROPS.finditer(statements):
        name = match["name"].lower() + "(" * (match["kind"].upper() in ("MACRO", "FUNCTION"))
        if match["verb"].upper() == "CREATE":
            after.add(name)
        elif drops:
            after.discard(name)
    return after
