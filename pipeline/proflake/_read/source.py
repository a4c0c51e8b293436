"""One input file: its unpacked bytes, and their hash."""

import gzip
import hashlib
import os
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

from proflake._errors import InputError, MalformedError
from proflake._read import encoding

CHUNK_BYTES = 4 << 20


class Fingerprint(NamedTuple):
    """The size and hash of a file's unpacked bytes."""

    bytes: int
    sha256: str


@dataclass
class Source:
    path: str
    """As the user spelt it."""
    kind: str
    """What it holds: a key of `kinds.KINDS`."""
    step: int | None = None
    """The step that a RunMetadata or StepStats file stands for."""
    on_read: Callable[[int], object] | None = field(default=None, repr=False)
    """Told how many more stored bytes were read, for a progress bar."""
    _fingerprint: Fingerprint | None = field(default=None, repr=False)

    @property
    def location(self) -> str:
        """The same however the path is spelt."""
        return os.path.realpath(self.path)

    def chunks(self) -> Iterator[bytes]:
        """The unpacked bytes, a few megabytes at a time."""
        digest, size, told = hashlib.sha256(), 0, 0
        try:
            with open(self.path, "rb") as stored:
                unpacked = gzip.open(stored) if stored.peek(2)[:2] == b"\x1f\x8b" else stored  # noqa: SIM115
                while chunk := unpacked.read(CHUNK_BYTES):
                    digest.update(chunk)
                    size += len(chunk)
                    if self.on_read:
                        self.on_read(stored.tell() - told)
                        told = stored.tell()
                    yield chunk
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(self.path, f"truncated or damaged gzip: {error}") from None
        except OSError as error:
            raise InputError(self.path, error.strerror or str(error)) from None
        if not size:
            raise InputError(self.path, "the file is empty")
        self._fingerprint = Fingerprint(size, digest.hexdigest())

    def message_chunks(self) -> Iterator[bytes]:
        """The file's message in protobuf's binary form, whichever form the file has."""
        return self.chunks()

    def text(self) -> str:
        """The whole of a text file, whatever its encoding, without a byte order mark."""
        with self.blame():
            return encoding.decode(b"".join(self.chunks()))

    def fingerprint(self) -> Fingerprint:
        """Free once the file has been read to its end; else this reads it, without decoding."""
        if self._fingerprint is None:
            for _ in self.chunks():
                pass
        assert self._fingerprint is not None
        return self._fingerprint

    @contextmanager
    def blame(self) -> Iterator[None]:
        """Put this file's name on any bad data found inside the block."""
        try:
            yield
        except MalformedError as error:
            raise InputError(self.path, str(error)) from None
