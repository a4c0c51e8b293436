"""A DuckDB database on a lake, which gives queries the tables, views and macros that they name.

A view is worked out from one WITH clause, which has a CTE for each table and view below it. DuckDB plans and computes
a CTE once however often it is read, whereas it would do so for each use of a view. The clause also fixes which runs
the tables hold, so that one query can read different runs in different places, and take some rows from the summaries.
"""

import os
import tempfile
from collections.abc import Iterable, Sequence
from contextlib import suppress
from weakref import WeakSet

import duckdb

from proflake import _limits
from proflake._engine import catalog, errors, scans
from proflake._engine.records import Records
from proflake._engine.summaries import Run, Summaries
from proflake._lake.snapshot import LakeReader
from proflake._schema import TABLES

# With more rows than this in a table, every CTE is computed again for each use, so that its rows need not be held.
_MOST_ROWS_TO_HOLD = 20_000_000
# Reading a few columns of such a file again is quicker than holding all those that any use needs.
_ROWS_OF_A_LARGE_FILE = 20_000
# The rest is for Python, and for what DuckDB does not count.
_MEMORY_SHARE = 0.8

# Our views and macros stay here after a user's `USE`.
_HOME = "memory.main"
# The alias that ends each of our views, and tells it from a user's view of the same name.
_MARK = "_made_by_proflake"
_TABLES_AND_VIEWS = f"""
    SELECT lower(table_name), false, temporary FROM duckdb_tables() WHERE in_search_path(database_name, schema_name)
    UNION ALL
    SELECT lower(view_name), contains(sql, '{_MARK}'), temporary FROM duckdb_views()
    WHERE NOT internal AND in_search_path(database_name, schema_name)"""

_OPEN: WeakSet["Database"] = WeakSet()


def interrupt_all() -> None:
    """Stop every running query. It is safe to call this from another thread."""
    for database in list(_OPEN):
        with suppress(duckdb.Error):
            database.connection.interrupt()


def _unreadable(name: str) -> str:
    """The condition of a view that only stands in for a table's columns."""
    return f"(SELECT error('name the table {name} in the query itself'))"


class Database:
    def __init__(self, reader: LakeReader, threads: int | None = None) -> None:
        """DuckDB gets the cores and memory that the container may use, or with `threads` that share of both."""
        self._root = reader.root
        threads = min(threads or _limits.cores(), _limits.cores())
        self.connection = duckdb.connect(
            config={
                "autoinstall_known_extensions": False,
                "threads": threads,
                "memory_limit": f"{int(_MEMORY_SHARE * _limits.memory_bytes() * threads / _limits.cores())} bytes",
                # DuckDB makes the folder only if it runs out of memory, and removes it on closing.
                "temp_directory": os.path.join(tempfile.gettempdir(), f"proflake-{os.urandom(8).hex()}"),
            }
        )
        # The lake's timestamps are in UTC, and DuckDB compares them with `now()` in the session's time zone.
        self.connection.execute(
            "SET enable_progress_bar = false; SET python_enable_replacements = false; SET TimeZone = 'UTC'"
        )
        # DuckDB runs an ASOF join as a nested loop if it expects few rows, and it expects one from most of our views.
        self.connection.execute("SET asof_loop_join_threshold = 0")
        if reader.filesystem:
            self.connection.register_filesystem(reader.filesystem)
        else:
            # Handing each small local read to another thread costs a tenth of a scan of many runs.
            self.connection.execute("SET async_threads = 0")
        self.summaries = Summaries(self.connection, reader)
        self.records = Records(self.connection, reader, self.summaries)
        self.users_names: set[str] = set()
        """The names of the user's own tables, views and macros. They hide ours from the user's queries."""
        self.was_lent = False
        """Whether the user has run a statement or got a relation, either of which may have changed the catalog."""
        self.in_transaction = False
        """Whether a user's transaction is open. Any statement that fails would abort it, so none is tried in vain."""
        self.uses_another_schema = False
        self.unsummarized_runs = 0
        """The most runs for which a summarized view had to be computed."""
        self.has_everything = self._has_comments = False
        self._created: set[str] = set()
        self._self_contained: set[str] = set()
        self._state_of_views: object = None
        self._files: tuple[Sequence[Run], dict[str, tuple[list[str], int]]] = ([], {})
        _OPEN.add(self)

    def expire(self) -> None:
        """Let the next query see the lake as it is then."""
        self.records.expire()
        self.summaries.expire()

    def note_transaction(self, is_open: bool) -> None:
        """A user's transaction began or ended. Its end may have undone what was created meanwhile."""
        self.in_transaction = is_open
        if not is_open:
            self.records.may_be_undone = True
            self._created.clear()
            self._state_of_views = None
            self.has_everything = self._has_comments = False

    def find_users_names(self) -> None:
        """Look for the user's tables and views in the catalog, since a relation can create them without any SQL."""
        if not self.was_lent:
            return
        # A transaction that has failed refuses all but its end.
        with errors.unless_it_fails():
            ((path,),) = self.connection.execute("SELECT current_setting('search_path')").fetchall()
            self.uses_another_schema = path not in ("", "main", _HOME)
            if self.uses_another_schema and _HOME not in path.split(","):
                self.connection.execute(f"SET search_path = {catalog.literal(f'{path},{_HOME}')}")
            found = self.connection.execute(_TABLES_AND_VIEWS).fetchall()
            names = {name for name, is_ours, _ in found if not is_ours}
            for name, is_ours, is_temporary in found:
                if is_ours and is_temporary and name in catalog.names() and (name in names or not self.in_transaction):
                    self.connection.execute(f"DROP VIEW temp.main.{name}")
            self.users_names = names | set(filter(catalog.is_macro, self.users_names))
            self._created -= names
            self._self_contained -= names

    def give_way(self, names: Iterable[str]) -> None:
        """Drop our views of names that the user is about to create, so that earlier queries make no difference."""
        for name in set(catalog.names()).intersection(names) - self.users_names:
            if not catalog.is_macro(name) and not self.uses_another_schema:
                self.connection.execute(f"DROP VIEW IF EXISTS {_HOME}.{name}")
                self._created.discard(name)
                self._self_contained.discard(name)
                self.has_everything = False

    def lost_a_file(self) -> bool:
        """Whether a writer removed a file since `expire`, or a summary is damaged, so that trying again may help."""
        return self.summaries.lost_a_file() | self.records.lost_a_run()

    def with_clause(self, names: Iterable[str], runs: Sequence[Run], stand_ins: Iterable[str] = ()) -> str:
        """One line of SQL, under which the `names` hold the rows of `runs` alone. It creates the macros that it needs.

        A name among `stand_ins` is not defined, so that it means whatever the database has under that name.
        """
        names, stand_ins = list(names), set(stand_ins)
        summarized = set(catalog.summarized()).intersection(catalog.needed(names, stand_ins)) - stand_ins
        by_part, rest = self.summaries.assign(runs) if summarized else ({}, [])
        self.unsummarized_runs = max(self.unsummarized_runs, len(rest))
        from_summaries = summarized if by_part else set()
        tables = (TABLES.keys() - {"runs"}).intersection(catalog.needed(names, stand_ins | from_summaries))
        if tables and runs != self._files[0]:
            self._files = (runs, self.records.files(runs))
        empty_forms = catalog.empty_forms(tables - self._files[1].keys() - stand_ins)
        provided = stand_ins | from_summaries | empty_forms.keys()
        needed = [name for name in catalog.needed(names, provided) if name not in stand_ins]
        self._create_macros(needed)
        files = {table: self._files[1].get(table, ([], 0)) for table in tables.intersection(needed)}
        can_hold = all(rows <= _MOST_ROWS_TO_HOLD for _, rows in files.values())
        # DuckDB drops the work that builds on an empty table only if it sees the table in place.
        inlined = {table for table, (ids, rows) in files.items() if rows >= _ROWS_OF_A_LARGE_FILE * len(ids)}
        # A join keeps every column of a held CTE, so it would copy a run's whole list of steps for each event.
        inlined.update(empty_forms, ["runs", "_runs"])

        ctes = []
        for name in needed:
            if catalog.is_macro(name):
                continue
            if name == "runs":
                query = self.records.rows(runs)
            elif name in files:
                query = scans.rows_of_runs(self._root, name, files[name][0])
            elif name in from_summaries:
                query = self._summarized_rows(name, by_part, rest)
            else:
                query = catalog.view_query(empty_forms.get(name, name))
            ctes.append(f"{name} AS {'NOT MATERIALIZED ' * (name in inlined or not can_hold)}({query})")
        return f"WITH {', '.join(ctes)} " if ctes else ""

    def _summarized_rows(self, view: str, by_part: dict[str, list[Run]], rest: list[Run]) -> str:
        stored = self.summaries.rows(view, by_part)
        return f"{stored} UNION ALL FROM ({self.with_clause([view], rest)}FROM {view})" if rest else stored

    def _create_macros(self, names: Iterable[str]) -> None:
        for name in names:
            if catalog.is_macro(name) and self.in_transaction:
                self._create_plainly(catalog.needed([name]))
            elif catalog.is_macro(name) and name not in self._created | self.users_names:
                try:
                    self._create_macro(name)
                except duckdb.CatalogException:
                    # DuckDB looks up the views that a macro reads, unless a parameter stops it from getting that far.
                    self._create_with_outlines(name)
                self._created.add(name)

    def _create_with_outlines(self, macro: str) -> None:
        """Create a macro and what it reads. Of a view that has an empty form, only the columns are needed for that."""
        forms = catalog.empty_forms(TABLES)
        needed = catalog.needed([macro], provided=forms)
        for view in (forms.keys() & needed) - self._created - self.users_names:
            self._create_view(view, catalog.view_query(forms[view]).removesuffix("false") + _unreadable(view))
        self._create_plainly(name for name in needed if name not in forms)

    def _create_plainly(self, names: Iterable[str]) -> None:
        """Create what does not exist yet as `sql/` has it. A table gets its columns, and fails if it is read."""
        for name in names:
            if name not in self._created | self.users_names:
                if catalog.is_macro(name):
                    self._create_macro(name)
                elif name in TABLES:
                    self._create_view(name, scans.no_rows(name, _unreadable(name)))
                else:
                    self._create_view(name, catalog.view_query(name))
                self._created.add(name)

    def _creating(self, kind: str) -> str:
        """A CREATE statement up to its name. A transaction may write to one database, which is the user's to choose."""
        return f"CREATE OR REPLACE TEMP {kind} " if self.in_transaction else f"CREATE OR REPLACE {kind} {_HOME}."

    def _create_macro(self, name: str) -> None:
        self.connection.execute(self._creating("MACRO") + catalog.one_line(name).removeprefix("CREATE MACRO "))

    def _create_view(self, name: str, query: str) -> None:
        # Binding is deferred, or creating a view would plan it.
        self.connection.execute(f"{self._creating('VIEW')}{name} WITH (DEFER_BINDING) AS FROM ({query}) {_MARK}")
        self._has_comments = False

    def create(self, names: Iterable[str]) -> None:
        """Create some names for all the lake's runs, and bring those that earlier queries named up to date."""
        names = [name for name in names if name not in self.users_names]
        macros = [name for name in names if catalog.is_macro(name)]
        views = {name for name in catalog.names() if not catalog.is_macro(name)}
        used = catalog.needed(names, provided=views)
        self._create_macros(catalog.needed(macros, provided=views))
        wanted = (views.intersection(used) | self._self_contained) - self.users_names
        if not wanted:
            return
        runs = self.records.runs()
        if (state := (runs, list(self.summaries.parts()))) != self._state_of_views:
            outdated = wanted
        else:
            outdated = wanted - self._self_contained
        for name in outdated:
            self._create_view(name, f"{self.with_clause([name], runs)}FROM {name}")
            self._created.add(name)
        self._self_contained, self._state_of_views = wanted, state

    def create_everything(self, with_comments: bool = False) -> None:
        """Create every name. The comments take seconds, because DuckDB plans each view to find its columns."""
        self.create(TABLES)
        self._create_plainly(catalog.names())
        self.has_everything = True
        if with_comments and not self._has_comments and self.users_names.isdisjoint(catalog.names()):
            self.connection.execute("\n".join(catalog.comments()))
            self._has_comments = True
