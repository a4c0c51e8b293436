"""What the console must know of one statement beyond its type, read from DuckDB's tokens."""

from itertools import dropwhile, takewhile

from proflake._engine.catalog import HIDDEN, PUBLIC
from proflake._engine.tokens import Token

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


def edited(sql: str, edits: list[Edit]) -> str:
    text = sql.encode()
    for start, size, replacement in sorted(edits, reverse=True):
        text = text[:start] + replacement.encode() + text[start + size :]
    return text.decode()
