"""The files of `sql/`: what each defines, and which definitions a name depends on.

A file declares facts about itself in comment lines:

    -- Compares runs: host_lags             its views whose rows for one run depend on the other hosts of its capture
    -- Summarized: steps                    views whose rows `proflake summarize` stores

A view that has no rows without a certain table may have a sibling named `<view>_when_no_<table>`, which gives only its
columns. Where no run has rows in that table the sibling takes its place, which saves planning all that it builds on.
"""

import hashlib
import re
from collections.abc import Collection, Iterable
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

from proflake._schema import TABLES, op_table

FOLDER = Path(str(files("proflake._sql")))

_DECLARATION = re.compile(r"\n-- (Compares runs|Summarized): (.*)")
_STATEMENT = re.compile(r"^(?:CREATE (VIEW|MACRO) (\w+)|COMMENT ON )(?:[^;]+|;(?!$))*+;", re.MULTILINE)
_STRING_OR_LINE_END = re.compile(r"('[^']*')|(?:(?:--[^\n]*)?\n *)+")
_READ_OR_CALLED = re.compile(r"'[^']*'|(?<!DISTINCT )\b(?:FROM|JOIN) (\w+)\b(?![(.])|\b(\w+\()")
_CTE = re.compile(r"(\w+) AS (?:(?:NOT )?MATERIALIZED )?\( ?(?:SELECT|FROM|WITH)")


class SqlFile(NamedTuple):
    compares_runs: list[str]
    summarized: list[str]
    definitions: dict[str, str]
    """Each CREATE statement by name. A macro's name ends in `(`, since a view may have the same name."""
    comments: list[str]


@cache
def sql_files() -> dict[str, SqlFile]:
    """Every file, by its path within `sql/`. The macros that look names up in the table of ops count as one."""
    texts = {path.relative_to(FOLDER).as_posix(): path.read_text("utf-8") for path in sorted(FOLDER.rglob("*.sql"))}
    return {path: _read(text) for path, text in (texts | {"macros/op_table.sql": op_table.sql()}).items()}


def _read(text: str) -> SqlFile:
    declared: dict[str, list[str]] = {"Compares runs": [], "Summarized": []}
    for label, names in _DECLARATION.findall(f"\n{text}"):
        declared[label] += names.split(", ")
    file = SqlFile(declared["Compares runs"], declared["Summarized"], {}, [])
    for statement in _STATEMENT.finditer(text):
        kind, name = statement.groups()
        if kind:
            file.definitions[name if kind == "VIEW" else f"{name}("] = statement[0]
        else:
            file.comments.append(statement[0])
    return file


@cache
def _paths() -> dict[str, str]:
    return {name: path for path, file in sql_files().items() for name in file.definitions}


@cache
def names() -> list[str]:
    """Every table, view and macro, each after those that it may use."""
    return needed([*TABLES, *_paths()])


def is_macro(name: str) -> bool:
    return name.endswith("(")


def definition(name: str) -> str:
    """The CREATE statement of a view or macro, as its file has it."""
    return sql_files()[_paths()[name]].definitions[name]


@cache
def one_line(name: str) -> str:
    """The same statement without comments or line breaks."""
    return _STRING_OR_LINE_END.sub(lambda match: match[1] or " ", definition(name))


def view_query(name: str) -> str:
    return one_line(name).removeprefix(f"CREATE VIEW {name} AS ").removesuffix(";")


def parameters(macro: str) -> list[str]:
    """The names of a macro's parameters, in order."""
    signature = one_line(macro).partition(") AS ")[0]
    return re.findall(r'[(,] *"?(\w+)"?(?= :=|,| *$)', signature)


@cache
def uses(name: str) -> list[str]:
    """The names that a definition reads, after FROM or JOIN, or calls. Its own CTEs hide views of the same name."""
    if name in TABLES:
        return []
    text = one_line(name)
    words = {view or macro for view, macro in _READ_OR_CALLED.findall(text)} - {name, *_CTE.findall(text)}
    return sorted(word for word in words if word in TABLES or word in _paths())


def needed(wanted: Iterable[str], provided: Collection[str] = ()) -> list[str]:
    """The wanted names and all that they use, each after what it uses. What `provided` names use is left out."""
    ordered: dict[str, None] = {}

    def visit(name: str) -> None:
        if name not in ordered:
            for used in [] if name in provided else uses(name):
                visit(used)
            ordered[name] = None

    for name in wanted:
        visit(name)
    return list(ordered)


def mentioned_in(query: str) -> list[str]:
    """The names that are words of the query. A word that is only an alias adds a name that does no harm."""
    words = {word.lower() + bracket for word, bracket in re.findall(r'(\w+)"?\s*(\(?)', query)}
    return [name for name in (*TABLES, *_paths()) if name in words]


def compares_runs(name: str) -> bool:
    """Whether the name's rows for one run may depend on the other runs that have the same tag `capture`."""
    return not {view for file in sql_files().values() for view in file.compares_runs}.isdisjoint(needed([name]))


def empty_forms(empty_tables: Collection[str]) -> dict[str, str]:
    """For each view that has no rows without one of these tables, the name of the sibling that takes its place."""
    parts = {name: name.partition("_when_no_") for name in _paths()}
    return {view: name for name, (view, _, table) in parts.items() if table in empty_tables}


def summarized() -> list[str]:
    return [view for file in sql_files().values() for view in file.summarized]


@cache
def digest() -> str:
    """Sixteen hex digits that change when any table's columns or any definition does."""
    columns = [(name, column.name, column.type.sql) for name, table in TABLES.items() for column in table.columns]
    texts = [(file.summarized, file.definitions) for file in sql_files().values()]
    return hashlib.sha256(repr((columns, texts)).encode()).hexdigest()[:16]


def comments() -> list[str]:
    """COMMENT statements for everything public. `run` and `run_id` mean the same in every view."""
    statements = []
    for name, table in TABLES.items():
        statements.append(f"COMMENT ON VIEW {name} IS {literal(table.doc)};")
        statements += [
            f'COMMENT ON COLUMN {name}."{column.name}" IS {literal(column.doc)};' for column in table.columns
        ]
    for name in _paths():
        if not name.startswith("_") and not is_macro(name):
            for column in TABLES["runs"].columns[:2]:
                statements.append(f"COMMENT ON COLUMN {name}.{column.name} IS {literal(column.doc)};")
    return statements + [comment for file in sql_files().values() for comment in file.comments]


def literal(text: str) -> str:
    """The text as a SQL string."""
    return "'" + text.replace("'", "''") + "'"
