"""GraphDef, RunMetadata and op log: what tfprof builds of them, and what it drops."""

import json
import zipfile

import pytest

import proflake
from builders import DATA, save
from proflake._importers.run_metadata import steps as run_metadata
from proflake._io.protos import message
from sessions import HOST, LAUNCHER, columns, folder, function, graph, op, ran, shape, step

GPU = "/device:GPU:0"


def comparable(table):
    rows = table.drop_columns({"run", "run_id", "id", "true_op", "requested_device"} & {*table.column_names})
    maps = [field.name for field in rows.schema if hasattr(field.type, "key_type")]
    listed = [row | {name: dict(row[name]) for name in maps} for row in rows.to_pylist()]
    return sorted(listed, key=lambda row: (row["node_id"], row.get("step"), row.get("position")))


def assert_equals_tfprof(raw, profile):
    ours, tfprofs = proflake.flatten(raw), proflake.flatten(profile)
    for table in ("nodes", "execs", "memory", "traces"):
        assert len(tfprofs[table])
        assert comparable(ours[table]) == comparable(tfprofs[table]), table
    facts = ("steps", "has_trace", "miss_accelerator_stream")
    assert columns(ours["runs"], *facts) == columns(tfprofs["runs"], *facts)
    records = ("node_id", "step", "alloc_micros", "alloc_bytes")
    kept = [row[1:] for row in columns(ours["allocations"], "is_dropped_by_tfprof", *records) if not row[0]]
    assert sorted(kept) == sorted(columns(tfprofs["allocations"], *records))


def test_a_recorded_folder_gives_the_profile_that_tfprof_made_of_it():
    assert_equals_tfprof(DATA / "raw/towers", DATA / "towers.pb")


@pytest.mark.parametrize("batch_bytes", [1, 1 << 20])
@pytest.mark.parametrize("case", sorted(DATA.glob("tfprof/generated-*.zip")), ids=lambda path: path.stem)
def test_so_do_awkward_ones_in_batches_of_any_size(case, batch_bytes, tmp_path, monkeypatch):
    monkeypatch.setattr(run_metadata, "_BATCH_BYTES", batch_bytes)
    zipfile.ZipFile(case).extractall(tmp_path)
    assert_equals_tfprof(tmp_path / "raw", tmp_path / "profile.pb")


@pytest.mark.filterwarnings("ignore:.*merged with")
def test_a_step_in_two_files_is_one_step(tmp_path, monkeypatch):
    monkeypatch.setattr(run_metadata, "_BATCH_BYTES", 1)
    save(tmp_path / "graph.pb", graph(op("a", "Relu")))
    for name, start in (("a_1", 10), ("b_2", 50), ("c_1", 30)):
        save(tmp_path / f"run_meta_{name}.pb", step(ran("a", start, 5)))
    tables = proflake.flatten(tmp_path)
    spans = columns(tables["execs"], "step", "run_count", "all_start_micros", "latest_end_micros")
    assert sorted(spans) == [(1, 2, 10, 35), (2, 1, 50, 55)]
    assert sorted(columns(tables["memory"], "step", "position")) == [(1, 0), (1, 1), (2, 0)]


def test_edges_keep_slots_and_missing_sources(tmp_path):
    edges = proflake.flatten(folder(tmp_path, graph(op("a", "Split"), op("b", "AddN", "a", "a:2", "gone:1", "^a"))))
    assert columns(edges["edges"], "source_id", "source_slot", "is_control", "input") == [
        (0, 0, False, "a"),
        (0, 2, False, "a:2"),
        (None, 1, False, "gone:1"),
        (0, None, True, "^a"),
    ]


def test_a_node_of_no_graph_has_its_true_op(tmp_path):
    meta = step(ran("_arg_x", label="_Arg()"), ran("odd"), elsewhere={f"{GPU}/stream:all": [ran("k:Conv2D")]})
    nodes = proflake.flatten(save(tmp_path / "run_meta.pb", meta))["nodes"]
    assert columns(nodes, "op", "true_op") == [("_arg_x", "_Arg"), ("odd", None), ("k", "Conv2D")]


def test_each_kernel_and_copy_counts_once(tmp_path):
    twin, copy, only_combined = ran("a:MatMul", 10, 5), ran("MEMCPYHtoD", 20, 2), ran("b:Relu", 30, 1)
    lanes = {
        LAUNCHER: [ran("a", 1, 3)],
        f"{GPU}/stream:all": [twin, twin, copy, only_combined],
        f"{GPU}/memcpy": [copy],
        f"{GPU}/stream:7": [twin, copy],
        f"{GPU}/stream:8": [twin],
        "/device:GPU:1/stream:all": [twin],
        "/host:CPU": [ran("a:MatMul", 1, 3), ran("cuLaunchKernel", 2, 1)],
    }
    meta = step(ran("_SOURCE"), ran("RecvTensor"), elsewhere=lanes)
    events = proflake.flatten(save(tmp_path / "run_meta.pb", meta))["events"]
    assert [row[1:] for row in columns(events, "is_derived", "device", "lane", "side", "category") if not row[0]] == [
        (HOST, None, "host", "other"),
        (HOST, None, "host", "transfer"),
        (LAUNCHER, None, "host", "op"),
        (GPU, "stream:all", "device", "kernel"),
        (GPU, "stream:7", "device", "kernel"),
        (GPU, "stream:7", "device", "copy"),
        (GPU, "stream:8", "device", "kernel"),
        ("/device:GPU:1", "stream:all", "device", "kernel"),
        ("/host:CPU", None, "host", "other"),
    ]


def test_a_kernel_counts_once_however_its_lanes_spell_the_gpu(tmp_path):
    lanes = {name: [ran("a:MatMul", 10, 5)] for name in (f"{GPU}/stream:all", "/gpu:0/stream:7")}
    events = proflake.flatten(save(tmp_path / "run_meta.pb", step(elsewhere=lanes)))["events"]
    assert columns(events, "lane", "is_derived") == [("stream:all", True), ("stream:7", False)]


def test_files_of_one_step_are_merged_with_a_warning(tmp_path):
    save(tmp_path / "graph.pb", graph(op("a", "NoOp")))
    for name in ("run_meta", "run_meta_0"):
        save(tmp_path / name, step(ran("a", 10, 5)))
    with pytest.warns(UserWarning, match="run_meta_0: merged with .*run_meta, as both are step 0"):
        execs = proflake.flatten(tmp_path)["execs"]
    assert columns(execs, "step", "run_count") == [(0, 2)]


def test_events_are_unaltered(tmp_path):
    records = [ran("a", 7, 0), ran("b", 8, 1, all_start_nanos=8_250, op_end_rel_nanos=1_500), ran("untimed", 0)]
    meta = step(*records, elsewhere={LAUNCHER: [ran("a", 9, 2, thread_id=4)]})
    meta.step_stats.dev_stats[1].thread_names[4] = "launcher"
    tables = proflake.flatten(save(tmp_path / "run_meta.pb", meta))
    assert columns(tables["events"], "node_id", "lane", "start_picos", "duration_picos") == [
        (0, None, 0, 0),
        (1, None, 1_250_000, 1_500_000),
        (0, "launcher", 2_000_000, 2_000_000),
    ]
    assert columns(tables["node_stats"], "event_id", "node_name") == [(0, "a"), (1, "b"), (2, "untimed"), (3, "a")]


def test_tensors_and_every_allocation_are_kept(tmp_path):
    meta = step(ran("a", out=[[2, 3], [], None], changes=[(1, 24), (5, -24)], referenced_tensor=[{"ptr": 2**63}]))
    buffer = meta.step_stats.dev_stats[0].node_stats[0].output[0].tensor_description.allocation_description
    buffer.requested_bytes, buffer.allocator_name = 24, "cpu"
    tables = proflake.flatten(save(tmp_path / "run_meta.pb", meta))
    assert columns(tables["tensors"], "role", "slot", "dtype", "shape", "requested_bytes", "ptr") == [
        ("output", 0, "DT_FLOAT", [2, 3], 24, 0),
        ("output", 1, "DT_FLOAT", [], None, None),
        ("output", 2, "DT_FLOAT", None, None, None),
        ("referenced", 0, None, None, 0, 2**63),
    ]
    assert columns(tables["allocations"], "allocator_name", "alloc_bytes") == [("cpu", 24), ("cpu", -24)]


def test_functions_partitions_and_costs_are_kept(tmp_path):
    body = function("double", ["x"], op("sum", "Add", "x", "x"))
    costs = {"node": [{"name": "a", "compute_cost": 9, "output_info": [{"size": 8, "shape": shape([2]), "dtype": 1}]}]}
    meta = step(ran("a"), partition_graphs=[graph(op("a", "Add"))], cost_graph=costs, session_metadata={"name": "s"})
    tables = proflake.flatten(folder(tmp_path, graph(op("a", "double"), op("a", "Twin"), functions=[body]), meta, meta))
    assert columns(tables["subgraphs"], "kind", "name", "steps") == [
        ("function", "double", []),
        ("partition", None, [0, 1]),
    ]
    assert json.loads(tables["subgraphs"]["json"][0].as_py())["signature"]["input_arg"] == [{"name": "x"}]
    assert columns(tables["subgraph_nodes"], "subgraph_id", "name", "inputs") == [(0, "sum", ["x", "x"]), (1, "a", [])]
    assert columns(tables["subgraph_attrs"], "subgraph_id", "type") == [(0, "DT_FLOAT"), (1, "DT_FLOAT")]
    output = {"size": 8, "alias_input_port": 0, "shape": [2], "dtype": "DT_FLOAT"}
    assert columns(tables["cost_nodes"], "step", "compute_cost", "output_info") == [(0, 9, [output]), (1, 9, [output])]
    twin, *names = columns(tables["details"], "message", "step", "value")
    assert json.loads(twin[2])["op"] == "Twin"
    assert names == [("SessionMetadata", 0, "s"), ("SessionMetadata", 1, "s")]


def test_an_op_log_without_a_graph_is_kept_but_not_applied(tmp_path):
    save(tmp_path / "tfprof_log", message("profile.OpLogProto")(log_entries=[{"name": "a", "float_ops": 5}]))
    with pytest.warns(UserWarning, match="applies only to the nodes of a graph"):
        tables = proflake.flatten(folder(tmp_path, None, step(ran("a"))))
    assert columns(tables["nodes"], "name", "float_ops") == [("a", 0)]
    assert columns(tables["details"], "value") == [('{"float_ops": "5", "name": "a"}',)]


def test_a_step_with_no_node_is_a_run(tmp_path):
    tables = proflake.flatten(save(tmp_path / "run_meta.pb", step(ran("_SOURCE"))))
    assert (len(tables["nodes"]), len(tables["events"])) == (0, 1)


def test_so_is_run_metadata_without_timings(tmp_path):
    meta = message("run.RunMetadata")(partition_graphs=[graph(op("a", "Relu"))])
    tables = proflake.flatten(save(tmp_path / "run_meta.pb", meta))
    assert columns(tables["runs"], "steps") == [([],)]
    assert columns(tables["subgraph_nodes"], "name") == [("a",)]


@pytest.mark.parametrize("damage", [lambda data: data[:-3], lambda data: data.replace(b"zzzz", b"\xff" * 4)])
def test_the_damaged_one_of_many_files_is_named(tmp_path, damage):
    meta = step(*(ran(f"node{number}") for number in range(9000)), ran("zzzz"))
    folder(tmp_path, graph(op("a", "Relu")), meta, meta, meta)
    (tmp_path / "run_meta_1.pb").write_bytes(damage(meta.SerializeToString()))
    with pytest.raises(proflake.InputError, match=r"run_meta_1\.pb: (truncated|damaged)"):
        proflake.flatten(tmp_path)
