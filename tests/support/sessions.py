"""Tiny graphs and RunMetadata for tests."""

from builders import save
from proflake._io.protos import message

HOST = "/job:a/task:0/device:CPU:0"
LAUNCHER = "/job:a/task:0/device:GPU:0"


def shape(sizes):
    return {"unknown_rank": True} if sizes is None else {"dim": [{"size": size} for size in sizes]}


def op(name, type, *inputs, out=(), dtype="DT_FLOAT", **attrs):
    """A NodeDef's fields. `out` lists the static shapes of its outputs."""
    declared = {"_output_shapes": {"list": {"shape": [shape(sizes) for sizes in out]}}} if out else {}
    return {"name": name, "op": type, "input": inputs, "attr": {"T": {"type": dtype}} | declared | attrs}


def function(name, arguments, *nodes, returns=()):
    results = {f"result{place}": tensor for place, tensor in enumerate(returns)}
    inputs, outputs = ([{"name": one} for one in names] for names in (arguments, results))
    return {"signature": {"name": name, "input_arg": inputs, "output_arg": outputs}, "node_def": nodes, "ret": results}


def graph(*nodes, functions=()):
    return message("graph.GraphDef")(node=nodes, library={"function": functions})


def ran(name, start=1, micros=1, *, label=None, out=(), dtype="DT_FLOAT", changes=(), allocator="cpu", **fields):
    """A NodeExecStats's fields. `label` is as in `MatMul(a, b)`, and `changes` has each allocation's time and bytes."""
    records = [{"alloc_micros": time, "alloc_bytes": size} for time, size in changes]
    return {
        "node_name": name,
        "all_start_micros": start,
        "op_end_rel_micros": micros,
        "timeline_label": f"{name} = {label}" if label else "",
        "output": [
            {"slot": slot, "tensor_description": {"dtype": dtype, "shape": shape(sizes)}}
            for slot, sizes in enumerate(out)
        ],
        "memory": [{"allocator_name": allocator, "allocation_records": records}] * bool(changes),
    } | fields


def step(*on_host, elsewhere=None, **fields):
    """A RunMetadata. `elsewhere` maps other devices to their records."""
    devices = ({HOST: on_host} if on_host else {}) | (elsewhere or {})
    listed = [{"device": device, "node_stats": records} for device, records in devices.items()]
    return message("run.RunMetadata")(step_stats={"dev_stats": listed}, **fields)


def folder(path, graph_def=None, *steps):
    if graph_def:
        save(path / "graph.pb", graph_def)
    for number, run_metadata in enumerate(steps):
        save(path / f"run_meta_{number}.pb", run_metadata)
    return path


def columns(table, *names):
    """Some columns of a table from `proflake.flatten`, as a list of tuples."""
    return list(zip(*(table[name].to_pylist() for name in names), strict=True))
