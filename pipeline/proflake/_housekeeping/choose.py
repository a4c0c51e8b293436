"""From what a user says about runs to those runs' records."""

import re
from collections.abc import Iterable, Mapping
from contextlib import closing
from typing import NamedTuple

from proflake._io.storage import as_text
from proflake._lake import dropped, layout
from proflake._lake.inventory import Inventory
from proflake._lake.records import Record
from proflake._lake.storage import Store

Runs = str | Iterable[str] | None
State = tuple[str, dict[str, str]]
"""A run's `run_id` and tags. Any change to a run changes one of them."""


class Chosen(NamedTuple):
    records: dict[str, Record]
    """The chosen runs' records, by name. A damaged record is chosen only by its run's exact name."""
    unmatched: list[str]
    """The names and globs that match no run."""
    judged: Mapping[str, State] = {}
    """The state in which each run met the condition. Its record was fetched later, and may differ already."""


def choose(store: Store, runs: Runs, where: str | None) -> Chosen:
    """Choose the runs that have one of the names or globs, and meet the condition. None leaves either one open.

    An empty list of names chooses nothing, so that a caller's empty list never stands for the whole lake.
    """
    patterns = list(dict.fromkeys(map(as_text, [runs] if isinstance(runs, str) else runs or ())))
    globs = [pattern for pattern in patterns if re.search(r"[*?[]", pattern)]
    # The name of a dropped run stays a name, so that dropping the run `exp[12]` twice does not drop `exp1`.
    globs = sorted(set(globs) - {record.run for record in dropped.read(store)}) if globs else []
    plain = [pattern for pattern in patterns if pattern not in globs]
    names, unmatched, judged = plain, list[str](), dict[str, State]()
    # Plain names need no DuckDB, whose import takes longer than dropping a run does.
    if runs is None or globs or (patterns and where is not None):
        names, unmatched, judged = _ask_lake(store, plain, globs, where)
    keys = {name: layout.name_key(name) for name in [*names, *plain]}
    inventory = Inventory(store)
    found = {name: record for name in names if (record := inventory.get(keys[name]))}
    absent = [name for name in patterns if name in keys and not inventory.get(keys[name])]
    return Chosen(found, unmatched + absent, judged)


def _ask_lake(
    store: Store, plain: list[str], globs: list[str], where: str | None
) -> tuple[list[str], list[str], dict[str, State]]:
    """Return the chosen names, the globs that match no run, and the states on which the condition was tried."""
    from proflake._engine.runs import choose_runs
    from proflake._engine.session import Session
    from proflake._lake.snapshot import LakeReader

    def ask() -> tuple[list[str], list[str], dict[str, State]]:
        matches, unmatched = choose_runs(session, globs) if globs or not plain else ([], [])
        names = sorted({*plain, *matches})
        if where is None:
            return names, unmatched, {}
        # The states are read first, so that no change after the condition was tried can be part of them.
        rows = session.rows("SELECT run, run_id, tags FROM runs")
        states = {row["run"]: (row["run_id"], dict(row["tags"])) for row in rows}
        judged = {name: states[name] for name in choose_runs(session, (), where).runs if name in states}
        return [name for name in names if name in judged], unmatched, judged

    with closing(Session(LakeReader(store.url))) as session:
        return session.consistently(ask)
