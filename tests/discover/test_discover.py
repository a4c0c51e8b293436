"""Which files make which runs, and what the runs are called."""

import gzip
import os
import pickle
import sys

import pytest

import proflake
from builders import DATA, rows
from input_files import binary, events, write
from proflake._discover.discover import discover
from proflake._errors import UsageError
from proflake._importers.plan import InputOptions

SESSION = {"graph.pb": "graph", "tfprof_log": "op_log", "run_meta_2.pb": "run_metadata"}
CHECKPOINT = {
    "checkpoint": b'model_checkpoint_path: "model.ckpt-10"\nall_model_checkpoint_paths: "model.ckpt-9"\n',
    **{f"model.ckpt-{step}.index": b"\0\0\6" for step in (9, 10)},
    **{f"model.ckpt-{step}.data-0000{shard}-of-00002": b"" for step in (9, 10) for shard in (0, 1)},
    **{f"model.ckpt-{step}.meta": "meta_graph" for step in (10, 9)},
}
CAPTURE = "logs/train/plugins/profile/2026_01_02_03_04_05"
KERAS = {
    f"{CAPTURE}/a.xplane.pb": binary("xspace", 'hostnames: "worker-0"'),
    f"{CAPTURE}/b.example.com.xplane.pb": "xspace",
    f"{CAPTURE}/a.trace.json.gz": gzip.compress(b'{"displayTimeUnit":"ns","traceEvents":[{"ph":"M"}]}'),
    f"{CAPTURE}/a.tensorflow_stats.pb": b"\x22\x04\x12\x02\x08\x01",
    f"{CAPTURE}/a.kernel_stats.pb": b"\x0a\x08\x0a\x04gemm\x10\x20",
    f"{CAPTURE}/a.memory_profile.json.gz": gzip.compress(b'{"numHosts":1}'),
    f"{CAPTURE}/._a.xplane.pb": b"\0\5\x16\7",
    "logs/train/events.out.tfevents.1.a.profile-empty": b"",
    "logs/train/events.out.tfevents.2.a.v2": events("version", "graph", "scalar"),
    "logs/validation/events.out.tfevents.3.a.v2": events("version", "scalar")[:-3],
    **{f"logs/saved/{name}": content for name, content in CHECKPOINT.items()},
    "logs/notes.txt": b"lr: 0.1\n",
    "logs/lake/_proflake.json": b"{}",
    "logs/lake/profile_1": b"",
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def find(*paths, run=None, tags=None, **options):
    return discover([str(path) for path in paths], InputOptions.of(**options), run, tags)


def runs(found):
    """Each run's name, and the names of its files."""
    return {plan.name: [os.path.basename(source.path) for source in plan.sources] for plan in found.plans}


def steps(plan):
    return [source.step for source in plan.of_kind("run_metadata", "step_stats")]


def test_a_keras_log_tree_gives_one_run_per_host(here):
    write(here, KERAS)
    found = find("logs")
    assert [(plan.name, plan.kind, plan.tags) for plan in found.plans] == [
        (f"{CAPTURE}/a.xplane.pb", "xspace", {"capture": CAPTURE, "host": "worker-0"}),
        (f"{CAPTURE}/b.example.com.xplane.pb", "xspace", {"capture": CAPTURE, "host": "b.example.com"}),
    ]
    assert found.failed == []
    clutter = {name for name in KERAS if not name.startswith("logs/lake")} - set(runs(found))
    assert sorted(path for path, _ in found.skipped) == sorted({*clutter, "logs/lake"})


def test_a_keras_log_tree_ingests(cli, here):
    write(here, KERAS)
    assert cli("ingest", "logs/new", "logs", "--jobs", "1").status == cli("ingest", "logs/new", "logs").status == 0
    assert rows("logs/new", "SELECT tags['host'], name FROM runs JOIN nodes USING (run) ORDER BY ALL") == [
        ("b.example.com", "dense/Relu"),
        ("worker-0", "dense/Relu"),
    ]


def test_the_host_is_found_after_long_planes_in_any_form(here):
    space = binary("xspace", f'planes {{ name: "{"p" * 100_000}" }} hostnames: "far"')
    write(here, {"a": space, "b": gzip.compress(space), "c": b'planes { name: "p" }\nhostnames: "far"'})
    assert [plan.tags["host"] for plan in find(".").plans] == ["far"] * 3


def test_a_folders_steps_graph_and_log_are_one_run(here):
    write(here / "job", SESSION | {"run_meta_10.pb.gz": gzip.compress(binary("step_stats")), "profile_1": "profile"})
    found = find("job/")
    assert runs(found) == {
        "job": ["run_meta_10.pb.gz", "run_meta_2.pb", "graph.pb", "tfprof_log"],
        "job/profile_1": ["profile_1"],
    }
    assert (found.plans[0].kind, steps(found.plans[0])) == ("run_metadata", [10, 2])


def test_a_step_is_the_number_that_ends_the_name_else_the_position(here):
    names = ["a", "b-007.pbtxt", "c2x.pb", "d.5", "e_6.PB", "f_8.metadata", "g" + "9" * 30]
    write(here / "job", {"graph.pb": "graph"} | dict.fromkeys(names, "run_metadata"))
    assert steps(find("job").plans[0]) == [0, 7, 2, 5, 6, 8, 6]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"g": "graph"}, {"job/g": ["g"]}),
        ({"g": "graph", "l": "op_log"}, {"job": ["g", "l"]}),
        ({"r": "run_metadata", "l": "op_log"}, {"job": ["r", "l"]}),
        ({"r": "run_metadata", "m": "saved_model"}, {"job": ["r", "m"]}),
        ({"r": "run_metadata", "s": "step_stats"}, {"job/r": ["r"], "job/s": ["s"]}),
        ({"r": "run_metadata", "g": "graph", "h": "graph"}, {"job/g": ["g"], "job/h": ["h"], "job/r": ["r"]}),
        ({"r": "run_metadata", "g": "graph", **CHECKPOINT}, {"job": ["r", "g"]}),
        ({"r": "run_metadata", **CHECKPOINT}, {"job": ["r", "model.ckpt-10.meta"]}),
        ({"e": events("graph_run_metadata"), "f": events("graph_run_metadata_graph")}, {"job/e": ["e"]}),
        ({"e": "event_file", **CHECKPOINT}, {"job/e": ["e"]}),
        ({"r": "run_metadata", "g": "graph", "tfprof_log": b""}, {"job": ["r", "g"]}),
    ],
)
def test_grouping(here, files, expected):
    write(here / "job", files)
    found = find("job")
    assert (runs(found), found.failed) == (expected, [])


def test_of_two_unnumbered_meta_files_the_later_is_the_graph(here):
    write(here / "job", {"r": "run_metadata", "a.meta": "meta_graph", "b.meta": "meta_graph"})
    os.utime("job/b.meta", (0, 0))
    assert runs(find("job")) == {"job": ["r", "a.meta"]}


def test_files_from_a_glob_group_as_their_folder_does(here):
    write(here / "job", SESSION | CHECKPOINT)
    for found in (find("job/*"), find(*sorted((here / "job").iterdir(), reverse=True)), find("j?b")):
        assert (runs(found), found.failed) == (runs(find("job")), [])


def test_globs(here):
    write(here, {"a[1].pb": "profile", "a1.pb": "profile", "x/y/b.pb": "profile"})
    assert list(runs(find("a[1].pb"))) == ["a[1].pb"]
    assert list(runs(find("**/b.*"))) == ["x/y/b.pb"]
    assert find("*.json", "gone").failed == [("*.json", "no file matches"), ("gone", "No such file or directory")]


def test_an_unreadable_file_fails_if_it_was_named_or_is_named_like_a_profile(here):
    bad = ["A.XPLANE.PB.gz", "profile_100", "run_metadata.pb"]
    write(here / "logs", dict.fromkeys([*bad, "other.pb"], b"\xff\xff") | {"good.pb": "profile"})
    found = find("logs")
    assert [path for path, _ in found.failed] == [f"logs/{name}" for name in bad]
    assert [path for path, _ in found.skipped] == ["logs/other.pb"]
    assert list(runs(found)) == ["logs/good.pb"]
    assert "logs/other.pb" in dict(find("logs", "logs/other.pb").failed)


@pytest.mark.parametrize("name", ["run_meta_3.pb", "graph.pb", "tfprof_log"])
def test_a_run_does_not_land_without_its_unreadable_file(here, name):
    write(here / "job", SESSION | {name: b"\xff\xff", "p": "profile"})
    found = find("job")
    assert (list(runs(found)), list(dict(found.failed))) == (["job/p"], [f"job/{name}"])


def test_checkpoint_files_named_alone(here):
    write(here, CHECKPOINT)
    assert runs(find("model.ckpt-9.meta")) == {"model.ckpt-9.meta": ["model.ckpt-9.meta"]}
    assert "--checkpoint_path" in dict(find("model.ckpt-9.index").failed)["model.ckpt-9.index"]


def test_links_neither_loop_nor_double_a_run(here):
    write(here, {"logs/run1/p.pb": "profile"})
    for link, target in {"latest": "run1", "a.pb": "run1/p.pb", "run1/up": "..", "self": "self"}.items():
        os.symlink(target, f"logs/{link}")
    os.mkfifo("logs/pipe")
    found = find("logs", "./logs/run1/../run1/p.pb", here / "logs")
    assert (list(runs(found)), found.failed) == (["logs/run1/p.pb"], [])


def test_runs_may_share_a_graph_through_links(here):
    write(here, {"graph.pb": "graph", "a/r": "run_metadata", "b/r": "run_metadata"})
    for folder in "ab":
        os.symlink("../graph.pb", f"{folder}/graph.pb")
    assert runs(find("a", "b")) == {"a": ["r", "graph.pb"], "b": ["r", "graph.pb"]}


def test_names(here, monkeypatch):
    write(here, {"in/a.pb": "profile", "in/b.pb": "profile", "in/job/g": "graph", "in/job/l": "op_log"})
    assert list(runs(find(here / "in/./a.pb"))) == ["in/a.pb"]
    assert list(runs(find("in/job", run="base"))) == ["base"]
    assert list(runs(find("in", run="nightly"))) == ["nightly/in/a.pb", "nightly/in/b.pb", "nightly/in/job"]
    monkeypatch.chdir("in/job")
    assert list(runs(find("../a.pb", "."))) == [f"{here}/in/a.pb", f"{here}/in/job"]


def test_tags_come_from_the_path_however_it_is_spelt(here, monkeypatch):
    write(here, {"model=resnet/lr=0.1,shape=2,3/=x/seed=7.pb.gz": "profile"})
    monkeypatch.chdir("model=resnet")
    assert find(".", tags={"lr": "1"}).plans[0].tags == {"model": "resnet", "lr": "1", "shape": "2,3", "seed": "7"}


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_name_that_is_not_utf8_is_spelt_out(here):
    write(here, {os.fsdecode(b"k=\xe9/\xff.pb"): "profile"})
    (plan,) = pickle.loads(pickle.dumps(find(".").plans))
    assert (plan.name, plan.tags) == (r"k=\xe9/\xff.pb", {"k": r"\xe9"})
    assert plan.sources[0].location == rf"{here}/k=\xe9/\xff.pb"
    assert b"".join(plan.sources[0].chunks()) == binary("profile")


def test_kind(here):
    write(here / "job", SESSION)
    with pytest.raises(UsageError, match=r"event_file, graph, .* xspace"):
        find("job", kind="GraphDef")
    assert find("job/graph.pb", kind="xspace").failed == [("job/graph.pb", "it is a GraphDef, not an XSpace")]
    found = find("job", kind="graph")
    assert (list(runs(found)), found.failed, len(found.skipped)) == (["job/graph.pb"], [], 2)


def test_op_log(here):
    write(here / "job", {"p": "profile", "log": "op_log"})
    assert runs(find("job", op_log="job/log")) == {"job/p": ["p", "log"]}
    assert runs(find(op_log="job/log")) == {"job/log": ["log"]}
    found = find("job/log", op_log="job/p")
    assert (found.plans, found.failed) == ([], [("job/p", "it is a ProfileProto, not an op log")])


def test_tfprofs_flags_number_the_steps_from_zero(here):
    write(here / "job", SESSION | {"run_meta_9.pb": "run_metadata"})
    (plan,) = find(graph_path="job/graph.pb", run_meta_path=["job/run_meta_9.pb", "job/run_meta_2.pb"]).plans
    assert [(source.path, source.step) for source in plan.sources] == [
        ("job/run_meta_9.pb", 0),
        ("job/run_meta_2.pb", 1),
        ("job/graph.pb", None),
    ]
    assert [(plan.name, plan.kind) for plan in find(graph_path="job/graph.pb").plans] == [("job/graph.pb", "graph")]
    assert runs(find("job/run_meta_9.pb", graph_path="job/graph.pb")) == {"job": ["run_meta_9.pb", "graph.pb"]}


@pytest.mark.parametrize("path", ["saved", "saved/model.ckpt-10", "saved/model.ckpt-10.index", "moved"])
def test_checkpoint_path(here, path):
    write(here, {"g": "graph"})
    write(here / "saved", CHECKPOINT)
    write(here / "moved", CHECKPOINT | {"checkpoint": b'model_checkpoint_path: "/gone/model.ckpt-10"'})
    (plan,) = find("g", checkpoint_path=path).plans
    assert [(os.path.basename(source.path), source.kind) for source in plan.sources[1:]] == [
        ("model.ckpt-10.index", "checkpoint_index"),
        ("model.ckpt-10.data-00000-of-00002", "checkpoint_data"),
        ("model.ckpt-10.data-00001-of-00002", "checkpoint_data"),
    ]
    assert plan.sources[-1].fingerprint().bytes == 0


def test_a_missing_checkpoint_fails_everything(here):
    write(here, {"g": "graph"})
    found = find("g", checkpoint_path="model")
    assert (found.plans, found.failed) == ([], [("model", "not a V2 checkpoint: there is no model.index")])


def test_a_skipped_file_that_is_surely_damaged_gets_a_warning(here):
    cut = gzip.compress(binary("xspace"))[:-12]
    write(here / "logs", {"good": "xspace", "a.gz": cut, "b.gz": cut, "notes.txt": b"lr: 0.1"})
    with pytest.warns(UserWarning, match=r"^logs/a.gz: skipped: truncated.*and 1 more; `ingest --dry-run`"):
        found = find("logs")
    assert (list(runs(found)), found.failed, len(found.skipped)) == (["logs/good"], [], 3)


@pytest.mark.parametrize("content", [b"", (DATA / "mlp.pb").read_bytes()[:50_000]], ids=["empty", "cut"])
def test_a_query_on_a_folder_with_a_bad_file_fails_and_says_how_to_go_on(cli, here, content):
    write(here / "logs", {"profile_1": content, "z": "xspace"})
    result = cli("runs", "logs")
    assert (result.status, result.out) == (1, "")
    assert result.err.startswith("proflake: logs/profile_1: ") and "`proflake ingest` them" in result.err
    assert "ingest" not in cli("runs", "logs/profile_1").err


def test_a_tilde_is_the_home_folder_as_in_pandas(here, monkeypatch):
    monkeypatch.setenv("HOME", str(here / "home"))
    write(here / "home", {"logs/g": "graph", "logs/ops": "op_log"})
    (outcome,) = proflake.ingest("~/lake", "~/logs", op_log="~/logs/ops")
    assert (outcome.inputs, os.listdir()) == ([f"{here}/home/logs/{name}" for name in ("g", "ops")], ["home"])
    assert rows("~/lake", "SELECT run FROM runs") == [(outcome.run,)]


def test_urls(here):
    store = pytest.importorskip("fsspec").filesystem("memory")
    write(here / "job", SESSION | CHECKPOINT)
    write(here, {"model=a/h.xplane.pb": gzip.compress(binary("xspace", 'hostnames: "w"'))})
    store.put(f"{here}/", f"/{here.name}", recursive=True)
    root = f"memory://{here.name}"
    found = find(f"{root}/", checkpoint_path=f"{root}/job")
    assert [(plan.name, len(plan.sources)) for plan in found.plans] == [
        (f"{root}/job", 6),
        (f"{root}/model=a/h.xplane.pb", 4),
    ]
    assert found.plans[1].tags == {"capture": f"{root}/model=a", "host": "w", "model": "a"}
    assert b"".join(found.plans[0].sources[1].chunks()) == binary("graph")
    assert list(runs(find(f"{root}/*/*.xplane.pb"))) == [f"{root}/model=a/h.xplane.pb"]
    assert find(f"{root}/gone").failed == [(f"{root}/gone", "No such file or directory")]


def test_a_url_without_the_extra_says_what_to_install(monkeypatch):
    for module in ("obstore", "obstore.store", "botocore", "botocore.session", "s3fs"):
        monkeypatch.setitem(sys.modules, module, None)
    assert find("s3://bucket/x").failed == [("s3://bucket/x", "s3:// needs an extra: pip install 'proflake[s3]'")]
