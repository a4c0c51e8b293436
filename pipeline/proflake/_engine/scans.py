"""SQL that reads Parquet files as the lake's tables.

DuckDB treats a path as a glob and looks for it while binding. Given as `{filename: path}`, a file is taken literally,
and is not touched until it is read. Long lists are written as one string each, which DuckDB parses far more quickly
than a list of literals.
"""

import json
from collections.abc import Iterable, Sequence

from proflake._engine.catalog import literal
from proflake._schema import TABLES

_COLUMNS_TYPE = '"MAP(VARCHAR, STRUCT(name VARCHAR, type VARCHAR, default_value VARCHAR))"'
_MOST_LITERALS = 20


def read_table(table: str, files: str, options: str = "") -> str:
    """A scan of the files that the SQL expression `files` gives, with NULL for the columns that an older file lacks."""
    columns = {column.name: {"name": column.name, "type": column.type.sql} for column in TABLES[table].columns}
    schema = f"json_transform({literal(json.dumps(columns))}, '{_COLUMNS_TYPE}')"
    return f"read_parquet({files}, {options}hive_partitioning = false, schema = {schema})"


def read_file(path: str) -> str:
    return f"read_parquet({file_list([path])}, hive_partitioning = false)"


def file_list(paths: Iterable[str]) -> str:
    return f"{literal(json.dumps([{'filename': path} for path in paths]))}::JSON::STRUCT(filename VARCHAR)[]"


def no_rows(table: str, condition: str = "false") -> str:
    """A query that has the table's columns and no rows. The `condition` may raise an error in place of being false."""
    nulls = ", ".join(f'NULL::{column.type.sql} AS "{column.name}"' for column in TABLES[table].columns)
    return f"SELECT {nulls} WHERE {condition}"


def is_among(column: str, texts: Sequence[str], sql_type: str = "VARCHAR") -> str:
    """A condition on a column. A few values are written as literals, which lets DuckDB skip row groups."""
    if len(texts) <= _MOST_LITERALS:
        return f"{column} IN ({', '.join(map(literal, texts))})" if texts else "false"
    return f"{column} IN (SELECT unnest({literal(json.dumps(texts))}::JSON::{sql_type}[]))"


def rows_of_runs(root: str, table: str, run_ids: Sequence[str]) -> str:
    """A query for a table's rows in the files of some runs."""
    if not run_ids:
        return no_rows(table)
    if len(run_ids) == 1:
        return f"FROM {read_table(table, file_list([f'{root}{table}/{run_ids[0]}.parquet']))}"
    path = f"{literal(f'{root}{table}/')} || run_id || '.parquet'"
    files = f"[{{filename: {path}}} FOR run_id IN string_split({literal(','.join(run_ids))}, ',')]"
    # The join turns a filter on `run` into one on `filename`, so that other runs' files are not even opened. That
    # needs the records to be the side that is read first. Every table claims the same size, which keeps the views'
    # joins as they are written. Given true sizes, DuckDB misjudges their filters and builds hash tables of the events.
    scan = read_table(table, files, f"explicit_cardinality = {100 * len(run_ids)}, ")
    return (
        f"SELECT t.* FROM {scan} t JOIN (SELECT run, {path} AS filename FROM _run_names) f "
        "ON t.filename = f.filename AND t.run = f.run"
    )
