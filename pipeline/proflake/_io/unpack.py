"""Undoing gzip, zstd, xz and bzip2, within limits that keep a small file from costing hours or gigabytes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import BinaryIO

from proflake._errors import MalformedError
from proflake._io import forms

CHUNK_BYTES = 4 << 20
MAX_BYTES = 64 << 30
MAX_TEXT_BYTES = 1 << 30
"""The limit for text that is parsed all at once."""
MAX_RATIO = 200
FREE_BYTES = 128 << 20
"""Up to this size any ratio is allowed, as a graph may hold a large constant that is all zeros."""
FREE_TEXT_BYTES = 32 << 20
FREE_MESSAGES = 1_000_000
"""How many messages may pack better than `MAX_RATIO`. Empty ones pack as well as a constant, and cost far more."""

_MESSAGE_STARTS = {True: b"{", False: bytes(range(2, 256, 8))}
"""The bytes that can start a message, by whether the file is text. A constant of zeros or ones holds none of them."""
_STREAMS = {"gzip": rb"\x1f\x8b\x08", "bz2": rb"BZh\d1AY", "lzma": rb"\xfd7zXZ\0"}
"""The start of each kind of stream that Python unpacks, by the name of its module."""
_ZSTD = re.compile(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18")


@contextmanager
def unpacked(stored: BinaryIO) -> Iterator[BinaryIO]:
    """A reader of the unpacked bytes: `stored` itself if it is not compressed."""
    magic = stored.read(8)
    stored.seek(0)
    if module := next((module for module, start in _STREAMS.items() if re.match(start, magic)), None):
        name = module.replace("lzma", "xz")
        try:
            yield import_module(module).open(stored)
        except EOFError:
            raise MalformedError(f"truncated: the {name} stream ends early") from None
        except Exception as error:
            is_bz2s = name == "bz2" and str(error) == "Invalid data stream"  # it has no type of its own
            if not is_bz2s and type(error).__module__ not in ("gzip", "zlib", "_lzma"):
                raise
            raise MalformedError(f"damaged {name}: {error}") from None
    elif _ZSTD.match(magic):
        import pyarrow as pa

        try:
            with pa.CompressedInputStream(stored, "zstd") as stream:
                yield stream
        except OSError as error:
            if str(error).startswith("Truncated"):
                raise MalformedError("truncated: the zstd stream ends early") from None
            if str(error).startswith("ZSTD"):
                raise MalformedError(f"damaged zstd: {str(error).partition(': ')[2]}") from None
            raise
    else:
        yield stored


def chunks(stored: BinaryIO, is_parsed_whole: bool) -> Iterator[tuple[bytes, int]]:
    """The unpacked bytes, each piece with the number of stored bytes that it took."""
    size = offset = messages = 0
    with unpacked(stored) as stream:
        while chunk := stream.read(CHUNK_BYTES):
            if not size:
                is_text = forms.form_of(chunk) != "binary"
            size, used, offset = size + len(chunk), stored.tell() - offset, stored.tell()
            check_size(size, is_text and is_parsed_whole)
            if len(chunk) > MAX_RATIO * used and size > MAX_RATIO * offset:
                messages += len(chunk) - len(chunk.translate(None, _MESSAGE_STARTS[is_text]))
                if size > (FREE_TEXT_BYTES if is_text else FREE_BYTES) or messages > FREE_MESSAGES:
                    advice = "if it is a real profile, unpack it first"
                    raise MalformedError(f"unpacks to over {MAX_RATIO} times its size, the limit; {advice}")
            yield chunk, used


def check_size(size: int, is_text: bool) -> None:
    limit = MAX_TEXT_BYTES if is_text else MAX_BYTES
    if size > limit:
        raise MalformedError(f"larger than {limit >> 30} GiB, the limit for {'text' if is_text else 'one file'}")
