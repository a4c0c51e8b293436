"""Event files grow while a job runs. What does that mean for a run that is already stored?"""

import hashlib

from proflake._errors import MalformedError
from proflake._read import tfrecord, wire
from proflake._read.source import Fingerprint, Source

GRAPH_DEF, TAGGED_RUN_METADATA, META_GRAPH_DEF = 4, 8, 9
"""The fields of an Event that hold profile data."""


def only_grew(source: Source, stored: Fingerprint) -> bool:
    """Whether the bytes that were stored are how the file starts now."""
    digest, missing = hashlib.sha256(), stored.bytes
    for chunk in source.chunks():
        digest.update(chunk[:missing])
        missing -= len(chunk)
        if missing <= 0:
            return digest.hexdigest() == stored.sha256
    return False


def adds_profile_data(source: Source, stored: Fingerprint) -> bool:
    """Whether a record that was absent from the stored bytes, or cut short in them, holds a graph or run metadata."""
    end = 0
    with source.blame():
        for record in tfrecord.whole_records(source.chunks()):
            end += len(record) + tfrecord.FRAMING_BYTES
            if end > stored.bytes and _fields(record) & {GRAPH_DEF, TAGGED_RUN_METADATA, META_GRAPH_DEF}:
                return True
    return False


def holds_run_metadata(source: Source) -> bool:
    """Reads no further than the first. Damage inside a record is left for whoever decodes it to report."""
    with source.blame():
        records = tfrecord.whole_records(source.chunks(), verify=False)
        return any(TAGGED_RUN_METADATA in _fields(record) for record in records)


def _fields(record: bytes) -> set[int]:
    """The numbers of the fields that an Event has, without decoding them."""
    numbers, at = set(), 0
    try:
        while at < len(record):
            numbers.add(wire.read_varint(record, at)[0] >> 3)
            at = wire.record_end(record, at)
    except IndexError:
        raise MalformedError("damaged, or not an event file: a record is not an Event") from None
    return numbers
