"""Comparing runs. The macro `diff` does the work; this module puts its verdict into words."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple

from proflake._engine.runs import required_runs
from proflake._errors import UsageError
from proflake._render.units import duration

if TYPE_CHECKING:
    from proflake._engine.session import Row, Session


@dataclass(frozen=True)
class Diff:
    """What changed between two runs, and whether that is a regression."""

    rows: list[Row] = field(repr=False)
    """The rows of the macro `diff`, the whole step first."""
    verdict: Literal["ok", "regression", "too few steps"] | None = None
    """The gate's verdict; None if `fail_above` was not given."""
    reasons: tuple[str, ...] = ()
    """The verdict in sentences: for a regression, one for each cause."""


class Side(NamedTuple):
    """The runs on one side of a comparison, as `choose_runs` takes them."""

    patterns: Sequence[str] = ()
    where: str | None = None


def diff(session: Session, base: Side, new: Side, fail_above: float | None = None) -> Diff:
    """Compare the runs of `new` with those of `base`. With `fail_above`, a percentage, also judge them."""
    if fail_above is not None and not 0 <= fail_above < math.inf:
        raise UsageError(f"the slowdown to fail above must be a percentage, 0 or more, not {fail_above:g}")

    def compare() -> list[Row]:
        sides = [required_runs(session, *side) for side in (base, new)]
        query = "FROM diff(?, ?, fail_above := ?)"
        return session.consistently(lambda: session.rows(query, [*sides, fail_above]), sides[0] + sides[1])

    rows = session.consistently(compare)
    return Diff(rows) if fail_above is None else judged(rows, fail_above)


def judged(rows: list[Row], fail_above: float) -> Diff:
    """Sum up the verdicts of the macro's rows in one."""
    step = rows[0]
    regressions, undecided, noisy = (
        [row for row in rows if row["verdict"] == verdict] for verdict in ("regression", "too few steps", "noise")
    )
    if regressions:
        causes = [f"regression: {_slowdown(row)}" for row in regressions]
        if regressions[0] is step:
            causes += _grown_parts(step)
        if len(causes) == 1 and regressions == [step]:
            causes.append("no large op type is clearly slower: the time went to small ops")
        return Diff(rows, "regression", tuple(causes))
    if undecided:
        return Diff(rows, "too few steps", (_too_few(step), *_doubts(undecided, fail_above, "unconfirmed")))
    passed = f"no regression above {fail_above:g}% in {step['new_steps']} steps against {step['base_steps']}"
    return Diff(rows, "ok", (passed, *_doubts(noisy, fail_above, "within the noise")))


def _slowdown(row: Row) -> str:
    subject = "the step" if row["level"] == "step" else row["name"]
    if row["change_percent"] is None:
        change = f"is new and takes {duration(row['new_micros'])} per step"
    else:
        times = f"{duration(row['base_micros'])} -> {duration(row['new_micros'])}"
        change = f"is {row['change_percent']:.1f}% slower, {times}"
    return f"{subject} {change} (p = {row['p_value']:.2g})"


def _grown_parts(step: Row) -> list[str]:
    """Name the parts, other than computing, that account for a quarter or more of the step's slowdown."""
    slowdown = step["new_micros"] - step["base_micros"]
    return [
        f"{part['part']} time grew from {duration(part['base_micros'])} to {duration(part['new_micros'])} per step"
        for part in step["breakdown"] or ()
        if part["part"] != "compute" and part["new_micros"] - part["base_micros"] >= slowdown / 4
    ]


def _doubts(rows: list[Row], fail_above: float, label: str) -> list[str]:
    return [f"{label}: {_slowdown(row)}" for row in rows if (row["change_percent"] or 0) > fail_above]


def _too_few(step: Row) -> str:
    if untimed := [side for side in ("base", "new") if not step[f"{side}_steps"]]:
        return f"too few steps to tell: there are no timings in {' or in '.join(untimed)}"
    return (
        f"too few steps to tell: base has {step['base_steps']} and new has {step['new_steps']} timed steps, "
        "warm-up aside. Record 10 or more of each, or pool several runs with a glob"
    )
