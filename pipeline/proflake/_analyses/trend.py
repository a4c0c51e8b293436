"""Lasting changes in series of runs. The macro `trend` does the work; this module puts its verdict into words."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from proflake._engine.runs import required_runs
from proflake._errors import QueryError, UsageError
from proflake._render.units import duration

if TYPE_CHECKING:
    from proflake._engine.session import Row, Session

# A change needs two points before it and two after.
_FEWEST_POINTS = 4


@dataclass(frozen=True)
class Trend:
    """The lasting changes of step time in some series of runs."""

    rows: list[Row] = field(repr=False)
    """The rows of the macro `trend`, one for each change, by series and then in order."""
    verdict: Literal["ok", "regression", "too few runs"] | None = None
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
    series = [list(by) or None, over]

    def ask() -> tuple[Row, list[Row]]:
        (coverage,) = session.rows("FROM _trend_coverage(?, ?)", series)
        return coverage, session.rows("FROM trend(?, ?, ?, ?)", [*series, fail_above, min_percent])

    def ask_about_chosen_runs() -> tuple[Row, list[Row]]:
        return session.consistently(ask, required_runs(session, patterns, where) if patterns or where else None)

    coverage, rows = session.consistently(ask_about_chosen_runs)
    points: list[int] = coverage["points"] or []
    needs = " and ".join(f"`{name}`" for name in (*by, over))
    if coverage["left_out"] and not points:
        raise QueryError(f"no timed run has {needs}; the runs' tags are: {coverage['tags']}")

    short = sum(count < _FEWEST_POINTS for count in points)
    reasons = [f"regression: {_slowdown(row)}" for row in rows if row["verdict"] == "regression"]
    verdict: Literal["ok", "regression", "too few runs"] = "regression" if reasons else "ok"
    if short == len(points):
        verdict = "too few runs"
        reasons.append(f"too few runs to tell: a series needs timed runs at {_FEWEST_POINTS} values of `{over}`")
    elif not reasons:
        found = f"{len(rows) or 'no'} lasting change{'s' * (len(rows) > 1)}"
        found = found if fail_above is None else f"no standing slow-down above {fail_above:g}%"
        reasons.append(f"{found} in {len(points) - short} series")
    if 0 < short < len(points):
        reasons.append(f"not searched: {short} series with fewer than {_FEWEST_POINTS} values of `{over}`")
    if count := coverage["left_out"]:
        reasons.append(f"left out: {count} timed run{'s' * (count > 1)} without {needs.replace(' and ', ' or ')}")
    return Trend(rows, None if fail_above is None else verdict, tuple(reasons))


def _slowdown(row: Row) -> str:
    times = f"{duration(row['before_micros'])} -> {duration(row['after_micros'])}"
    cause = f", mostly from {row['cause']}" if row["cause"] else ""
    return f"{row['series']} is {row['percent']:.1f}% slower since {row['at']}, {times}{cause}"


def table(rows: Sequence[Row]) -> tuple[list[str], list[list[str]]]:
    """The header and cells of the changes as a table for people."""
    cells = [
        [
            *(row[name] for name in ("series", "at")),
            *(duration(row[name]) for name in ("before_micros", "after_micros")),
            f"{row['percent']:+.1f}%",
            f"{row['cause']} ({'+' * (row['percent'] > 0)}{duration(row['cause_micros'])})" if row["cause"] else "",
            row["run"],
        ]
        for row in rows
    ]
    return ["series", "at", "before", "after", "change", "cause", "first run"], cells
