"""From protobuf's text format and JSON to its binary form. Fields that we do not declare are passed over."""

import re

from google.protobuf import json_format, text_format
from google.protobuf.message import DecodeError, EncodeError

from proflake._errors import MalformedError
from proflake._io import forms, protos

MAX_NESTING = 100
"""Protobuf's own limit for the binary form."""

_TOO_DEEP = f"nested more than {MAX_NESTING} deep, the limit"
_LINE = re.compile(r"[^\r\n]*+(?:\r\n?|\n|\Z)")
_TYPE_URL = re.compile(r"\[type\.googleapis\.com/[\w.]+\](?=:? *\{)")
"""This opens an expanded `Any`, such as a SavedModel's asset. The parser passes over only plain unknown names."""
_LONG = 1 << 12
_LITERAL = re.compile(r"""#.*|(["'])((?:(?!\1)[^\\]|\\.)*+)(\1?)""")
_LITERAL_PART = re.compile(r"(?:[^\\]{1,16}+|\\.[^\\]{0,8}+){1,1024}+")


def to_binary(text: str, form: forms.Form, message: str) -> bytes:
    parsed = protos.message(message)()
    try:
        if form == "json":
            json_format.Parse(text, parsed, ignore_unknown_fields=True, max_recursion_depth=MAX_NESTING)
        else:
            lines = (_with_short_literals(line[0]) for line in _LINE.finditer(_TYPE_URL.sub("unknown", text)))
            text_format.MergeLines(lines, parsed, allow_unknown_field=True)
            parsed.ParseFromString(parsed.SerializeToString())  # only the binary parser limits nesting
        return bytes(parsed.SerializeToString(deterministic=True))
    except (RecursionError, EncodeError, DecodeError):
        raise MalformedError(_TOO_DEEP) from None
    except (json_format.Error, text_format.Error, ValueError, TypeError, OverflowError) as error:
        if re.search("too deep|recursion depth", str(error)):
            raise MalformedError(_TOO_DEEP) from None
        raise MalformedError(f"truncated or damaged {'JSON' if form == 'json' else 'text'}: {_brief(error)}") from None


def _with_short_literals(line: str) -> str:
    """Cut long literals into adjacent short ones, as protobuf's parser needs 100 bytes for each byte of a literal."""

    def split(match: re.Match[str]) -> str:
        quote, body, closing = match.groups()
        if not quote or len(body) < _LONG:
            return match[0]
        return quote + f"{quote} {quote}".join(_LITERAL_PART.findall(body)) + closing

    return line if len(line) < _LONG else _LITERAL.sub(split, line)


def _brief(error: Exception) -> str:
    """Shorten a parser's message, which quotes the offending line. That line may be the whole file."""
    said = re.sub(r"^(\d+):(\d+) : ", r"line \1, column \2: ", str(error))
    return " ".join((said if len(said) <= 200 else f"{said[:100]} ... {said[-100:]}").split())
