"""The views of sql/facts/time/, on one lake of small runs."""

import json

import duckdb
import pytest

import proflake
from builders import CPU, DATA, node, profile, save
from xspace_builders import GPU, HOST, capture, event, marker

WRONG = DATA / "wrong-in-tfprof"
TIMING_CASES = [case for case in json.loads((WRONG / "expected.json").read_text()) if case[2].endswith("micros")]

LAYERS = {
    ("net/dense/MatMul", "MatMul"): ("net/dense", "forward"),
    ("net/dense/kernel/read", "Identity"): ("net/dense", "forward"),
    ("net/dense/add", "AddV2"): ("net/dense", "forward"),
    ("gradients/net/dense/MatMul_grad/tuple/control_dependency", "Identity"): ("net/dense", "backward"),
    ("training/Adam/gradients_1/bn/cond/Mul_grad/Sum", "Sum"): ("bn", "backward"),
    ("gradient_tape/net/dense/MatMul_1", "MatMul"): ("net/dense", "backward"),
    ("gradient_tape/net/dense/add/Sum", "Sum"): ("net/dense", "backward"),
    ("StatefulPartitionedCall/gradient_tape/conv2d/Conv2D/Conv2DBackpropInput", "Conv"): ("conv2d", "backward"),
    ("while/body/_1/while/net/add_1/add", "AddV2"): ("net/add_1", "forward"),
    ("Adam/update_net/dense/kernel/ApplyAdam", "ApplyAdam"): ("net/dense", "optimizer"),
    ("Adam/Adam/update_3/ResourceApplyAdam", "ResourceApplyAdam"): (None, "optimizer"),
    ("bn/AssignMovingAvg/AssignSubVariableOp", "AssignSubVariableOp"): ("bn", "forward"),
    ("jit(step)/jit(main)/jvp(Net)/Dense_0/dot_general[x=(1, 2)]", "dot_general"): ("Net/Dense_0", "forward"),
    ("jit(step)/transpose(jvp(Net))/Dense_0/jit(relu)/select_n", "select_n"): ("Net/Dense_0", "backward"),
    ("jit(transpose)/transpose", "transpose"): (None, "forward"),
    ("IteratorGetNext", "IteratorGetNext"): (None, "input"),
}


def timed(*nodes):
    """A profile of one step, from (name, op, inputs, intervals as start and length)."""
    result = profile(*(node(name, op, inputs=inputs, micros=[1] if times else ()) for name, op, inputs, times in nodes))
    for index, (*_, times) in enumerate(nodes):
        result.nodes[index].attrs["T"].type = 1
        if times:
            listed = result.nodes[index].execs[0].cpu_execs[CPU]
            listed.Clear()
            for interval in times:
                listed.times.add(int64_values=interval)
    return result


def training(folder, host, fetch_micros):
    """Two steps. The first fetches inside its marker, the second just before it."""
    fetch = "IteratorGetNextOp::DoCompute"
    allocation = {"allocator_name": "GPU_0_bfc", "peak_bytes_in_use": 900, "bytes_reserved": 0}
    main = [
        marker(0, 0, 100),
        event("next:IteratorGetNext", 0, 12),
        event(fetch, 1, 10),
        event("d/m:MatMul", 20, 10),
        event("launch", 21, 1, correlation_id=1),
        event("MemoryAllocation", 22, bytes_allocated=600, bytes_available=400, **allocation),
        event(fetch, 200, fetch_micros),
        marker(1, 200 + fetch_micros, 50),
    ]
    streams = {
        "Stream #1": [event("gemm", 25, 95, correlation_id=1, tf_op="d/m:MatMul")],
        "Stream #2": [event("MemcpyH2D", 15, 5, memcpy_details="kind_src:pinned size:64 dest:0")],
    }
    background = [event("Iterator::Prefetch::Map", 50, 5000)]
    capture(folder, {HOST: {"main": main, "data": background}, GPU: streams}, host)


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    folder = tmp_path_factory.mktemp("time")
    profiles = {
        "diamond": timed(
            ("a", "Op", [], [(0, 10)]),
            ("quick", "Op", ["a"], [(10, 5)]),
            ("slow", "Op", ["a"], [(12, 50)]),
            ("fused", "Op", ["slow"], []),
            ("aside", "Op", [], [(20, 43)]),
            ("end", "Op", ["quick", "fused"], [(70, 10)]),
        ),
        "loop": timed(("x", "Op", ["y"], [(0, 2), (2, 0), (5, 1)]), ("y", "Op", ["x"], [(2, 0), (3, 2), (6, 1)])),
        "calls": timed(
            ("outer", "While", [], [(0, 100)]),
            ("inner", "PartitionedCall", [], [(10, 50)]),
            ("long", "Mul", [], [(20, 30)]),
            ("beside", "Mul", [], [(25, 10)]),
        ),
        "warming": profile(node("a", micros=[900, 300, 10, 20, 400, 30, 40])),
        "layers": profile(*(node(name, op, micros=[10, 30], inputs=["net/dense/MatMul"]) for name, op in LAYERS)),
    }
    for name, built in profiles.items():
        proflake.ingest(folder / "lake", save(folder / name, built), run=name)
    for host, fetch_micros in (("quick", 10), ("slow", 70)):
        training(folder / "capture", host, fetch_micros)
        proflake.ingest(folder / "lake", folder / f"capture/{host}.xplane.pb", run=host)
    for name, *_ in TIMING_CASES:
        proflake.ingest(folder / "lake", WRONG / name, run=name)
    proflake.ingest(folder / "lake", WRONG / "adjoint-matmul/graph.pb", run="graph")
    with proflake.open(folder / "lake") as lake:
        lake.sql("CREATE TABLE all_steps AS FROM steps")
        yield lambda query: lake.sql(query).fetchall()


@pytest.mark.parametrize(("run", "step", "column", "right", "tfprofs"), TIMING_CASES)
def test_steps_are_right_where_tfprof_misleads(ask, run, step, column, right, tfprofs):
    assert ask(f"SELECT {column} FROM all_steps WHERE run = '{run}' AND step = {step}") == [(right,)]


def test_busy_time_is_the_union_and_what_is_unknown_says_why(ask):
    query = "SELECT wall_micros, busy_micros, accelerator_micros, peak_bytes, why_null['peak_bytes'] FROM all_steps"
    assert ask(f"{query} WHERE run = 'diamond'") == [(80, 73, 0, None, "no allocation was recorded")]


def test_a_graph_without_timings_has_its_static_count(ask):
    query = "SELECT step, wall_micros, accelerator_micros, float_ops FROM all_steps WHERE run = 'graph'"
    assert ask(query) == [(None, None, None, 14400)]


def test_a_step_spans_its_fetch_and_its_late_kernels(ask):
    columns = "wall_micros, busy_micros, accelerator_micros, input_wait_micros, peak_bytes"
    assert ask(f"SELECT {columns} FROM all_steps WHERE run = 'slow' ORDER BY step") == [
        (120, 117, 95, 12, 600),
        (120, 70, 0, 70, None),
    ]


def test_busy_and_idle_time_per_device(ask):
    query = "SELECT step, device, busy_micros, idle_micros FROM device_times WHERE run = 'quick' ORDER BY ALL"
    assert ask(query) == [(0, GPU, 100, 20), (0, HOST, 22, 98), (1, GPU, 0, 60), (1, HOST, 10, 50)]


def test_percentiles_leave_out_the_warm_up_but_not_a_later_spike(ask):
    query = "SELECT steps, warm_up_steps, min_micros, p50_micros, max_micros FROM step_percentiles"
    assert ask(f"{query} WHERE run = 'warming'") == [(5, 2, 10, 30, 400)]


def test_kernels_copies_and_allocators(ask):
    assert ask("SELECT kernel, ops, total_micros, share FROM kernel_stats WHERE run = 'slow'") == [
        ("gemm", ["MatMul"], 95, 1)
    ]
    assert ask("SELECT direction, total_micros, bytes, share FROM copy_stats WHERE run = 'slow'") == [
        ("host to device", 5, 64, 0.05)
    ]
    query = "SELECT allocator, peak_bytes, lifetime_peak_bytes, capacity_bytes FROM allocator_stats"
    assert ask(f"{query} WHERE run = 'slow'") == [("GPU_0_bfc", 600, 900, 1000)]


def test_the_host_that_lags(ask):
    query = "SELECT host, lag_micros, input_wait_micros, rank FROM host_lags ORDER BY rank"
    assert ask(query) == [("slow", 30, 41, 1), ("quick", 0, 11, 2)]


def test_only_calls_lose_time_to_ops_that_overlap_them(ask):
    query = "SELECT name, total_micros, self_micros FROM op_stats WHERE run = 'calls' ORDER BY name"
    assert ask(query) == [("beside", 10, 10), ("inner", 50, 20), ("long", 30, 30), ("outer", 100, 50)]


def test_names_tell_layer_and_phase(ask):
    found = ask("SELECT name, layer, phase FROM node_layers WHERE run = 'layers'")
    assert {name: (layer, phase) for name, layer, phase in found} == {name: to for (name, _), to in LAYERS.items()}
    query = "SELECT phase, total_micros, micros_per_step FROM layer_times WHERE layer = 'net/dense' ORDER BY phase"
    assert ask(query) == [("backward", 120, 60), ("forward", 120, 60), ("optimizer", 40, 20)]


def test_the_critical_path_follows_the_last_input_through_fused_nodes(ask):
    assert ask("SELECT name, start_micros, micros, wait_micros, waited_for FROM critical_path('diamond', 0)") == [
        ("a", 0, 10, 0, None),
        ("slow", 12, 50, 2, "input"),
        ("end", 70, 10, 8, "input"),
    ]


def test_the_critical_path_is_no_longer_than_its_step(ask):
    lengths = "SELECT run, step, sum(micros + coalesce(wait_micros, 0)) AS micros FROM critical_path() GROUP BY ALL"
    assert ask(f"SELECT bool_and(micros <= wall_micros + 1e-6) FROM ({lengths}) JOIN steps USING (run, step)") == [
        (True,)
    ]
    with pytest.raises(duckdb.Error, match="unknown run"):
        ask("FROM critical_path('no such run')")


def test_the_critical_path_unrolls_a_loop(ask):
    path = ask("SELECT name, start_micros FROM critical_path('loop') WHERE micros > 0")
    assert path == [("x", 0), ("y", 3), ("x", 5), ("y", 6)]


def test_without_a_graph_the_critical_path_follows_the_order(ask):
    assert ask("SELECT name, side, waited_for FROM critical_path('slow', 0)") == [
        ("next", "host", None),
        ("d/m", "host", "order"),
        ("d/m", "device", "input"),
    ]


def test_the_manual_explains_each_column_of_the_critical_path(ask):
    page = (DATA.parent / "docs/time.md").read_text(encoding="utf-8").partition("## The critical path")[2]
    ((row,),) = ask("SELECT path FROM critical_path('parallel-ops') path LIMIT 1")
    assert [name for name in row if f"`{name}`" not in page] == []
