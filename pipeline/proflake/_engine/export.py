"""The SQL script that gives another DuckDB client a lake's tables, views and macros."""

import os
import re
from functools import partial

from proflake._engine import catalog, scans
from proflake._engine.records import Run
from proflake._engine.session import Session
from proflake._errors import LakeError
from proflake._lake.storage import explained
from proflake._schema import TABLES
from proflake._version import VERSION

_HEADER = """\
-- The tables, views and macros of a proflake lake, written by `proflake export-sql` {version}.
-- Run it in DuckDB 1.4 or later, as in `duckdb -init views.sql`. The lake is at {root}
-- The tables follow the lake as runs come and go, and leave out the files of runs that were never committed.
-- Export it again after upgrading proflake, or with `--root` if the client sees the lake under another path.

-- The lake's timestamps are in UTC, and DuckDB compares them with now() in the session's time zone.
SET TimeZone = 'UTC';
-- DuckDB runs an ASOF join as a nested loop if it expects few rows, as it does in our one such join.
SET asof_loop_join_threshold = 0;

-- To create a view, DuckDB works through every view beneath it, which takes a minute for all of these. So each view is
-- created as a draft, and an empty table of its columns stands in for it until the drafts take their names at the end.
BEGIN;"""


def standalone_script(session: Session, root: str | None = None) -> str:
    """Return the script for a lake, which the client finds at `root`: by default, where we do."""
    reader = session.reader
    root = reader.root if root is None else root.rstrip("/") + "/"
    if os.sep == "/" and "\\" in root:
        raise LakeError(f"{root}: DuckDB's globs cannot spell a backslash; use another path, or forward slashes")
    statements = [_HEADER.format(version=VERSION, root=ascii(root))]
    root = re.sub(r"[*?[]", r"[\g<0>]", root)
    with explained(reader.root, "read"):
        tables = reader.store.list("")
    with_secrets = session.consistently(partial(_runs_with_secrets, session))
    swaps = []
    for name in catalog.names():
        if name in TABLES:
            query = session.records.as_shown(_table(root, name, name in tables), with_secrets, name)
            statements.append(f"CREATE OR REPLACE VIEW {name} AS\n{query};")
        elif catalog.is_macro(name):
            statements.append(re.sub("^CREATE ", "CREATE OR REPLACE ", catalog.definition(name)))
        else:
            draft = f"_draft_{name}"
            statements.append(catalog.definition(name).replace(f"CREATE VIEW {name}", f"CREATE VIEW {draft}", 1))
            statements.append(f"DROP VIEW IF EXISTS {name};\nCREATE TABLE {name} AS FROM {draft} LIMIT 0;")
            swaps.append(f"DROP TABLE {name};\nALTER VIEW {draft} RENAME TO {name};")
    return "\n\n".join([*statements, "\n".join(swaps), "\n".join(catalog.comments()), "COMMIT;"]) + "\n"


def _runs_with_secrets(session: Session) -> list[Run]:
    return [run for run in session.records.runs() if run.has_secret]


def _table(root: str, name: str, has_folder: bool) -> str:
    if not has_folder:
        # Before version 2, DuckDB refuses a glob that matches nothing. An older lake gains the folder when written to.
        failure = f"error('the lake has gained the table {name}: run proflake export-sql again')"
        newer_runs = f"FROM runs WHERE '{name}' IN [file.table_name FOR file IN files]"
        return scans.no_rows(name, f"if(EXISTS ({newer_runs}), {failure}, false)")
    columns = ",\n    ".join(
        f"'{column.name}': {{name: '{column.name}', type: '{column.type.sql}', default_value: NULL}}"
        for column in TABLES[name].columns
    )
    files = catalog.literal(f"{root}{name}/*.parquet")
    scan = f"FROM read_parquet({files}, hive_partitioning = false, schema = MAP {{\n    {columns}}})"
    if name != "runs":
        return f"{scan}\nWHERE run_id IN (SELECT run_id FROM runs)"
    # The records that count are those that `superseding.each_run_once` keeps.
    return f"""WITH records AS ({scan})
SELECT {scans.WITH_ONE_CLOCK}
FROM records ANTI JOIN records renamed ON records.run_id = renamed.renamed_from
WHERE capture_id IS NULL OR run_id IN (
    SELECT first(run_id ORDER BY ingested_at, run_id)
    FROM records ANTI JOIN records renamed ON records.run_id = renamed.renamed_from GROUP BY capture_id)"""
