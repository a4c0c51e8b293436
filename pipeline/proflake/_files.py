"""Writing a result file whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress


@contextmanager
def replacing(path: str) -> Iterator[str]:
    """Gives a path to write to, which takes the place of `path` if the block succeeds."""
    if os.path.exists(path) and not os.path.isfile(path):
        yield path  # a device or a pipe
        return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".proflake-{os.urandom(6).hex()}.tmp")
    try:
        open(draft, "x").close()
        yield draft
        os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with suppress(OSError):
            os.remove(draft)
