"""The kinds of argument that several public functions take."""

import os
import re
from collections.abc import Iterable
from datetime import timedelta

from proflake._errors import UsageError

Path = str | os.PathLike[str]

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def as_list(one_or_many: Path | Iterable[Path] | None) -> list[str]:
    """Return an argument that may be one text or path, several of them, or None, as a list of texts."""
    many = [one_or_many] if isinstance(one_or_many, str | os.PathLike) else one_or_many or ()
    return [os.fspath(item) for item in many]


def age(given: str | timedelta, flag: str) -> timedelta:
    """Return an age such as `36h`. Only `0` needs no unit. The error for anything else names the flag."""
    if isinstance(given, timedelta) and given >= timedelta(0):
        return given
    if match := re.fullmatch(r"(\d{1,8}(?:\.\d+)?) ?([smhdw])|0", str(given)):
        return timedelta(**{_UNITS[match[2]]: float(match[1])}) if match[2] else timedelta(0)
    raise UsageError(f"{flag} takes an age such as 90m, 36h, 7d or 2w, not {str(given)!r}")
