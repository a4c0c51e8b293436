"""Benchmarks of compiled programs. Run as `compiled.py INSTRUCTIONS OUT`, it makes the capture of a large program."""

import os
import shutil
import sys
from pathlib import Path

from measure import Command, answer, growth, ingest, proflake, speed

sys.path.insert(0, str(Path(__file__).parent.parent / "tests/support"))

STEPS, LAYER_INSTRUCTIONS, LAYER_FLOPS = 3, 10, 2 * 64 * 128 * 128


def make(instructions, path):
    """Layers of a matmul and a fusion, each with a name, a stack and a buffer of its own, run on a GPU."""
    from hlo_builders import Program, space_with
    from xspace_builders import GPU, HOST, marker

    program, shape, layers = Program("jit_step"), "f32[64,128]", range(instructions // LAYER_INSTRUCTIONS)
    plan = program.proto.buffer_assignment
    heap, temp = plan.heap_simulator_traces.add(), plan.buffer_allocations.add(size=len(layers) * 32768)
    last, axes = program.add("x", shape, "parameter"), {"lhs_contracting_dimensions": [1]}
    for layer in layers:
        origin = {"op_name": f"jit(step)/block{layer // 50}/dense{layer}/dot_general"}
        origin["stack"] = ["train.py:9", f"model.py:{layer // 50}", f"layers.py:{layer % 50}"]
        dot = program.add(f"dot.{layer}", shape, "dot", last, "f32[128,128]", dot_dimension_numbers=axes, **origin)
        location = {"instruction_name": dot}
        plan.logical_buffers.add(id=layer, size=32768, defined_at=location)
        temp.assigned.add(logical_buffer_id=layer, offset=layer * 32768)
        heap.events.add(buffer_id=layer)
        origin["op_name"] = origin["op_name"].replace("dot_general", "tanh")
        last = program.add(f"fusion.{layer}", shape, "fusion", dot, calls=[f"fused.{layer}"], **origin)
    for layer in layers:
        last = program.computation(f"fused.{layer}").add(f"input.{layer}", shape, "parameter")
        for place in range(LAYER_INSTRUCTIONS - 4):
            last = program.add(f"tanh.{layer}.{place}", shape, "tanh", last, op_name=f"jit(step)/dense{layer}/tanh")
    names = [f"{kind}.{layer}" for layer in layers for kind in ("dot", "fusion")]
    kernels = [program.kernel(name, at, name=name) for at, name in enumerate(names * STEPS)]
    markers = [marker(step, step * len(names), len(names) - 0.5) for step in range(STEPS)]
    space = space_with([program], {GPU: {"Stream #1": kernels}, HOST: {"python": markers}})
    Path(path).write_bytes(space.SerializeToString())


def large_program(bench):
    sizes = 500_000, 50_000
    paths = [bench.made(f"program-{size}.xplane.pb", sys.executable, "compiled.py", size, ...) for size in sizes]
    lakes = [bench.folder / f"lake-of-program-{size}" for size in sizes]
    peer = Command(bench.args.xprof, Path(__file__).with_name("peers.py"), "xprof", paths[0])
    large, small, theirs = bench.time(*map(ingest, lakes, paths), peer)
    growth("`ingest` of a program of 500,000 instructions, against 50,000", large, small, 11, 10)
    speed("... against XProf's one answer", large, theirs, 1)
    query = "SELECT DISTINCT matmul_float_ops FROM steps"
    assert answer(lakes[0], query) == [{"matmul_float_ops": sizes[0] // LAYER_INSTRUCTIONS * LAYER_FLOPS}]
    growth("`steps` on it, against 50,000", *bench.time(*(proflake("sql", lake, query) for lake in lakes)), 11, 10)


def shared_program(bench):
    """The hosts of a job each write the same program into their capture."""
    path = bench.made("program-5000.xplane.pb", sys.executable, "compiled.py", 5000, ...)
    counts, commands = (200, 20), []
    for count in counts:
        hosts = bench.folder / f"hosts-{count}"
        shutil.rmtree(hosts, ignore_errors=True)
        hosts.mkdir()
        for host in range(count):
            os.link(path, hosts / f"host{host}.xplane.pb")
        commands.append(ingest(bench.folder / f"lake-of-hosts-{count}", hosts, "--allow-duplicates"))
    growth("`ingest` of one program in 200 captures, against 20", *(command.run() for command in commands), 11, 2)
    query = "SELECT lineno, sum(float_ops) FROM line_stats GROUP BY lineno"
    costs = bench.time(*(proflake("sql", bench.folder / f"lake-of-hosts-{count}", query) for count in counts))
    growth("`line_stats` on them, likewise", *costs, 11, 10)


if __name__ == "__main__":
    make(int(sys.argv[1]), sys.argv[2])
