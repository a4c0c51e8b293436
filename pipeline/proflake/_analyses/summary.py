"""`summary`: one screen about a run, a model's file or a lake. The figures come from `sql/answers/summary/`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from proflake._analyses.lacks import lacks_with_remedies
from proflake._engine.runs import chosen_run
from proflake._engine.session import Row, Session
from proflake._render import summary_text


@dataclass(frozen=True, repr=False)
class Summary:
    """The verdict on a run, a model or a lake. Print it, or read its `figures`."""

    figures: dict[str, Any]
    """What `proflake summary --format json` prints. `about` is `run`, `model` or `lake`."""
    text: str = field(compare=False)

    def __repr__(self) -> str:
        return self.text


def summary(session: Session, run: str | None, by: list[str] | None, over: str | None, width: int) -> Summary:
    """Sum up `run`, or the only run there is, or else the lake with its series of runs as `trend` takes them."""
    if run is None and len(session.run_names()) != 1:
        figures = session.consistently(lambda: _of_lake(session, by, over))
        return Summary(figures, summary_text.of_lake(figures, width))
    figures = session.consistently(lambda: _of_run(session, chosen_run(session, run)))
    render = summary_text.of_model if figures["about"] == "model" else summary_text.of_run
    return Summary(figures, render(figures, width))


def _of_run(session: Session, run: str) -> Row:
    (record,) = session.rows("SELECT kind, steps <> [] AS is_timed, lacks FROM runs", runs=[run])
    if record["is_timed"]:
        figures = {"about": "run"} | session.rows("FROM _run_summaries", runs=[run])[0]
    else:
        signatures = session.rows("FROM model_stats", runs=[run])
        figures = {"about": "model", "run": run, "kind": record["kind"], "signatures": signatures}
    lacks = lacks_with_remedies(record["kind"], record["lacks"])
    return figures | {"lacks": [{"what": what, "remedy": remedy} for what, remedy in lacks]}


def series_of(session: Session, by: Sequence[str] | None, over: str | None) -> Row:
    """Return `by`, the tags that name a lake's series, and `over`, which orders them. Each has a default."""
    (default,) = session.rows("FROM _default_series()")
    over = over or default["over_name"]
    return {"by": list(by or [tag for tag in default["by_tags"] or () if tag != over]) or None, "over": over}


def _of_lake(session: Session, by: list[str] | None, over: str | None) -> Row:
    series = series_of(session, by, over)
    (figures,) = session.rows("FROM _lake_summary($by::VARCHAR[], $over::VARCHAR)", series)
    latest = [] if series["by"] else [row["run"] for row in session.rows("FROM _latest_runs")]
    headlines = session.rows("FROM _run_headlines ORDER BY run", runs=latest) if latest else []
    return {"about": "lake", "lake": session.name, **series, **figures, "latest_runs": headlines}
