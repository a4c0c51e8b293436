"""`runs.captured_at`, the one clock that every run has."""

import re
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from typing import Any

from proflake._errors import InputError
from proflake._io import storage
from proflake._io.source import Source
from proflake._lake.records import Record

# As in `2026-03-01`, `night=20260301`, or the `2026_03_01_02_30_00` that TensorBoard's profiler names a folder.
_DATE = re.compile(r"(?<![^\W_])(20\d\d)([-_]?)(\d\d)\2(\d\d)(?:[-_T ](\d\d)[-_:]?(\d\d)[-_:]?(\d\d))?(?![^\W_])")
_SAME_DAY = timedelta(hours=38)
"""A date in a path may be in any time zone, so a file that was written this soon after it is of that day."""


def columns(
    stated: datetime | None, source: Source, tags: Mapping[str, str], now: datetime, earlier: Record | None = None
) -> dict[str, Any]:
    """Return `captured_at` and `captured_at_from` for a run, whose capture may have `stated` its own time.

    Copying or uploading a file gives it a new time. So a date in its path comes first if that is days earlier, and a
    capture that was stored `earlier` never gets a later time from its file.
    """
    when, origin = (stated, "capture") if stated else (now, "ingest")
    if not stated and not source.is_pipe:
        with suppress(InputError):  # a web server need not tell a file's time
            written = datetime.fromtimestamp(storage.modified(source.entry), UTC).replace(tzinfo=None)
            # Archives and build tools reset times to 1970 or 1980, and a clock may be wrong.
            when, origin = (written, "file") if datetime(2001, 1, 1) < written < now else (when, origin)
        if (dated := _date_in(source.location, tags)) and dated < when - _SAME_DAY:
            when, origin = dated, "path"
    if earlier and origin in ("file", "ingest"):
        before = earlier.row.get("captured_at") or earlier.ingested_at
        when, origin = (before, earlier.row.get("captured_at_from") or "ingest") if before < when else (when, origin)
    return {"captured_at": when, "captured_at_from": origin}


def is_of_same_day(source: Source, record: Record) -> bool:
    """Say whether, by its path and its time, a file could have been written along with a stored run's."""
    when = columns(None, source, {}, datetime.now(UTC).replace(tzinfo=None))["captured_at"]
    stored = filter(None, [record.row.get("captured_at"), record.ingested_at])
    return any(abs(when - each) < _SAME_DAY for each in stored)


def _date_in(location: str, tags: Mapping[str, str]) -> datetime | None:
    """A folder further up than the file's own may be named for the start of a long job, so it counts only as a tag."""
    for part in [*location.split("/")[:-3:-1], *(tags.get(key, "") for key in ("night", "date", "day"))]:
        for year, _, *rest in _DATE.findall(part):
            with suppress(ValueError):
                return datetime(int(year), *(int(number or 0) for number in rest))  # type: ignore[arg-type]
    return None
