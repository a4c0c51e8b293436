"""What the HTML page asks about a run. The queries are in sql/answers/report/, and `_render/page` draws them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from proflake._analyses.lake_page import fleet_page
from proflake._analyses.page_queries import ask, query
from proflake._engine.runs import chosen_run, required_runs
from proflake._errors import UsageError
from proflake._render.lacks import lacks_with_remedies
from proflake._render.page.document import document

if TYPE_CHECKING:
    from proflake._engine.session import Session

# Planning a query can take longer than running it, so most are asked only if a column of run.sql says that they apply.
_ALWAYS_ASKED = ("summary", "op_types", "nodes")
_ASKED_IF = {
    "has_timings": ("findings", "parts", "steps", "layers", "allocators", "memory", "holders"),
    "is_from_tracer": ("compilations", "input_stages"),
    "has_roofline": ("roofline", "device_models"),
    "is_static": ("model", "model_flame"),
    "has_traces": ("lines",),
    "has_programs": ("programs", "buffers"),
    "has_collectives": ("collectives",),
    "has_kernels": ("kernels",),
    "has_several_devices": ("devices",),
}
_PANELS = ("summary", "changes", "steps", "ops", "lines", "roofline", "memory", "run")


def report(
    session: Session, run: str | None, base: str | Sequence[str] | None, by: Sequence[str], over: str | None
) -> str:
    """Return the page of one run, or of a lake that has several. `Lake.report` describes the arguments."""
    is_of_one_run = run is not None or base is not None
    if is_of_one_run and (by or over):
        raise UsageError("--by and --over choose the series of a whole lake, so they do not go with --run or --base")
    if not is_of_one_run and len(session.reader.records()) > 1:
        return session.consistently(lambda: fleet_page(session, by, over))
    name = chosen_run(session, run)
    return session.consistently(lambda: _run_page(session, name, base), name)


def _run_page(session: Session, run: str, base: str | Sequence[str] | None) -> str:
    answers = ask(session, {"run": query("run", run=run)})
    (holds,) = answers["run"].rows

    base_runs = []
    if base is not None:
        patterns = [base] if isinstance(base, str) else base
        base_runs = [other for other in session.consistently(lambda: required_runs(session, patterns)) if other != run]
    if base_runs:
        changes = {"changes": query("changes", run=run, base=base_runs)}
        answers |= session.consistently(lambda: ask(session, changes), [run, *base_runs])

    names = [*_ALWAYS_ASKED, *(name for need, names in _ASKED_IF.items() if holds[need] for name in names)]
    trees = [tree for tree, need in (("scope", "has_timings"), ("code", "has_traces")) if holds[need]]
    queries = {name: query(name, run=run) for name in names}
    queries |= {tree: query("flame", run=run, tree=tree) for tree in trees}
    with _lags_behind_other_hosts(session, run, "capture" in holds["tags"]):
        answers |= ask(session, queries)

    scripts = ["flame", *(f"panels/{panel}" for panel in _PANELS)]
    lacks = lacks_with_remedies(holds["kind"], holds["lacks"])
    return document(session, run, scripts, answers, base=base, baseRuns=base_runs, lacks=lacks)


@contextmanager
def _lags_behind_other_hosts(session: Session, run: str, is_of_a_capture: bool) -> Iterator[None]:
    """Work `host_lags` out for the run's whole capture, so that the other views need read only the run itself."""
    hosts = session.consistently(lambda: session.rows("FROM _runs_of_capture(?)", [run])) if is_of_a_capture else []
    if len(hosts) < 2:
        yield
        return
    create = "CREATE TEMP TABLE host_lags AS FROM host_lags WHERE run = ?"
    session.consistently(lambda: session.rows(create, [run]), [host["run"] for host in hosts])
    try:
        yield
    finally:
        session.rows("DROP TABLE temp.host_lags")
