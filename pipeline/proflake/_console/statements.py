"""What the console must know of one statement beyond its type, read from DuckDB's tokens."""

from collections.abc import Iterable
from itertools import dropwhile, takewhile

from proflake._console.lake_names import full_name
from proflake._engine import catalog
from proflake._engine.catalog import HIDDEN, PUBLIC
from proflake._engine.tokens import Token
from proflake._schema import TABLES

Edit = tuple[int, int, str]
"""The first byte of a piece of a statement, its size in bytes, and the text that takes its place."""

_WRITES = {"alter", "copy", "delete", "drop", "insert", "merge", "truncate", "update"}
_KINDS = {"function", "macro", "table", "view"}
_BEFORE_A_TARGET = {*_WRITES, *_KINDS, "exists", "from", "if", "ignore", "into", "or", "replace"}


def written_name(tokens: list[Token]) -> str | None:
    """Return the name that a statement changes or drops, unless that is in a database of the user's."""
    outermost = [token.name for token in tokens if token.depth == 0 and token.word not in "()"]
    words = list(dropwhile(lambda word: word not in _WRITES, outermost))
    if not words or (words[0] == "copy" and "from" not in words):
        return None
    target = [*dropwhile(_BEFORE_A_TARGET.__contains__, words), "", ""]
    while target[1] == "." and target[0] in (PUBLIC, HIDDEN, "main"):
        del target[:2]
    return None if target[1] == "." else target[0] + "(" * (words[1:2] in (["macro"], ["function"]))


def query_within(tokens: list[Token], size: int) -> tuple[int, int]:
    """Return the bytes that hold the first query of a statement, such as `COPY (SELECT ...) TO 'a.csv'`."""
    query = list(dropwhile(lambda token: token.word not in ("select", "from", "with"), tokens))
    if tokens[0].word == "(" or not query:
        return 0, size
    return query[0].start, next((token.start for token in query if token.depth < query[0].depth), size)


def defines_a_query(tokens: list[Token]) -> bool:
    """Whether a statement creates a view or macro, whose query must go on following the lake."""
    head = takewhile(lambda token: token.word not in ("as", "("), tokens)
    return tokens[0].word == "create" and any(token.word in ("view", "macro", "function") for token in head)


def out_of_recursion(tokens: list[Token], names: Iterable[str]) -> list[Edit]:
    """DuckDB refuses an ASOF join within a recursive CTE, so our views are computed before it, in CTEs of their own."""
    starts, taken = [], set(TABLES)
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if (before.word, token.word) == ("with", "recursive"):
            starts.append(after.start)
        elif before.word in ("with", "recursive", ",") and after.word in ("as", "(", "using"):
            taken.add(token.name)  # it may be a CTE of the user's
    views = [name for name in names if catalog.is_relation(name) and name not in taken]
    return [(start, 0, f" {view} AS MATERIALIZED (FROM {full_name(view)}), ") for start in starts for view in views]


def edited(sql: str, edits: list[Edit]) -> str:
    text = sql.encode()
    for start, size, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement.encode() + text[start + size :]
    return text.decode()
