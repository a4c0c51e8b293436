"""A trend in words, and as a table for a terminal."""

from collections.abc import Sequence

from proflake._render.rows import Row
from proflake._render.stale_runs import advice
from proflake._render.units import duration


def regression(change: Row) -> str:
    times = f"{duration(change['before_micros'])} -> {duration(change['after_micros'])}"
    cause = f", mostly from {change['cause']}" if change["cause"] else ""
    return f"regression: {change['series']} is {change['percent']:.1f}% slower since {change['at']}, {times}{cause}"


def searched(changes: int, series: int, fail_above: float | None) -> str:
    if fail_above is None:
        return f"{changes or 'no'} lasting change{'s' * (changes > 1)} in {series} series"
    return f"no standing slow-down above {fail_above:g}% in {series} series"


def too_few(fewest: int, over: str) -> str:
    return f"too few runs to tell: a series needs timed runs at {fewest} values of `{over}`"


def cut_by_an_upgrade(series: Sequence[str], fewest: int, over: str) -> str:
    return (
        f"cannot tell for {', '.join(series)}: the latest runs that one revision of the importer read have fewer "
        f"than {fewest} values of `{over}`"
    )


def omissions(coverage: Row, short: int, fewest: int, by: Sequence[str], over: str) -> list[str]:
    """Say what the search passed over: `short` series, runs without the tags, and upgrades."""
    notes = [f"not searched: {short} series with fewer than {fewest} values of `{over}`"] if short else []
    if count := coverage["left_out"]:
        needs = " or ".join(f"`{name}`" for name in (*by, over))
        notes.append(f"left out: {count} timed run{'s' * (count > 1)} without {needs}")
    if coverage["stale_runs"]:
        notes.append(advice(coverage["stale_runs"]))
    return notes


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
