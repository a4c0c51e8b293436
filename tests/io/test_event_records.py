"""The framing of event files, and what it means when one has grown."""

import pytest

from input_files import events, record
from proflake._errors import InputError
from proflake._importers.event_file.format import EVENT_FILE
from proflake._io import tfrecord
from proflake._io.source import Source

PAYLOADS = [b"first", b"", b"x" * 300]
FRAMED = b"".join(map(record, PAYLOADS))


@pytest.fixture
def source(tmp_path):
    def of(data):
        (tmp_path / "events").write_bytes(data)
        return Source(str(tmp_path / "events"), "event_file")

    return of


def test_the_checksum_is_tensorflows():
    # The first twelve bytes of an event file that TensorFlow wrote: a length of 62, and its checksum.
    assert record(bytes(62))[:12] == bytes.fromhex("3e00000000000000d9d240e7")


@pytest.mark.parametrize("size", [1, 7, 13, 1000])
def test_records_span_chunks(size):
    assert list(tfrecord.whole_records(FRAMED[at : at + size] for at in range(0, len(FRAMED), size))) == PAYLOADS


@pytest.mark.parametrize("cut", [0, 1, 4, 304, 315])
def test_a_last_record_cut_short_is_a_warning(source, cut):
    warnings = []
    read = list(tfrecord.records(source(FRAMED[: len(FRAMED) - cut]), warnings))
    assert (read, len(warnings)) == ((PAYLOADS[:2], 1) if cut else (PAYLOADS, 0))


def test_every_changed_byte_is_caught(source):
    for at in range(60):
        damaged = FRAMED[:at] + bytes([FRAMED[at] ^ 1]) + FRAMED[at + 1 :]
        with pytest.raises(InputError, match="fails its checksum"):
            list(tfrecord.records(source(damaged), []))


OLD = events("version", "run_metadata")


@pytest.mark.parametrize(
    ("then", "now", "adds"),
    [
        (OLD, OLD + events("scalar"), False),
        (OLD, OLD + events("scalar", "graph"), True),
        (OLD, OLD + events("run_metadata"), True),
        (OLD, OLD + events("run_metadata")[:-1], False),
        (OLD, OLD + events("graph_run_metadata_graph"), True),
        (OLD[:-1], OLD, True),
    ],
    ids=["a scalar", "a graph", "run metadata", "an unfinished record", "a traced function", "a finished record"],
)
def test_growth(source, then, now, adds):
    stored = source(then).fingerprint()
    assert EVENT_FILE.growth(source(now), stored) == ("grew" if adds else "nothing")


def test_a_file_that_shrank_or_changed_did_not_only_grow(source):
    stored = source(OLD).fingerprint()
    assert EVENT_FILE.growth(source(OLD[:-1]), stored) == "other"
    assert EVENT_FILE.growth(source(events("version", "graph", "run_metadata")), stored) == "other"
