"""The static count of a model's file. As a script, it writes a frozen graph: `models.py LAYERS PATH`."""

import sys
from pathlib import Path

from measure import answer, growth, ingest

WIDTH = 64


def make(layers, path):
    from proflake._io.protos import message

    def shape(*sizes):
        return {"dim": [{"size": size} for size in sizes]}

    graph, floats = message("graph.GraphDef")(), {"type": "DT_FLOAT"}
    graph.node.add(name="0/Relu", op="Placeholder", attr={"dtype": floats, "shape": {"shape": shape(-1, WIDTH)}})
    kernel = {"dtype": floats, "value": {"tensor": {"dtype": "DT_FLOAT", "tensor_shape": shape(WIDTH, WIDTH)}}}
    for layer in range(1, layers + 1):
        graph.node.add(name=f"{layer}/kernel", op="Const", attr=kernel)
        operands = [f"{layer - 1}/Relu", f"{layer}/kernel"]
        graph.node.add(name=f"{layer}/MatMul", op="MatMul", input=operands, attr={"T": floats})
        graph.node.add(name=f"{layer}/Relu", op="Relu", input=[f"{layer}/MatMul"], attr={"T": floats})
    Path(path).write_bytes(graph.SerializeToString())


def static_count(bench):
    sizes = (30_000, 3_000)
    paths = [bench.made(f"frozen-{size}.pb", sys.executable, "models.py", size, ...) for size in sizes]
    lakes = [bench.folder / f"lake-of-frozen-{size}" for size in sizes]
    ours = [ingest(lake, path, "--batch-size", 1) for lake, path in zip(lakes, paths, strict=True)]
    large, small = bench.time(*ours)
    growth("`ingest` of a frozen graph of 90,000 nodes, against 9,000", large, small, 11, 10)
    expected = {"matmul_float_ops": sizes[0] * 2 * WIDTH**2, "parameters": sizes[0] * WIDTH**2}
    assert answer(lakes[0], "SELECT matmul_float_ops, parameters FROM model_stats") == [expected]


if __name__ == "__main__":
    make(int(sys.argv[1]), sys.argv[2])
