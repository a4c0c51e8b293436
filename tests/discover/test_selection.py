"""`--since`, `--exclude`, `--tags-from` and `--allow-empty`, and local folders that cannot be read."""

import glob
import os
import time
from datetime import timedelta

import pytest

import proflake
from builders import rows
from input_files import write
from proflake._discover.discover import discover
from proflake._discover.selection import Selection
from proflake._importers.plan import InputOptions

TREE = ["logs/ads/bert/1.pb", "logs/ads/bert/debug/2.pb", "logs/ads/t5/3.pb", "logs/maps/vit%2Fbase/4.pb"]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path, dict.fromkeys(TREE, "profile"))
    return tmp_path


def find(*paths, run=None, **selection):
    return discover([str(path) for path in paths], InputOptions(), run, selection=Selection.of(**selection))


def names(found):
    assert found.failed == []
    return [plan.name for plan in found.plans]


def make_old(*paths):
    for path in paths:
        os.utime(path, (0, time.time() - 3 * 86_400))


@pytest.mark.parametrize(
    "pattern", ["logs/*/*/*.pb", "**/[13].pb", "logs/**/debug/*", "l?gs/*/../ads/t5/*", "./logs/**/**/4.pb", "logs/**"]
)
def test_a_glob_matches_what_pythons_does(here, pattern):
    write(here, {"logs/.git/x/1.pb": "profile", "logs/ads/t5/.5.pb": "profile"})
    expected = {os.path.normpath(path) for path in glob.glob(pattern, recursive=True) if os.path.isfile(path)}
    assert expected and names(find(pattern)) == sorted(expected)


@pytest.mark.parametrize("paths", [["logs"], ["logs/"], ["logs/*"], ["logs/**/*.pb"], TREE])
@pytest.mark.parametrize(
    ("exclude", "left"),
    [
        ("debug", [0, 2, 3]),
        ("**/debug/**", [0, 2, 3]),
        ("*/debug/*", [0, 2, 3]),
        ("ads/*", [3]),
        ("logs/ads/bert/", [2, 3]),
        ("[!4].pb", [3]),
        (["t5", "maps"], [0, 1]),
        ("bug", [0, 1, 2, 3]),
    ],
)
def test_exclude(paths, exclude, left):
    assert names(find(*paths, exclude=exclude)) == [TREE[index] for index in left]


def test_exclude_ignores_the_folders_above_the_one_that_was_given(here):
    assert names(find(here / "logs", exclude=here.name)) == TREE
    assert names(find("logs", exclude=f"{here}/logs/ads")) == TREE[3:]


@pytest.mark.parametrize("since", ["2d", "48h", "0.3w", timedelta(days=2)])
def test_since(since):
    make_old(*TREE[1:])
    assert names(find("logs", since=since)) == TREE[:1]
    assert names(find("logs", since="4d")) == TREE


def test_since_keeps_a_run_whole_and_its_name_steady(here):
    write(here, {"job/graph.pb": "graph", "job/r1": "run_metadata", "job/r2": "run_metadata", "job/p": "profile"})
    make_old("job/graph.pb", "job/r1", "job/p")
    (plan,) = find("job", since="1d", run="nightly").plans
    assert (plan.name, [source.path for source in plan.sources]) == (
        "nightly/job",
        ["job/r1", "job/r2", "job/graph.pb"],
    )
    make_old("job/r2")
    assert names(find("job", since="1d")) == []


@pytest.mark.parametrize("other", ["one/README", "one/notes/README", "one/q", "one/earlier/q"])
def test_a_name_does_not_depend_on_the_age_of_another_file(here, other):
    write(here, {"one/p": "profile", other: "profile"})
    if is_text := other.endswith("README"):
        (here / other).write_text("Profiles of the nightly job.")
    expected = "nightly" if is_text else "nightly/one/p"
    assert expected in names(find("one", since="1d", run="nightly"))
    make_old(other)
    assert names(find("one", since="1d", run="nightly")) == [expected]


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("logs", "{team}/{model}/**"),
        ("logs/", "{team}/{model}"),
        ("logs/*/*", "{team}/{model}/**"),
        ("logs", "logs/{team}/{model}/**/*.pb"),
        (".", "*/{team}/{model}/**"),
    ],
)
def test_tags_from(here, path, template):
    expected = [("ads", "bert"), ("ads", "bert"), ("ads", "t5"), ("maps", "vit/base")]
    for spelling in (path, os.path.join(here, path)):
        tags = [plan.tags for plan in find(spelling, tags_from=template).plans]
        assert tags == [{"team": team, "model": model} for team, model in expected]


def test_a_path_that_does_not_fit_the_template_is_named(here):
    write(here, {"logs/ads/stray.pb": "profile"})
    with pytest.warns(UserWarning, match=r"logs/ads/stray.pb: its path does not match --tags-from"):
        found = find("logs", tags_from="{team}/{model}/**")
    assert {plan.name: plan.tags for plan in found.plans}["logs/ads/stray.pb"] == {}


@pytest.mark.parametrize("bad", [{"since": "7"}, {"since": "-1d"}, {"tags_from": "team/*"}, {"exclude": "[z-a]"}])
def test_a_bad_option_is_a_usage_error(bad):
    with pytest.raises(proflake.UsageError):
        proflake.ingest("lake", "logs", **bad)


def test_folder_tags_are_url_decoded(here):
    write(here, {"at=12%3A30/share=50%/a%20b=c+d%2Ce%3Df/p": "profile"})
    assert find("at=12%3A30").plans[0].tags == {"at": "12:30", "share": "50%", "a b": "c+d,e=f"}


def test_the_nightly_command(cli, here):
    make_old(TREE[0], TREE[3])
    words = ["ingest", "lake", "logs", "--exclude", "debug", "--tags-from", "{team}/{model}/**", "--tag", "team=all"]
    assert cli(*words, "--since", "1d").status == 0
    assert rows("lake", "SELECT run, tags FROM runs") == [(TREE[2], {"model": "t5", "team": "all"})]
    make_old(TREE[2])
    assert cli(*words, "--since", "1d").status == 1
    assert cli(*words, "--since", "1d", "--allow-empty").status == 0


def test_allow_empty_forgives_an_empty_folder_or_glob_but_no_typo(cli, here):
    (here / "empty").mkdir()
    assert proflake.ingest("lake", ["empty", "logs/*.json"], allow_empty=True) == []
    assert cli("ingest", "lake", "empty", "--allow-empty", "--format", "json").json == []
    assert cli("ingest", "lake", "empty").status == cli("ingest", "lake", "lgos", "--allow-empty").status == 1


@pytest.mark.parametrize(
    ("function", "refused", "path"),
    [
        ("os.scandir", "logs/ads/t5", "logs"),
        ("os.scandir", "logs/ads/t5", "logs/**/*.pb"),
        ("builtins.open", TREE[2], "logs"),
    ],
)
def test_what_cannot_be_read_is_a_failure_unless_excluded(monkeypatch, function, refused, path):
    # Permissions do not bind root, so the call itself is made to fail.
    real = {"os.scandir": os.scandir, "builtins.open": open}[function]

    def guarded(name, *args, **keywords):
        if str(name).endswith(refused):
            raise PermissionError(13, "Permission denied")
        return real(name, *args, **keywords)

    monkeypatch.setattr(function, guarded)
    found = find(path)
    assert (found.failed, len(found.plans)) == ([(refused, "Permission denied")], 3)
    assert len(names(find(path, exclude="t5"))) == 3


def test_a_riegeli_file_is_named_as_unread(cli, here):
    write(here, {"tpu/h.xplane.riegeli": bytes.fromhex("83af70d10d884a3f") + bytes(56)})
    with pytest.warns(UserWarning, match=r"tpu/h.xplane.riegeli: skipped: not read: .*Riegeli"):
        assert len(find("tpu", "logs").plans) == 4
    result = cli("ingest", "lake", "tpu/h.xplane.riegeli")
    assert result.status == 1 and "Riegeli" in result.err
