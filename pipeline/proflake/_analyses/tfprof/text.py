"""tfprof's text tables."""

from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from typing import Any

from proflake._analyses.tfprof.options import METRICS
from proflake._analyses.tfprof.request import Request
from proflake._engine.session import Row
from proflake._text import printable

_UNITS = {"bytes": ("B", "KB", "MB"), "microseconds": ("us", "ms", "sec"), "count": ("", "k", "m", "b")}
_TITLES = {"device": "assigned devices", "op_types": "op types", "input_shapes": "input shapes"}
_MAX_TENSOR_CHARACTERS = 10_000


@lru_cache(4096)
def scaled(value: int, unit: str = "count") -> str:
    names = _UNITS[unit]
    if value < 1000:
        return f"{value}{names[0]}"
    power = min((len(str(value)) - 1) // 3, len(names) - 1)
    return f"{value / 1000.0**power:.2f}{names[power]}"


def lines(request: Request) -> Iterator[str]:
    """Return the table's header and rows. Every query runs before the first line is made, so no output is cut off."""
    words = _columns(request)
    metrics = "".join(f", {METRICS[word].column}, total_{METRICS[word].column}" for word in words if word in METRICS)
    if request.view != "op":
        metrics += ", vertex.is_accounted, run_count, total_run_count, total_definition_count"
    rows = request.rows(f"name, depth, {request.key} AS key{metrics}")
    details = _details(request, request.options["select"])
    occurrence = "op occurrence (run|defined)" if request.is_grouped else "op count (run|defined)"
    titles = [METRICS[word].title if word in METRICS else _TITLES.get(word, occurrence) for word in words]

    def render() -> Iterator[str]:
        if rows:
            yield f"node name | {' | '.join(titles)}\n"
            yield from _op_rows(rows, words, details) if request.view == "op" else _tree_rows(request, rows, details)

    return render()


def _columns(request: Request) -> list[str]:
    """The selected words in tfprof's fixed order."""
    selected = set(request.options["select"])
    if "micros" in selected:
        selected |= {"accelerator_micros", "cpu_micros"}
    metrics = list(METRICS) if request.is_grouped else ["params", "float_ops", *list(METRICS)[:-2]]
    return [word for word in (*metrics, "device", "op_types", "occurrence", "input_shapes") if word in selected]


def _details(request: Request, words: Sequence[str]) -> dict[object, Row]:
    """Fetch the devices, op types and shapes that the selected columns need, under each row's key."""
    if request.is_grouped:
        wanted = set(words) - {*METRICS, "tensor_value"}
        query = "FROM _tfprof_groups($view, $run, $o)"
    else:
        wanted = set(words) - {*METRICS, "occurrence"} | set(words) & {"params"}
        values = ", tensor_value" * ("tensor_value" in words)
        query = f"SELECT node_id AS key, shape, devices, op_types, input_text{values} FROM _tfprof_details($run, $o)"
    return {row["key"]: row for row in request.ask(query)} if wanted else {}


def _tree_rows(request: Request, rows: list[Row], details: dict[object, Row]) -> Iterator[str]:
    invented = {"scope": ["_kTFScopeParent"], "graph": ["_TFGraphParent"]}.get(request.view, [])
    no_node = {"shape": [], "devices": [], "op_types": invented, "input_text": []}
    cells = [_tree_cells(word, request.is_grouped) for word in _columns(request)]
    for row in rows:
        node = details.get(row["key"], no_node)
        shown = ", ".join([text for cell in cells for text in cell(row, node)])
        yield "  " * row["depth"] + printable(f"{row['name']} ({shown})") + "\n"
        if value := node.get("tensor_value"):
            yield _tensor(value, node["shape"])


def _tree_cells(word: str, is_code: bool) -> Callable[[Row, Row], Sequence[str]]:
    """Return a function that formats one column of a row. A column may give no cell, one or two."""
    if word in METRICS:
        column, _, unit = METRICS[word]
        suffix = {"params": " params", "float_ops": " flops"}.get(word, "")
        if word == "params" and not is_code:
            return lambda row, node: [*filter(None, [_joined(node["shape"], "x")]), _pair(row, column, unit) + suffix]
        return lambda row, _: [_pair(row, column, unit) + suffix]
    if word == "device":
        return lambda _, node: [_joined(node["devices"])] if node["devices"] else []
    if word == "op_types":
        return lambda _, node: [_joined(node["op_types"])]
    if is_code:
        return lambda *_: [f"{word} N/A in code view"]
    if word == "input_shapes":
        return lambda _, node: [_joined(node["input_text"])]
    return lambda row, _: [
        f"{_pair(row, 'run_count')}|{1 if row['is_accounted'] else '--'}/{scaled(row['total_definition_count'])}"
    ]


def _pair(row: Row, column: str, unit: str = "count") -> str:
    return f"{scaled(row[column], unit) if row['is_accounted'] else '--'}/{scaled(row['total_' + column], unit)}"


def _joined(items: Sequence[object], separator: str = "|") -> str:
    return separator.join(map(str, items))


def _op_rows(rows: list[Row], words: list[str], details: dict[object, Row]) -> Iterator[str]:
    root, *types = rows
    for row in types:
        group, cells = details.get(row["key"], {}), []
        for word in words:
            if word in METRICS:
                cells.append(_share(row, root, word).rjust(30))
            elif word == "occurrence":
                cells.append(f"{group['run_count']}|{group['member_count']}".rjust(10))
            elif word != "input_shapes":
                cells.append(_joined(group["devices" if word == "device" else word]))
        yield printable(row["name"] + " " * (25 - len(row["name"].encode())) + ", ".join(cells)) + "\n"
        if "input_shapes" in words:
            yield "\n"
            for kind in group["signatures"]:
                counts = f"(run*{kind['run_count']}|defined*{kind['member_count']})"
                yield f"input_type: {kind['text']}\t{counts}\texec_time: {scaled(kind['micros'], 'microseconds')}\n"
            yield "\n"


def _share(row: Row, root: Row, word: str) -> str:
    """An op type's own value, then its cumulative and its own share of the root's total."""
    column, _, unit = METRICS[word]
    own, cumulative, whole = row[column], row[f"total_{column}"], root[f"total_{column}"]
    # tfprof shows no cumulative share of bytes for a type that has none of its own.
    shares = [100.0 * part / whole if (own if unit == "bytes" else cumulative) else 0 for part in (cumulative, own)]
    return f"{scaled(own, unit)}{f' {word}' * (unit == 'count')} ({shares[0]:.2f}%, {shares[1]:.2f}%)"


def _tensor(value: dict[str, Any], shape: list[int]) -> str:
    """A variable's values, nested by its shape, and cut short as tfprof does."""
    held = _MAX_TENSOR_CHARACTERS // 2
    texts = [f"{number:.2f} " for number in (value["value_double"] or [])[:held]]
    texts += [f"{number} " for number in (value["value_int64"] or [])[:held]]
    texts += [f"'{printable(text)}' " for text in (value["value_str"] or [])[:held]]
    for size in [*shape[:0:-1], 0]:
        size = size if size > 0 else len(texts) or 1
        texts = [f"[{''.join(texts[start : start + size])}],\n" for start in range(0, len(texts), size)]
    text = "".join(texts)
    return text if len(text) <= _MAX_TENSOR_CHARACTERS else text[:_MAX_TENSOR_CHARACTERS] + "...\n"
