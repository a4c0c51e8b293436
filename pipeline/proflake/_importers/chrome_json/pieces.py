"""Cuts the JSON of a Chrome trace between its entries, so that a file of any size is parsed a piece at a time."""

import re
from collections.abc import Iterator
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from proflake._errors import MalformedError

PIECE_BYTES = 1 << 18
"""A piece and the objects parsed from it then fit the processor's cache, which halves the time of parsing."""
MAX_ENTRY_BYTES = 8 << 20
"""The limit for one entry, and for what stands before or after the list of entries."""
MAX_NESTING = 100
MIN_MEAN_BYTES = 16
"""An entry with a phase and a time is longer than this. Millions of `{}` would cost far more than their size."""

_LIST_START = re.compile(rb'\A\s*+\[|"traceEvents"\s*+:\s*+\[')
_SPARE = b" \t\r\n,"


class Pieces:
    """Iterating gives the entries as JSON arrays. The attributes are complete after that."""

    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = (chunk[at : at + PIECE_BYTES] for chunk in chunks for at in range(0, len(chunk), PIECE_BYTES))
        self.rest = b"{}"
        """The file's other keys, as a JSON object."""
        self.missing_end = ""
        """The bracket that the file lacks at its end, if any: `]` after a bare list, and `}` after an object."""

    def __iter__(self) -> Iterator[bytes]:
        head, text = self._head()
        is_bare_list = head.strip() == b"["
        for chunk in chain([b""], self._chunks):
            text += chunk
            end, is_closed = _whole_entries(text)
            if entries := text[:end].strip(_SPARE):
                yield b"[%b]" % entries
            text = text[end:]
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


def _whole_entries(text: bytes) -> tuple[int, bool]:
    """For text that starts between two entries: where its last whole entry ends, and whether the list closes there."""
    codes = np.frombuffer(text, np.uint8)
    # Setting this bit turns square brackets into curly ones.
    folded = codes | 0x20
    brackets = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
    brackets = brackets[_in_strings(text)[brackets] == 0]
    depths = np.cumsum(np.where(folded[brackets] == ord("{"), 1, -1))
    count = int(np.argmax(np.append(depths < 0, True)))
    if depths[:count].max(initial=0) > MAX_NESTING:
        raise MalformedError(f"its JSON is nested more than {MAX_NESTING} levels deep, the limit")
    ends = brackets[:count][depths[:count] == 0]
    if len(ends) > 1000 and ends[-1] < MIN_MEAN_BYTES * len(ends):
        raise MalformedError(f"its entries are nearly empty: they average under {MIN_MEAN_BYTES} bytes, the limit")
    if count < len(brackets):
        return int(brackets[count]), True
    return int(ends[-1]) + 1 if len(ends) else 0, False


def _in_strings(text: bytes) -> NDArray[np.uint8]:
    """For each byte, 1 if it comes after an odd number of quotes that are not escaped, and else 0."""
    codes = np.frombuffer(text, np.uint8)
    is_quote = codes == ord('"')
    if b"\\" in text:
        # In a row of backslashes, the first, the third and so on each escape the character after them.
        slashes = np.flatnonzero(codes[:-1] == ord("\\"))
        firsts = np.maximum.accumulate(slashes * (np.diff(slashes, prepend=-2) > 1))
        is_quote[slashes[(slashes - firsts) % 2 == 0] + 1] = False
    # This is a running XOR, done on 64 bytes at once: first within each word of bits, and then from word to word.
    words = np.frombuffer(np.packbits(is_quote, bitorder="little").tobytes() + bytes(8), "<u8", len(text) // 64 + 1)
    for shift in 1, 2, 4, 8, 16, 32:
        words = words ^ words << np.uint64(shift)
    words[1:] ^= -np.bitwise_xor.accumulate(words >> np.uint64(63))[:-1]
    return np.unpackbits(words.view(np.uint8), bitorder="little")


def _check_size(text: bytes, what: str) -> None:
    if len(text) > MAX_ENTRY_BYTES:
        raise MalformedError(f"{what} is larger than {MAX_ENTRY_BYTES >> 20} MiB, the limit")
