"""Measure the power and the false alarms of `proflake trend` on made-up series of nightly runs.

In a slowed series, one op type makes the step slower from some night on, and `trend` should report that night and
that op type, and nothing else. A flat series has only noise and one or two bad nights, and should get no report.

    python tools/trend_accuracy.py --series 100 --slowdown 10

The made-up runs take the place of the tables `runs`, `nodes` and `events`, and all the SQL above those runs as it does
for users.
"""

import argparse
from collections import Counter, defaultdict

import duckdb
import numpy as np
import pyarrow as pa

import stand_ins
from proflake._analyses.trend import judged

OPS = ["MatMul", "Conv2D", "Relu", "Softmax", "BiasAdd", "Cast"]

# Each takes its columns from the real table, and its rows from `draws`. The ops of a run follow one another.
_STAND_INS = {
    "nodes": "SELECT DISTINCT run, run AS run_id, node_id, op AS name, op, op AS true_op FROM draws",
    "events": """
        SELECT
            run, run AS run_id, step, node_id, coalesce(any_value(op) FILTER (node_id IS NOT NULL), 'train') AS name,
            if(node_id IS NULL, 'step', 'op') AS category, false AS is_derived, '/host:CPU' AS device, 'host' AS side,
            row_number() OVER () AS event_id, min(start_picos) AS start_picos, sum(picos)::BIGINT AS duration_picos
        FROM draws
        GROUP BY GROUPING SETS ((run, step, node_id), (run, step))""",
    "runs": """
        SELECT run, run AS run_id, 'xspace' AS kind, list(DISTINCT step ORDER BY step) AS steps,
            MAP {'series': series, 'night': night::VARCHAR} AS tags, any_value(revision) AS revision
        FROM draws
        GROUP BY run, series, night""",
}


def draw_series(rng, nights, steps, step_noise, night_noise, slowdown):
    """Return the milliseconds of each op in each step of each night, and the night and op type that were slowed."""
    millis = np.broadcast_to(100 * rng.dirichlet(np.full(len(OPS), 3.0)), (nights, steps, len(OPS))).copy()
    change = None
    if slowdown:
        night, op = rng.integers(3, nights - 2), rng.integers(len(OPS))
        millis[night:, :, op] += slowdown
        change = (str(night), OPS[op])
    else:
        for night in rng.choice(np.arange(rng.integers(2), nights, 2), rng.integers(1, 3), replace=False):
            millis[night] *= rng.uniform(1.1, 1.6)
    millis *= rng.normal(1, night_noise / 100, (nights, 1, 1)) * rng.normal(1, step_noise / 100, (nights, steps, 1))
    return millis, change


def as_rows(name, millis, revisions):
    picos = (millis * 1e9).astype(np.int64).reshape(len(millis), -1)
    night, step, node_id = (axis.ravel() for axis in np.indices(millis.shape))
    columns = {"night": night, "step": step, "node_id": node_id, "op": np.array(OPS)[node_id], "picos": picos.ravel()}
    columns["revision"] = np.broadcast_to(revisions, len(millis))[night]
    names = {"series": np.full(len(night), name), "run": np.char.add(f"{name}/", night.astype(str))}
    return pa.table(columns | names | {"start_picos": (picos.cumsum(axis=1) - picos).ravel()})


def trend_of(millis_by_series, fail_above=None, revisions=None):
    """Return what `Lake.trend` finds in some series, each an array of milliseconds by night, step and op.

    `revisions` may give a series the revision of each night's importer.
    """
    connection = duckdb.connect(config={"asof_loop_join_threshold": 0})
    draws = [as_rows(name, millis, (revisions or {}).get(name, 2)) for name, millis in millis_by_series.items()]
    connection.register("draws", pa.concat_tables(draws))
    stand_ins.create(connection, ["_trend_outcome"], _STAND_INS, kind="TABLE")
    (outcome,) = stand_ins.rows(connection, "FROM _trend_outcome('series', 'night', ?, 3)", [fail_above])
    return judged(outcome, ["series"], "night", fail_above)


def measure(series=100, nights=30, steps=10, step_noise=3.0, night_noise=1.0, slowdown=10.0, seed=0):
    """Return counts of the outcomes, over that many slowed series and as many flat ones."""
    rng = np.random.default_rng(seed)
    drawn = {
        f"{kind}-{number}": draw_series(rng, nights, steps, step_noise, night_noise, percent)
        for kind, percent in (("slowed", slowdown), ("flat", 0))
        for number in range(series)
    }
    reported = defaultdict(list)
    for row in trend_of({name: millis for name, (millis, _) in drawn.items()}).rows:
        reported[row["series"]].append((row["at"], row["cause"]))
    outcomes = Counter()
    for name, (_, change) in drawn.items():
        if change:
            outcomes["found"] += change in reported[name]
            outcomes["alone"] += [change] == reported[name]
        else:
            outcomes["false alarms"] += bool(reported[name])
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--series", type=int, default=100, help="how many of each kind")
    parser.add_argument("--nights", type=int, default=30)
    parser.add_argument("--steps", type=int, default=10, help="in each run")
    parser.add_argument("--step-noise", type=float, default=3.0, help="a standard deviation, in percent")
    parser.add_argument("--night-noise", type=float, default=1.0, help="a standard deviation, in percent")
    parser.add_argument("--slowdown", type=float, default=10.0, help="in percent of the step")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    outcomes = measure(**vars(args))
    print(f"slowed: right night and op type in {outcomes['found']} of {args.series}, {outcomes['alone']} with no other")
    print(f"flat: a change reported in {outcomes['false alarms']} of {args.series}")


if __name__ == "__main__":
    main()
