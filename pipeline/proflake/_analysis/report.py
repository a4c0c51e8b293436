"""One run as a self-contained HTML page. The queries are in sql/report/, and the scripts beside this file draw them."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import re
from importlib.resources import files
from string import Template
from typing import TYPE_CHECKING

from proflake._query.catalog import literal
from proflake._text import printable
from proflake._tfprof.runs import chosen_run
from proflake._version import VERSION

if TYPE_CHECKING:
    from proflake._query.session import Session

_SCRIPTS = ("widgets.js", "flame.js", "charts.js", "panels.js")
_PLAIN_QUERIES = ("run", "summary", "ops", "steps", "memory", "holders", "advice")
_PARAMETER = re.compile(r"\$(\w+)")


def report(session: Session, run: str | None = None, base: str | None = None) -> str:
    """The page for `run`, which may be left out if there is only one. With `base`, a run or a glob, it has the diff."""
    name = chosen_run(session, run)
    answers = session.consistently(lambda: _answers(session, name, base), name if base is None else None)
    script = "\n".join(['"use strict";', *map(_asset, _SCRIPTS)])
    return Template(_asset("report.html")).substitute(
        title=html.escape(printable(name)),
        version=VERSION,
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # Without a "<", no text in the data can end its element.
        data=json.dumps({"base": base, "answers": answers}, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _answers(session: Session, run: str, base: str | None) -> dict[str, object]:
    answers = {} if base is None else {"diff": _answer(session, "diff", run=run, base=base)}
    answers |= {query: _answer(session, query, run=run) for query in _PLAIN_QUERIES}
    return answers | {tree: _answer(session, "flame", run=run, tree=tree) for tree in ("scope", "code")}


def _answer(session: Session, name: str, **parameters: str) -> object:
    """A query's rows, and its text with the parameters written in, for the reader to run."""
    query = (files("proflake._sql") / "report" / f"{name}.sql").read_text(encoding="utf-8")
    rows = session.rows(query, parameters)
    return {
        "sql": _PARAMETER.sub(lambda match: literal(parameters[match[1]]), query),
        "columns": list(rows[0]) if rows else [],
        "rows": [list(row.values()) for row in rows],
    }


def _asset(name: str) -> str:
    return (files("proflake._analysis") / name).read_text(encoding="utf-8")
