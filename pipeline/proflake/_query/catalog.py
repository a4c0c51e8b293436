"""The views and macros of `sql/`. Creating each takes milliseconds, so a query gets only those that it uses."""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import NamedTuple

from proflake._schema import TABLES

_STATEMENT = re.compile(r"^(?:CREATE (VIEW|MACRO) (\w+)|COMMENT ON ).*?;$", re.MULTILINE | re.DOTALL)
_COMMENT_OR_STRING = re.compile(r"--[^\n]*|'[^']*'")
# A table or view follows FROM or JOIN, and a macro comes before a bracket. The SQL of `sql/` keeps to that.
_REFERENCE = re.compile(r"\b(?:FROM|JOIN)\s+(\w+)\b(?!\()|\b(\w+\()")


class Definition(NamedTuple):
    name: str
    """A macro's ends in an opening bracket, since a view may have the same name."""
    sql: str


def _sql_files(folder: Traversable) -> Iterator[Traversable]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sql_files(entry)
        elif entry.name.endswith(".sql"):
            yield entry


@cache
def _statements() -> tuple[dict[str, str], list[str]]:
    definitions, comments = {}, []
    for file in _sql_files(files("proflake._sql")):
        for match in _STATEMENT.finditer(file.read_text(encoding="utf-8")):
            kind, name = match.groups()
            if not kind:
                comments.append(match[0])
                continue
            key = name if kind == "VIEW" else f"{name}("
            assert key not in definitions, f"{file.name} defines {name} a second time"
            # Otherwise each view is planned as it is created, and again for each view that builds on it.
            definitions[key] = match[0].replace(f"VIEW {name}", f"VIEW {name} WITH (DEFER_BINDING)", 1)
    return definitions, comments


def names() -> list[str]:
    """Of all tables, views and macros."""
    return [*TABLES, *_statements()[0]]


def mentioned_in(query: str) -> list[str]:
    """The names that a user's query might mean. It errs on the side of too many."""
    words = {word.lower() + bracket for word, bracket in re.findall(r'(\w+)"?\s*(\(?)', query)}
    return [name for name in names() if name in words]


def needed(wanted: Iterable[str]) -> list[Definition]:
    """The named definitions and all that they use, each after what it uses. A table comes without SQL."""
    definitions, ordered = _statements()[0], {}

    def visit(name: str) -> None:
        if name in ordered or (name not in definitions and name not in TABLES):
            return
        sql = definitions.get(name, "")
        for used in _uses(sql):
            if used != name:
                visit(used)
        ordered[name] = Definition(name, sql)

    for name in wanted:
        visit(name)
    return list(ordered.values())


@cache
def _uses(sql: str) -> list[str]:
    return [table or macro for table, macro in _REFERENCE.findall(_COMMENT_OR_STRING.sub("", sql))]


def comments(runs_is_table: bool) -> list[str]:
    """COMMENT statements for everything public. `run` and `run_id` mean the same in every view."""
    statements = []
    for name, table in TABLES.items():
        kind = "TABLE" if name == "runs" and runs_is_table else "VIEW"
        statements.append(f"COMMENT ON {kind} {name} IS {literal(table.doc)};")
        statements += [
            f'COMMENT ON COLUMN {name}."{column.name}" IS {literal(column.doc)};' for column in table.columns
        ]
    definitions, written = _statements()
    for name, sql in definitions.items():
        if sql.startswith("CREATE VIEW") and not name.startswith("_"):
            for column in TABLES["runs"].columns[:2]:
                statements.append(f"COMMENT ON COLUMN {name}.{column.name} IS {literal(column.doc)};")
    return statements + written


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
