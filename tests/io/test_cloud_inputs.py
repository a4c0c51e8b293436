"""Inputs on each object store that has a server here. test_buckets.py has the faults."""

from unittest import mock

import proflake
from builders import rows
from input_files import binary, sample, zstd
from lakes import upload


def test_a_log_tree_is_ingested_and_a_rerun_opens_no_input(cloud_lake, tmp_path):
    logs = f"{cloud_lake}-logs"
    files = {
        "at=12%3A30/é +.xplane.pb": zstd(binary("xspace", 'hostnames: "worker"')),
        "job/graph.pb": sample("graph"),
        "job/run_meta_3.pb": sample("run_metadata"),
    }
    for name, data in files.items():
        upload(f"{logs}/{name}", data)
    proflake.ingest(tmp_path, logs, jobs=1, since="1h")
    assert rows(tmp_path, "SELECT kind, steps, tags['at'], tags['host'] FROM runs ORDER BY run") == [
        ("xspace", [0], "12:30", "worker"),
        ("run_metadata", [3], None, None),
    ]
    with mock.patch("proflake._io.remote.open_file", side_effect=AssertionError("an input was opened")):
        for paths in (logs, [f"{logs}/{name}" for name in files]):
            assert [outcome.status for outcome in proflake.ingest(tmp_path, paths, jobs=1)] == ["unchanged"] * 2
