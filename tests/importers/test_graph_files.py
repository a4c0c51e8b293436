"""Event files, exported models, checkpoints, and the messages that stand alone."""

import shutil

import pytest

import proflake
from builders import DATA, rows, save
from input_files import record
from proflake._io.protos import message
from sessions import columns, graph, op, ran, step

EVENTS = next(DATA.glob("tensorboard/events*"))


def typed(tables, kind):
    return sorted(name for name, types in columns(tables["nodes"], "name", "op_types") if kind in types)


def event_file(path, *events):
    path.write_bytes(b"".join(record(message("event.Event")(wall_time=1, **one).SerializeToString()) for one in events))
    return path


def tagged(number, tag):
    return {"step": number, "tagged_run_metadata": {"tag": tag, "run_metadata": step(ran("a")).SerializeToString()}}


def test_a_recorded_event_file_gives_its_graph_steps_and_variables():
    tables = proflake.flatten(EVENTS)
    assert columns(tables["runs"], "steps") == [([99, 199, 299],)]
    assert typed(tables, "_trainable_variables") == ["dense/kernel"]


@pytest.mark.parametrize(
    ("labels", "steps"),
    [
        ([(0, "run7")], [0]),
        ([(5, "step1"), (9, "step2")], [5, 9]),
        ([(0, "step099"), (0, "step199")], [99, 199]),
        ([(0, "train"), (0, "test")], [0, 1]),
    ],
)
def test_steps_come_from_events_else_tags_else_order(tmp_path, labels, steps):
    path = event_file(tmp_path / "events", *(tagged(*label) for label in labels))
    assert columns(proflake.flatten(path)["execs"], "step") == [(number,) for number in steps]


def test_the_newest_graph_is_the_main_one_wherever_it_stands(tmp_path):
    old, new = ({"graph_def": graph(op("a", kind)).SerializeToString()} for kind in ("Old", "New"))
    tables = proflake.flatten(event_file(tmp_path / "events", old, tagged(1, "t"), new))
    assert columns(tables["nodes"], "name", "op") == [("a", "New")]
    assert columns(tables["subgraph_nodes"], "op") == [("Old",)]


def test_a_record_cut_short_warns_once(tmp_path):
    path = event_file(tmp_path / "events", tagged(1, "a"), tagged(2, "b"))
    path.write_bytes(path.read_bytes()[:-5])
    with pytest.warns(UserWarning, match="cut short") as caught:
        assert columns(proflake.flatten(path)["runs"], "steps") == [([1],)]
    assert len(caught) == 1


def test_a_trace_from_tensorflow_2_gives_the_traced_function():
    assert ("MatMul",) in columns(proflake.flatten(DATA / "tf2/events.out.tfevents")["nodes"], "op")


@pytest.mark.parametrize(
    ("path", "trainable"), [("tensorboard/model.ckpt.meta", "dense/kernel"), ("tf2/saved_model.pb", "kernel")]
)
def test_an_exported_model_gives_its_trainable_variables(path, trainable):
    tables = proflake.flatten(DATA / path)
    assert typed(tables, "_trainable_variables") == [trainable]
    assert ("MetaGraphDef", "saver_def") in columns(tables["details"], "message", "field")


def values(tables):
    found = columns(tables["nodes"], "name", "tensor_value")
    return {name: [*filter(None, value.values())] for name, value in found if value}


def test_a_checkpoint_fills_values_only_when_asked():
    assert not values(proflake.flatten(DATA / "tensorboard"))
    tables = proflake.flatten(EVENTS, checkpoint_path=DATA / "tensorboard/model.ckpt")
    assert values(tables)["dense/kernel"] == ["DT_FLOAT", [number / 8 for number in range(32)]]
    assert typed(tables, "_checkpoint_variables") == ["dense/kernel", "global_step"]


def test_a_checkpoint_of_objects_is_matched_by_name_in_every_type():
    assert values(proflake.flatten(DATA / "tf2/saved_model.pb", checkpoint_path=DATA / "tf2")) == {
        "kernel": ["DT_FLOAT", [0, 1, 2, 3, 4, 5]],
        "scale": ["DT_BFLOAT16", [0.5, -3]],
        "seen": ["DT_INT64", [2**40]],
        "words": ["DT_STRING", ["one", "", "three"]],
    }


def test_a_checkpoint_of_another_model_warns():
    with pytest.warns(UserWarning, match="names none of the run's nodes"):
        proflake.flatten(EVENTS, checkpoint_path=DATA / "tf2")


@pytest.mark.parametrize(
    ("part", "damage", "cause"),
    [
        ("index", lambda data: data[:-1], "truncated"),
        ("index", lambda data: data[:20] + b"?" + data[21:], "fails its checksum"),
        ("data-00000-of-00001", lambda data: data[:50], "truncated"),
        ("data-00000-of-00001", lambda data: data[:20] + b"?" + data[21:], "fails its checksum"),
    ],
)
def test_a_damaged_checkpoint_is_refused(tmp_path, part, damage, cause):
    path = shutil.copytree(DATA / "tensorboard", tmp_path / "logs") / f"model.ckpt.{part}"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(proflake.InputError, match=f"{path.name}: .*{cause}"):
        proflake.flatten(EVENTS, checkpoint_path=path.with_name("model.ckpt"))


def test_a_tensor_description_is_one_node_and_its_output():
    query = "SELECT s.name, dtype, shape, allocated_bytes, allocator_name FROM tensors, tfprof_scope s WHERE depth = 1"
    assert rows(DATA / "messages/tensor_description.pb", query) == [("tensor", "DT_FLOAT", [16, 4], 256, "cpu")]


def test_an_optimized_function_graph_keeps_its_returns(tmp_path):
    body = graph(op("x", "_Arg"), op("update", "Neg", "x"), op("result", "_Retval", "x", index={"i": 1}))
    fields = {"ret_types": ["DT_INT32", "DT_HALF"], "node_name_to_control_ret": {"update": "side_effect"}}
    path = save(tmp_path / "f.pb", message("graph.OptimizedFunctionGraph")(name="f", function_graph=body, **fields))
    tables = proflake.flatten(path)
    assert columns(tables["edges"], "node_id", "source_id") == [(1, 0), (2, 0)]
    assert columns(tables["tensors"], "slot", "dtype", "node_id") == [(0, "DT_INT32", None), (1, "DT_HALF", 2)]
    assert ("node_name_to_control_ret", "update", "side_effect") in columns(tables["details"], "field", "key", "value")


def test_a_graph_transfer_info_is_a_graph():
    tables = proflake.flatten(DATA / "messages/graph_transfer_info.pb")
    assert columns(tables["nodes"], "op") == [("INPUT",), ("MatMul",), ("Relu",), ("Const",)]
    assert columns(tables["edges"], "node_id", "input") == [(1, "input:0"), (1, "weights:0"), (2, "dense/MatMul:0")]
    assert columns(tables["tensors"], "role", "node_id", "shape", "requested_bytes")[2:] == [
        ("output", 2, None, 25 * 9 * 4),
        ("constant", 3, [1, 1, 16, 9], 16 * 9 * 4),
        ("graph_input", 0, [1, 1, 25, 16], None),
        ("graph_output", 2, [1, 1, 25, 9], None),
    ]
    assert columns(tables["details"], "field", "value") == [("destination", "HEXAGON")]
