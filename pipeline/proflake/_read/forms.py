"""The forms of a message: binary, protobuf's text format or JSON, the last two however an editor saved them."""

import codecs
import re
from typing import Literal

from proflake._errors import MalformedError

Form = Literal["binary", "text", "json"]
MAX_NESTING = 100
"""Protobuf's own limit for the binary form."""

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNMARKED = {"utf-16-le": re.compile(rb"(?:[\t-~]\0){4}"), "utf-16-be": re.compile(rb"(?:\0[\t-~]){4}")}
_CONTROL = re.compile("[\0-\x08\x0e-\x1f]")
_STARTS: dict[Form, re.Pattern[str]] = {
    "json": re.compile(r'\s*+(\[\s*+)?\{\s*+["}]'),
    "text": re.compile(r"(\s|#[^\r\n]*+)*+[A-Za-z_]\w*+\s*+[:{<]"),
}
_LINE = re.compile(r"[^\n\r]*+(?:\r\n?|\n|$)")
_PACKED_ANY = re.compile(r"^( *)\[type\.googleapis\.com/[\w.]+\]", re.MULTILINE)
"""Opens a message of some other type, such as a SavedModel's asset, which the parser would have to know."""
_TOO_DEEP = f"nested more than {MAX_NESTING} deep, the limit"


def form_of(start: bytes) -> Form:
    """Anything that starts like neither of the text forms counts as binary."""
    text = peek(start[: 1 << 16])
    if is_plain(text[:256]):
        for form, pattern in _STARTS.items():
            if pattern.match(text):
                return form
    return "binary"


def is_plain(text: str) -> bool:
    """Whether it has no control character but white space. The tags of binary protobuf mostly are such characters."""
    return not _CONTROL.search(text)


def peek(start: bytes) -> str:
    """The start of a file as text, whatever it is and wherever it was cut."""
    return start.decode(_encoding_of(start), errors="replace")


def decode(data: bytes) -> str:
    """A whole text file, without its byte order mark."""
    try:
        return data.decode(_encoding_of(data))
    except UnicodeDecodeError as error:
        raise MalformedError(
            f"byte {error.start} is not valid {error.encoding}: the text is damaged, or in another encoding"
        ) from None


def to_binary(text: str, form: Form, message: str) -> bytes:
    """Fields that we do not declare, such as those that TensorFlow has removed, are passed over."""
    from google.protobuf import json_format, text_format
    from google.protobuf.message import DecodeError, EncodeError

    from proflake._read import protos

    parsed = protos.message(message)()
    try:
        if form == "json":
            json_format.Parse(text, parsed, ignore_unknown_fields=True, max_recursion_depth=MAX_NESTING)
        else:
            lines = _LINE.finditer(_PACKED_ANY.sub(r"\1undeclared", text) if "type.googleapis.com" in text else text)
            text_format.MergeLines((line[0] for line in lines), parsed, allow_unknown_field=True)
        binary = bytes(parsed.SerializeToString(deterministic=True))
        parsed.ParseFromString(binary)  # the text parser has no limit on nesting; this one has
    except (RecursionError, EncodeError, DecodeError):
        raise MalformedError(_TOO_DEEP) from None
    except (json_format.Error, text_format.Error, ValueError, TypeError, OverflowError) as error:
        if re.search("too deep|recursion depth", str(error)):
            raise MalformedError(_TOO_DEEP) from None
        raise MalformedError(f"truncated or damaged {'JSON' if form == 'json' else 'text'}: {_brief(error)}") from None
    return binary


def _encoding_of(data: bytes) -> str:
    marked = (encoding for mark, encoding in _MARKS.items() if data.startswith(mark))
    unmarked = (encoding for encoding, pattern in _UNMARKED.items() if pattern.match(data))
    return next(marked, None) or next(unmarked, "utf-8")


def _brief(error: Exception) -> str:
    """The parsers quote the offending line, which may be the whole file."""
    said = re.sub(r"^(\d+):(\d+) : ", r"line \1, column \2: ", " ".join(str(error).split()))
    return said if len(said) <= 200 else f"{said[:100]} ... {said[-100:]}"
