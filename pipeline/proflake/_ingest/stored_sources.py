"""The files that a stored run was made from, as they are now."""

import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from proflake._errors import InputError
from proflake._importers.plan import RunPlan
from proflake._importers.registry import KINDS, identify
from proflake._io import pipes, storage
from proflake._io.source import Fingerprint, Ingested, Source, file_id_of
from proflake._lake.records import Record

_AT_REST_SECONDS = 3600


def fingerprint(stored: Mapping[str, Any]) -> Fingerprint:
    return Fingerprint(stored["bytes"], stored["sha256"])


def as_ingested(record: Record) -> list[Ingested]:
    pairs = zip(record.sources, record.versions, strict=False)
    return [Ingested(stored["kind"], fingerprint(stored), version, record.ingested_tags) for stored, version in pairs]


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


def file_id(source: Source) -> str | None:
    """Return the id of a source that is a local file."""
    with suppress(OSError):
        if not source.is_pipe and not storage.is_url(source.address):
            return file_id_of(os.stat(source.address))
    return None


def file_ids(record: Record) -> list[str]:
    return ["-".join(version.split("-")[:3]) for version in record.versions if version]


def has_new_versions(record: Record, plan: RunPlan) -> bool:
    is_in_place = [source.location for source in plan.sources] == record.locations
    return is_in_place and any(map(_is_worth_recording, plan.sources, record.versions))


def _is_worth_recording(source: Source, recorded: str | None) -> bool:
    """Say whether a file with the stored bytes has had a new version for so long that it will probably keep it."""
    with suppress(OSError):
        is_at_rest = storage.is_url(source.address) or time.time() - os.stat(source.address).st_ctime > _AT_REST_SECONDS
        return is_at_rest and source.version not in (None, recorded)
    return False


def has_moved(record: Record, plan: RunPlan) -> bool:
    """Say whether a file of the run has left its place for the one that the plan reads. Otherwise that is a copy."""
    return any(map(_has_left, record.sources, record.versions, plan.sources))


def _has_left(stored: Mapping[str, Any], version: str | None, new: Source) -> bool:
    old = stored["location"]
    # A server that this job was not given is not asked.
    is_elsewhere = storage.is_url(old) and _server(old) != _server(new.location)
    if old == new.location or new.is_pipe or _was_pipe(old) or is_elsewhere:
        return False
    source, then = reopened(stored), fingerprint(stored)
    try:
        if (version and source.version == version) or source.fingerprint() == then:
            return False
        return new.kind not in KINDS or KINDS[new.kind].growth(source, then) == "other"
    except InputError as error:
        return not isinstance(error, storage.UnreachableError)


def hash_at(location: str) -> str | None:
    try:
        return Source(location).fingerprint().sha256
    except InputError:
        return None


def _was_pipe(location: str) -> bool:
    return not storage.is_url(location) and (not os.path.isabs(location) or pipes.is_pipe(location))


def _server(url: str) -> list[str]:
    return url.split("/")[:3]
