"""Cuts an XSpace into pieces of a size that suits the decoder, without ever holding the whole file.

A plane's names follow its events, so the file is gone through twice: `outline` skips the lines, and `pieces` reads
them. A piece is a part of one long line, or many short lines of any planes, so that small lines cost little.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from proflake._errors import MalformedError
from proflake._io import columnar, wire

_PLANES, _LINES, _EVENTS = (number << 3 | wire.LENGTH for number in (1, 3, 4))
_PIECE_BYTES = 1 << 20
_GUESS_BYTES = 1 << 12


class LineBytes(NamedTuple):
    """Where a line is: its plane, and its bytes in the file."""

    plane: int
    start: int
    end: int


class Piece(NamedTuple):
    first_line: int
    lines: pa.StructArray
    """An XLine for `first_line` and each following one, with its events' stats left serialized."""


def outline(file: BinaryIO) -> tuple[pa.StructArray, pa.StructArray, list[LineBytes]]:
    """Return the XSpace without its planes, the planes without their lines, and the place of each line."""
    size = file.seek(0, os.SEEK_END)
    file.seek(0)
    cursor, space, planes, lines = wire.Cursor(file), bytearray(), list[bytes](), list[LineBytes]()
    for tag, contents, end in cursor.fields_to(size):
        if tag != _PLANES:
            space += cursor.read_to(end)
            continue
        cursor.offset, plane = contents, bytearray()
        for tag, contents, field_end in cursor.fields_to(end):
            if tag == _LINES:
                lines.append(LineBytes(len(planes), contents, field_end))
            else:
                plane += cursor.read_to(field_end)
        planes.append(bytes(plane))
    return columnar.decode("xplane.XSpace", [bytes(space)]), columnar.decode("xplane.XPlane", planes), lines


def pieces(file: BinaryIO, lines: list[LineBytes]) -> Iterator[Piece]:
    short_lines, size = list[bytes](), 0
    for index, (_, start, end) in enumerate(lines):
        if short_lines and size + end - start > _PIECE_BYTES:
            yield Piece(index - len(short_lines), _decode(short_lines))
            short_lines, size = [], 0
        if end - start > _PIECE_BYTES:
            yield from (Piece(index, part) for part in _parts_of_line(file, start, end))
        else:
            file.seek(start)
            short_lines.append(file.read(end - start))
            size += end - start
    if short_lines:
        yield Piece(len(lines) - len(short_lines), _decode(short_lines))


def _parts_of_line(file: BinaryIO, start: int, end: int) -> Iterator[pa.StructArray]:
    while start < end:
        file.seek(start)
        data, part = file.read(min(_PIECE_BYTES, end - start)), None
        # A piece that ends inside a field fails to decode, so a guessed boundary that decodes is a true one.
        with suppress(MalformedError):
            if size := len(data) if start + len(data) == end else _guess_boundary(data):
                part = _decode([data[:size]])
        if part is None:
            size = wire.whole_fields_end(data)
            if not size:  # one field is longer than a piece
                file.seek(start)
                _, _, size = next(wire.Cursor(file).fields_to(end - start))
                file.seek(start)
                data = file.read(size)
            part = _decode([data[:size]])
        yield part
        start += size


def _guess_boundary(data: bytes) -> int:
    """Guess where the last whole event ends, to save walking over all the others in Python.

    A walk that starts at a byte that looks like an event's tag soon meets a true event, and then stays in step.
    """
    at = max(0, len(data) - _GUESS_BYTES) - 1
    while (at := data.find(_EVENTS, at + 1)) >= 0:
        with suppress(IndexError, MalformedError):
            end = at
            while data[end] == _EVENTS and (following := wire.field_end(data, end)) < len(data) - _GUESS_BYTES // 8:
                end = following
            if end > at and data[end] == _EVENTS:
                return end
    return 0


def _decode(lines: list[bytes]) -> pa.StructArray:
    return columnar.decode("xplane.XLine", lines, raw=("XEvent.stats",))
