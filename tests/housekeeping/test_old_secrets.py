"""A run in which release 1.1.0 stored the secret of a URL is never passed on with it, and `vacuum` cleans it."""

import pyarrow.parquet as pq
import pytest

import proflake
from lakes import held, leftovers, put
from old_records import SIGNED_URL, store_as_release_1_1

NAME = "http://host/a.json"


def files_with_secrets(lake):
    files = sorted(lake.rglob("*.parquet"))
    assert files
    return [file for file in files if "SECRET" in str(pq.read_table(file).to_pylist())]


@pytest.fixture
def lake(tmp_path, inputs):
    store_as_release_1_1(tmp_path / "lake", inputs["old"], SIGNED_URL.format(1))
    return tmp_path / "lake"


@pytest.mark.parametrize("has_twin_name", [False, True])
def test_vacuum_rewrites_the_runs_under_the_names_that_are_shown(cli, lake, inputs, has_twin_name):
    if has_twin_name:
        store_as_release_1_1(lake, inputs["new"], SIGNED_URL.format(2))
    before, soiled = held(lake), files_with_secrets(lake)
    assert cli("vacuum", lake, "--dry-run").out.split() == [str(file.relative_to(lake)) for file in soiled]
    assert files_with_secrets(lake) == soiled
    proflake.vacuum(lake)
    assert (held(lake), files_with_secrets(lake), leftovers(lake)) == (before, [], set())
    assert proflake.vacuum(lake) == proflake.verify(lake) == []


@pytest.mark.parametrize("words", [["drop", NAME], ["rename", NAME, "new"]])
def test_dropping_or_renaming_the_run_leaves_no_secret(cli, lake, words):
    result = cli(words[0], lake, *words[1:], "--format", "json")
    assert (result.status, "SECRET" in result.out + result.err, files_with_secrets(lake)) == (0, False, [])


def test_no_command_prints_the_secret_or_copies_it(cli, lake, inputs, tmp_path):
    results = [
        cli("tag", lake, NAME, "--set", "a=b", "--format", "json"),
        cli("ingest", lake, inputs["old"], "--format", "json"),
        cli("refresh", lake, "--format", "json"),
        cli("copy", lake, tmp_path / "other", "--format", "json"),
    ]
    assert [(result.status, result.json[0]["run"], "SECRET" in result.out + result.err) for result in results] == [
        (0, NAME, False)
    ] * 4
    assert (held(tmp_path / "other"), files_with_secrets(tmp_path / "other")) == ({NAME: "old"}, [])


def test_a_lakes_url_may_hold_no_credentials(cli, inputs):
    result = cli("ingest", "s3://KEY:SECRET@bucket/lake", inputs["old"])
    assert (result.status, "in the environment" in result.err, "SECRET" in result.err) == (1, True, False)


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("https://ci/job?id=4#log", "https://ci/job?id=4#log"),
        ("https://me:SECRET@ci/job", "https://ci/job"),
        ("https://ci/job?id=4&access_token=SECRET", "https://ci/job"),
    ],
)
def test_a_link_in_a_tag_loses_only_its_credentials(tmp_path, inputs, given, stored):
    assert put(tmp_path, inputs["old"], tags={"a": given}).tags == {"a": stored}
    assert proflake.tag(tmp_path, "r", set={"b": given})[0].tags == {"a": stored, "b": stored}
