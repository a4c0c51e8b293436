"""Cuts the JSON of a Chrome trace between its entries, so that a file of any size is parsed a piece at a time."""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

import msgspec
import numpy as np

from proflake._errors import MalformedError

PIECE_BYTES = 1 << 18
"""A piece and the objects parsed from it then fit the processor's cache, which halves the time of parsing."""
MAX_ENTRY_BYTES = 8 << 20
"""The limit for one entry, and for what stands before or after the list of entries."""
MAX_NESTING = 100

_LIST_START = re.compile(rb'\A\s*+\[|"traceEvents"\s*+:\s*+\[')
_LAST_BOUNDARY = re.compile(rb"(?s).*\}(?=\s*+,\s*+\{)")
_GUESS_BYTES = 1 << 13
_SPARE = b" \t\r\n,"


class Pieces:
    """Iterating gives the entries as JSON arrays, and whether each is compact already. It also sets the attributes."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        views = (memoryview(chunk) for chunk in chunks)
        self._chunks = (view[at : at + PIECE_BYTES] for view in views for at in range(0, len(view), PIECE_BYTES))
        self.rest = b"{}"
        """The file's other keys, as a JSON object."""
        self.missing_end = ""
        """The bracket that the file lacks at its end, if any: `]` after a bare list, and `}` after an object."""

    def __iter__(self) -> Iterator[tuple[bytes, bool]]:
        head, text = self._head()
        is_bare_list = head.strip() == b"["
        for chunk in chain[bytes | memoryview]([b""], self._chunks, [b""]):
            text += chunk
            entries, end = _guess_entries(text)
            if entries:
                yield entries, True
                text = text[end:].lstrip(_SPARE)
                continue
            end, is_closed = find_entries(text)
            if entries := text[:end].strip(_SPARE):
                yield b"[%b]" % entries, False
            text = text[end:].lstrip(_SPARE)
            if is_closed:
                self._finish(head, text, is_bare_list)
                return
            _check_size(text, "an entry")
        # The format lets a program leave out the bracket that closes a bare list, and Horovod always does.
        if not is_bare_list or text.strip(_SPARE):
            raise MalformedError("truncated or damaged JSON: its list of events does not end")
        self.missing_end = "]"

    def _head(self) -> tuple[bytes, bytes]:
        """Split the text that has been read where the list of entries opens."""
        text = b""
        for chunk in self._chunks:
            text += chunk
            if start := _LIST_START.search(text):
                return text[: start.end()], text[start.end() :]
            _check_size(text, "the text before `traceEvents`")
        raise MalformedError("truncated, or not a Chrome trace: it has no list `traceEvents`")

    def _finish(self, head: bytes, tail: bytes, is_bare_list: bool) -> None:
        for chunk in self._chunks:
            tail += chunk
            _check_size(tail, "the text after `traceEvents`")
        is_only_bracket = tail.strip() == b"]"
        if not is_bare_list:
            self.missing_end = "}" * is_only_bracket
            self.rest = head + tail + self.missing_end.encode()
        elif not is_only_bracket:
            raise MalformedError("damaged JSON: there is more text after its list of events")


def _guess_entries(text: bytes) -> tuple[bytes, int]:
    """For text that starts between two entries, guess where its last whole one ends, which saves a search of it all.

    Only whole entries are valid JSON, so a guess that parses is right. Return them compacted, and that end; or nothing.
    """
    if guess := _LAST_BOUNDARY.match(text, max(len(text) - _GUESS_BYTES, 0)):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.format(b"".join([b"[", memoryview(text)[: guess.end()], b"]"]), indent=-1), guess.end()
    return b"", 0


def find_entries(text: bytes) -> tuple[int, bool]:
    """For text that starts between two entries: where its last whole entry ends, and whether the list closes there."""
    codes = np.frombuffer(text.replace(b"\\\\", b"..").replace(b'\\"', b".."), np.uint8)
    # Setting this bit turns square brackets into curly ones.
    folded = codes | 0x20
    marks = np.flatnonzero((folded == ord("{")) | (folded == ord("}")) | (codes == ord('"')))
    is_quote = codes[marks] == ord('"')
    brackets = marks[~(np.logical_xor.accumulate(is_quote) | is_quote)]
    depths = np.cumsum(np.where(folded[brackets] == ord("{"), 1, -1))
    count = int(np.argmax(np.append(depths < 0, True)))
    if depths[:count].max(initial=0) > MAX_NESTING:
        raise MalformedError(f"its JSON is nested more than {MAX_NESTING} levels deep, the limit")
    if count < len(brackets):
        return int(brackets[count]), True
    return int(brackets[depths == 0].max(initial=-1)) + 1, False


def _check_size(text: bytes, what: str) -> None:
    if len(text) > MAX_ENTRY_BYTES:
        raise MalformedError(f"{what} is larger than {MAX_ENTRY_BYTES >> 20} MiB, the limit")
