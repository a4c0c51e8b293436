"""A diff as tables for a terminal."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from proflake._engine.session import Row
from proflake._render import units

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
            yield _without_empty_columns(Section([*header, "verdict"], [_line(row) for row in shown], footnote))


def _line(row: Row) -> list[str]:
    times = [*_sides(row, "micros", units.duration), _percent(row)]
    return [row["name"], row["status"], *times, *(_delta(row, name) for name in _DELTAS), row["verdict"] or ""]


def _sides(row: Row, figure: str, unit: _Unit) -> list[str]:
    return ["unknown" if value is None else unit(value) for value in (row[f"base_{figure}"], row[f"new_{figure}"])]


def _percent(row: Row) -> str:
    return f"{row['change_percent']:+.1f}%" if row["change_percent"] else ""


def _delta(row: Row, figure: str) -> str:
    base, new = row[f"base_{figure}"], row[f"new_{figure}"]
    if base is None or new is None or base == new:
        return ""
    return ("+" if new > base else "") + _FIGURES[figure][1](new - base)


def _without_empty_columns(section: Section) -> Section:
    kept = [index for index, cells in enumerate(zip(*section.rows, strict=True)) if set(cells) - {"", "unknown"}]
    header, *rows = ([cells[index] for index in kept] for cells in [section.header, *section.rows])
    return Section(header, rows, section.footnote)
