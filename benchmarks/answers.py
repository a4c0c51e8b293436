"""What `summary`, `steps`, the page and `findings` cost."""

import os
import shutil
import sys
from pathlib import Path

from measure import cpu_speed, ingest, proflake, row

DATA = Path(__file__).parents[1] / "data"
SMALL_CAPTURES = {
    "JAX": DATA / "today/jax-mlp_slow_input.xplane.pb.gz",
    "Keras": DATA / "today/keras-fit.xplane.pb.gz",
    "PyTorch": DATA / "pytorch/transformer.json.gz",
}


def answers(bench):
    """Each side reads a lake that it made itself."""
    ours, theirs = bench.lake, bench.folder / "lake-of-release"

    def fill_lakes(*words):
        ingest(ours, *words).run()
        bench.release("ingest", theirs, *words, fresh=theirs).run()

    def on_lakes(command, *words):
        return bench.time(proflake(command, ours, *words), bench.release(command, theirs, *words))

    for title, path in SMALL_CAPTURES.items():
        costs = bench.time(proflake("summary", path), bench.release("summary", path))
        cpu_speed(f"`summary` of a small {title} capture from its file, against the last release", *costs, 1.5)
        fill_lakes(path, "--summarize")
        cpu_speed("... from a summarized lake", *on_lakes("summary"), 2)

    fill_lakes(bench.profile)
    cpu_speed("`steps` without summaries, against the last release", *on_lakes("sql", "FROM steps"), 1.5)
    cpu_speed("`report` likewise", *on_lakes("report", "--output", bench.folder / "report.html"), 1)


def ranks(bench):
    """One PyTorch trace stands for each rank of a job."""
    trace = bench.made("pytorch-33.json", sys.executable, "make_pytorch_trace.py", ..., 33)
    commands = []
    for count in (40, 4):
        job, lake = bench.folder / f"job-{count}", bench.folder / f"lake-of-job-{count}"
        shutil.rmtree(job, ignore_errors=True)
        job.mkdir()
        for rank in range(count):
            os.link(trace, job / f"rank-{rank}.json")
        ingest(lake, job, "--allow-duplicates", "--tag", "capture=job").run()
        commands.append(proflake("sql", lake, "FROM findings"))
    many, few = (cost.megabytes for cost in bench.time(*commands))
    row("`findings` on 40 ranks without summaries, against 4: memory", many, few, "MB", many / few, "<= 2")
