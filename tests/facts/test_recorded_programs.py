"""Compiled programs in real captures. The right values come from arithmetic and from JAX's own analyses."""

import gzip
import json
from collections import Counter, defaultdict

import pytest

import proflake
from builders import DATA
from proflake._io.protos import message

TODAY = {
    name: expected
    for name, expected in json.loads((DATA / "today/expected.json").read_text()).items()
    if (name.startswith("jax-") or name.endswith("_jit")) and "matmul_flops_per_step" in expected
}
KINDS = json.loads((DATA / "programs/expected.json").read_text())
QUERIES = {
    "steps": "SELECT run, step, matmul_float_ops, float_ops, flops_utilization FROM steps ORDER BY step",
    "instructions": "SELECT * FROM instruction_stats",
    "lines": "SELECT * FROM line_stats",
    "memory": "SELECT * FROM program_memory WHERE has_run",
    "buffers": "SELECT * FROM program_buffers ORDER BY bytes DESC, name",
    "collectives": "SELECT * FROM collective_stats",
    "devices": "SELECT * FROM devices",
    "runs": "SELECT run, lacks FROM runs",
}
# The other captures differ from jax-mlp or keras-fit_jit in their loop, and not in their program.
QUICK = ("attention", "cond", "conv", "data_parallel", "mlp", "nnx", "recompile_nopython", "remat", "scan", "shard_map")
QUICK = [*(f"jax-{name}" for name in (*QUICK, "train_eval", "while")), "keras-fit_jit"]
ALL = [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in TODAY]


def answers_on(lake, paths):
    """For each query and run, its rows."""
    for run, path in paths.items():
        proflake.ingest(lake, path, run=run)
    found = defaultdict(list)
    with proflake.open(lake) as session:
        for name, query in QUERIES.items():
            for row in session.sql(query).to_arrow_table().to_pylist():
                found[name, row["run"]].append(row)
    return found


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    return tmp_path_factory.mktemp("programs") / "lake"


@pytest.fixture(scope="module")
def quick(lake):
    paths = {name: DATA / f"today/{name}.xplane.pb.gz" for name in QUICK}
    return answers_on(lake, paths | {"kinds": DATA / "programs/kinds.xplane.pb.gz"})


@pytest.fixture(scope="module")
def others(tmp_path_factory):
    paths = {name: DATA / f"today/{name}.xplane.pb.gz" for name in TODAY if name not in QUICK}
    return answers_on(tmp_path_factory.mktemp("programs") / "lake", paths)


@pytest.fixture
def answers(request, name):
    return request.getfixturevalue("quick" if name in QUICK else "others")


@pytest.mark.parametrize("name", ALL)
def test_matmul_flops_of_each_step_equal_the_arithmetic(answers, name):
    expected = TODAY[name]
    per_step = expected["matmul_flops_per_step"]
    if isinstance(per_step, int):
        per_step = [per_step + expected.get("conv_flops_per_step", 0)] * expected["steps"]
    assert [row["matmul_float_ops"] for row in answers["steps", name]] == per_step
    assert all(row["float_ops"] > row["matmul_float_ops"] for row in answers["steps", name])


@pytest.mark.parametrize("name", ALL)
def test_the_costliest_matmul_is_on_its_line(answers, name):
    expected = TODAY[name]["costliest_matmul"]
    costliest = max(answers["instructions", name], key=lambda row: row["matmul_float_ops"] / row["executions"])
    if "line" in expected:
        assert (costliest["file"].rpartition("/")[2], costliest["lineno"]) == (expected["file"], expected["line"])
    else:
        # TensorFlow records no line of the user's, so the layer's name is all that there is.
        assert f"/{expected['layer']}/" in costliest["node"]
        assert (answers["lines", name], "no traces" in answers["runs", name][0]["lacks"]) == ([], True)


@pytest.mark.parametrize(
    "name", [name for name in ALL if "xla_memory_analysis" in TODAY[getattr(name, "values", [name])[0]]]
)
def test_planned_memory_equals_the_analysis_of_jax(answers, name):
    expected = [TODAY[name]["xla_memory_analysis"][f"{part}_size_in_bytes"] for part in ("argument", "output", "temp")]
    found = [
        [row[f"{part}_bytes"] for part in ("argument", "output", "temp", "total")] for row in answers["memory", name]
    ]
    assert [*expected, sum(expected)] in found


@pytest.mark.parametrize("name", ["jax-attention", "jax-conv", "jax-mlp", "jax-remat", "jax-scan"])
def test_the_buffers_at_the_peak_fill_the_planned_memory(quick, name):
    (program,) = quick["memory", name]
    held = Counter()
    for row in quick["buffers", name]:
        held[row["kind"]] += row["bytes"] * (row["program_id"] == program["program_id"])
    assert (held["argument"], held["output"]) == (program["argument_bytes"], program["output_bytes"])
    assert 0.99 * program["temp_bytes"] < held["temp"] <= program["temp_bytes"]


def test_a_buffer_is_named_for_its_parameter_or_its_op(quick):
    buffers = {row["name"]: row for row in quick["buffers", "jax-mlp"] if row["program"] == "jit_train_step"}
    kernel = buffers["state[0]['params']['big']['kernel']"]
    assert (kernel["kind"], kernel["bytes"], kernel["shape"]) == ("argument", 4 * 256 * 512, [256, 512])
    gathered = next(row for row in quick["buffers", "jax-shard_map"] if row["kind"] == "temp")
    assert gathered["name"].endswith("gather/all_gather")
    assert (gathered["bytes"], gathered["shape"], gathered["lineno"]) == (4 * 256 * 256, [256, 256], 259)


def test_lines_tell_apart_layers_that_have_one_name(quick):
    """With Flax NNX every forward matmul is named `jvp()/dot_general`."""
    by_layer = TODAY["jax-nnx"]["matmul_flops_by_layer"]
    expected = dict(zip((280, 281, 282), (5 * sum(phases.values()) for phases in by_layer.values()), strict=True))
    lines = quick["lines", "jax-nnx"]
    assert {row["lineno"]: row["matmul_float_ops"] for row in lines if row["matmul_float_ops"]} == expected
    # Adam updates each of the parameters with a dozen operations or so.
    (update,) = [row for row in lines if row["lineno"] == TODAY["jax-nnx"]["optimizer_line"]]
    assert 10 < update["float_ops"] / 5 / TODAY["jax-mlp"]["parameters"] < 16


def test_an_ops_type_is_what_ran(quick):
    assert {row["op"] for row in quick["instructions", "jax-mlp"] if row["matmul_float_ops"]} == {"dot_general"}
    assert {row["op"] for row in quick["instructions", "keras-fit_jit"] if row["matmul_float_ops"]} == {"MatMul"}
    types = {row["opcode"]: row["op"] for row in quick["instructions", "jax-data_parallel"]}
    assert (types["all-reduce"], types["dot"]) == ("all-reduce", "dot_general")


def test_collectives_are_counted_on_each_device_of_a_cpu(quick):
    def totals(run):
        return {row["kind"]: (row["occurrences"], row["bytes"], row["devices"]) for row in quick["collectives", run]}

    each = TODAY["jax-shard_map"]["collectives_per_device_per_step"]
    assert totals("jax-shard_map") == {kind: (20, 20 * sizes["result_bytes"], 4) for kind, sizes in each.items()}
    gradients = TODAY["jax-data_parallel"]["all_reduce_bytes_per_device_per_step"]
    assert totals("jax-data_parallel") == {"all-reduce": (20, 20 * gradients, 4)}
    shard = 4 * 8 * 32
    assert totals("kinds") == {
        "reduce-scatter": (2, shard, 2),
        "all-to-all": (2, 2 * shard, 2),
        "collective-permute": (2, 2 * shard, 2),
    }
    assert sorted(row["device"] for row in quick["devices", "jax-shard_map"]) == [f"/device:CPU:{n}" for n in range(4)]


def test_a_cpu_has_no_peak_and_so_no_utilization(quick):
    assert [(row["device"], row["peak_flops_per_second"]) for row in quick["devices", "jax-mlp"]] == [
        ("/host:CPU", None)
    ]
    assert {row["flops_utilization"] for row in quick["steps", "jax-mlp"]} == {None}


def total(quick, program, column):
    return sum(row[column] for row in quick["instructions", "kinds"] if row["program"] == program)


@pytest.mark.parametrize(("step", "program"), list(enumerate(KINDS)))
def test_each_kind_of_program(quick, step, program):
    # A step in which nothing was counted has no total.
    assert (quick["steps", "kinds"][step]["matmul_float_ops"] or 0) == (KINDS[program]["matmul_float_ops"] or 0)
    (memory,) = [row for row in quick["memory", "kinds"] if row["program"] == program]
    argument, output, temp, alias = KINDS[program]["memory"]
    assert [memory[f"{part}_bytes"] for part in ("argument", "output", "temp", "alias")] == [
        argument,
        output,
        temp,
        alias,
    ]
    assert memory["total_bytes"] == argument + output + temp - alias


@pytest.mark.parametrize("program", ["jit_same", "jit_grouped", "jit_einsum", "jit_donated", "jit_softmax"])
def test_bytes_accessed_agree_with_jax_where_there_is_no_loop(quick, program):
    assert total(quick, program, "bytes_accessed") == pytest.approx(KINDS[program]["bytes_accessed"], rel=0.01)


def test_element_wise_ops_reductions_and_partial_reads(quick):
    # The exponential of each element, a sum of each row, and a division. XLA may multiply by ten reciprocals instead.
    assert 0 <= total(quick, "jit_softmax", "float_ops") - (200 + 10 * 19 + 200) <= 10
    # Eight rows are read and written, and the rest of the table is not touched.
    assert total(quick, "jit_lookup", "bytes_accessed") == pytest.approx(2 * 8 * 32 * 4, rel=0.1)


def test_what_cannot_be_counted_has_a_reason(quick):
    reasons = {row["program"]: row["reason"] for row in quick["instructions", "kinds"] if row["float_ops"] is None}
    assert reasons == {
        "jit_open_loop": "it holds a loop or branch whose turns are not recorded",
        "jit_spectrum": "no formula for fft",
    }
    assert {quick["steps", "kinds"][list(KINDS).index(program)]["float_ops"] for program in reasons} == {None}


@pytest.mark.parametrize("view", ["code", *(pytest.param(view, marks=pytest.mark.slow) for view in ("scope", "graph"))])
def test_tfprofs_trees_have_the_flops_and_bytes(quick, lake, cli, view):
    root = cli(view, lake, "--run", "jax-nnx", "--format", "json").json[0]
    # A few instructions that XLA made up have no stack, and so no place in the code view.
    assert root["total_float_ops"] == pytest.approx(
        quick["steps", "jax-nnx"][0]["float_ops"], rel=0.001 * (view == "code")
    )
    assert root["total_requested_bytes"] > TODAY["jax-mlp"]["xla_memory_analysis"]["output_size_in_bytes"]


def test_a_report_on_a_file_has_the_flops(cli):
    result = cli("op", DATA / "today/jax-cond.xplane.pb.gz", "--select=float_ops", "--step=2", "--format", "json")
    assert {row["name"]: row["float_ops"] for row in result.json}["dot_general"] == TODAY["jax-cond"][
        "matmul_flops_per_step"
    ]
    assert result.err == ""


def test_pprof_has_every_matmul(quick, lake, cli, tmp_path):
    path = tmp_path / "flops.pb.gz"
    assert cli("code", lake, "--run", "jax-nnx", "--select=float_ops", f"--output=pprof:outfile={path}").err == ""
    samples = message("pprof.Profile").FromString(gzip.decompress(path.read_bytes())).sample
    assert sum(sample.value[1] for sample in samples) == pytest.approx(
        quick["steps", "jax-nnx"][0]["float_ops"], rel=0.001
    )


def test_steps_are_not_planned_with_a_loop_over_all_events_for_each_step(quick, lake):
    with proflake.open(lake) as session:
        plan = session.sql("EXPLAIN (FORMAT json) FROM step_breakdown WHERE run = 'jax-mlp'").fetchall()[0][1]
    assert ("NESTED_LOOP_JOIN" in plan, "HASH_JOIN" in plan) == (False, True)


def test_edges_lead_through_loops_and_tuples(quick, lake):
    query = """
        SELECT consumer.true_op, source.true_op
        FROM edges e
        JOIN nodes consumer USING (run, node_id)
        JOIN nodes source ON source.run = e.run AND source.node_id = e.source_id
        WHERE e.run = 'jax-while'"""
    with proflake.open(lake) as session:
        edges = set(session.sql(query).fetchall())
    assert edges >= {("tanh", "dot_general"), ("while", "tanh"), ("dot_general", "copy")}
    assert ("tanh", "add") not in edges
    assert "no graph" not in quick["runs", "jax-while"][0]["lacks"]
