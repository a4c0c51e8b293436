"""Tiny PyTorch captures for tests, laid out as Kineto writes them. Times are microseconds."""

import json

MAIN, AUTOGRAD = 100, 101
H100 = {"id": 0, "name": "NVIDIA H100 80GB HBM3", "computeMajor": 9, "computeMinor": 0, "numSms": 132}


def interval(category, name, start, micros, args=None, pid=MAIN, tid=MAIN):
    times = {"ts": start, "dur": micros}
    return {"ph": "X", "cat": category, "name": name, "pid": pid, "tid": tid, **times, "args": args or {}}


def op(name, start, micros, *shapes, dtype="float", given=None, sequence=None, tid=MAIN, **more):
    args = {"Input Dims": shapes, "Input type": [dtype] * len(shapes)} if shapes else {}
    args |= {"Concrete Inputs": given} if given else {}
    args |= {"Sequence number": sequence, "Fwd thread id": int(tid == AUTOGRAD)} if sequence is not None else {}
    return interval("cpu_op", name, start, micros, args | more, tid=tid)


def note(name, start, micros, tid=MAIN, **args):
    return interval("user_annotation", name, start, micros, args, tid=tid)


def python(name, start, micros):
    return interval("python_function", name, start, micros)


def launch(correlation, start, name="cudaLaunchKernel", tid=MAIN, **args):
    return interval("cuda_runtime", name, start, 1, {"correlation": correlation} | args, tid=tid)


def kernel(correlation, name, start, micros, stream=7, category="kernel", gpu=0, **args):
    return interval(category, name, start, micros, {"correlation": correlation} | args, pid=gpu, tid=stream)


def allocation(start, size, address, total, reserved=4096):
    args = {"Bytes": size, "Addr": address, "Total Allocated": total, "Total Reserved": reserved}
    args |= {"Device Type": 1, "Device Id": 0}
    return {"ph": "i", "name": "[memory]", "pid": MAIN, "tid": MAIN, "ts": start, "args": args}


def trace(path, entries, gpus=(), **header):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"schemaVersion": 1, "deviceProperties": gpus, **header, "traceEvents": entries}))
    return path
