"""What the HTML page asks about a lake of many runs."""

from collections.abc import Sequence

from proflake._analyses.page_queries import ask, query, sql_command
from proflake._engine.session import Session
from proflake._errors import QueryError
from proflake._render.page.document import document

_QUERIES = ("fleet", "fleet_runs", "fleet_points", "fleet_changes")


def fleet_page(session: Session, by: Sequence[str], over: str | None) -> str:
    """Return the page of all runs. The tags `by` name the series and `over` orders them; each has a default."""
    (default,) = session.rows("FROM _default_series()")
    order = over or default["over_name"]
    series = list(by) or [tag for tag in default["by_tags"] or () if tag != order] or None
    answers = ask(session, {name: query(name, by=series, over=order) for name in _QUERIES})
    if (by or over) and not answers["fleet_points"].rows:
        needs = " and ".join(f"`{name}`" for name in (*by, order))
        raise QueryError(f"no timed run has {needs}; the runs' tags are: {answers['fleet'].rows[0]['tags']}")
    return document(session.name, sql_command(session), ["panels/fleet"], answers, by=series, over=order)
