"""The three forms of a message: binary, protobuf's text format and JSON."""

import codecs
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Literal

from proflake._errors import MalformedError

Form = Literal["binary", "text", "json"]

_CONTROL = re.compile("[\0-\x08\x0e-\x1f]")
_STARTS: dict[Form, re.Pattern[str]] = {
    "json": re.compile(r'\s*+(\[\s*+)?\{\s*+["}]'),
    "text": re.compile(r"(\s|#[^\r\n]*+)*+[A-Za-z_]\w*+\s*+[:{<]", re.ASCII),
}


def form_of(start: bytes) -> Form:
    """A file that starts like neither of the text forms counts as binary."""
    text = peek(start[: 1 << 16])
    return next((form for form, pattern in _STARTS.items() if is_plain(text[:256]) and pattern.match(text)), "binary")


def is_plain(text: str) -> bool:
    """Whether the text has no control character but white space. Most tags of binary protobuf are such characters."""
    return not _CONTROL.search(text)


def peek(start: bytes) -> str:
    """The start of a file as text. This never fails, even on binary data or a cut character."""
    return decode(start, "replace")


def decode(data: bytes, errors: str = "strict") -> str:
    """Text in UTF-8, UTF-16 or UTF-32, without its byte order mark."""
    with _naming_bad_text():
        return data.decode(json.detect_encoding(data), errors)


def as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Do what `decode` does a chunk at a time, and give UTF-8. Text that is in UTF-8 already is not checked."""
    first = next(chunks)
    if (encoding := json.detect_encoding(first)).startswith("utf-8"):
        yield from chain([first.removeprefix(codecs.BOM_UTF8)], chunks)
    else:
        with _naming_bad_text():
            yield from map(str.encode, codecs.iterdecode(chain([first], chunks), encoding))


@contextmanager
def _naming_bad_text() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError as error:
        raise MalformedError(f"it is not valid {error.encoding}: the text is damaged, or in another encoding") from None
