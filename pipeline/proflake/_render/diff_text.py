"""A diff as tables for a terminal, and its verdict in words."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from proflake._render import stale_runs, units
from proflake._render.rows import Row

_SHOWN = 10
_LEVELS = {"op": "op type", "scope": "scope"}
_Unit = Callable[[float], str]
_FIGURES: dict[str, tuple[str, _Unit]] = {
    "micros": ("time", units.duration),
    "peak_bytes": ("peak memory", units.size),
    "bytes": ("allocated", units.size),
    "float_ops": ("FLOPs", units.number),
    "parameters": ("parameters", units.number),
}
_DELTAS = ("bytes", "float_ops", "parameters")


class Section(NamedTuple):
    header: list[str]
    rows: list[list[str]]
    footnote: str = ""


def sections(rows: list[Row]) -> Iterator[Section]:
    """Turn the rows of the macro `diff` into tables: the whole step, then the op types and scopes that changed most."""
    step = rows[0]
    whole = [
        [label, *_sides(step, figure, unit), _percent(step) if figure == "micros" else _delta(step, figure)]
        for figure, (label, unit) in _FIGURES.items()
    ]
    whole[1:1] = [
        [f"  {part['part']}", *_sides(part, "micros", units.duration), ""] for part in step["breakdown"] or ()
    ]
    counts = ["steps compared", str(step["base_steps"]), str(step["new_steps"]), ""]
    yield Section(["per step", "base", "new", "change"], [*whole, counts])

    for level, title in _LEVELS.items():
        ranked = [row for row in rows if row["level"] == level and row["rank"]]
        shown = [row for row in ranked if row["rank"] <= _SHOWN or row["verdict"]]
        if shown:
            header = [title, "status", "base time", "new time", "change", *(_FIGURES[name][0] for name in _DELTAS)]
            left_out = len(ranked) - len(shown)
            footnote = f"({left_out} smaller changes are left out; --format json has them)" if left_out else ""
            columns = zip([*header, "verdict"], *map(_line, shown), strict=True)
            filled = [column for column in columns if set(column[1:]) - {"", "unknown"}]
            header, *lines = map(list, zip(*filled, strict=True))
            yield Section(header, lines, footnote)


def _line(row: Row) -> list[str]:
    times = [*_sides(row, "micros", units.duration), _percent(row)]
    return [row["name"], row["status"], *times, *(_delta(row, name) for name in _DELTAS), row["verdict"] or ""]


def _sides(row: Row, figure: str, unit: _Unit) -> list[str]:
    return ["unknown" if value is None else unit(value) for value in (row[f"base_{figure}"], row[f"new_{figure}"])]


def _percent(row: Row) -> str:
    return f"{row['change_percent']:+.1f}%" if row["change_percent"] else ""


def _delta(row: Row, figure: str) -> str:
    base, new = row[f"base_{figure}"], row[f"new_{figure}"]
    if row["status"] is None or base is None or new is None or base == new:
        return ""
    return ("+" if new > base else "") + _FIGURES[figure][1](new - base)


def reasons(rows: list[Row], verdict: str | None, fail_above: float | None) -> tuple[str, ...]:
    """Give the gate's verdict in sentences, and then say which runs need `refresh`."""
    step = rows[0]
    if fail_above is None:
        sentences = []
    elif verdict == "regression":
        sentences = _causes(step, [row for row in rows if row["verdict"] == verdict])
    elif verdict == "stale runs":
        sentences = ["cannot tell: the two sides were read by different revisions of the importer"]
    elif verdict == "too few steps":
        sentences = [_too_few(step), *_doubts(rows, verdict, fail_above, "unconfirmed")]
    else:
        passed = f"no regression above {fail_above:g}% in {step['new_steps']} steps against {step['base_steps']}"
        sentences = [passed, *_doubts(rows, "noise", fail_above, "within the noise")]
    if step["stale_runs"]:
        sentences.append(stale_runs.advice(step["stale_runs"]))
    return tuple(sentences)


def _causes(step: Row, regressions: list[Row]) -> list[str]:
    causes = [f"regression: {_slowdown(row)}" for row in regressions]
    if regressions[0] is step:
        causes += _grown_parts(step)
        if len(causes) == 1:
            causes.append("no large op type is clearly slower: the time went to small ops")
    return causes


def _slowdown(row: Row) -> str:
    subject = "the step" if row["level"] == "step" else row["name"]
    if row["change_percent"] is None:
        change = f"is new and takes {units.duration(row['new_micros'])} per step"
    else:
        times = f"{units.duration(row['base_micros'])} -> {units.duration(row['new_micros'])}"
        change = f"is {row['change_percent']:.1f}% slower, {times}"
    return f"{subject} {change} (p = {row['p_value']:.2g})"


def _grown_parts(step: Row) -> list[str]:
    """Name the parts, other than computing, that account for a quarter or more of the step's slowdown."""
    slowdown = step["new_micros"] - step["base_micros"]
    return [
        f"{part['part']} time grew from {' to '.join(_sides(part, 'micros', units.duration))} per step"
        for part in step["breakdown"] or ()
        if part["part"] != "compute" and part["new_micros"] - part["base_micros"] >= slowdown / 4
    ]


def _doubts(rows: list[Row], verdict: str, fail_above: float, label: str) -> list[str]:
    slower = [row for row in rows if row["verdict"] == verdict and (row["change_percent"] or 0) > fail_above]
    return [f"{label}: {_slowdown(row)}" for row in slower]


def _too_few(step: Row) -> str:
    if untimed := [side for side in ("base", "new") if not step[f"{side}_steps"]]:
        return f"too few steps to tell: there are no timings in {' or in '.join(untimed)}"
    return (
        f"too few steps to tell: base has {step['base_steps']} and new has {step['new_steps']} timed steps, "
        "warm-up aside. Record 10 or more of each, or pool several runs with a glob"
    )
