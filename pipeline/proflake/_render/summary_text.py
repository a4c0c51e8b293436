"""A summary's figures as a screen of text."""

import io
import textwrap
from collections.abc import Iterator, Sequence

from proflake._render import stale_runs
from proflake._render.rows import Row, write_rows
from proflake._render.units import duration, number, size
from proflake._text import printable

_LABEL_WIDTH = 11
_BAR_WIDTH = 40
_MOST_ROWS = 10
_MARKS = {"compute": "#", "communication": "=", "copy": "+", "compile": "c", "input": "i", "idle": "."}
_COSTLIEST = {"layers": "Layers", "op_types": "Op types", "lines": "Lines"}

_Entry = tuple[str, str]
"""A label and its text. An empty label continues the entry before."""


def of_run(run: Row, width: int) -> str:
    costliest = [
        (label, ", ".join(f"{item['name']} {_percent(item['share'])}" for item in run[key]))
        for key, label in _COSTLIEST.items()
        if run[key]
    ]
    sections = [[*_time(run), ("FLOPs", _flops(run)), ("Memory", _memory(run))], costliest, [*_findings(run)]]
    return _screen(f"{run['run']} ({run['kind']})", [*sections, [*_lacks(run["lacks"])]], width)


def _time(run: Row) -> Iterator[_Entry]:
    if run["p50_micros"] is None:
        yield "Step", f"unknown: {(run['why_null'] or {}).get('period_micros', 'no step is complete')}"
        return
    if run["steps_from"] == "whole capture" and run["steps"] == 1:
        yield "Time", f"{duration(run['p50_micros'])} for the whole capture, in which no steps were found"
    else:
        counted = f"{run['steady_steps']} of {run['steps']}" if run["steady_steps"] < run["steps"] else run["steps"]
        steps = " ".join(filter(None, [str(counted), run["marker"], "step" + "s" * (run["steps"] > 1)]))
        spread = f", from {duration(run['min_micros'])} to {duration(run['max_micros'])}" * (run["steady_steps"] > 1)
        yield "Step", f"{duration(run['p50_micros'])} (median of {steps}{spread})"
    if run["bound_by"] is None:
        yield "Bound by", f"unknown: {run['why_null'].get('bound_by', 'no accelerator stream was recorded')}"
        return
    bar, covered = "", 0.0
    for part in run["breakdown"]:
        covered += part["share"]
        bar = bar.ljust(round(covered * _BAR_WIDTH), _MARKS[part["part"]])
    shown = (part for part in run["breakdown"] if part["share"] >= 0.005)
    yield "Bound by", f"{run['bound_by']}  [{bar}]"
    yield "", "   ".join(f"{_MARKS[part['part']]} {part['part']} {_percent(part['share'])}" for part in shown)


def _flops(run: Row) -> str:
    if run["float_ops"] is None:
        return f"unknown: {(run['why_null'] or {}).get('float_ops', 'no step is complete')}"
    parts = [number(run["float_ops"]) + " per step" * (run["steps_from"] != "whole capture" or run["steps"] > 1)]
    if run["float_ops_per_second"]:
        parts.append(f"{number(run['float_ops_per_second'])} per second")
    if run["flops_utilization"] is not None:
        parts.append(f"{_percent(run['flops_utilization'])} of the devices' peak")
    return ", ".join(parts)


def _memory(run: Row) -> str:
    if run["peak_bytes"] is not None:
        return f"{size(run['peak_bytes'])} at the peak"
    if run["planned_bytes"] is not None:
        return f"{size(run['planned_bytes'])} planned per device, by {run['largest_program']}"
    return f"unknown: {(run['why_null'] or {}).get('peak_bytes', 'no step is complete')}"


def _findings(run: Row) -> Iterator[_Entry]:
    for rank, finding in enumerate(run["findings"], 1):
        heading = f"{finding['kind']}, {duration(finding['micros_at_stake'])} at stake"
        yield f"Finding {rank}", f"{heading}. {finding['evidence']}"
        yield "  Try", finding["advice"]
    if not run["findings"]:
        yield "Findings", "none"


def _lacks(lacks: list[Row]) -> Iterator[_Entry]:
    texts = [f"{lack['what']}: {lack['remedy']}" for lack in lacks if lack["remedy"]]
    texts += filter(None, [", ".join(lack["what"] for lack in lacks if not lack["remedy"])])
    return (("Lacks" * (place == 0), text) for place, text in enumerate(texts))


def of_model(model: Row, width: int) -> str:
    sections = [[*_signature(each)] for each in sorted(model["signatures"], key=lambda each: not each["is_default"])]
    return _screen(f"{model['run']} ({model['kind']})", sections or [[*_lacks(model["lacks"])]], width)


def _signature(signature: Row) -> Iterator[_Entry]:
    if signature["signature"] is not None:
        yield "Signature", signature["signature"]
    if shapes := signature["input_shapes"]:
        yield "Inputs", ", ".join(f"{name} {_shape(shape)}" for name, shape in shapes.items())
    flops, matmuls, parameters = signature["float_ops"], signature["matmul_float_ops"], signature["parameters"]
    in_matmuls = "" if matmuls is None else f", of which {matmuls:,} in matmuls and convolutions"
    yield "FLOPs", "unknown" if flops is None else f"{flops:,}{in_matmuls} (a multiply-add counts 2)"
    in_bytes = "" if signature["parameter_bytes"] is None else f", in {size(signature['parameter_bytes'])}"
    yield "Parameters", "unknown" if parameters is None else f"{parameters:,}{in_bytes}"
    if signature["reason"]:
        yield "Why", signature["reason"]


def _shape(sizes: list[int] | None) -> str:
    return "(unknown)" if sizes is None else f"[{', '.join(str(each) if each >= 0 else '?' for each in sizes)}]"


def of_lake(lake: Row, width: int) -> str:
    title = _screen(f"{lake['lake']}: {lake['runs']:,} runs, {lake['timed_runs']:,} of them timed", [], width)
    series = [
        [row["series"], row["runs"], row["latest_run"], duration(row["p50_micros"]), row["bound_by"] or "unknown"]
        for row in lake["series"]
    ]
    changes = [_change(row) for row in lake["changes"]]
    name = "/".join(lake["by"] or ["series"])
    tables = [
        _table([name, "runs", "latest run", "its step", "bound by"], series, "No run has step times."),
        _table([name, "changed at", "before", "after", "change", "cause"], changes, "No lasting change was found."),
    ]
    if lake["stale_runs"]:
        advice = printable(f"Some runs were {stale_runs.advice(lake['stale_runs'])}.")
        tables.append(textwrap.fill(advice, width, break_long_words=False, break_on_hyphens=False) + "\n")
    hint = "--run NAME sums up one run.\n"
    if lake["latest_runs"]:
        tables[0] = _table(
            ["latest runs", "step", "bound by", "first finding"], [*map(_headline, lake["latest_runs"])], ""
        )
        hint = "All runs were taken as one series; --by TAG tells them apart. " + hint
    return "\n".join([title, *tables, hint])


def _headline(run: Row) -> list[object]:
    step = "" if run["p50_micros"] is None else duration(run["p50_micros"])
    return [run["run"], step, run["bound_by"] or "", run["first_finding"] or ""]


def _change(row: Row) -> list[object]:
    times = duration(row["before_micros"]), duration(row["after_micros"])
    return [row["series"], row["at"], *times, f"{row['percent']:+.1f}%", row["cause"] or ""]


def _table(header: list[str], rows: list[list[object]], if_empty: str) -> str:
    out = io.StringIO()
    write_rows("table", header, rows[:_MOST_ROWS], out)
    more = f"({len(rows) - _MOST_ROWS} more are left out; --format json has them)\n" * (len(rows) > _MOST_ROWS)
    return out.getvalue() + more if rows else if_empty + "\n"


def _percent(share: float) -> str:
    return f"{100 * share:.0f}%" if share >= 0.095 else f"{100 * share:.2g}%" if share >= 1e-4 else "under 0.01%"


def _screen(title: str, sections: Sequence[Sequence[_Entry]], width: int) -> str:
    wrapper = textwrap.TextWrapper(width - _LABEL_WIDTH, break_long_words=False, break_on_hyphens=False)

    def wrapped(label: str, text: str) -> str:
        return label.ljust(_LABEL_WIDTH) + f"\n{'':{_LABEL_WIDTH}}".join(wrapper.wrap(printable(text))) + "\n"

    blocks = ["".join(wrapped(*entry) for entry in section) for section in sections if section]
    return "\n".join([printable(title) + "\n", *blocks])
