"""The rows on `diff`: its speed on a small input, and its growth with the number of distinct scopes."""

import shutil
import sys

from measure import answer, cpu_speed, growth, proflake


def diff_of_two(bench, ops, command=proflake):
    """The command that compares two runs of five steps, each of that many distinct ops, in a lake that it ingested."""
    capture = bench.made(f"many_names-{ops}", sys.executable, "stress_inputs.py", "many_names", ops, ...)
    lake = bench.folder / f"two-runs-{ops}-{command.__name__}"
    shutil.rmtree(lake, ignore_errors=True)
    for run in "ab":
        command("ingest", lake, capture, "--run", run).run()
    assert answer(lake, "SELECT count(*) AS n FROM diff('a', 'b') WHERE level = 'scope'")[0]["n"] >= ops
    return command("diff", lake, "a", "b")


def comparisons(bench):
    costs = bench.time(diff_of_two(bench, 50_000), diff_of_two(bench, 5_000))
    growth("`diff` of 50,000 distinct scopes, against 5,000", *costs, 10, 10)
    costs = bench.time(diff_of_two(bench, 20), diff_of_two(bench, 20, bench.release))
    cpu_speed("`diff` of two small runs, against the last release", *costs, 1)
