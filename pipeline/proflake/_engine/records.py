"""The records of a lake's runs, loaded into the DuckDB table `_records` when a query first needs them.

`_run_names` has one row for each `run_id`, however often its record was loaded.
No row is ever changed or deleted, because a relation that was handed out earlier may still read it. The tables are
temporary, so that a user's `USE` does not hide them and a transaction on another database may add to them.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence

import duckdb

from proflake._engine import errors, scans
from proflake._engine.summaries import STATE, Run, Summaries
from proflake._errors import LakeError
from proflake._lake import layout
from proflake._lake.snapshot import LakeReader

ATTEMPTS = 50
KEEPS_CHANGING = "the lake keeps changing under the query; try again"

# Up to this many records are quicker to read from their own files than to find in the summaries.
_FEW_RECORDS = 8


class Records:
    def __init__(self, connection: duckdb.DuckDBPyConnection, reader: LakeReader, summaries: Summaries) -> None:
        self._connection, self._reader, self._summaries = connection, reader, summaries
        self._loaded: dict[str, Run] = {}
        self._checked: set[str] | None = set()
        """The keys that were compared with the lake since `expire`, or None for all."""
        self.may_be_undone = False
        """Whether a user's transaction has ended, which may have taken rows out of the table again."""
        connection.execute(f"""
            CREATE TEMP SEQUENCE _record_numbers;
            CREATE TEMP TABLE _records AS SELECT *, 0::BIGINT AS record_number FROM ({scans.no_rows("runs")});
            CREATE TEMP TABLE _run_names (run VARCHAR, run_id VARCHAR)""")

    def expire(self) -> None:
        """Compare each record with the lake again when it is next needed."""
        self._checked = set()

    def runs(self, names: Iterable[str] | None = None) -> list[Run]:
        """Return the lake's runs, or those that have one of the `names`, sorted by name."""
        keys = None if names is None else set(map(layout.name_key, names))
        if self._checked is not None and not (keys is not None and keys <= self._checked):
            self._load_changes(None if keys is None else keys - self._checked)
            self._checked = None if keys is None else self._checked | keys
        runs = [self._loaded[key] for key in (self._loaded if keys is None else self._loaded.keys() & keys)]
        # A `rename` that is under way, or was killed, has written the new record and not yet removed the old one.
        renamed = {run.renamed_from for run in runs}
        return sorted(run for run in runs if run.run_id not in renamed)

    def lost_a_run(self) -> bool:
        """Whether a run was replaced or dropped since it was loaded, which would explain a missing file."""
        keys = self._loaded.keys() if self._checked is None else self._loaded.keys() & self._checked
        return bool(keys and _differing(self._reader.records(self._checked), self._versions(), keys))

    def _versions(self) -> dict[str, str]:
        return {key: run.version for key, run in self._loaded.items()}

    def _load_changes(self, keys: Collection[str] | None) -> None:
        if self.may_be_undone:
            kept = {number for (number,) in self._connection.execute("SELECT record_number FROM _records").fetchall()}
            self._forget([key for key, run in self._loaded.items() if run.record_number not in kept])
            self.may_be_undone = False
        listed = self._reader.records(keys)
        stale = _differing(listed, self._versions(), listed.keys() | self._loaded.keys() if keys is None else keys)
        self._forget(stale)
        if len(stale) > _FEW_RECORDS:
            self._load_from_summaries({key: listed[key] for key in stale & listed.keys()})
        wanted = listed.keys() - self._loaded.keys()
        # DuckDB opens a file more than once, so it may mix two versions of a record that a writer swaps meanwhile.
        for _ in range(ATTEMPTS):
            if not wanted:
                return
            failures: list[duckdb.Error] = []
            with self._reader.record_files(wanted) as files, errors.unless_it_fails(failures.append):
                self._insert(f"FROM {scans.read_table('runs', scans.file_list(files))}", wanted, listed)
            before, listed = listed, self._reader.records(keys)
            swapped = _differing(before, listed, wanted)
            if failures and not swapped:
                cause = str(failures[0]).splitlines()[0]
                raise LakeError(f"a run's record cannot be read; try `proflake verify`: {cause}")
            self._forget(swapped)
            wanted = (wanted if failures else swapped) & listed.keys()
        raise LakeError(KEEPS_CHANGING)

    def _load_from_summaries(self, versions: Mapping[str, str]) -> None:
        """A part has a copy of each of its runs' records, which serves while the record's file is the same."""
        for part, stored in self._summaries.parts().items():
            keys = {key for state, version in stored.items() if versions.get(key := layout.key_of(state)) == version}
            if keys := keys - self._loaded.keys():
                condition = "" if len(keys) == len(stored) else f"WHERE {_has_key(keys)}"
                query = f"SELECT * EXCLUDE (record_version) FROM {self._summaries.scan('runs', part)} {condition}"
                with errors.unless_it_fails():
                    self._insert(query, keys, versions)

    def _insert(self, query: str, keys: Collection[str], versions: Mapping[str, str]) -> None:
        # Without ORDER BY, DuckDB keeps the files' order by buffering each apart, which takes twice as long.
        # The numbers are given after the sort, since a scan that calls `nextval` gets only one thread.
        inserted = self._connection.execute(f"""
            INSERT INTO _records SELECT *, nextval('_record_numbers') FROM ({query} ORDER BY run)
            RETURNING run, run_id, {STATE}, renamed_from, record_number""").fetchall()
        self._connection.execute("INSERT INTO _run_names SELECT run, run_id FROM _records EXCEPT FROM _run_names")
        for name, run_id, state, renamed_from, number in inserted:
            if (key := layout.key_of(run_id or "")) not in keys:
                raise LakeError("a run's record is not that of its name; try `proflake verify`")
            self._loaded[key] = Run(name, run_id, state, versions[key], renamed_from, number)

    def _forget(self, keys: Collection[str]) -> None:
        for key in keys:
            self._loaded.pop(key, None)

    def rows(self, runs: Sequence[Run]) -> str:
        """A query for some runs' rows of the table `runs`."""
        is_chosen = scans.is_among("record_number", [str(run.record_number) for run in runs], "BIGINT")
        return f"FROM (SELECT * EXCLUDE (record_number) FROM _records WHERE {is_chosen})"

    def files(self, runs: Sequence[Run]) -> dict[str, tuple[list[str], int]]:
        """For each table in which some of the runs have rows: the ids of those runs, and the number of rows."""
        query = f"""
            SELECT file.table_name, string_agg(run_id, ',' ORDER BY run), sum(file.rows)
            FROM (SELECT run, run_id, unnest(files) AS file {self.rows(runs)}) GROUP BY ALL"""
        return {table: (ids.split(","), rows) for table, ids, rows in self._connection.execute(query).fetchall()}


def _has_key(keys: Iterable[str]) -> str:
    return scans.is_among("split_part(run_id, '-', 1)", sorted(keys))


def _differing(one: Mapping[str, str], other: Mapping[str, str], keys: Iterable[str]) -> set[str]:
    return {key for key in keys if one.get(key) != other.get(key)}
