"""Telling text from binary, and decoding it however an editor or a shell saved it."""

import codecs
import re

from proflake._errors import MalformedError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNMARKED = {"utf-16-le": re.compile(rb"(?:[\t-~]\0){4}"), "utf-16-be": re.compile(rb"(?:\0[\t-~]){4}")}


def encoding_of(data: bytes) -> str:
    """The encoding that these bytes have, if they are text."""
    marked = (encoding for mark, encoding in _MARKS.items() if data.startswith(mark))
    unmarked = (encoding for encoding, pattern in _UNMARKED.items() if pattern.match(data))
    return next(marked, None) or next(unmarked, "utf-8")


def decode(data: bytes) -> str:
    """Without a byte order mark."""
    try:
        return data.decode(encoding_of(data))
    except UnicodeDecodeError as error:
        raise MalformedError(f"truncated or damaged: byte {error.start} is not valid {error.encoding}") from None
