"""A full temporary folder is named as the cause. /dev/full stands in for its files."""

import io
import os
import tempfile

import pyarrow.parquet as pq
import pytest

from builders import DATA

pytestmark = pytest.mark.skipif(not os.path.exists("/dev/full"), reason="only Linux has /dev/full")


def assert_named(result):
    assert (result.status, result.err.count("\n")) == (1, 1)
    assert f"the temporary folder {tempfile.gettempdir()} is full" in result.err and "TMPDIR" in result.err


def test_while_a_file_is_read_on_the_fly(cli, monkeypatch):
    writer = pq.ParquetWriter
    with open("/dev/full", "wb", buffering=0) as full:
        monkeypatch.setattr(pq, "ParquetWriter", lambda _, *args, **keywords: writer(full, *args, **keywords))
        assert_named(cli("sql", DATA / "mlp.pb", "FROM steps"))


def test_while_a_pipe_is_copied(cli, monkeypatch, tmp_path):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO((DATA / "mlp.pb").read_bytes())))
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda: open("/dev/full", "r+b"))  # noqa: SIM115
    assert_named(cli("ingest", tmp_path / "lake", "-"))
