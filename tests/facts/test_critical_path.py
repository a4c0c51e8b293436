"""What the critical path follows, on steps small enough to check by eye and on recorded ones."""

import pytest

import proflake
from builders import DATA
from sessions import folder, graph, op, ran, step
from xspace_builders import GPU, HOST, capture, event, marker

RECORDED = ["keras-slow_map_hidden", "jax-recompile_nopython"]


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    """Each run's rows, as step, name, start, length and what it waited for."""
    root = tmp_path_factory.mktemp("paths")
    early = [ran(f"a{index}", 10 + index, 60 if index == 2 else 5) for index in range(8)]
    waits = [op("group", "NoOp", *(f"^a{index}" for index in range(8))), op("end", "Relu", "^group")]
    barrier = graph(*(op(f"a{index}", "Relu") for index in range(8)), *waits, op("aside", "Relu"))
    launches = [event(f"{name}:MatMul", start, 5, correlation_id=start) for name, start in (("a", 0), ("b", 5))]
    kernels = [
        event("k", 5, 100, tf_op="a:MatMul", correlation_id=0),
        event("k", 105, 10, tf_op="b:MatMul", correlation_id=5),
    ]
    nested = [event("outer:Foo", 0, 100), event("inner:Bar", 10, 20)]
    inputs = {
        "barrier": folder(root / "barrier", barrier, step(*early, ran("aside", 11, 65), ran("end", 80, 5))),
        "queued": capture(root, {HOST: {"main": [marker(0, 0, 10), *launches]}, GPU: {"Stream #1": kernels}}, "queued"),
        "nested": capture(root, {HOST: {"main": nested}}, "nested"),
    } | {name: DATA / f"today/{name}.xplane.pb.gz" for name in RECORDED}
    for run, path in inputs.items():
        proflake.ingest(root / "lake", path, run=run)
    with proflake.open(root / "lake") as lake:
        rows = lake.sql("SELECT run, step, name, start_micros, micros, waited_for FROM critical_path()").fetchall()
    return {run: [row[1:] for row in rows if row[0] == run] for run in inputs}


def test_it_passes_through_an_untimed_node_with_many_inputs(paths):
    assert paths["barrier"] == [(0, "a2", 0, 60, None), (0, "end", 68, 5, "input")]


def test_a_queued_kernel_waited_for_its_stream_and_not_for_its_launch(paths):
    assert paths["queued"] == [(0, "a", 0, 5, None), (0, "a", 5, 100, "input"), (0, "b", 105, 10, "order")]


def test_an_op_that_holds_another_keeps_its_own_time(paths):
    assert [row[1:4] for row in paths["nested"]] == [("outer", 0, 10), ("inner", 10, 20), ("outer", 30, 70)]


def test_prefetching_that_no_step_waits_for_is_not_on_it(paths):
    """The script's map sleeps for 150 ms per batch, in the background."""
    assert {row[0] for row in paths["keras-slow_map_hidden"]} == set(range(5))
    assert max(micros for *_, micros, _ in paths["keras-slow_map_hidden"]) < 50_000


def test_it_covers_a_compilation(paths):
    """By the script's own clock, the third step took 4 s."""
    compiling = [(name, micros) for number, name, _, micros, _ in paths["jax-recompile_nopython"] if number == 2]
    assert sum(micros for _, micros in compiling) == pytest.approx(4e6, rel=0.05)
    assert max(compiling, key=lambda row: row[1])[0].startswith("compiling")
