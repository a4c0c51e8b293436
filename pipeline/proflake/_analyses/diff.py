"""Comparing runs. The macro `diff` does the work; this module gives the verdict."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from proflake._engine.runs import required_runs
from proflake._engine.session import Session
from proflake._errors import QueryError, UsageError
from proflake._render import diff_text
from proflake._render.rows import Row

Verdict = Literal["ok", "regression", "too few steps", "stale runs"]
_VERDICTS: tuple[Verdict, ...] = ("regression", "stale runs", "too few steps", "ok")


@dataclass(frozen=True)
class Diff:
    """What changed between two runs, and whether that is a regression."""

    rows: list[Row] = field(repr=False)
    """The rows of the macro `diff`, the whole step first."""
    verdict: Verdict | None = None
    """The gate's verdict; None if `fail_above` was not given."""
    reasons: tuple[str, ...] = ()
    """The verdict in sentences: for a regression, one for each cause. Then which runs need `refresh`, if any."""


class Side(NamedTuple):
    """The runs on one side of a comparison, as `choose_runs` takes them."""

    patterns: Sequence[str] = ()
    where: str | None = None


def diff(session: Session, base: Side, new: Side, fail_above: float | None = None) -> Diff:
    """Compare the runs of `new` with those of `base`. With `fail_above`, a percentage, also judge them."""
    if fail_above is not None and not 0 <= fail_above < math.inf:
        raise UsageError(f"the slowdown to fail above must be a percentage, 0 or more, not {fail_above:g}")

    def compare() -> list[Row]:
        base_runs, new_runs = required_runs(session, *base), required_runs(session, *new)
        if fail_above is not None and base != new and base_runs == new_runs:
            raise QueryError(f"there is nothing to compare: both sides match only the same runs, such as {new_runs[0]}")
        query = "FROM diff(?, ?, fail_above := ?)"
        return session.rows(query, [base_runs, new_runs, fail_above], runs=base_runs + new_runs)

    return judged(session.consistently(compare), fail_above)


def judged(rows: list[Row], fail_above: float | None) -> Diff:
    """Sum up the verdicts of the macro's rows in one, which is the first of `_VERDICTS` that any of them has."""
    found = {"ok" if row["verdict"] == "noise" else row["verdict"] for row in rows}
    verdict = None if fail_above is None else next(each for each in _VERDICTS if each in found)
    return Diff(rows, verdict, diff_text.reasons(rows, verdict, fail_above))
