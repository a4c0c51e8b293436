"""`runs.captured_at` is a clock that every run has, and that a backfill or a copy does not move."""

import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import proflake
from builders import DATA, node, profile, rows, save

WRITTEN = datetime(2025, 12, 1, 10)


def capture(path, written=WRITTEN):
    save(Path(path), profile(node("op", micros=[5])))
    os.utime(path, (written.replace(tzinfo=UTC).timestamp(),) * 2)
    return path


def clock():
    (row,) = rows("lake", "SELECT captured_at, captured_at_from FROM runs")
    return row


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("mlp/7/p", (WRITTEN, "file")),
        ("mlp/2025-03-04/p", (datetime(2025, 3, 4), "path")),
        ("mlp/night=20250304/p", (datetime(2025, 3, 4), "path")),
        ("plugins/profile/2025_03_04_05_06_07/p", (datetime(2025, 3, 4, 5, 6, 7), "path")),
        ("mlp/profile_2025-03-04.pb", (datetime(2025, 3, 4), "path")),
        ("mlp/2025-12-01/p", (WRITTEN, "file")),
        ("started-2025-03-04/step-9/p", (WRITTEN, "file")),
        ("night=2025-03-04/host0/p", (datetime(2025, 3, 4), "path")),
        ("mlp/20251399/p", (WRITTEN, "file")),
        ("mlp/job120250304/p", (WRITTEN, "file")),
    ],
)
def test_a_capture_without_a_clock_is_dated_by_its_path_or_its_file(path, expected):
    proflake.ingest("lake", capture(path))
    assert clock() == expected


def test_a_file_whose_time_was_reset_is_dated_by_its_ingest():
    proflake.ingest("lake", capture("p", datetime(1980, 1, 1)))
    when, origin = clock()
    assert (origin, datetime.now(UTC).replace(tzinfo=None) - when < timedelta(minutes=10)) == ("ingest", True)


def test_a_move_by_copying_keeps_the_time():
    proflake.ingest("lake", capture("a/p"))
    os.remove("a/p")
    assert proflake.ingest("lake", capture("b/p", WRITTEN + timedelta(days=9)))[0].status == "replaced"
    assert clock() == (WRITTEN, "file")


@pytest.mark.parametrize("sample", ["lake-v1", "lake-v1.1"])
def test_a_window_loses_no_run_of_an_earlier_release(sample):
    query = "SELECT count(*) = count(*) FILTER (captured_at > '2001-01-01' AND captured_at_from IS NOT NULL) FROM runs"
    assert rows(shutil.copytree(DATA / sample, "lake"), query) == [(True,)]
