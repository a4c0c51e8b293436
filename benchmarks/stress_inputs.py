"""Made-up captures that each grow along one axis: `stress_inputs.py CASE SIZE FOLDER`."""

import json
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests/support"))

import compiled

import pytorch_builders as torch
from builders import node, profile, save
from sessions import HOST as CPU, folder, graph, op, ran, shape, step
from xspace_builders import GPU, HOST, capture, event, marker

CASES = {}
"""Each function, with the smaller of the two sizes that it is measured at."""


def case(size):
    return lambda function: CASES.setdefault(function.__name__, (function, size))[0]


def name_of(index):
    return f"net/block_{index // 100}/layer_{index // 10}/op_{index}"


def training(steps, ops, name=lambda _, index: name_of(index), threads=1):
    """The lines of a host, with a marker around each step's ops."""
    length = 3 * ops + 10
    lines = {"main": [marker(number, number * length, length - 5) for number in range(steps)]}
    for number in range(steps):
        for index in range(ops):
            listed = lines.setdefault(f"thread {index % threads}", [])
            listed.append(event(f"{name(number, index)}:MatMul", number * length + 1 + 3 * index, 2))
    return lines


@case(500)
def many_steps(size, path):
    capture(path, {HOST: training(size, 20)})


@case(2000)
def many_names(size, path):
    capture(path, {HOST: training(5, size)})


@case(200)
def new_names_in_every_step(size, path):
    capture(path, {HOST: training(size, 10, lambda number, index: name_of(10 * number + index))})


@case(300)
def many_threads(size, path):
    capture(path, {HOST: training(10, size, threads=size)})


@case(90)
def deep_scopes(size, path):
    capture(path, {HOST: training(5, 100, lambda _, index: f"m{index}/" + "scope/" * size + "op")})


@case(3000)
def deep_nesting(size, path):
    ops = [event(f"{name_of(index % 100)}:MatMul", 1 + index, 2 * (size - index)) for index in range(size)]
    capture(path, {HOST: {"main": [marker(0, 0, 2 * size + 4), *ops]}})


@case(50)
def many_accelerators(size, path):
    kernels = [event("gemm", 30 * index, 2, tf_op=f"{name_of(index)}:MatMul") for index in range(10)]
    capture(path, {HOST: training(5, 20)} | {f"/device:GPU:{gpu}": {"Stream #1": kernels} for gpu in range(size)})


@case(500)
def kernels_and_allocations(size, path):
    host, stream = [marker(number, number * size * 10, size * 10 - 1) for number in range(10)], []
    for index in range(10 * size):
        start, name = 10 * index, name_of(index % 500)
        buffer = {"allocator_name": "GPU_0_bfc", "allocation_bytes": 256, "addr": index % 50, "tf_op": name}
        host += [event(f"{name}:MatMul", start, 8), event("launch", start + 2, 2, correlation_id=index)]
        host += [event("MemoryAllocation", start + 1, bytes_allocated=1256, **buffer)]
        host += [event("MemoryDeallocation", start + 6, bytes_allocated=1000, **buffer)]
        stream.append(event(f"kernel_{index % 50}", start + 3, 5, correlation_id=index, tf_op=f"{name}:MatMul"))
    capture(path, {HOST: {"main": host}, GPU: {"Stream #1": stream}})


@case(5000)
def large_program(size, path):
    path.mkdir(parents=True)
    compiled.make(size, path / "host.xplane.pb")


@case(500)
def pytorch_ops(size, path):
    entries = [torch.note(f"ProfilerStep#{number}", number * size * 10, size * 10 - 1) for number in range(5)]
    for index in range(5 * size):
        start = 10 * index
        entries += [torch.python(f"nn.Module: Linear_{index % size}", start, 9)]
        entries += [torch.op("aten::mm", start + 1, 7, [8, 8], [8, 8]), torch.launch(index + 1, start + 2)]
        entries += [torch.kernel(index + 1, "gemm", start + 4, 5)]
    torch.trace(path / "trace.json", entries, [torch.H100])


@case(1000)
def profile_of_a_chain(size, path):
    nodes = [
        node(name_of(index), f"Op{index}", micros=[2] * 3, bytes=64, inputs=[name_of(index - 1)] * (index > 0))
        for index in range(size)
    ]
    save(path / "profile.pb", profile(*nodes))


@case(90)
def deep_stacks(size, path):
    stack = [f"model.py:{line}:f" for line in range(size)]
    nodes = [node(name_of(index), micros=[2] * 3, stack=[f"train.py:{index}:f", *stack]) for index in range(200)]
    save(path / "profile.pb", profile(*nodes))


def matmuls(size):
    """The name, type and inputs of each node of a chain."""
    return [(name_of(index), "MatMul", *[name_of(index - 1) if index else "x"] * 2) for index in range(size)]


def recorded(path, nodes, running, steps):
    feed = op("x", "Placeholder", shape={"shape": shape([8, 8])})
    entries = [
        ran(name, at, 2, label=f"{kind}({', '.join(inputs)})", out=[[8, 8]], changes=[(at, 256), (at + 5, -256)])
        for index, (name, kind, *inputs) in enumerate(running)
        for at in [1 + 3 * index]
    ]
    folder(path, graph(feed, *(op(*each) for each in nodes)), *[step(*entries)] * steps)


@case(300)
def long_loop(size, path):
    recorded(path, matmuls(10), matmuls(10) * size, 2)


@case(300)
def barrier(size, path):
    """Many ops wait for one untimed node, which waits for many others."""
    before = [(f"a/op_{index}", "Relu", "x") for index in range(size)]
    after = [(f"b/op_{index}", "Relu", f"a/op_{index}", "^group") for index in range(size)]
    recorded(path, [*before, ("group", "NoOp", *(f"^{name}" for name, *_ in before)), *after], before + after, 3)


@case(2000)
def graph_alone(size, path):
    recorded(path, matmuls(size), [], 0)


@case(2000)
def timeline(size, path):
    entries = [{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": f"{CPU} Compute"}}]
    for index, (name, kind, producer, _) in enumerate(matmuls(size)):
        args = {"name": name, "op": kind, "input0": producer}
        entries.append({"ph": "X", "cat": "Op", "name": kind, "pid": 1, "ts": 3 * index, "dur": 2, "args": args})
        entries.append({"ph": "C", "cat": "Memory", "name": "cpu", "pid": 0, "ts": 3 * index, "args": {"cpu": index}})
    path.mkdir(parents=True)
    (path / "timeline.json").write_text(json.dumps({"traceEvents": entries}))


if __name__ == "__main__":
    CASES[sys.argv[1]][0](int(sys.argv[2]), Path(sys.argv[3]))
