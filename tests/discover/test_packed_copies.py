"""`gzip -k` in a folder of steps changes nothing about its run, even while it is still writing."""

import gzip
from pathlib import Path

import pytest

import proflake
from input_files import sample, write
from proflake._discover.discover import discover
from proflake._importers.plan import InputOptions

PLAIN = {"run_meta_1.pb": sample("run_metadata"), "graph.pb": sample("graph"), "tfprof_log": sample("op_log")}
PACKED = {f"{name}.gz": gzip.compress(data) for name, data in PLAIN.items()}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def runs_and_skips(files, path="logs"):
    write(Path("logs"), files)
    found = discover([path], InputOptions())
    assert found.failed == []
    return [[Path(each.path).name for each in plan.sources] for plan in found.plans], dict(found.skipped)


@pytest.mark.parametrize("path", ["logs", "logs/*"])
def test_a_packed_copy_is_skipped(path):
    reasons = {f"logs/{name}.gz": f"it is a copy of logs/{name}" for name in PLAIN}
    assert runs_and_skips(PLAIN | PACKED, path) == ([list(PLAIN)], reasons)


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.parametrize("name", ["run_meta_1.pb", "graph.pb"])
def test_a_half_written_copy_is_skipped_with_a_warning(name, is_long):
    # An unknown field of 1 MiB puts the cut beyond the sample from which a file's kind is told.
    whole = PLAIN[name] + (b"\xfa\x7f\x80\x80\x40" + bytes(1 << 20)) * is_long
    with pytest.warns(UserWarning, match=f"{name}.gz: skipped: truncated.*logs/{name} is read in its place"):
        runs, _ = runs_and_skips(PLAIN | {name: whole, f"{name}.gz": gzip.compress(whole)[:-12]})
    assert runs == [list(PLAIN)]


def test_steps_with_the_same_bytes_under_other_names_are_no_copies():
    runs, skipped = runs_and_skips(PLAIN | {"run_meta_2.pb.gz": PACKED["run_meta_1.pb.gz"]})
    assert (runs, skipped) == ([["run_meta_1.pb", "run_meta_2.pb.gz", "graph.pb", "tfprof_log"]], {})


@pytest.mark.parametrize(("first", "then"), [(PLAIN, PACKED), (PACKED, PLAIN)], ids=["gzip -k", "gunzip -k"])
def test_an_ingested_run_stays_as_it_is(first, then):
    write(Path("logs"), first)
    proflake.ingest("lake", "logs")
    write(Path("logs"), then)
    assert [outcome.status for outcome in proflake.ingest("lake", "logs")] == ["unchanged", *["skipped"] * 3]
