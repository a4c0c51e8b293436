"""ProfileProto and OpLogProto as tables."""

import gzip
import subprocess
import sys

import pytest

import proflake
from builders import CPU, DATA, GPU, node, profile, rows, save
from proflake._io import unpack
from proflake._io.protos import message
from proflake._schema import TABLES

OpLog = message("profile.OpLogProto")


def test_every_field_of_a_node_is_in_a_table(tmp_path):
    built = profile(node("in"), node("n", "Add", inputs=["in"], shape=[2, 3], float_ops=6, host_device="/cpu:9"))
    built.miss_accelerator_stream = True
    built.id_to_string.update({1: "f.py", 2: "f", 3: "x + y", 4: "unused"})
    n = built.nodes[1]
    n.id, n.outputs[3], n.src_output_index[0] = 77, 0, 2
    n.input_shapes[0].int64_values.append(4)
    n.output_shapes[1].int64_values.append(5)
    n.trace.traces.add(file_id=1, function_id=2, line_id=3, lineno=12, func_start_line=10)
    path = save(tmp_path / "p.pb", built)

    columns = "op, shape, float_ops, host_device, id, outputs, src_output_index, input_shapes, output_shapes"
    assert rows(path, f"SELECT {columns} FROM nodes WHERE node_id = 1") == [
        ("Add", [2, 3], 6, "/cpu:9", 77, {3: 0}, {0: 2}, {0: [4]}, {1: [5]})
    ]
    assert rows(path, "SELECT node_id, input_index, source_id FROM edges") == [(1, 0, 0)]
    assert rows(path, "SELECT * EXCLUDE (run, run_id) FROM traces") == [(1, 0, "f.py", 12, "f", "x + y", 10, 1, 2, 3)]
    assert rows(path, "SELECT text FROM strings WHERE string_id = 4") == [("unused",)]
    assert rows(path, "SELECT has_trace, miss_accelerator_stream, lacks FROM runs") == [
        (False, True, ["no timings", "no traces", "no accelerator stream"])
    ]


def test_every_field_of_an_exec_is_in_a_table(tmp_path):
    built = profile(node("n", micros=[4], gpu_micros=[9]))
    ran = built.nodes[0].execs[0]
    ran.allocations.add(alloc_micros=1_000_001, alloc_bytes=-8)
    counts = [field.name for field in ran.memory_execs[0].DESCRIPTOR.fields if not field.message_type]
    ran.memory_execs.add(**{name: size for size, name in enumerate(counts)}, output_memory={2: {"ptr": 2**64 - 1}})
    path = save(tmp_path / "p.pb", built)

    assert rows(path, "SELECT * EXCLUDE (run, run_id) FROM execs") == [
        (0, 0, 1, 10**6, 10**6 + 13, 13, 4, 9, 5, 6, 7, 8, [GPU])
    ]
    assert rows(path, f"SELECT {', '.join(counts)}, output_memory FROM memory WHERE position = 1") == [
        (*range(len(counts)), {2: {"bytes": 0, "ptr": 2**64 - 1}})
    ]
    assert rows(path, "SELECT alloc_micros, alloc_bytes FROM allocations") == [(1_000_001, -8)]
    query = """SELECT device, lane, side, origin_nanos + start_picos // 1000, duration_picos
               FROM events JOIN runs USING (run) ORDER BY start_picos"""
    assert rows(path, query) == [
        (GPU, None, "host", 10**9, 4 * 10**6),
        (GPU, "stream:all", "device", 10**9 + 4000, 9 * 10**6),
    ]


def test_attributes_keep_all_but_bulk_content(tmp_path):
    tensor = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 10**6}]}, "tensor_content": bytes(4 * 10**6)}
    attrs = {"value": {"tensor": tensor}, "strides": {"list": {"i": [1, 2]}}, "padding": {"s": b"SAME"}}
    path = save(tmp_path / "p.pb", profile(node("n", attrs=attrs)))
    assert rows(path, "SELECT name, s, list_i, type, shape, tensor_bytes, len(json) < 200 FROM attrs ORDER BY 1") == [
        ("padding", "SAME", None, None, None, None, None),
        ("strides", None, [1, 2], None, None, None, None),
        ("value", None, None, "DT_FLOAT", [10**6], 4 * 10**6, True),
    ]


def test_small_pieces_and_gzip_give_the_same_tables(tmp_path, monkeypatch):
    def content(path):
        tables = proflake.flatten(path)
        assert all(table.schema == TABLES[name].arrow() for name, table in tables.items())
        compared = [tables[name].drop(["run", "run_id"]) for name in ("nodes", "execs", "memory", "traces", "trees")]
        return [sorted(map(str, table.to_pylist())) for table in compared]

    whole = content(DATA / "mlp.pb")
    (tmp_path / "packed").write_bytes(gzip.compress((DATA / "mlp.pb").read_bytes()))
    monkeypatch.setattr(unpack, "CHUNK_BYTES", 9000)
    assert content(tmp_path / "packed") == whole


def test_an_op_log_alone_with_inline_strings(tmp_path):
    frame = {"file": "src/m.py", "lineno": 3, "function": "f", "line": "y = x"}
    entries = [
        {"name": "a/w", "types": ["_trainable_variables"], "float_ops": 5, "code_def": {"traces": [frame]}},
        {"name": "a/w", "types": ["K"], "float_ops": 7, "code_def": {"traces": [frame | {"lineno": 4}]}},
        {"name": "b", "float_ops": 2},
    ]
    path = save(tmp_path / "tfprof_log", OpLog(log_entries=entries))
    assert rows(path, "SELECT name, op_types, float_ops FROM nodes ORDER BY 1") == [
        ("a/w", ["K", "_trainable_variables"], 7),
        ("b", [], 2),
    ]
    assert rows(path, "SELECT name, total_float_ops FROM tfprof_code WHERE depth = 1") == [("m.py:3:f", 7)]


def test_an_op_log_adds_only_what_a_profile_lacks(tmp_path):
    path = save(tmp_path / "p.pb", profile(node("has", float_ops=3, stack=["p.py:1:f"]), node("lacks", micros=[1])))
    logged = {"float_ops": 9, "types": ["A"], "code_def": {"traces": [{"file_id": 1, "function_id": 1}]}}
    entries = [{"name": name, **logged} for name in ("has", "lacks", "stranger")]
    log = save(tmp_path / "log", OpLog(log_entries=entries, id_to_string={1: "log.py"}))
    query = "SELECT name, float_ops, op_types, file FROM nodes JOIN traces USING (node_id) ORDER BY 1"
    assert rows(path, query, op_log=log) == [("has", 3, ["A", "Op"], "p.py"), ("lacks", 9, [CPU, "A", "Op"], "log.py")]


def spoilt(change):
    built = profile(node("a", micros=[1], stack=["f.py:1:f"]), node("b", micros=[2], inputs=["a"]))
    change(built)
    return built.SerializeToString(deterministic=True)


WHOLE = spoilt(lambda _: None)
BAD = {
    "empty": b"",
    "truncated": WHOLE[:-3],
    "gzip": gzip.compress(WHOLE)[:-12],
    "node id 0": spoilt(lambda p: p.nodes.pop(0)),
    "node id 5": spoilt(lambda p: p.nodes[1].src_output_index.update({5: 0})),
    "string id 2": spoilt(lambda p: p.id_to_string.pop(2)),
    "step 0": spoilt(lambda p: p.ClearField("steps")),
    "two nodes are named 'a'": spoilt(lambda p: setattr(p.nodes[1], "name", "a")),
    "negative": spoilt(lambda p: setattr(p.nodes[1].execs[0].memory_execs[0], "peak_bytes", -1)),
    "float_ops overflows": spoilt(lambda p: [setattr(n, "float_ops", 2**62) for n in p.nodes.values()]),
    "parameters overflows": spoilt(lambda p: p.nodes[0].shape.extend([2**40, 2**40])),
    "106 days": spoilt(lambda p: p.nodes[0].execs[0].cpu_execs[CPU].times.add(int64_values=[10**15, 1])),
    "not a pair": spoilt(lambda p: p.nodes[0].execs[0].cpu_execs[CPU].times.add(int64_values=[1])),
    "scopes deep": spoilt(lambda p: setattr(p.nodes[1], "name", "a/" * 5000)),
}


@pytest.mark.parametrize("cause", BAD)
def test_bad_input_is_one_line_and_leaves_the_lake_alone(cause, tmp_path, cli):
    lake, bad = tmp_path / "lake", tmp_path / "bad.pb"
    proflake.ingest(lake, save(tmp_path / "good.pb", profile(node("a"))))
    before = sorted(path for path in lake.rglob("*") if path.is_file())
    bad.write_bytes(BAD[cause])

    result = cli("ingest", lake, bad)

    (line,) = result.err.splitlines()
    assert result.status == 1 and cause in line.partition("bad.pb: ")[2]
    assert sorted(path for path in lake.rglob("*") if path.is_file()) == before


def test_a_profile_cut_at_any_byte_is_refused(tmp_path):
    # All but the cut that takes only the last string, which nothing refers to.
    for size in range(1, len(WHOLE) - 10, 3):
        (tmp_path / "cut.pb").write_bytes(WHOLE[:size])
        with pytest.raises(proflake.InputError, match=r"cut\.pb"):
            proflake.flatten(tmp_path / "cut.pb")


def test_deep_scopes_take_space_by_their_number_and_keep_their_full_names(tmp_path):
    deep = "/".join(f"s{level}" for level in range(60))
    names = [f"{deep}/a", f"{deep}/b/c", deep[: deep.index("/s50")], "s0/s1-x/d", "/e//f"]
    path = save(tmp_path / "deep.pb", profile(*(node(name, micros=[1]) for name in names)))
    scopes = {"/".join(name.split("/")[:depth]) for name in names for depth in range(1, 63)}
    stored = proflake.flatten(path)["trees"].to_pylist()
    assert {row["name"] for row in stored if row["tree"] == "scope" and row["depth"] == 55} == {"s54"}
    with proflake.open(path) as lake:
        shown = lake.sql("SELECT name FROM tfprof_scope(max_depth := 100)").fetchall()
        cut = lake.sql("SELECT name FROM tfprof_scope(max_depth := 41) WHERE depth >= 40").fetchall()
        started = lake.sql("SELECT name FROM tfprof_scope(max_depth := 2, start_name_regexes := ['.*/s54'])").fetchall()
    assert sorted(name for (name,) in shown) == sorted({*scopes, "_TFProfRoot"})
    assert cut == [(deep[: deep.index("/s40")],)]
    assert started == [("_TFProfRoot",), (deep[: deep.index("/s55")],)]


def test_a_profile_of_several_pieces_keeps_its_maps(tmp_path):
    built = profile(*(node(f"n{index}", micros=[1], inputs=["n0"] * (index > 0)) for index in range(3)))
    for index, each in built.nodes.items():
        each.attrs["padding"].s = bytes(unpack.CHUNK_BYTES)
        each.output_shapes[index].int64_values.append(7)
        each.execs[0].memory_execs[0].output_memory[index].bytes = 10 * index
    # In a process of its own, because the fault that this guards against is an abort inside Arrow.
    command = [sys.executable, "-m", "proflake", "ingest", tmp_path / "lake", save(tmp_path / "p.pb", built)]
    subprocess.run(command, check=True)

    query = "SELECT output_shapes, output_memory FROM nodes JOIN memory USING (node_id) ORDER BY node_id"
    assert rows(tmp_path / "lake", query) == [({n: [7]}, {n: {"bytes": 10 * n, "ptr": 0}}) for n in range(3)]
