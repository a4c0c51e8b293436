"""One DuckDB connection on a lake, in which every run is whole or absent."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import duckdb

from proflake._errors import LakeError, QueryError
from proflake._lake.snapshot import LakeReader
from proflake._query import catalog, tables
from proflake._schema import TABLES

Parameters = Sequence[object] | Mapping[str, object] | None
Row = dict[str, Any]
_T = TypeVar("_T")

_ATTEMPTS = 20
_ASKS_ABOUT_CATALOG = re.compile(r"\b(show|describe|pragma\w*|information_schema|duckdb_\w+|pg_\w+|sqlite_\w+)\b", re.I)


class Session:
    def __init__(self, reader: LakeReader) -> None:
        self.reader = reader
        self._connection = duckdb.connect(config={"autoinstall_known_extensions": False})
        self._connection.execute("SET enable_progress_bar = false")
        self._records: dict[str, object] | None = None
        self._created: set[str] = set()
        self._has_comments = False
        self._held = False

    def close(self) -> None:
        self._connection.close()

    def relation(self, query: str, parameters: Parameters = None) -> duckdb.DuckDBPyRelation:
        """A user's query, not yet run."""
        if not self._held:
            self._refresh(None)
        if _ASKS_ABOUT_CATALOG.search(query):
            self._create_everything()
        self._create(catalog.mentioned_in(query))
        try:
            return self._connection.sql(query, params=parameters)
        except duckdb.CatalogException:
            if self._has_comments or len(self._connection.extract_statements(query)) > 1:
                raise
        # DuckDB can suggest only the names that it knows.
        self._create_everything()
        return self._connection.sql(query, params=parameters)

    def rows(self, query: str, parameters: Parameters = None) -> list[Row]:
        """The answer to a query of our own. Call it inside `consistently`."""
        self._create(catalog.mentioned_in(query))
        result = self._connection.execute(query, parameters)
        names = [column[0] for column in result.description]
        return [dict(zip(names, row, strict=True)) for row in result.fetchall()]

    def consistently(self, work: Callable[[], _T], run: str | None = None) -> _T:
        """Do some queries on one state of the lake, or of one run alone; start again if a writer removes a file."""
        for _ in range(_ATTEMPTS):
            with explained():
                self._refresh(run)
                self._held = True
                try:
                    return work()
                except duckdb.IOException:
                    if self.reader.records(run) == self._records:
                        raise
                finally:
                    self._held = False
        raise LakeError("the lake keeps changing under the query; try again")

    def _refresh(self, run: str | None) -> None:
        while (records := self.reader.records(run)) != self._records:
            try:
                self._load_records(records)
            except duckdb.IOException:
                if self.reader.records(run) == records:
                    raise
                continue
            self._records = records
            for table in self._created.intersection(TABLES):
                self._create_table(table)
            self._has_comments = False
            return

    def _load_records(self, records: Iterable[str]) -> None:
        root = self.reader.duckdb_root()
        files = [root + path for path in records]
        self._connection.execute("SET VARIABLE _runs_files = ?", [files])
        self._connection.execute(tables.snapshot_view("runs", min(len(files), 1)).replace("VIEW", "TABLE", 1))
        self._connection.execute(
            """CREATE OR REPLACE TABLE _files AS
               SELECT run, file.table_name, $root || file.path AS pattern, $plain || file.path AS filename
               FROM (SELECT run, unnest(files) AS file FROM runs) ORDER BY run""",
            {"root": root, "plain": re.sub(r"\[(.)\]", r"\1", root)},
        )

    def _create_table(self, table: str) -> None:
        if table != "runs":
            listing = "SELECT list(pattern ORDER BY pattern) FROM _files WHERE table_name = ?"
            ((files,),) = self._connection.execute(listing, [table]).fetchall()
            self._connection.execute(f"SET VARIABLE _{table}_files = ?", [files])
            self._connection.execute(tables.snapshot_view(table, len(files or ())))

    def _create(self, names: Iterable[str]) -> None:
        for name, sql in catalog.needed(names):
            if name not in self._created:
                if name in TABLES:
                    self._create_table(name)
                else:
                    self._connection.execute(sql)
                self._created.add(name)

    def _create_everything(self) -> None:
        if not self._has_comments:
            self._create(catalog.names())
            self._connection.execute("\n".join(catalog.comments(runs_is_table=True)))
            self._has_comments = True


@contextmanager
def explained() -> Iterator[None]:
    """Turn DuckDB's errors into ours, keeping its hints."""
    try:
        yield
    except duckdb.IOException as error:
        raise LakeError(str(error)) from None
    except duckdb.Error as error:
        raise QueryError(str(error).removeprefix("Invalid Input Error: ")) from None
