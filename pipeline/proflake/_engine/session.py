"""The query session. A query sees each run of the lake whole or not at all, even while others write to it."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property, partial
from itertools import chain
from typing import Any, TypeVar

import duckdb

from proflake._engine import catalog, errors, relations, statements
from proflake._engine.database import Database
from proflake._engine.narrowing import Parameters as Parameters
from proflake._engine.records import ATTEMPTS, KEEPS_CHANGING
from proflake._errors import LakeError, ProflakeError
from proflake._lake.snapshot import LakeReader
from proflake._lake.summaries import FILE_PATH

Row = dict[str, Any]
_T = TypeVar("_T")

# These errors come from the query's text or data, and never from a file that has gone.
_MISTAKES = (duckdb.ParserException, duckdb.CatalogException, duckdb.ConversionException, duckdb.InterruptException)


class Session:
    def __init__(
        self,
        reader: LakeReader,
        inputs: Sequence[str] = (),
        remove_lake: Callable[[], object] | None = None,
        threads: int | None = None,
    ) -> None:
        """A scratch lake has the paths of its `inputs`, and `remove_lake` deletes it when the session closes."""
        self.reader = reader
        self.inputs = inputs
        self.name = ", ".join(inputs) if remove_lake else reader.store.url
        self.is_scratch = remove_lake is not None
        self.is_closed = False
        self._remove_lake, self._threads = remove_lake, threads
        self._scopes: list[Collection[str] | None] = []
        self._stand_ins: set[str] = set()

    @cached_property
    def _database(self) -> Database:
        return Database(self.reader, self._threads)

    @property
    def database(self) -> Database:
        if self.is_closed:
            raise LakeError("the lake was closed")
        return self._database

    def close(self) -> None:
        self.is_closed = True
        if "_database" in vars(self):
            self._database.connection.close()
        if self._remove_lake:
            self._remove_lake()

    def relation(self, query: str, parameters: Parameters = None) -> duckdb.DuckDBPyRelation:
        """Return a user's query as a DuckDB relation, which runs when its rows are fetched."""
        if not self._scopes:
            ask = partial(self._retrying, partial(self.relation, query, parameters), None)

            def ask_again(error: duckdb.Error) -> duckdb.DuckDBPyRelation | None:
                """The summaries may have been merged or deleted since, and losing a cache must lose no answer."""
                if self.is_closed or isinstance(error, _MISTAKES):
                    return None
                return ask() if self.database.summaries.lost_a_file() or FILE_PATH.search(str(error)) else None

            with errors.also_as_query_errors():
                return relations.guarded(ask(), ask_again, self._provide)
        connection = self.database.connection
        return statements.run(self.database, query, parameters, lambda sql: connection.sql(sql, params=parameters))

    def _provide(self, sql: str) -> None:
        """Create what a piece of SQL names, which a user gave to a method of a relation, such as `filter`."""
        if names := catalog.mentioned_in(sql):
            self.database.find_users_names()
            self._retrying(lambda: self.database.create(names), None)

    def answer(self, query: str) -> tuple[list[str], Iterator[Any]] | None:
        """Run a user's query, and return its column names and rows, or None. Call it inside `consistently`."""
        parsed = self.database.connection.extract_statements(query)
        if not parsed or parsed[-1].type != duckdb.StatementType.SELECT:
            relation = self.relation(query)
            return None if relation is None else (relation.columns, iter(relation.iter_rows()))
        # A relation is planned twice, which for a small lake is most of the time.
        result = statements.run(self.database, query, None, self.database.connection.execute)
        batches = iter(lambda: result.fetchmany(2048), [])
        return [column[0] for column in result.description], chain.from_iterable(batches)

    def rows(self, query: str, parameters: Parameters = None, runs: Collection[str] | None = None) -> list[Row]:
        """Run one of proflake's own statements, on the named `runs` alone if they are given.

        Statements that must see the same state of the lake go inside one `consistently`.

        A temporary table or view that is created here stands in for the view of that name, in later calls of `rows`.
        """
        if not self._scopes or runs is not None:
            return self.consistently(lambda: self.rows(query, parameters), runs)
        before, select, after = statements.around_select(query)
        if names := catalog.mentioned_in(select):
            seen = self.database.records.runs(self._scopes[-1])
            select = f"{self.database.with_clause(names, seen, self._stand_ins)}FROM ({select.rstrip().rstrip(';')}\n)"
        result = self.database.connection.execute(before + select + after, parameters)
        self._stand_ins = statements.names_after(query, self._stand_ins)
        columns = [column[0] for column in result.description]
        return [dict(zip(columns, row, strict=True)) for row in result.fetchall()]

    def consistently(self, work: Callable[[], _T], runs: str | Collection[str] | None = None) -> _T:
        """Call `work` on one state of the lake. It is called again if a writer removes a file that it needs.

        With `runs`, a name or several, `rows` sees those runs alone, and no other run's record is read.
        """
        scope = [runs] if isinstance(runs, str) else runs
        if not self._scopes:
            with errors.as_proflake_errors():
                return self._retrying(work, scope)
        with self._seeing(scope):
            return work()

    @contextmanager
    def _seeing(self, scope: Collection[str] | None) -> Iterator[None]:
        self._scopes.append(scope)
        try:
            yield
        finally:
            self._scopes.pop()

    def _retrying(self, work: Callable[[], _T], scope: Collection[str] | None) -> _T:
        database = self.database
        for _ in range(ATTEMPTS):
            database.expire()
            try:
                with self._seeing(scope):
                    return work()
            except (duckdb.Error, ProflakeError) as error:
                # A vanished file shows as one error on a disk and as others through fsspec.
                if isinstance(error, _MISTAKES) or not database.lost_a_file():
                    raise
        raise LakeError(KEEPS_CHANGING)
