"""What the HTML page asks about a run. The queries are in sql/answers/report/, and `_render/page` draws them."""

from collections.abc import Sequence

from proflake._analyses.lacks import lacks_with_remedies
from proflake._analyses.lake_page import fleet_page
from proflake._analyses.page_queries import ask, query, sql_command
from proflake._arguments import as_list
from proflake._engine.runs import chosen_run, required_runs
from proflake._engine.session import Session
from proflake._errors import UsageError
from proflake._render.page.document import document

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
    if not is_of_one_run and len(session.run_names()) > 1:
        return session.consistently(lambda: fleet_page(session, by, over))
    return session.consistently(lambda: _run_page(session, chosen_run(session, run), base))


def _run_page(session: Session, run: str, base: str | Sequence[str] | None) -> str:
    answers = ask(session, {"run": query("run", run=run)}, [run])
    (holds,) = answers["run"].rows

    base_runs = [] if base is None else [other for other in required_runs(session, as_list(base)) if other != run]
    if base_runs:
        answers |= ask(session, {"changes": query("changes", run=run, base=base_runs)}, [run, *base_runs])

    names = [*_ALWAYS_ASKED, *(name for need, names in _ASKED_IF.items() if holds[need] for name in names)]
    trees = [tree for tree, need in (("scope", "has_timings"), ("code", "has_traces")) if holds[need]]
    queries = {name: query(name, run=run) for name in names}
    queries |= {tree: query("flame", run=run, tree=tree) for tree in trees}
    answers |= ask(session, queries, [run])

    scripts = ["flame", *(f"panels/{panel}" for panel in _PANELS)]
    lacks = lacks_with_remedies(holds["kind"], holds["lacks"])
    return document(run, sql_command(session), scripts, answers, base=base, baseRuns=base_runs, lacks=lacks)
