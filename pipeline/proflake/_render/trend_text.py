"""A trend in words, and as a table for a terminal."""

from collections.abc import Sequence

from proflake._render.rows import Row
from proflake._render.stale_runs import advice
from proflake._render.units import duration
from proflake._text import counted


def reasons(outcome: Row, verdict: str, by: Sequence[str], over: str, fail_above: float | None) -> tuple[str, ...]:
    """Give the verdict on a row of `_trend_outcome` in sentences, and then say what the search passed over."""
    rows = [row for row in outcome["rows"] if verdict in ("ok", row["verdict"])]
    searched = sum(count >= outcome["fewest_points"] for count in outcome["points"])
    enough = f"{outcome['fewest_points']} values of `{over}`"
    if verdict == "regression":
        sentences = list(map(_regression, rows))
    elif verdict == "stale runs":
        series = ", ".join(sorted({row["series"] for row in rows}))
        latest = "the latest runs that one revision of the importer read"
        sentences = [f"cannot tell for {series}: {latest} have fewer than {enough}"]
    elif verdict == "too few runs":
        sentences = [f"too few runs to tell: a series needs timed runs at {enough}"]
    elif fail_above is None:
        sentences = [f"{counted(len(rows), 'lasting change') if rows else 'no lasting change'} in {searched} series"]
    else:
        sentences = [f"no standing slow-down above {fail_above:g}% in {searched} series"]

    if 0 < searched < len(outcome["points"]):
        sentences.append(f"not searched: {len(outcome['points']) - searched} series with fewer than {enough}")
    if outcome["left_out"]:
        needs = " or ".join(f"`{name}`" for name in (*by, over))
        sentences.append(f"left out: {counted(outcome['left_out'], 'timed run')} without {needs}")
    if outcome["stale_runs"]:
        sentences.append(advice(outcome["stale_runs"]))
    return tuple(sentences)


def _regression(change: Row) -> str:
    times = f"{duration(change['before_micros'])} -> {duration(change['after_micros'])}"
    cause = f", mostly from {change['cause']}" if change["cause"] else ""
    return f"regression: {change['series']} is {change['percent']:.1f}% slower since {change['at']}, {times}{cause}"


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
