"""PyTorch captures that were recorded on a CPU, against PyTorch's own answers and against arithmetic."""

import gzip
import json
import shutil
from collections import defaultdict

import pytest

import proflake
from builders import DATA
from proflake._importers.registry import KINDS

RECORDED = DATA / "pytorch"
ANSWERS = {
    str(path.relative_to(RECORDED).with_suffix("")): json.loads(path.read_text())
    for path in RECORDED.rglob("*.answers")
}
STEPS = 3


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pytorch") / "lake"
    for name in ANSWERS:
        proflake.ingest(folder, RECORDED / f"{name}.json.gz", run=name)
    with proflake.open(folder) as opened:
        yield opened


def by_run(lake, query):
    found = defaultdict(list)
    for run, *row in lake.sql(query).fetchall():
        found[run].append(tuple(row))
    return found


def entries(name):
    return json.loads(gzip.decompress((RECORDED / f"{name}.json.gz").read_bytes()))["traceEvents"]


def test_counts_and_self_times_equal_key_averages(lake):
    found = by_run(lake, "SELECT run, op, sum(occurrences), sum(self_micros) FROM op_stats GROUP BY ALL")
    assert len(ANSWERS) == 9
    for run, answers in ANSWERS.items():
        functions = {entry["name"] for entry in entries(run) if entry.get("cat") == "python_function"}
        no_ops = functions | {"ProfilerStep*", "[memory]"}
        expected = {op: pytest.approx(figures, abs=0.01) for op, figures in answers["ops"].items() if op not in no_ops}
        # PyTorch gives no self time to gloo's ops, which end on another thread than the one that starts them.
        assert {op: [count, 0 if "gloo:" in op else micros] for op, count, micros in found[run]} == expected, run


def test_flops_equal_flop_counter_mode(lake):
    query = (
        "SELECT run, step, op, sum(matmul_float_ops) FROM flops WHERE matmul_float_ops > 0 GROUP BY ALL ORDER BY ALL"
    )
    found = by_run(lake, query)
    expected = {run: answers["flops_per_step"] for run, answers in ANSWERS.items() if run != "bare_inference"}
    # FlopCounterMode forgets the groups in a weight's gradient, and does not know the CPU's LSTM.
    pointwise, grouped, lstm = 2 * (2 * 8 * 6 * 6) * 4, 2 * (2 * 8 * 4 * 4) * (2 * 3 * 3), 2 * (5 * 2) * 32 * (6 + 8)
    expected["grouped"] = expected["grouped"] | {"aten::convolution_backward": pointwise + 2 * grouped}
    expected["recurrent"] = {"aten::mkldnn_rnn_layer": lstm, "aten::mkldnn_rnn_layer_backward": 2 * lstm}
    totals = by_run(lake, "SELECT run, matmul_float_ops FROM steps")
    for run, counts in expected.items():
        assert [row[1:] for row in found[run]] == sorted(counts.items()) * STEPS, run
        assert totals[run] == [(sum(counts.values()),)] * STEPS, run
    assert totals["bare_inference"] == [(None,)] * STEPS


def test_steps_come_from_markers_or_else_from_what_repeats(lake):
    marked = {"convolutions", "grouped", "data_parallel/rank-0", "data_parallel/rank-1"}
    assert by_run(lake, "SELECT run, steps, steps_from FROM runs") == {
        run: [([1, 2, 3], "markers") if run in marked else ([0, 1, 2], "repeats")] for run in ANSWERS
    }


def test_waiting_for_a_data_loader_is_input(lake):
    loads = [entry["dur"] for entry in entries("convolutions") if "enumerate(DataLoader)" in entry["name"]]
    found = lake.sql(
        "SELECT bound_by, input_wait_micros FROM steps WHERE run = 'convolutions' ORDER BY step"
    ).fetchall()
    assert found == [("input", pytest.approx(micros)) for micros in loads]


def test_backward_and_recomputed_ops_are_charged_to_their_layer(lake):
    query = """SELECT layer, phase, sum(matmul_float_ops) // 3 FROM flops JOIN node_layers USING (run, node_id)
               WHERE run = 'recomputed' AND matmul_float_ops > 0 GROUP BY ALL ORDER BY ALL"""
    block, head = 2 * 8 * 16 * 32, 2 * 8 * 32 * 4
    assert lake.sql(query).fetchall() == [
        ("Checkpointed_0/Linear_1", "backward", 2 * head),
        ("Checkpointed_0/Linear_1", "forward", head),
        ("Checkpointed_0/Sequential_0/Linear_0", "backward", block),
        ("Checkpointed_0/Sequential_0/Linear_0", "forward", block),
        ("Checkpointed_0/Sequential_0/Linear_0", "recompute", block),
    ]
    query = "SELECT DISTINCT layer, phase FROM node_layers WHERE run = 'transformer' AND name LIKE '%aten::addcdiv_'"
    assert lake.sql(query).fetchall() == [(None, "optimizer")]


def test_a_backward_op_has_the_stack_of_its_forward_op(lake):
    query = """SELECT list(function ORDER BY position) FILTER (file = 'record_pytorch.py' OR file LIKE '%/linear.py')
               FROM traces JOIN nodes USING (run, node_id)
               WHERE run = 'recomputed' AND name LIKE 'Checkpointed_0/Linear_1/%mm' GROUP BY node_id"""
    assert lake.sql(query).fetchall() == [(["<module>", "record", "step", "forward", "forward"],)] * 2


def test_memory_peaks_are_the_allocators_own_and_have_holders(lake):
    levels = [entry["args"]["Total Allocated"] for entry in entries("convolutions") if entry["name"] == "[memory]"]
    assert lake.sql("SELECT max(peak_bytes) FROM steps WHERE run = 'convolutions'").fetchall() == [(max(levels),)]
    query = "SELECT bytes FROM memory_holders WHERE run = 'convolutions' AND name LIKE 'input/%' AND step = 2"
    assert lake.sql(query).fetchall() == [(4 * 3 * 17 * 15 * 4,)]


def test_what_was_not_recorded_is_named_with_its_argument(lake):
    arguments = ["record_shapes=True", "with_stack=True", "profile_memory=True", "schedule="]
    lacks = {run: rows[0][0] for run, rows in by_run(lake, "SELECT run, lacks FROM runs").items()}
    gaps = ["no allocations", "no graph", "no layers", "no shapes", "no step markers", "no traces"]
    assert (sorted(lacks["bare_inference"]), lacks["convolutions"]) == (gaps, ["no graph"])
    remedies = " ".join(KINDS["pytorch"].remedies.get(gap, "") for gap in gaps)
    assert [argument in remedies for argument in arguments] == [True] * 4


def test_the_ranks_of_a_job_are_one_capture(tmp_path, monkeypatch):
    shutil.copytree(RECORDED / "data_parallel", tmp_path / "job", ignore=shutil.ignore_patterns("*.answers"))
    monkeypatch.chdir(tmp_path)
    assert [outcome.tags for outcome in proflake.ingest("lake", "job", jobs=1)] == [
        {"rank": rank, "world_size": "2", "capture": "job", "host": f"rank-{rank}"} for rank in "01"
    ]
    with proflake.open("lake") as lake:
        assert lake.sql("SELECT host, steps FROM host_lags ORDER BY 1").fetchall() == [("rank-0", 3), ("rank-1", 3)]
        gradients = (16 * 4 + 4) * 4
        query = "SELECT DISTINCT kind, occurrences, bytes FROM collective_stats WHERE kind = 'all-reduce'"
        assert lake.sql(query).fetchall() == [("all-reduce", STEPS, STEPS * gradients)]


def test_diff_and_tfprofs_views_work(lake):
    step = lake.diff("products", "transformer").rows[0]
    assert (step["level"], step["base_steps"] >= 2, step["new_float_ops"] > step["base_float_ops"]) == (
        "step",
        True,
        True,
    )
    query = "SELECT float_ops FROM tfprof_op('products') WHERE name = 'aten::bmm'"
    assert lake.sql(query).fetchall() == [(ANSWERS["products"]["flops_per_step"]["aten::bmm"],)]
    ops = ANSWERS["bare_inference"]["ops"]
    [(micros, nodes)] = lake.sql(
        "SELECT max(total_exec_micros), count(*) FROM tfprof_scope('bare_inference')"
    ).fetchall()
    assert micros == pytest.approx(sum(self_micros for _, self_micros in ops.values()) / STEPS, abs=nodes)
