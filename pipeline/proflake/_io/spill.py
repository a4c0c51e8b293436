"""Keeps long arrays in temporary files, so that they take memory only while they are in use."""

import mmap
import os
import tempfile
from contextlib import suppress
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

_LEAST_BYTES = 4 << 20


class Growing:
    """An array that is built piece by piece. Whenever enough has gathered, it goes to the end of a nameless file."""

    def __init__(self) -> None:
        self._file: BinaryIO | None = None
        self._bytes_in_file, self._tail = 0, bytearray()
        self._can_write = hasattr(mmap, "MADV_DONTNEED")

    def extend(self, array: NDArray[Any]) -> None:
        if self._can_write and len(self._tail) + array.nbytes >= _LEAST_BYTES and self._written(self._tail, array.data):
            self._tail = bytearray()
        else:
            self._tail += array.data

    def finish(self) -> mmap.mmap | bytearray:
        """Return all the bytes, writable."""
        if not self._file:
            return self._tail
        with self._file as file:
            if self._can_write and self._written(self._tail):
                self._tail = bytearray()
                with suppress(OSError):  # some file systems cannot map a file
                    return mmap.mmap(file.fileno(), 0)
            file.seek(0)
            return bytearray(file.read()[: self._bytes_in_file]) + self._tail

    def _written(self, *parts: bytearray | memoryview) -> bool:
        """Append the parts to the file, and say whether that worked. After a failure, later parts stay in memory."""
        size = sum(memoryview(part).nbytes for part in parts)
        try:
            self._file = self._file or tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
            self._can_write = os.writev(self._file.fileno(), parts) == size
        except OSError:  # the temporary folder is full or read-only
            self._can_write = False
        self._bytes_in_file += size * self._can_write
        return self._can_write


class Spill:
    """The arrays of one import that are mapped from files, whose memory can be given back between passes."""

    def __init__(self) -> None:
        self._maps: list[mmap.mmap] = []

    def keep(self, array: NDArray[Any]) -> NDArray[Any]:
        """Return a writable copy that is mapped from a nameless file, or the array itself if it is short."""
        if array.nbytes < _LEAST_BYTES:
            return array
        copy = Growing()
        copy.extend(array)
        return self.finish(copy, array.dtype)

    def finish(self, growing: Growing, dtype: DTypeLike) -> NDArray[Any]:
        if isinstance(contents := growing.finish(), mmap.mmap):
            self._maps.append(contents)
        return np.frombuffer(contents, dtype)

    def release(self) -> None:
        """Give back the memory of the pages that have been touched. Their contents stay in the files."""
        for pages in self._maps:
            pages.madvise(mmap.MADV_DONTNEED)

    def settle(self) -> None:
        """After a long pass, also have the allocator give back what the pass's temporary arrays took."""
        self.release()
        if self._maps:
            pa.system_memory_pool().release_unused()
