"""Lasting changes in series of runs. The macro `trend` does the work; this module gives the verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from proflake._engine.runs import required_runs
from proflake._engine.session import Session
from proflake._errors import QueryError, UsageError
from proflake._render import trend_text
from proflake._render.rows import Row

Verdict = Literal["ok", "regression", "too few runs", "stale runs"]
_FAILURES: tuple[Verdict, ...] = ("regression", "stale runs", "too few runs")


@dataclass(frozen=True)
class Trend:
    """The lasting changes of step time in some series of runs."""

    rows: list[Row] = field(repr=False)
    """The changes, as the macro `trend` gives them, by series and then in order."""
    verdict: Verdict | None = None
    """The gate's verdict; None if `fail_above` was not given."""
    reasons: tuple[str, ...] = ()
    """In sentences: each regression, or else what was searched; and then what was left out."""


def trend(
    session: Session,
    by: Sequence[str],
    over: str,
    patterns: Sequence[str],
    where: str | None,
    fail_above: float | None,
    min_percent: float,
) -> Trend:
    """Find the changes in the runs that `patterns` and `where` choose. `Lake.trend` describes the arguments."""
    for percentage in (fail_above or 0, min_percent):
        if not 0 <= percentage < math.inf:
            raise UsageError(f"a change must be given as a percentage, 0 or more, not {percentage:g}")
    parameters = {"by": list(by) or None, "over": over, "fail_above": fail_above, "min_percent": min_percent}

    def search() -> list[Row]:
        runs = required_runs(session, patterns, where) if patterns or where else None
        return session.rows("FROM _trend_outcome($by, $over, $fail_above, $min_percent)", parameters, runs=runs)

    return judged(session.consistently(search)[0], by, over, fail_above)


def judged(outcome: Row, by: Sequence[str], over: str, fail_above: float | None) -> Trend:
    """Sum up the row of `_trend_outcome` in one verdict: the first of `_FAILURES` that applies, or else `ok`."""
    if outcome["left_out"] and not outcome["points"]:
        needs = " and ".join(f"`{name}`" for name in (*by, over))
        raise QueryError(f"no timed run has {needs}; the runs' tags are: {outcome['tags']}")
    found = {row["verdict"] for row in outcome["rows"]}
    if max(outcome["points"], default=0) < outcome["fewest_points"]:
        found.add("too few runs")
    verdict: Verdict = next((each for each in _FAILURES if each in found), "ok")
    changes = [row for row in outcome["rows"] if row["verdict"] != "stale runs"]
    reasons = trend_text.reasons(outcome, verdict, by, over, fail_above)
    return Trend(changes, None if fail_above is None else verdict, reasons)
