"""tag, rename, copy, and drop by glob or condition, and what the next ingest makes of them."""

import os
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import proflake
from builders import DATA, node, profile, rows, save
from input_files import events
from lakes import files_in, held, leftovers, put
from proflake._engine import runs as query_runs
from proflake._housekeeping import edit
from proflake._lake import layout
from proflake._schema import TABLES

pytestmark = pytest.mark.filterwarnings("ignore:.*same bytes")
ALL = {"logs/new.pb": "new", "logs/old.pb": "old", "logs/rival.pb": "rival"}


@pytest.fixture(scope="module")
def made(tmp_path_factory, inputs):
    shutil.copytree(inputs["old"].parent, (folder := tmp_path_factory.mktemp("made")) / "logs")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        proflake.ingest("lake", "logs", tags={"gpu": "a10", "team": "x"}, jobs=1)
    return folder


@pytest.fixture(autouse=True)
def folder(made, tmp_path, monkeypatch):
    """The working folder: `logs`, and a `lake` of them."""
    monkeypatch.chdir(shutil.copytree(made, tmp_path / "here"))
    return tmp_path / "here"


def tags(lake="lake"):
    return dict(rows(lake, "SELECT run, tags FROM runs"))


def statuses(changes):
    return {change.run: change.status for change in changes}


def nightly(replace=False, paths="logs", **tags):
    return statuses(proflake.ingest("lake", paths, tags={"gpu": "a10", "team": "x"} | tags, replace=replace, jobs=1))


def test_drop_takes_globs_and_a_condition(cli):
    assert cli("drop", "lake").status == 2
    assert proflake.drop("lake", []) == proflake.drop("lake", [], where="true") == []
    assert cli("drop", "lake", "--where", "false")[::2] == (0, "proflake: no run was chosen\n")
    assert "nome" in cli("drop", "lake", "--where", "nome = 1").err
    assert cli("drop", "lake", "other/*")[::2] == (1, "proflake: lake: has no run named 'other/*'\n")
    assert held("lake") == ALL
    (dropped,) = cli(
        "drop", "lake", "logs/[no]*", "--where", "run LIKE '%l%.pb' AND run > 'logs/o'", "--format", "json"
    ).json
    assert (dropped["run"], dropped["status"]) == ("logs/old.pb", "dropped")
    assert cli("drop", "lake", "--where", "ingested_at > now() - INTERVAL 1 DAY").err == "proflake: 2 runs dropped\n"
    assert held("lake") == {}
    assert not leftovers("lake")


def test_a_name_wins_over_the_glob_that_it_looks_like_and_need_not_be_utf8(cli):
    for name in ("logs/*", odd := os.fsdecode(b"caf\xe9")):
        put("lake", "logs/old.pb", name)
    assert cli("drop", "lake", "logs/*").status == cli("drop", "lake", odd).status == 0
    assert held("lake") == ALL


@pytest.mark.parametrize("name", ["logs/[no]??.pb", "logs/???.pb"])
@pytest.mark.parametrize("where", [None, "true"])
def test_dropping_a_name_twice_drops_no_run_that_it_would_match_as_a_glob(name, where):
    put("lake", "logs/old.pb", name)
    assert statuses(proflake.drop("lake", name, where=where)) == {name: "dropped"}
    with pytest.raises(proflake.LakeError, match="has no run named"):
        proflake.drop("lake", name, where=where)
    assert held("lake") == ALL


@pytest.mark.parametrize(("module", "function"), [(edit, "choose"), (query_runs, "choose_runs")])
def test_a_condition_spares_a_run_that_changed_after_it_was_chosen(monkeypatch, module, function):
    choose = getattr(module, function)

    def choose_and_then_tag(*given, **more):
        chosen = choose(*given, **more)
        if "tags['keep'] IS NULL" in given:
            proflake.tag("lake", "logs/old.pb", set={"keep": "yes"})
        return chosen

    monkeypatch.setattr(module, function, choose_and_then_tag)
    changes = proflake.drop("lake", where="tags['keep'] IS NULL")
    assert statuses(changes) == dict.fromkeys(ALL, "dropped") | {"logs/old.pb": "skipped"}
    assert held("lake") == {"logs/old.pb": "old"}


@pytest.mark.parametrize(
    ("words", "status"),
    [
        (["drop", "lake", "*old*"], "would_drop"),
        (["tag", "lake", "*old*", "--set", "a=b"], "would_tag"),
        (["rename", "lake", "logs/old.pb", "new"], "would_rename"),
        (["copy", "lake", "elsewhere", "*old*"], "would_add"),
    ],
)
def test_a_dry_run_says_what_would_happen_and_changes_nothing(cli, folder, words, status):
    def everything():
        return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}

    before = everything()
    assert [change["status"] for change in cli(*words, "--dry-run", "--format", "json").json] == [status]
    assert status in cli(*words, "--dry-run").out
    assert everything() == before


def test_tag_rewrites_only_records_and_needs_no_inputs(cli):
    shutil.rmtree("logs")
    before = files_in("lake"), rows("lake", "SELECT * EXCLUDE (tags, ingested_tags) FROM runs ORDER BY run")
    assert cli("tag", "lake", "*/old.pb", "--set", "gpu=a=100", "--unset", "team").err == "proflake: 1 run tagged\n"
    changes = proflake.tag("lake", where="tags['team'] = 'x'", set={"n": 1}, unset="absent")
    assert statuses(changes) == {"logs/new.pb": "tagged", "logs/rival.pb": "tagged"}
    assert cli("tag", "lake", "*", "--set", "n=1").err == "proflake: 1 run tagged, 2 runs unchanged\n"
    expected = {run: {"gpu": "a10", "team": "x", "n": "1"} for run in ALL} | {"logs/old.pb": {"gpu": "a=100", "n": "1"}}
    assert tags() == expected
    assert {row.run: dict(row.tags) for row in pd.read_parquet("lake/runs").itertuples()} == expected
    assert (files_in("lake"), rows("lake", "SELECT * EXCLUDE (tags, ingested_tags) FROM runs ORDER BY run")) == before
    assert [cli("tag", "lake", "*", *words).status for words in ([], ["--set", "a=1", "--unset", "a"])] == [2, 2]


@pytest.mark.parametrize(("choice", "status"), [([], 2), ([""], 1)], ids=["unquoted", "quoted"])
def test_tag_with_an_empty_variable_for_its_run_changes_nothing(cli, choice, status):
    before = tags()
    assert cli("tag", "lake", *choice, "--set", "keep=yes").status == status
    assert tags() == before


@pytest.mark.parametrize("replace", [False, True])
def test_the_next_ingest_undoes_no_tag(replace, recwarn):
    proflake.tag("lake", "*", set={"gpu": "a100", "good": "yes"}, unset="team")
    edited = {"gpu": "a100", "good": "yes"}
    assert nightly(replace) == nightly(replace, gpu="a100") == dict.fromkeys(ALL, "unchanged")
    assert tags() == dict.fromkeys(ALL, edited)
    assert not recwarn

    save(Path("logs/old.pb"), profile(node("other", micros=[5])))
    assert nightly(True, "logs/old.pb") == {"logs/old.pb": "replaced"}
    assert nightly(replace, "logs/old.pb") == {"logs/old.pb": "unchanged"}
    assert nightly(True, "logs/new.pb", gpu="h100") == {"logs/new.pb": "replaced"}
    assert tags() == dict.fromkeys(ALL, edited) | {"logs/new.pb": {"gpu": "h100", "good": "yes"}}


def test_rename_changes_the_name_in_every_file_and_nothing_else(cli):
    shutil.rmtree("logs")
    query = "SELECT * EXCLUDE (run, run_id, files, ingested_as, renamed_from) FROM runs WHERE run = ?"
    before = rows("lake", query, ["logs/old.pb"])
    assert cli("rename", "lake", "logs/old.pb", "it's *").err == "proflake: 1 run renamed\n"
    assert held("lake") == {"logs/new.pb": "new", "it's *": "old", "logs/rival.pb": "rival"}
    assert set(pd.read_parquet("lake/execs").run) == {"logs/new.pb", "it's *", "logs/rival.pb"}
    assert rows("lake", query, ["it's *"]) == before
    assert not leftovers("lake")
    assert proflake.verify("lake") == []

    assert statuses(proflake.rename("lake", "logs/old.pb", "it's *")) == {"it's *": "unchanged"}
    assert "already has a run named 'logs/new.pb'" in cli("rename", "lake", "it's *", "logs/new.pb").err
    assert cli("rename", "lake", "absent", "x")[::2] == (1, "proflake: lake: has no run named 'absent'\n")
    assert cli("rename", "lake", "it's *", "logs/old.pb").status == 0
    assert held("lake") == ALL


@pytest.mark.parametrize("run", [None, "night"])
@pytest.mark.parametrize("paths", ["logs/a.pb", "logs/[ab].pb"])
def test_the_next_ingest_undoes_no_rename(run, paths):
    shutil.copy(DATA / "messages/tensor_description.pb", "logs/b.pb")
    shutil.copy("logs/old.pb", "logs/a.pb")
    first = proflake.ingest("fresh", paths, run=run, jobs=1)[0].run
    proflake.rename("fresh", first, "between")
    proflake.rename("fresh", "between", "baseline")
    for replace in (False, True):
        outcome = proflake.ingest("fresh", paths, run=run, replace=replace, jobs=1)[0]
        assert (outcome.status, outcome.run) == ("unchanged", "baseline")
    # A new capture in the same place is a new run, and leaves the renamed one alone.
    shutil.copy("logs/new.pb", "logs/a.pb")
    outcome = proflake.ingest("fresh", paths, run=run, replace=True, jobs=1)[0]
    assert (outcome.status, outcome.run) == ("added", first)
    assert rows("fresh", "SELECT name FROM nodes WHERE run = 'baseline'") == [("old0",)]


def test_an_event_file_that_grows_keeps_its_new_name_and_tags(folder):
    (log := folder / "events.out.tfevents.1").write_bytes(events("version", "graph", "run_metadata"))
    put("fresh", log, "job", tags={"k": "1"})
    proflake.rename("fresh", "job", "kept")
    proflake.tag("fresh", "kept", set={"k": "2"})
    log.write_bytes(events("version", "graph", "run_metadata", "run_metadata"))
    assert [put("fresh", log, "job", tags={"k": "1"}).status for _ in range(2)] == ["replaced", "unchanged"]
    assert rows("fresh", "SELECT run, tags, len(steps) FROM runs") == [("kept", {"k": "2"}, 2)]


def test_a_copy_of_a_lake_of_the_first_release_has_the_same_rows(lake, tmp_path):
    def contents(lake):
        varying = dict.fromkeys(TABLES, "run_id") | {"runs": "run_id, files"}
        parts = [
            f"SELECT '{t}', count(*), sum(hash(r)) FROM (SELECT * EXCLUDE ({varying[t]}) FROM {t}) r" for t in TABLES
        ]
        return sorted(rows(lake, " UNION ALL ".join(parts)))

    assert [change.status for change in proflake.copy(DATA / "lake-v1", lake)] == ["added"] * 8
    assert [change.status for change in proflake.copy(DATA / "lake-v1", lake, replace=True)] == ["unchanged"] * 8
    assert contents(lake) == contents(DATA / "lake-v1")
    assert proflake.verify(lake) == []
    assert not leftovers(lake)
    assert statuses(proflake.copy(lake, tmp_path / "back", where="kind = 'run_metadata'")) == {"session": "added"}


def test_copy_merges_lakes_and_replaces_only_when_asked(cli):
    put("central", "logs/rival.pb", "logs/old.pb")
    put("central", "logs/old.pb", "own")
    result = cli("copy", "lake", "central", "--format", "json")
    assert [change["status"] for change in result.json] == ["added", "failed", "added"]
    assert (result.status, "'logs/old.pb', with other contents: use --replace" in result.err) == (1, True)
    assert held("central") == ALL | {"logs/old.pb": "rival", "own": "old"}

    proflake.tag("central", "logs/new.pb", set={"good": "yes"})
    proflake.rename("central", "logs/rival.pb", "baseline")
    assert "keeps its own tags" in cli("copy", "lake", "central", "logs/new.pb").err
    assert [change.status for change in proflake.copy("lake", "central", replace=True)] == [
        *["replaced"] * 2,
        "unchanged",
    ]
    assert held("central") == {"logs/new.pb": "new", "logs/old.pb": "old", "baseline": "rival", "own": "old"}
    assert cli("copy", "lake", "./lake/").status == 2
    assert "holds other things" in cli("copy", "lake", "logs").err


def test_copy_does_not_double_a_run_that_was_renamed_where_it_came_from(cli):
    proflake.copy("lake", "central")
    proflake.rename("lake", "logs/old.pb", "baseline")
    assert "already stored as 'logs/old.pb'" in cli("copy", "lake", "central").err
    assert held("central") == ALL
    # Once the old name stands for another capture, the renamed run needs a copy of its own.
    put("lake", "logs/rival.pb", "logs/old.pb")
    proflake.copy("lake", "central", replace=True)
    assert held("central") == ALL | {"logs/old.pb": "rival", "baseline": "old"}


def test_tags_from_warns_of_stored_runs_and_replace_adds_the_tags_but_keeps_their_age():
    def ingest(**options):
        return statuses(proflake.ingest("lake", "logs", tags_from="{name}.pb", jobs=1, **options))

    shutil.rmtree("lake")
    proflake.ingest("lake", "logs", jobs=1)
    proflake.rename("lake", "logs/rival.pb", "baseline")
    before = dict(rows("lake", ages := "SELECT run, ingested_at FROM runs"))
    with pytest.warns(UserWarning, match="lacks the tags of --tags-from") as caught:
        assert set(ingest().values()) == {"unchanged"}
    assert ["--replace" in str(warning.message) for warning in caught] == [True, True, False]
    proflake.tag("lake", "baseline", set={"name": "rival"})
    assert ingest(replace=True) == {"logs/new.pb": "replaced", "logs/old.pb": "replaced", "baseline": "unchanged"}
    assert sorted(tags["name"] for tags in tags().values()) == ["new", "old", "rival"]
    assert dict(rows("lake", ages)) == before
    assert not any(outcome.warnings for outcome in proflake.ingest("lake", "logs", tags_from="{name}.pb", jobs=1))

    put("lake", "logs/new.pb", "logs/old.pb", replace=True)
    assert dict(rows("lake", ages))["logs/old.pb"] > before["logs/old.pb"]


@pytest.mark.parametrize("words", [["copy", "lake", "fresh", "logs/old.pb"], ["rename", "lake", "logs/old.pb", "new"]])
def test_a_damaged_file_is_not_given_a_fresh_checksum(cli, folder, words):
    (path,) = folder.glob(f"lake/execs/{layout.name_key('logs/old.pb')}*")
    pq.write_table(pq.read_table(path), path)
    before = files_in(".")
    result = cli(*words)
    assert (result.status, f"execs/{path.name} of the run 'logs/old.pb' is damaged" in result.err) == (1, True)
    assert files_in(".") == before


@pytest.mark.parametrize(
    "words", [["tag", "lake", "logs/old.pb", "--set", "a=b"], ["rename", "lake", "logs/old.pb", "new"]]
)
def test_a_record_with_a_column_of_a_later_version_is_not_rewritten_without_it(cli, folder, words):
    record = folder / "lake" / layout.record_path(layout.name_key("logs/old.pb"))
    pq.write_table(pq.read_table(record).append_column("novelty", pa.array([7])), record)
    result = cli(*words)
    assert (result.status, "upgrade" in result.err) == (1, True)
    assert pq.read_table(record)["novelty"].to_pylist() == [7]
    assert held("lake") == ALL


def test_ingest_reports_the_rows_and_bytes_that_it_wrote(cli, folder):
    (outcome,) = cli("ingest", "fresh", "logs/rival.pb", "--format", "json").json
    files = list(folder.glob("fresh/*/*-*.parquet"))
    assert outcome["rows"] == sum(len(pd.read_parquet(file)) for file in files) >= 3 * 3
    assert outcome["bytes"] == sum(file.stat().st_size for file in files)
    (again,) = cli("ingest", "fresh", "logs/rival.pb", "--format", "json").json
    assert (again["rows"], again["bytes"]) == (0, 0)
    assert outcome["seconds"] > 0 < again["seconds"]
