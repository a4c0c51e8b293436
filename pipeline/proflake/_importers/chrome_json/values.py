"""Columns of JSON values. Each value stays text until its meaning is known, so that no digit is lost to a float."""

from collections.abc import Iterable
from functools import cache
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proflake._errors import MalformedError
from proflake._io.arrays import Ints
from proflake._timeline.clock import PICOS_PER_MICRO

ABSENT = msgspec.Raw(b"null")
_EXACT_MICROS = 10**8
"""Below this, as nearly all lengths are, a float tells every picosecond apart."""
_ENCODER = msgspec.json.Encoder()


def arguments(args: pa.StringArray, *keys: str) -> list[pa.StringArray]:
    """For a column of objects, such as the `args` of some entries, the text of each key's value; NULL if absent."""
    decoded = _decoder(keys).decode(as_array(objects_only(args)))
    return [from_lines(as_lines(map(attrgetter(f"f{index}"), decoded))) for index in range(len(keys))]


def objects_only(values: pa.StringArray) -> pa.StringArray:
    is_object = pc.starts_with(values, "{").fill_null(False)
    return pc.if_else(is_object, values, "{}") if is_object.false_count else values


def as_array(values: pa.StringArray) -> bytes:
    """Join values, none of them NULL, into one JSON array."""
    return b"[%b]" % pc.binary_join(pa.ListArray.from_arrays([0, len(values)], values), ",")[0].as_buffer()


def as_lines(values: Iterable[msgspec.Raw]) -> bytes:
    """Put each value on a line of its own, since compact JSON has no line breaks. Converting each is slower."""
    return _ENCODER.encode_lines(values)


def from_lines(lines: bytes) -> pa.StringArray:
    """The column of the values that `as_lines` wrote, with NULL for `null`."""
    codes = np.frombuffer(lines, np.uint8)
    starts = np.append(0, np.flatnonzero(codes == ord("\n")) + 1)
    validity = np.packbits(codes.take(starts[:-1]) != ord("n"), bitorder="little")
    buffers = validity, (starts - np.arange(len(starts))).astype(np.int32), lines.replace(b"\n", b"")
    return pa.Array.from_buffers(pa.string(), len(starts) - 1, list(map(pa.py_buffer, buffers)))


@cache
def _decoder(keys: tuple[str, ...]) -> msgspec.json.Decoder[list[Any]]:
    names = {f"f{index}": key for index, key in enumerate(keys)}
    entry = msgspec.defstruct("Entry", [(name, msgspec.Raw, ABSENT) for name in names], rename=names, gc=False)
    return msgspec.json.Decoder(list[entry])  # type: ignore[valid-type]


def texts(values: pa.StringArray) -> pa.StringArray:
    """Strings without their quotes and escapes. Any other value keeps its spelling, so `7` equals `"7"`."""
    encoded = values.dictionary_encode()
    is_string = pc.starts_with(encoded.dictionary, '"')
    try:
        strings = msgspec.json.decode(as_array(encoded.dictionary.filter(is_string)))
    except msgspec.DecodeError as error:
        raise MalformedError(f"damaged JSON: {error}") from None
    return pc.replace_with_mask(encoded.dictionary, is_string, pa.array(strings, pa.string())).take(encoded.indices)


def integers(values: pa.StringArray) -> pa.Int64Array:
    """NULL for any value that is not an integer of 64 bits."""
    try:
        return values.cast(pa.int64())
    except pa.ArrowInvalid:
        return pc.extract_regex(values, r'^"?(?P<digits>-?\d{1,18})(?:\.0*)?"?$').flatten()[0].cast(pa.int64())


def microseconds(values: pa.StringArray) -> tuple[Ints, Ints]:
    """Split times into whole microseconds and the picoseconds left over, exactly. An absent time is 0."""
    numbers = pc.ascii_trim(values.fill_null("0"), '"')
    try:
        rough = numbers.cast(pa.float64()).to_numpy()
        if not (largest := np.abs(rough).max(initial=0)) < 2**62:
            raise pa.ArrowInvalid
        if largest < _EXACT_MICROS:
            return np.divmod(np.floor(rough * PICOS_PER_MICRO + 0.5).astype(np.int64), PICOS_PER_MICRO)
        if (is_tiny := np.abs(rough) < 1e-7).any():
            numbers = pc.if_else(pa.array(is_tiny), "0", numbers)
        decimals = numbers.cast(pa.decimal128(38, 7), safe=False)
    except pa.ArrowInvalid:
        raise MalformedError("an interval lacks its time, or has an impossible one") from None
    # The low 64 bits of the exact count of tenths of a picosecond are enough to correct the rough figure.
    low_bits = np.frombuffer(decimals.buffers()[1], np.int64)[: 2 * len(decimals) : 2]
    whole = rough.astype(np.int64)
    carried, picos = np.divmod((low_bits - whole * (10 * PICOS_PER_MICRO) + 5) // 10, PICOS_PER_MICRO)
    return whole + carried, picos
