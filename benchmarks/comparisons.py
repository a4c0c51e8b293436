"""The rows on `diff`: how it grows with the number of distinct scopes."""

import sys

from measure import answer, growth, ingest, proflake


def lake_of_two(bench, ops):
    """A lake with the runs `a` and `b`, each of five steps of that many distinct ops."""
    capture = bench.made(f"many_names-{ops}", sys.executable, "stress_inputs.py", "many_names", ops, ...)
    lake = bench.folder / f"two-runs-{ops}"
    ingest(lake, capture, "--run", "a").run()
    proflake("ingest", lake, capture, "--run", "b").run()
    assert answer(lake, "SELECT count(*) AS n FROM diff('a', 'b') WHERE level = 'scope'")[0]["n"] >= ops
    return lake


def comparisons(bench):
    commands = [proflake("diff", lake_of_two(bench, ops), "a", "b", "--fail-above", 5) for ops in (50_000, 5_000)]
    growth("`diff` of 50,000 distinct scopes, against 5,000", *bench.time(*commands), 10, 10)
