"""The rows on PyTorch's traces."""

import shutil
import sys
from pathlib import Path

from measure import Command, cpu_speed, ingest, proflake, row, speed

QUERY = "FROM step_breakdown"


def pytorch(bench):
    """Holistic Trace Analysis reads a folder, so the trace is copied into one of its own."""
    trace = bench.args.trace or bench.made("pytorch-33.json", sys.executable, "make_pytorch_trace.py", ..., 33)
    shutil.rmtree(folder := bench.folder / "ranks", ignore_errors=True)
    folder.mkdir()
    trace = shutil.copy(trace, folder)
    ingest(bench.lake, trace).run()
    peer = Command(bench.args.hta, Path(__file__).with_name("peers.py"), "hta", folder)
    on_file, on_lake, theirs = bench.time(proflake("sql", trace, QUERY), proflake("sql", bench.lake, QUERY), peer)
    speed("`step_breakdown` on a PyTorch trace, against HTA's load, breakdown and overlap", on_file, theirs, 2)
    speed("`step_breakdown` on its lake, likewise", on_lake, theirs, 10)


def pytorch_stacks(bench):
    trace = bench.made("pytorch-60-stacks.json", sys.executable, "make_pytorch_trace.py", ..., 60, 50)
    theirs, ours = bench.time(bench.release("ingest", bench.lake, trace, fresh=bench.lake), ingest(bench.lake, trace))
    cpu_speed("`ingest` of a PyTorch trace of 60 MB with stacks, against the last release", ours, theirs, 1.5)


def large_pytorch(bench):
    trace = bench.made("pytorch-1000.json", sys.executable, "make_pytorch_trace.py", ..., 1000)
    used, size = ingest(bench.lake, trace).run().megabytes, trace.stat().st_size / 1e6
    row("`ingest` of a PyTorch trace: memory, against its size", used, size, "MB", used / size, "<= 2")
