"""Names, reruns, tags, --replace and copies."""

import gzip
import os
import shutil

import pytest

import proflake
from builders import DATA, rows
from input_files import events
from lakes import files_in, held, leftovers, put
from proflake._ingest import one_run


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, inputs):
    """The working folder, with logs/a.pb and logs/b.pb."""
    monkeypatch.chdir(tmp_path)
    os.mkdir("logs")
    shutil.copy(inputs["old"], "logs/a.pb")
    shutil.copy(inputs["new"], "logs/b.pb")
    return tmp_path


def statuses(*arguments, **options):
    return [(outcome.status, outcome.run) for outcome in proflake.ingest(*arguments, jobs=1, **options)]


def test_a_rerun_decodes_and_writes_nothing_however_the_paths_are_spelt(lake, folder, monkeypatch):
    assert statuses(lake, "logs") == [("added", "logs/a.pb"), ("added", "logs/b.pb")]
    before = files_in(lake)
    os.symlink("logs", "link")
    monkeypatch.delattr(one_run, "flatten")
    for spelling in ("logs", "./logs/../logs/", folder / "logs", "logs/*.pb", "link"):
        assert statuses(lake, spelling) == [("unchanged", "logs/a.pb"), ("unchanged", "logs/b.pb")]
    monkeypatch.chdir("logs")
    assert statuses(lake, "a.pb") == [("unchanged", "logs/a.pb")]
    assert files_in(lake) == before


def test_a_rerun_under_the_same_prefix_doubles_nothing(monkeypatch):
    assert statuses("lake", "logs/a.pb", run="night") == [("added", "night")]
    assert statuses("lake", "logs", run="night") == [("unchanged", "night"), ("added", "night/logs/b.pb")]
    monkeypatch.chdir("logs")
    assert statuses("../lake", ".", run="night") == [("unchanged", "night"), ("unchanged", "night/logs/b.pb")]
    with pytest.warns(UserWarning, match="same bytes"):
        assert statuses("../lake", ".", run="nig", allow_duplicates=True) == [
            ("added", "nig/a.pb"),
            ("added", "nig/b.pb"),
        ]


def test_a_named_xspace_is_the_same_from_any_working_folder(monkeypatch):
    shutil.copy(DATA / "xspace/jax-three-steps.xplane.pb", "logs/x.xplane.pb")
    put("lake", "logs/x.xplane.pb")
    monkeypatch.chdir("logs")
    assert put("../lake", "x.xplane.pb").status == "unchanged"
    with pytest.raises(proflake.IngestError, match="other tags"):
        put("../lake", "x.xplane.pb", tags={"capture": "another"})


def test_the_same_unpacked_bytes_under_a_name_change_nothing(folder):
    first = put("lake", "logs/a.pb")
    (folder / "packed").write_bytes(gzip.compress((folder / "logs/a.pb").read_bytes()))
    for again in (put("lake", "packed"), put("lake", "packed", replace=True)):
        assert (again.status, again.run_id) == ("unchanged", first.run_id)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["logs/b.pb", "--tag", "k=1"], "other contents"),
        (["logs/a.pb", "--tag", "k=2"], "other tags"),
        (["logs/a.pb"], "other tags"),
    ],
)
def test_any_other_difference_needs_replace(cli, words, cause):
    first = put("lake", "logs/a.pb", tags={"k": "1"})
    before = files_in("lake")
    refused = cli("ingest", "lake", "--run", "r", *words)
    assert refused.status == 1
    assert refused.err.count("\n") == 1
    assert all(part in refused.err for part in (words[0], cause, "--replace"))
    assert files_in("lake") == before

    (outcome,) = cli("ingest", "lake", "--run", "r", "--replace", "--format", "json", *words).json
    assert outcome["status"] == "replaced"
    assert rows("lake", "SELECT DISTINCT run_id FROM nodes") == [(outcome["run_id"],)] != [(first.run_id,)]
    assert not leftovers("lake")


def test_without_a_name_a_tag_is_never_ignored_in_silence(cli, monkeypatch):
    put("lake", "logs/a.pb", None, tags={"k": "1"})
    assert put("lake", "logs/a.pb", None).status == "unchanged"
    assert "other tags" in cli("ingest", "lake", "logs/a.pb", "--tag", "k=2").err
    monkeypatch.chdir("logs")
    assert "keeps its own tags" in cli("ingest", "../lake", "a.pb", "--tag", "k=2").err


def test_a_tag_wins_over_a_path_part(cli):
    os.renames("logs/a.pb", "model=mlp/gpus=8/a.pb")
    assert cli("ingest", "lake", "model=mlp", "--tag", "model=a=b").status == 0
    assert rows("lake", "SELECT tags FROM runs") == [({"gpus": "8", "model": "a=b"},)]
    assert cli("ingest", "lake", "logs", "--tag", "model").status == 2


def test_copies_are_stored_on_purpose_with_a_warning():
    statuses("lake", "logs")
    shutil.copy("logs/a.pb", "logs/c.pb")
    with pytest.warns(UserWarning, match="logs/c.pb: stored, though the run 'logs/a.pb' has the same bytes"):
        statuses("lake", "logs", allow_duplicates=True)
    with pytest.warns(UserWarning, match="'logs/b.pb' has the same bytes"):
        assert statuses("lake", "logs/b.pb", run="named") == [("added", "named")]
    assert held("lake") == {"logs/a.pb": "old", "logs/b.pb": "new", "logs/c.pb": "old", "named": "new"}


@pytest.mark.parametrize("name", ["../../up", "a/b c", "it's", "*", "0", "é" * 500, "_proflake.json"])
def test_a_name_may_be_any_text(folder, name):
    put("lake", "logs/a.pb", name)
    assert held("lake") == {name: "old"}
    assert sorted(os.listdir(folder)) == ["lake", "logs"]
    proflake.drop("lake", name)
    assert held("lake") == {}


def test_an_event_file_that_grew_replaces_its_run_only_for_new_profile_data(folder, monkeypatch):
    file, records = folder / "logs/events.out.tfevents.1", ["version", "graph", "run_metadata"]
    name = "logs/events.out.tfevents.1"
    for more, status in [([], "added"), (["scalar"], "unchanged"), (["run_metadata"], "replaced")]:
        file.write_bytes(events(*(records := records + more)))
        assert statuses("lake", file) == [(status, name)]
    monkeypatch.chdir("logs")
    file.write_bytes(events(*records, "run_metadata"))
    assert statuses(folder / "lake", file) == [("replaced", name)]
    assert rows(folder / "lake", "SELECT run, len(steps) FROM runs") == [(name, 3)]

    monkeypatch.chdir(folder)
    file.write_bytes(events("version", "scalar", *records))
    with pytest.raises(proflake.IngestError, match="other contents"):
        statuses("lake", file)


def test_a_dry_run_says_what_would_happen(cli, inputs):
    assert "would_add  logs/a.pb" in cli("ingest", "lake", "logs", "--dry-run").out
    assert not os.path.exists("lake")
    statuses("lake", "logs")
    shutil.copy(inputs["rival"], "logs/a.pb")
    before = files_in("lake")
    assert [status for status, _ in statuses("lake", "logs", dry_run=True, replace=True)] == [
        "would_replace",
        "unchanged",
    ]
    assert cli("ingest", "lake", "logs", "--dry-run").status == 1
    assert files_in("lake") == before
