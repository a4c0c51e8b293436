"""What XSpace captures cost to ingest: a large one, and files that must be refused."""

import gzip
import os
from pathlib import Path

from measure import PROFLAKE, Command, ingest, row

from proflake._io import wire

SAMPLES = Path(__file__).parents[1] / "data" / "xspace"


def large_capture(bench):
    path = bench.made("training.xplane.pb", bench.args.tfprof, "record_xspace.py", ...)
    used, size = ingest(bench.lake, path).run().megabytes, path.stat().st_size / 1e6
    row("`ingest` of an XSpace: memory, against its size", used, size, "MB", used / size, "<= 2")


def refusals(bench):
    sample = (SAMPLES / "tf2-five-steps.xplane.pb").read_bytes()
    events = 2 * 60_000_000
    line = b"\x1a" + wire.varint(events)
    plane = b"\x0a" + wire.varint(len(line) + events) + line
    start = b'{"traceEvents": [{"ph": "X", "cat": "Op"}'
    # Members of a gzip file may be joined, so the unpacked bytes are never held here.
    inputs = {
        "60 million empty events": gzip.compress(sample + plane) + gzip.compress(b"\x22\0" * 1_000_000) * 60,
        "10 million empty JSON records": gzip.compress(start) + gzip.compress(b",{}" * 1_000_000) * 10,
        "a plane of over 2 GiB": sample * 10 + b"\x0a" + wire.varint(2**31 + 1),
    }
    for title, data in inputs.items():
        (path := bench.folder / "refused").write_bytes(data)
        if "GiB" in title:
            os.truncate(path, len(data) + 2**31 + 1)
        must_fail = 'if "$@"; then exit 1; fi'
        (cost,) = bench.time(
            Command("sh", "-c", must_fail, "sh", PROFLAKE, "ingest", bench.lake, path, fresh=bench.lake)
        )
        row(f"Refusing {title}, against the limit: time", cost.seconds, 2, "s", cost.seconds / 2, "<= 1")
        row("... memory", cost.megabytes, 200, "MB", cost.megabytes / 200, "<= 1")
        path.unlink()
