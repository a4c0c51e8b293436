"""The files that a stored run was made from, as they are now."""

import os
import re
from collections.abc import Mapping
from datetime import UTC
from typing import Any

from proflake._errors import InputError
from proflake._importers.registry import KINDS, identify
from proflake._io import pipes, storage
from proflake._io.source import Fingerprint, Source
from proflake._lake.records import Record


def fingerprint(stored: Mapping[str, Any]) -> Fingerprint:
    return Fingerprint(stored["bytes"], stored["sha256"])


def reopened(stored: Mapping[str, Any]) -> Source:
    """Return the source that an item of `runs.sources` describes."""
    if _was_pipe(location := stored["location"]):
        raise InputError(location, "a pipe cannot be read again")
    if not storage.is_url(location) and not os.path.exists(location):
        # A record spells out the bytes of a file's name that are not UTF-8, as in `\xff`.
        location = re.sub(r"\\x([89a-f][0-9a-f])", lambda byte: os.fsdecode(bytes.fromhex(byte[1])), location)
    source = Source(location)
    source.path = storage.as_text(stored["path"])  # a step's number comes from this name, which may be a link's
    return identify(source, stored["kind"])


def has_moved(record: Record, new_place: Source) -> bool:
    """Say whether the run's capture has left the file that it was ingested from. Otherwise `new_place` is a copy."""
    old = record.locations[0]
    # A server that this job was not given is not asked.
    if new_place.is_pipe or _was_pipe(old) or (storage.is_url(old) and _server(old) != _server(new_place.location)):
        return False
    source, then = reopened(record.sources[0] | {"location": old}), fingerprint(record.sources[0])
    try:
        if source.version and source.version == (record.row.get("source_versions") or [None])[0]:
            return False
        return source.fingerprint() != then and KINDS[new_place.kind].growth(source, then) == "other"
    except InputError as error:
        return not isinstance(error, storage.UnreachableError)


def hash_at(location: str) -> str | None:
    try:
        return Source(location).fingerprint().sha256
    except InputError:
        return None


def is_older_than(source: Source, record: Record) -> bool:
    """Say whether the file was last written before the run was ingested."""
    ingested_at = record.row["ingested_at"].replace(tzinfo=UTC).timestamp()
    return not source.is_pipe and bool(storage.modified(source.entry) <= ingested_at)


def _was_pipe(location: str) -> bool:
    return not storage.is_url(location) and (not os.path.isabs(location) or pipes.is_pipe(location))


def _server(url: str) -> list[str]:
    return url.split("/")[:3]
