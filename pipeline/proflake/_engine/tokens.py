"""SQL as DuckDB's tokenizer splits it, and the names that a statement reads."""

from itertools import pairwise
from typing import NamedTuple

import duckdb

_BEFORE_A_SOURCE = {"from", "join", "using", "pivot", "unpivot", "summarize", "describe", "show", "copy"}
_AFTER_THE_SOURCES = {"select", "where", "by", "window", "set", "returning"}


class Token(NamedTuple):
    word: str
    """Its text in lower case, with any quotes."""
    start: int
    """Its place in the statement's UTF-8 bytes."""
    depth: int
    """How many pairs of parentheses are around it."""

    @property
    def name(self) -> str:
        return self.word.strip('"')


def tokens_of(sql: str) -> list[Token]:
    """Return the tokens, without comments."""
    text, tokens, depth = sql.encode(), [], 0
    for (start, kind), (end, _) in pairwise([*duckdb.tokenize(sql), (len(text), None)]):
        if kind != duckdb.token_type.comment:
            word = text[start:end].decode().strip().lower()
            depth -= word == ")"
            tokens.append(Token(word, start, depth))
            depth += word == "("
    return tokens


def names_read(tokens: list[Token]) -> set[str]:
    """Return the names that stand where a table can, and the functions that are called, each of these with its `(`."""
    names = set()
    lists_sources: dict[int, bool] = {}
    expects_source = False
    for token, following in pairwise([*tokens, Token("", 0, 0)]):
        if following.word == "(":
            names.add(f"{token.name}(")
        elif expects_source:
            names.add(token.name)
        if token.word == "(":
            lists_sources[token.depth + 1] = False
        elif token.word == "from" or token.word in _AFTER_THE_SOURCES:
            lists_sources[token.depth] = token.word == "from"
        expects_source = (
            token.word in _BEFORE_A_SOURCE
            or (token.word == "," and lists_sources.get(token.depth, False))
            or (expects_source and (token.word in (".", "(") or following.word == "."))
        )
    return names
