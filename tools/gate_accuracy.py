"""Measure the false alarms and the power of `proflake diff --fail-above` on a profile with many steps.

The steps are dealt at random into two runs, which differ only by noise, so any failure is a false alarm. Then one op
type is slowed in the second run, and the gate should name it.

    python tools/gate_accuracy.py resnet50.pb --op Conv2DBackpropInput

The profile is read once. Each split then takes the place of the views that give step times and nodes' costs, with one
node per op type, and all the SQL above those runs as it does for users.
"""

import argparse
import random
from collections import Counter

import proflake
from proflake._analyses.diff import judged

_KEEP_PROFILE = """
CREATE TABLE op_times AS
SELECT step, op, sum(micros) AS micros FROM _node_costs JOIN _costed_nodes USING (run, node_id) GROUP BY ALL;
CREATE TABLE periods AS SELECT step, period_micros FROM steps;
CREATE TABLE split (run VARCHAR, step BIGINT, slowed_op VARCHAR, factor DOUBLE);
"""
_STAND_IN = """
CREATE TEMP VIEW runs AS SELECT unnest(['first', 'second']) AS run;
CREATE TEMP VIEW _step_periods AS
SELECT run, step, period_micros, NULL AS marker, false AS is_unfinished FROM split JOIN periods USING (step);
CREATE TEMP VIEW _step_part_rows AS
SELECT run, step, 'host' AS device, 'compute' AS part, 0 AS position, period_micros * 1e6 AS picos FROM _step_periods;
CREATE TEMP VIEW _listed_steps AS SELECT run, step FROM split;
CREATE TEMP VIEW _step_peak_bytes AS SELECT run, step, 0 AS peak_bytes FROM split;
CREATE TEMP VIEW _costed_nodes AS
SELECT DISTINCT run, op AS node_id, op AS name, op, 0 AS parameters FROM split JOIN op_times USING (step);
CREATE TEMP VIEW _node_costs AS
SELECT
    run, step, op AS node_id, micros * if(op = slowed_op, factor, 1) AS micros,
    0 AS bytes, 0 AS float_ops, 0 AS uncounted, 0 AS trust
FROM split JOIN op_times USING (step);
"""
_DEAL = """
INSERT INTO split
SELECT 'first', unnest($first), NULL, NULL UNION ALL SELECT 'second', unnest($second), $op, $factor
"""


def measure(profile, op=None, factor=1.3, fail_above=5.0, splits=100, seed=0):
    """The op type that was slowed (by default the costliest), and counts of the outcomes."""
    outcomes, shuffler = Counter(), random.Random(seed)
    with proflake.open(profile) as lake:
        ask = lake._session.rows
        for statement in _KEEP_PROFILE.strip().split(";\n"):
            ask(statement)
        steps = [step for (step,) in lake.sql("SELECT step FROM periods ORDER BY step").fetchall()]
        op = op or lake.sql("SELECT op FROM op_times GROUP BY op ORDER BY median(micros) DESC").fetchall()[0][0]
        for statement in _STAND_IN.strip().split(";\n"):
            ask(statement)

        def gate(factor):
            half = len(steps) // 2
            lake.sql("TRUNCATE split")
            lake.sql(_DEAL, {"first": steps[:half], "second": steps[half:], "op": op, "factor": factor})
            return judged(ask("FROM diff('first', 'second', fail_above := ?)", [fail_above]), fail_above)

        for _ in range(splits):
            shuffler.shuffle(steps)
            outcomes[gate(1).verdict] += 1
            outcomes["named"] += any(row["verdict"] == "regression" for row in gate(factor).rows if row["name"] == op)
    return op, outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("profile", help="any input that holds one run")
    parser.add_argument("--op", help="the op type to slow; default: the costliest")
    parser.add_argument("--factor", type=float, default=1.3)
    parser.add_argument("--fail-above", type=float, default=5.0)
    parser.add_argument("--splits", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    op, outcomes = measure(**vars(args))
    print(f"unchanged: {outcomes['regression']} false alarms in {args.splits}, {outcomes['too few steps']} undecided")
    print(f"{op} times {args.factor:g}: named in {outcomes['named']} of {args.splits}")


if __name__ == "__main__":
    main()
