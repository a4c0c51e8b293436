"""An array that spills to a temporary file comes back whole, also when the folder fills up on the way."""

import errno
import os

import numpy as np
import pytest

from proflake._io import spill


@pytest.mark.parametrize("room", [0, 30, 64, 100, 790, 10_000])
def test_a_growing_array_is_whole_wherever_the_folder_fills_up(monkeypatch, room):
    def writev(descriptor, parts):
        left = room - os.fstat(descriptor).st_size
        if not left:
            raise OSError(errno.ENOSPC, "No space left on device")
        return os.write(descriptor, b"".join(parts)[:left])

    monkeypatch.setattr(spill, "_LEAST_BYTES", 64)
    monkeypatch.setattr(os, "writev", writev)
    growing, store = spill.Growing(), spill.Spill()
    for piece in np.array_split(np.arange(100), 23):
        growing.extend(piece)
    whole = store.finish(growing, np.int64)
    whole += 1
    store.release()
    assert whole.tolist() == list(range(1, 101))
