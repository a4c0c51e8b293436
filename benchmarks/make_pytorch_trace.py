"""Write a made-up PyTorch capture of a data-parallel job on a GPU, laid out as Kineto writes it.

make_pytorch_trace.py FILE MEGABYTES [CALLS]

CALLS is the number of further Python calls in each layer. With 50, four entries in five are Python's, as in a real
capture with stacks.
"""

import itertools
import json
import sys

BLOCKS = 200
HEADER = {
    "schemaVersion": 1,
    "deviceProperties": [{"id": 0, "name": "NVIDIA A100-SXM4-80GB", "computeMajor": 8, "computeMinor": 0}],
    "distributedInfo": {"backend": "nccl", "rank": 0, "world_size": 2},
}
NUMBERS = itertools.count(1)


def entry(category, name, nanos, length, args, pid=50, tid=50):
    return (
        f'  {{\n    "ph": "X", "cat": "{category}", "name": "{name}", "pid": {pid}, "tid": {tid},\n'
        f'    "ts": {nanos // 1000}.{nanos % 1000:03}, "dur": {length / 1000},\n    "args": {json.dumps(args)}\n  }},\n'
    )


def op(name, at, shapes, kernel, sequence, tid=50, stream=7):
    """An op that allocates its result and launches one kernel."""
    number = next(NUMBERS)
    args = {"External id": number, "Sequence number": sequence, "Fwd thread id": int(tid != 50)}
    args |= {"Input Dims": shapes, "Input type": ["float"] * len(shapes), "Ev Idx": number}
    tie = {"External id": number, "correlation": number}
    yield entry("cpu_op", name, at, 20_000, args, tid=tid)
    yield entry("cpu_op", "aten::empty", at + 1000, 2000, {"External id": next(NUMBERS), "Input Dims": [[]]}, tid=tid)
    yield entry("cuda_runtime", "cudaLaunchKernel", at + 5000, 9000, tie | {"cbid": 211}, tid=tid)
    details = {"device": 0, "stream": stream, "registers per thread": 64, "grid": [128, 1, 1], "block": [256, 1, 1]}
    yield entry("kernel", kernel, at + 30_000, 21_500 * (stream - 6), tie | details, 0, stream)


def python_calls(at, calls):
    """A chain of calls around a layer's ops, each of which first calls a helper or a built-in function."""
    for depth in range(calls // 2):
        start, name = at + 200 + 30 * depth, f"torch/nn/modules/module.py({1700 + depth}): _call_impl"
        helper = f"<built-in method get of dict object at 0x7f3a5c{next(NUMBERS) % 499:06x}>"
        for called, begins, length in (name, start, 48_000 - 60 * depth), (helper, start + 5, 20):
            number = next(NUMBERS)
            args = {"Python parent id": number - 1, "Python id": number, "Ev Idx": number}
            yield entry("python_function", called, begins, length, args)


def step(number, calls):
    at = 3_000_000_000_000_000 + number * BLOCKS * 120_000
    yield entry("user_annotation", f"ProfilerStep#{number}", at, BLOCKS * 120_000, {"External id": next(NUMBERS)})
    for block in range(BLOCKS):
        start, sequence, shapes = at + block * 60_000 + 100, number * BLOCKS + block, [[64, 512], [512, 256 + block]]
        yield entry("python_function", f"nn.Module: Linear_{block}", start, 50_000, {"Python id": next(NUMBERS)})
        yield entry("python_function", "model.py(20): forward", start + 100, 49_000, {"Python id": next(NUMBERS)})
        yield from python_calls(start, calls)
        yield from op("aten::mm", start + 1000, shapes, "ampere_sgemm_128x64_nn", sequence)
        yield from op("aten::relu_", start + 25_000, shapes[:1], "vectorized_elementwise_kernel", sequence)
        start = at + (2 * BLOCKS - 1 - block) * 60_000
        backward = {"External id": next(NUMBERS), "Sequence number": sequence, "Fwd thread id": 1}
        yield entry("cpu_op", "MmBackward0", start, 50_000, backward, tid=51)
        yield from op("aten::mm", start + 1000, shapes, "ampere_sgemm_128x64_nt", -1, tid=51)
        if block % 20 == 0:
            yield from op("c10d::allreduce_", start + 25_000, [], "ncclKernel_AllReduce_RING", -1, tid=51, stream=9)


if __name__ == "__main__":
    with open(sys.argv[1], "w") as file:
        file.write(json.dumps(HEADER)[:-1] + ',\n  "traceEvents": [\n')
        for number in itertools.takewhile(lambda _: file.tell() < int(sys.argv[2]) * 10**6, itertools.count(1)):
            file.writelines(step(number, int(sys.argv[3]) if sys.argv[3:] else 0))
        file.write('  {"name": "process_name", "ph": "M", "pid": 50, "tid": 0, "args": {"name": "python"}}\n]}\n')
