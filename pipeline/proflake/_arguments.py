"""The kinds of argument that several public functions take."""

import os
from collections.abc import Iterable

Path = str | os.PathLike[str]


def as_list(one_or_many: Path | Iterable[Path] | None) -> list[str]:
    """Return an argument that may be one text or path, several of them, or None, as a list of texts."""
    many = [one_or_many] if isinstance(one_or_many, str | os.PathLike) else one_or_many or ()
    return [os.fspath(item) for item in many]
