"""Measures how well the start of a file fits a message type, from a sample of its fields and without decoding."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from proflake._errors import MalformedError
from proflake._io import forms, protos, wire

_MAX_DEPTH = 5
_FIELDS_PER_MESSAGE = 64
_MESSAGES_PER_PATH = 6
_WIRE_TYPES = {
    **dict.fromkeys(("MESSAGE", "STRING", "BYTES"), wire.LENGTH),
    **dict.fromkeys(("DOUBLE", "FIXED64", "SFIXED64"), wire.FIXED64),
    **dict.fromkeys(("FLOAT", "FIXED32", "SFIXED32"), wire.FIXED32),
}
_STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_TOKENS = {
    "json": re.compile(rf"(?P<name>{_STRING})\s*+:|{_STRING}|\"[^\n]*+|(?P<open>\{{)|(?P<close>\}})"),
    "text": re.compile(
        rf"(?P<name>\w++)(?=\s*+[:{{<])|\w++|{_STRING}|'(?:[^'\\\n]++|\\.)*+'|[#\"'][^\r\n]*+|(?P<open>[{{<])|(?P<close>[}}>])"
    ),
}


@dataclass
class FieldSample:
    paths: Counter[str] = field(default_factory=Counter)
    """How often each declared field was met."""
    unknown: int = 0
    """Fields that the type does not declare, as a newer TensorFlow may add."""
    odd_strings: int = 0
    """Strings with control characters, which is how a message looks when it is taken for a string."""
    clash: str | None = None
    """Why no version of the type could hold these bytes, if that is so."""

    @property
    def is_sound(self) -> bool:
        return not self.clash and self.unknown < self.paths.total()

    def has(self, required: tuple[str, ...]) -> bool:
        return any(all(path in self.paths for path in item.split()) for item in required)


def of_binary(start: bytes, descriptor: Any) -> FieldSample:
    sample = FieldSample()
    try:
        _walk(start, 0, None, descriptor, "", sample)
    except MalformedError as error:
        sample.clash = str(error)
    except IndexError:
        pass  # the sample ends here
    return sample


def _walk(data: bytes, at: int, end: int | None, descriptor: Any, prefix: str, sample: FieldSample) -> None:
    for _ in range(_FIELDS_PER_MESSAGE):
        if at == end:
            return
        tag, body = wire.read_varint(data, at)
        start, at = at, wire.field_end(data, at)
        if end is not None and at > end:
            raise MalformedError(f"damaged: the field at byte {start} runs past the end of its message")
        declared = descriptor.fields_by_number.get(tag >> 3)
        if declared is None:
            sample.unknown += 1
            continue
        path, wire_type = prefix + declared.name, _wire_type(declared)
        if tag & 7 != wire_type and not (protos.is_repeated(declared) and tag & 7 == wire.LENGTH):
            raise MalformedError(f"damaged: the field at byte {start} has the wrong type for {path}")
        sample.paths[path] += 1
        if wire_type != wire.LENGTH or sample.paths[path] > _MESSAGES_PER_PATH:
            continue
        body = wire.read_varint(data, body)[1]
        if declared.type == declared.TYPE_STRING:
            try:
                text = codecs.utf_8_decode(data[body:at], "strict", at <= len(data))[0]
            except UnicodeDecodeError:
                raise MalformedError(f"damaged: {path} at byte {start} is not UTF-8") from None
            sample.odd_strings += not forms.is_plain(text)
        elif declared.message_type and path.count(".") + 1 < _MAX_DEPTH:
            _walk(data, body, at, declared.message_type, f"{path}.", sample)


@cache
def _wire_type(declared: Any) -> int:
    named = (wire_type for name, wire_type in _WIRE_TYPES.items() if declared.type == getattr(declared, f"TYPE_{name}"))
    return next(named, wire.VARINT)


def named_fields(text: str, form: forms.Form) -> Iterator[tuple[str, ...]]:
    """The path of each field near the top of a text or JSON message."""
    opened: list[str] = []
    name = ""
    for token in _TOKENS[form].finditer(text):
        if token.lastgroup == "name":
            name = token["name"].strip('"')
            if len(opened) <= _MAX_DEPTH:
                yield (*opened[form == "json" :], name)
        elif token.lastgroup == "open":
            opened.append(name)
        elif token.lastgroup == "close" and opened:
            name = opened.pop()  # the next item of a list has no name of its own


def of_names(fields: Counter[tuple[str, ...]], form: forms.Form, descriptor: Any) -> FieldSample:
    sample = FieldSample()
    for names, count in fields.items():
        path: list[str] = []
        message = descriptor
        for name in names:
            if message is None:
                break
            is_key = form == "json" and message.GetOptions().map_entry
            declared = message.fields_by_name.get("value" if is_key else name)
            declared = declared or (message.fields_by_camelcase_name.get(name) if form == "json" else None)
            if declared is None:
                # What an unknown field holds is not counted against the type as well.
                sample.unknown += count if len(path) + 1 == len(names) else 0
                break
            path.append(declared.name)
            message = declared.message_type
        else:
            sample.paths[".".join(path)] += count
    return sample
