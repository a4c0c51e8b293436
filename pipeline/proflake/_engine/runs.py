"""Turning what a user says about runs, such as names, globs or a condition, into the runs' names."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from proflake._engine.session import Session
from proflake._errors import QueryError
from proflake._io.storage import as_text
from proflake._lake import layout


class Choice(NamedTuple):
    runs: list[str]
    """The names of the chosen runs, sorted."""
    unmatched: list[str]
    """The patterns that match no run, whatever the condition."""


def choose_runs(session: Session, patterns: Iterable[str] = (), where: str | None = None) -> Choice:
    """Return the runs that match one of the `patterns`, if any are given, and also the SQL condition `where`.

    A pattern is a run's exact name or, if no run has that name, a glob. `where` is a condition on a row of `runs`.
    Exact names are looked up without decoding any record, so that they work in a lake with a damaged one.
    """
    keys = {pattern: layout.name_key(pattern) for pattern in map(as_text, patterns)}

    def choose() -> Choice:
        present = session.reader.records(keys.values())
        others = [pattern for pattern, key in keys.items() if key not in present]
        globs = [pattern for pattern in others if re.search(r"[*?[\\]", pattern)]
        query = "SELECT run, pattern FROM runs JOIN unnest(?::VARCHAR[]) patterns(pattern) ON run GLOB pattern"
        matches = session.rows(query, [globs]) if globs else []
        chosen = (keys.keys() - others) | {match["run"] for match in matches}
        if where is not None or not keys:
            # The condition gets lines of its own, since it may end in a comment.
            rows = session.rows(f"SELECT run FROM runs WHERE (\n{'true' if where is None else where}\n)")
            chosen = {row["run"] for row in rows if not keys or row["run"] in chosen}
        matched = {match["pattern"] for match in matches}
        return Choice(sorted(chosen), [pattern for pattern in others if pattern not in matched])

    return session.consistently(choose)


def chosen_run(session: Session, run: str | None) -> str:
    """Check that the run exists, without reading other runs' records. For None, return the lake's only run."""
    if run is None:
        if len(rows := session.rows("SELECT run FROM runs LIMIT 2")) == 1:
            return str(rows[0]["run"])
        raise QueryError(f"choose a run with --run; valid: {_names(session)}" if rows else "the lake is empty")
    if not session.reader.records([layout.name_key(run)]):
        session.rows("SELECT _known_run(?)", [run])
    return run


def required_runs(session: Session, patterns: Iterable[str] = (), where: str | None = None) -> list[str]:
    """Return the runs that `choose_runs` gives. It is an error if a pattern matches no run, or if none is left."""
    runs, unmatched = choose_runs(session, patterns, where)
    if unmatched:
        raise QueryError(f'no run matches "{unmatched[0]}"; the runs are: {_names(session)}')
    if not runs:
        raise QueryError("the lake is empty" if where is None else f"no run meets the condition: {where}")
    return runs


def _names(session: Session) -> str:
    """Return the names of the lake's runs for a message, shortened if they are many."""
    return str(session.rows("SELECT _listed(list(run ORDER BY run)) AS names FROM runs")[0]["names"])
