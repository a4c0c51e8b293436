"""Timing whole processes side by side, and printing the rows of the table."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

PROFLAKE = Path(sys.executable).with_name("proflake")


class Cost(NamedTuple):
    seconds: float
    megabytes: float
    """The peak of resident memory."""
    cpu_seconds: float


class Command:
    def __init__(self, *words, fresh=None):
        """`fresh` is a folder to remove before each run."""
        self.words, self.fresh = [str(word) for word in words], fresh

    def run(self):
        if self.fresh:
            shutil.rmtree(self.fresh, ignore_errors=True)
        with tempfile.TemporaryFile() as errors:
            start = time.perf_counter()
            process = subprocess.Popen(self.words, stdout=subprocess.DEVNULL, stderr=errors)
            _, status, usage = os.wait4(process.pid, 0)
            seconds, process.returncode = time.perf_counter() - start, status
            if status:
                errors.seek(0)
                sys.exit(f"{' '.join(self.words)} failed:\n{errors.read().decode()[-2000:]}")
        megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        return Cost(seconds, megabytes, usage.ru_utime + usage.ru_stime)


def proflake(*words):
    return Command(PROFLAKE, *words)


def ingest(lake, *words):
    return Command(PROFLAKE, "ingest", lake, *words, fresh=lake)


def side_by_side(repeats, *commands):
    """The median cost of each. They take turns, so that a slow spell of the machine falls on all."""
    rounds = [[command.run() for command in commands] for _ in range(repeats)]
    return [Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*rounds, strict=True)]


def row(work, ours, theirs, unit, ratio, target):
    """`target` is like ">= 5" or "<= 0.1"."""
    sign, limit = target.split()
    verdict = "met" if (ratio >= float(limit) if sign == ">=" else ratio <= float(limit)) else "MISSED"
    print(f"| {work} | {ours:,.2f} {unit} | {theirs:,.2f} {unit} | {ratio:.3g} | {target} | {verdict} |", flush=True)


def speed(work, ours, theirs, target):
    row(f"{work}: times as fast", ours.seconds, theirs.seconds, "s", theirs.seconds / ours.seconds, f">= {target}")


def cpu_speed(work, ours, theirs, target):
    ratio = theirs.cpu_seconds / ours.cpu_seconds
    row(f"{work}: times as fast, in CPU time", ours.cpu_seconds, theirs.cpu_seconds, "s", ratio, f">= {target}")


def growth(work, large, small, time_target, memory_target=None):
    row(f"{work}: time", large.seconds, small.seconds, "s", large.seconds / small.seconds, f"<= {time_target}")
    if memory_target:
        ratio = large.megabytes / small.megabytes
        row(f"{work}: memory", large.megabytes, small.megabytes, "MB", ratio, f"<= {memory_target}")


def answer(lake, query):
    words = [PROFLAKE, "sql", lake, query, "--format", "json"]
    return json.loads(subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout)
