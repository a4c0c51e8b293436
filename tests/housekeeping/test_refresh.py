"""Stale runs, and reading them again."""

import contextlib
import dataclasses
import os
import shutil

import pyarrow.parquet as pq
import pytest

import proflake
from builders import DATA, rows
from input_files import events, write
from lakes import files_in, held, leftovers, put
from proflake._importers.registry import KINDS
from proflake._ingest import batch, one_run
from proflake._schema import TABLES

KEPT = "SELECT run, kind, steps, tags, options, sources, ingested_at FROM runs ORDER BY run"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, inputs):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(inputs["old"].parent, "logs")
    return tmp_path


@pytest.fixture
def improve(monkeypatch):
    """Raise the revision of every importer."""

    def improve():
        for kind, format in KINDS.items():
            monkeypatch.setitem(KINDS, kind, dataclasses.replace(format, revision=format.revision + 1))

    return improve


def stale(cli, lake):
    return [run["run"] for run in cli("runs", lake, "--format", "json").json if run["is_stale"]]


def test_stale_runs_are_shown_and_read_again_from_any_working_folder(cli, lake, improve, monkeypatch):
    proflake.ingest(lake, "logs", run="night", tags={"k": "1"}, jobs=1)
    names = [f"night/logs/{name}.pb" for name in ("new", "old", "rival")]
    before, files = rows(lake, KEPT), files_in(lake)
    assert stale(cli, lake) == []
    assert cli("refresh", lake).err == "proflake: 3 runs unchanged\n"

    improve()
    monkeypatch.chdir("logs")
    assert stale(cli, lake) == names
    assert "3 runs are stale" in cli("runs", lake).err
    assert [outcome.status for outcome in proflake.refresh(lake, dry_run=True)] == ["would_replace"] * 3
    assert files_in(lake) == files
    assert [(outcome.run, outcome.status) for outcome in proflake.refresh(lake, names[0])] == [(names[0], "replaced")]
    assert [outcome.run for outcome in proflake.refresh(lake, "*/old.*", where="tags.k = '1'")] == [names[1]]
    assert cli("refresh", lake, "--jobs", 1).err == "proflake: 1 run replaced, 2 runs unchanged\n"
    assert rows(lake, "SELECT DISTINCT revision FROM runs") == [(KINDS["profile"].revision,)]
    assert rows(lake, KEPT) == before
    assert held(lake) == dict(zip(names, ("new", "old", "rival"), strict=True))
    assert not leftovers(lake)


def test_a_source_that_is_gone_or_changed_is_named_and_its_run_stays(cli, folder, improve):
    ids = {outcome.run: outcome.run_id for outcome in proflake.ingest("lake", "logs", jobs=1)}
    shutil.move("logs/old.pb", "logs/new.pb")
    improve()
    result = cli("refresh", "lake", "logs/*", "absent", "--jobs", 1)
    assert result.status == 1
    assert result.err.splitlines() == [
        "proflake: lake: has no run named 'absent'",
        f"proflake: {folder}/logs/new.pb: it has changed since it was ingested, "
        "so the run 'logs/new.pb' stays as it is",
        f"proflake: {folder}/logs/old.pb: No such file or directory, so the run 'logs/old.pb' stays as it is",
        "proflake: 1 run replaced, 3 inputs failed",
    ]
    assert [run for run, run_id in rows("lake", "SELECT run, run_id FROM runs") if ids[run] != run_id] == [
        "logs/rival.pb"
    ]
    result = cli("refresh", "lake", "logs/old.pb", "--allow-missing")
    assert (result.status, result.err.splitlines()[-1]) == (0, "proflake: 1 run skipped")


def test_a_source_that_changes_between_hashing_and_decoding_is_noticed(improve, monkeypatch):
    put("lake", "logs/old.pb")
    improve()
    flatten = one_run.flatten
    monkeypatch.setattr(
        one_run, "flatten", lambda *given: shutil.copy("logs/new.pb", "logs/old.pb") and flatten(*given)
    )
    with pytest.raises(proflake.IngestError, match="has changed"):
        proflake.refresh("lake")
    assert held("lake") == {"r": "old"}


def test_a_run_from_a_pipe_is_not_read_from_whatever_pipe_is_there_now(improve, inputs):
    readable, writable = os.pipe()
    os.write(writable, inputs["old"].read_bytes())
    os.close(writable)
    put("lake", f"/dev/fd/{readable}")
    improve()
    with pytest.raises(proflake.IngestError, match="a pipe cannot be read again"):
        proflake.refresh("lake")
    os.close(readable)


def test_runs_of_several_files_come_out_as_they_did(folder, improve):
    """Steps are numbered by the names of links, and one name is not UTF-8."""
    write(folder, {"store/a": "run_metadata", "store/b": "run_metadata", "job/graph.pb": "graph"})
    os.symlink("../store/a", "job/run_meta_7.pb")
    os.symlink("../store/b", "job/run_meta_30.pb")
    shutil.copy("logs/old.pb", odd := os.fsdecode(b"caf\xe9.pb"))
    (log := folder / "events.out.tfevents.1").write_bytes(events("version", "graph", "run_metadata"))
    proflake.ingest("lake", ["job", odd, log], jobs=1)
    put("lake", DATA / "tensorboard/model.ckpt.meta", checkpoint_path=DATA / "tensorboard/model.ckpt")

    def contents():
        query = "SELECT count(*), sum(hash(t)) FROM (SELECT * EXCLUDE (run_id) FROM {}) t"
        with proflake.open("lake") as lake:
            return {table: lake.sql(query.format(table)).fetchall() for table in TABLES.keys() - {"runs"}}

    before = contents()
    log.write_bytes(events("version", "graph", "run_metadata", "scalar"))
    improve()
    assert [outcome.status for outcome in proflake.refresh("lake", jobs=1)] == ["replaced"] * 4
    assert contents() == before
    assert rows("lake", "SELECT steps FROM runs WHERE run = 'job'") == [([7, 30],)]


def test_replace_reads_a_stale_run_again_and_a_plain_rerun_does_not(improve):
    put("lake", "logs/old.pb")
    improve()
    statuses = [put("lake", "logs/old.pb", replace=replace).status for replace in (False, True, True)]
    assert statuses == ["unchanged", "replaced", "unchanged"]


@pytest.mark.parametrize("how", ["refresh", "replace"])
def test_a_stale_run_gets_the_kind_and_tags_that_its_file_has_today(folder, monkeypatch, how):
    """Release 1.0.0 took every Chrome trace for a timeline. This one is of JAX, and has three steps."""
    path = shutil.copy(DATA / "trace_json/jax-three-steps.trace.json.gz", "logs/worker.trace.json.gz")
    with monkeypatch.context() as patch:
        patch.setitem(KINDS, "timeline", dataclasses.replace(KINDS["timeline"], revision=1, recognise=bool))
        put("lake", path, tags={"k": "1"})
    proflake.tag("lake", "r", set={"good": "yes"})
    ((kind, age),) = rows("lake", "SELECT kind, ingested_at FROM runs")
    assert kind == "timeline"
    assert put("lake", path, tags={"k": "1"}).status == "unchanged"

    if how == "refresh":
        with contextlib.chdir("logs"):
            proflake.refresh("../lake")
    else:
        put("lake", path, tags={"k": "1"}, replace=True)
    tags = {"k": "1", "good": "yes", "capture": "logs", "host": "worker"}
    assert rows("lake", "SELECT kind, len(steps), tags, ingested_at FROM runs") == [("xspace_json", 3, tags, age)]
    assert [put("lake", path, tags={"k": "1"}, replace=flag).status for flag in (False, True)] == ["unchanged"] * 2


def test_a_record_without_a_revision_has_revision_1_and_a_newer_one_is_not_stale(cli, folder, monkeypatch):
    def set_revision(revision):
        monkeypatch.setitem(KINDS, "profile", dataclasses.replace(KINDS["profile"], revision=revision))

    put("lake", "logs/old.pb")
    (record,) = (folder / "lake/runs").glob("??*.parquet")
    pq.write_table(pq.read_table(record).drop_columns(["revision", "options"]), record)
    for revision, status in [(1, "unchanged"), (3, "replaced"), (2, "unchanged")]:
        set_revision(revision)
        assert stale(cli, "lake") == ["r"] * (status == "replaced")
        assert proflake.refresh("lake")[0].status == status


def test_options_are_stored_kept_and_compared(improve, monkeypatch):
    discover, flatten, seen = batch.discover, one_run.flatten, []

    def ingest(options, **keywords):
        def with_options(*given, **more):
            found = discover(*given, **more)
            found.plans[0].options = options
            return found

        monkeypatch.setattr(batch, "discover", with_options)
        return put("lake", "logs/old.pb", **keywords).status

    monkeypatch.setattr(one_run, "flatten", lambda plan, sink: seen.append(plan.options) or flatten(plan, sink))
    assert [ingest(options) for options in ({"n": "8"}, {"n": "8"}, {})] == ["added", "unchanged", "unchanged"]
    with pytest.raises(proflake.IngestError, match="other options"):
        ingest({"n": "9"})
    assert ingest({"n": "9"}, replace=True) == "replaced"
    improve()
    proflake.refresh("lake")
    assert seen == [{"n": "8"}, {"n": "9"}, {"n": "9"}]
    assert rows("lake", "SELECT options FROM runs") == [({"n": "9"},)]
