"""Running the page's queries, which are the files of sql/answers/report/."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence

from proflake._engine import catalog
from proflake._engine.session import Session
from proflake._render.page.document import Answer, SqlCommand


def query(name: str, **parameters: str | Sequence[str] | None) -> str:
    """Return a file's query with the values written in place of its `$name` marks, so that a reader can run it too."""
    text = (catalog.FOLDER / "answers/report" / f"{name}.sql").read_text(encoding="utf-8")
    return re.sub(r"\$(\w+)", lambda match: _literal(parameters[match[1]]), text)


def _literal(value: str | Sequence[str] | None) -> str:
    if value is None:
        return "NULL"
    return catalog.literal(value) if isinstance(value, str) else f"[{', '.join(map(catalog.literal, value))}]"


def ask(session: Session, queries: Mapping[str, str], runs: Collection[str] | None = None) -> dict[str, Answer]:
    """Run the queries as one statement, in which a view that several of them read is planned and computed once."""
    lists = [
        f"(SELECT list(found ORDER BY place) FROM "
        f'(SELECT found, row_number() OVER () AS place FROM ({sql.rstrip().removesuffix(";")}) found)) AS "{name}"'
        for name, sql in queries.items()
    ]
    (found,) = session.rows(f"SELECT {', '.join(lists)}", runs=runs)
    return {name: Answer(sql, found[name] or []) for name, sql in queries.items()}


def sql_command(session: Session) -> SqlCommand:
    """Return the command that queries the session's runs. `proflake sql` takes one source, so several need a lake."""
    if len(session.inputs) > 1:
        words = f"proflake ingest report-lake {shlex.join(session.inputs)} && proflake sql report-lake"
    else:
        words = f"proflake sql {shlex.quote(session.name) or 'SOURCE'}"
    return SqlCommand(words, session.is_scratch)
