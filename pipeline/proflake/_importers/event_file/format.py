"""An event file grows while its job runs, mostly by summaries. Only its graphs and run metadata are profiles."""

import hashlib

from proflake._errors import MalformedError
from proflake._importers.format import Format, Growth
from proflake._io import tfrecord, wire
from proflake._io.source import Fingerprint, Source

_SUMMARY = 5
_FIELDS = {4: "graph", 8: "run metadata", 9: "graph"}
# TensorFlow 2 writes these as summaries. Each plugin's name has its tag and length in front, as in the file.
_PLUGIN_NAMES = {b"\n\x12graph_run_metadata": "run metadata", b"\n\x18graph_run_metadata_graph": "graph"}


def _is_event_file(head: bytes) -> bool:
    is_tfrecord = tfrecord.starts_with_record(head)
    if is_tfrecord and head[12:13] == b"\n":  # an Event's first field is a number, and a tf.Example's is a message
        raise MalformedError("a TFRecord file of something other than TensorBoard's events")
    return is_tfrecord


def _why_unwanted(source: Source) -> str | None:
    """Reads only up to the first run metadata. The importer verifies the checksums."""
    with source.blame():
        events = tfrecord.whole_records(source.chunks(), verify=False)
        if any("run metadata" in _profile_data(event) for event in events):
            return None
    return "an event file without run metadata"


def _growth(source: Source, stored: Fingerprint) -> Growth:
    """The file grew if it starts with the stored bytes, and an event that ends after them holds profile data."""
    digest, missing, end = hashlib.sha256(), stored.bytes, 0
    for chunk in source.chunks():
        digest.update(chunk[:missing])
        if (missing := missing - len(chunk)) <= 0:
            break
    if digest.hexdigest() != stored.sha256:
        return "other"
    with source.blame():
        for event in tfrecord.whole_records(source.chunks()):
            end += len(event) + tfrecord.FRAMING_BYTES
            if end > stored.bytes and _profile_data(event):
                return "grew"
    return "nothing"


def _profile_data(event: bytes) -> set[str]:
    """Which of "graph" and "run metadata" a serialized Event holds, found without decoding it."""
    numbers = {tag >> 3 for tag, *_ in wire.fields(event)}
    if _SUMMARY in numbers:
        return {what for name, what in _PLUGIN_NAMES.items() if name in event}
    return {what for number, what in _FIELDS.items() if number in numbers}


EVENT_FILE = Format(
    "event_file",
    "an event file",
    f"{__package__}.importer",
    revision=2,
    provides=("timings", "graph"),
    takes_sizes=True,
    recognise=_is_event_file,
    why_unwanted=_why_unwanted,
    growth=_growth,
)
