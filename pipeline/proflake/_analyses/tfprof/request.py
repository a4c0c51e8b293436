"""A request for one of tfprof's reports: its view, run and options, and the queries that fetch its rows."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from proflake._engine.session import Row, Session


@dataclass
class Request:
    session: Session
    view: str
    run: str
    options: dict[str, Any]

    def ask(self, query: str) -> list[Row]:
        """Run a query in which `$view`, `$run` and `$o` stand for this request."""
        known = {"view": self.view, "run": self.run, "o": self.options}
        parameters = {name: value for name, value in known.items() if f"${name}" in query}
        return self.session.rows(query, parameters, runs=[self.run])

    def rows(self, columns: str) -> list[Row]:
        """Return the given columns of the view's rows, in tfprof's order."""
        macro = "_tfprof_chain($run, $o)" if self.view == "op" else "_tfprof_tree($view, $run, $o)"
        return self.ask(f"SELECT {columns} FROM {macro} ORDER BY position")

    @property
    def is_grouped(self) -> bool:
        """Whether a row stands for a group of nodes."""
        return self.view in ("op", "code")

    @property
    def key(self) -> str:
        """The SQL expression that identifies a row's node, or its group of nodes."""
        return {"op": "if(position > 0, name, NULL)", "code": "vertex.pre::VARCHAR"}.get(self.view, "vertex.node_id")

    @cached_property
    def record(self) -> Row:
        return self.ask("FROM runs WHERE run = $run")[0]
