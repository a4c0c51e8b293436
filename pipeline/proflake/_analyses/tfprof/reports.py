"""tfprof's reports from end to end: run the query, render its rows, and write the result."""

import sys
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Any

from proflake._analyses.tfprof import pprof, proto, text, timeline
from proflake._analyses.tfprof.options import CHECKERS, METRICS, VIEWS, Output, completed, output_of, require_known
from proflake._analyses.tfprof.request import Request
from proflake._arguments import as_list
from proflake._engine.runs import chosen_run
from proflake._engine.session import Row, Session
from proflake._errors import QueryError
from proflake._render.files import replacing
from proflake._render.rows import json_text
from proflake._text import printable

_Content = Iterable[str] | Iterable[bytes]


def profile(
    session: Session,
    view: str,
    options: Mapping[str, Any],
    run: str | None,
    format: str = "text",
    proto_too: bool = False,
) -> Any:
    """Write a view to the place that the option `output` names. With `proto_too`, also return the view's proto."""
    require_known("view", [view], VIEWS)
    options, name = completed(options), chosen_run(session, run)

    def work() -> tuple[list[tuple[Output, _Content]], Any]:
        request = Request(session, view, name, options)
        results = _results(request, output_of(options), format)
        for caveat in _caveats(request):
            warnings.warn(f"run {name!r} {caveat}", stacklevel=6)
        return results, proto.tree(request).message() if proto_too else None

    results, message = session.consistently(work)
    for output, content in results:
        _deliver(output, content)
    return message


def advise(
    session: Session, checkers: Collection[str] | None, run: str | None, output: str, format: str = "text"
) -> dict[str, list[str]]:
    """Write the advice to `output`, and return each checker's reports."""
    checkers = CHECKERS if checkers is None else as_list(checkers)
    # tfprof's own list of all the checkers has one that was never published.
    require_known("checker", set(checkers) - {"JobChecker"}, CHECKERS)
    reports: dict[str, list[str]] = {checker: [] for checker in CHECKERS if checker in checkers}
    where, name = output_of(completed({"output": output})), chosen_run(session, run)
    if where.kind in ("timeline", "pprof"):
        raise QueryError(f"advice has no {where.kind} output; valid: stdout, none, a file")
    query = "FROM tfprof_advice($run) WHERE list_contains($checkers, checker) ORDER BY checker, position"
    rows = session.rows(query, {"run": name, "checkers": list(reports)}, runs=[name])
    for row in rows:
        reports[row["checker"]].append(row["report"])
    if format == "proto":
        _deliver(where, [proto.advice(reports).SerializeToString()])
    else:
        _deliver(where, [json_text(rows)] if format == "json" else _advice_text(reports))
    return reports


def _caveats(request: Request) -> Iterator[str]:
    """Yield each reason why the report shows less than the user may expect."""
    record = request.record
    if request.view == "code" and not record["has_trace"]:
        yield "has no traces, so its code view is empty. They come from a tfprof profile, an op log, JAX or PyTorch"
    if record["miss_accelerator_stream"]:
        yield "has no accelerator stream: accelerator times are too low"
    untimed = {word for word, metric in METRICS.items() if metric.unit != "microseconds"}
    is_compiled = any(file["table_name"] == "programs" for file in record["files"])
    selected = untimed.intersection(request.options["select"])
    if record["kind"] == "pytorch" and selected - {"float_ops"}:
        yield "has only times and FLOPs in tfprof's views: ask the SQL view `memory_holders` for its bytes"
    if record["kind"] in ("xspace", "xspace_json", "timeline") and not is_compiled and selected:
        yield "has only times in tfprof's views: ask the SQL views `memory_holders` and `flops` for the rest"


def _results(request: Request, output: Output, format: str) -> list[tuple[Output, _Content]]:
    if output.kind == "timeline":
        return [(Output("timeline", f"{output.path}_{step}"), [data]) for step, data in timeline.timelines(request)]
    if output.kind == "pprof":
        return [(output, [pprof.pprof_file(request)])]
    if format == "proto":
        return [(output, [b"".join(proto.tree(request).serialized())])]
    return [(output, [json_text(_flat_rows(request))] if format == "json" else text.lines(request))]


def _flat_rows(request: Request) -> list[Row]:
    """The rows of the SQL view, with the variables' values if the run has any."""
    if request.view == "op":
        return request.rows("*")
    if request.view == "code":
        return request.rows("* EXCLUDE (vertex, run_count, total_run_count, total_definition_count)")
    if not any(source["kind"].startswith("checkpoint") for source in request.record["sources"]):
        return request.rows("* EXCLUDE (vertex)")
    nodes = request.ask("SELECT node_id, tensor_value FROM nodes WHERE run = $run")
    values = {node["node_id"]: node["tensor_value"] for node in nodes}
    rows = request.rows("* EXCLUDE (vertex), vertex.node_id AS tensor_value")
    return [row | {"tensor_value": values.get(row["tensor_value"])} for row in rows]


def _advice_text(reports: Mapping[str, list[str]]) -> list[str]:
    sections = [[f"{checker}:", *"\n\n".join(filter(None, texts)).splitlines()] for checker, texts in reports.items()]
    return ["\n".join("".join(printable(line) + "\n" for line in section) for section in sections)]


def _deliver(output: Output, content: _Content) -> None:
    if output.kind == "stdout":
        for part in content:
            sys.stdout.write(part) if isinstance(part, str) else sys.stdout.buffer.write(part)
    elif output.kind != "none":
        with replacing(output.path) as draft, open(draft, "wb") as file:
            file.writelines(part.encode() if isinstance(part, str) else part for part in content)
