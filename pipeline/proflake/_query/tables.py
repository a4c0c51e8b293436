"""The SQL that makes a lake's files into tables."""

from proflake._query import catalog
from proflake._schema import TABLES


def read_parquet(table: str, files: str) -> str:
    """A scan of the files that the SQL expression `files` gives, with NULL for columns that an older one lacks."""
    columns = ",\n    ".join(
        f"'{column.name}': {{name: '{column.name}', type: '{column.type.sql}', default_value: NULL}}"
        for column in TABLES[table].columns
    )
    return f"read_parquet({files}, hive_partitioning = false, schema = MAP {{\n    {columns}}})"


def snapshot_view(table: str, file_count: int) -> str:
    """A view over the files in the variable `_<table>_files`."""
    if not file_count:
        nulls = ", ".join(f'NULL::{column.type.sql} AS "{column.name}"' for column in TABLES[table].columns)
        return f"CREATE OR REPLACE VIEW {table} AS SELECT {nulls} WHERE false"
    scan = read_parquet(table, f"getvariable('_{table}_files')")
    if file_count == 1:
        return f"CREATE OR REPLACE VIEW {table} AS FROM {scan}"
    # The join turns a filter on `run` into one on `filename`, so that other runs' files are not even opened.
    return f"""
        CREATE OR REPLACE VIEW {table} AS
        SELECT t.* FROM {scan} t JOIN _files f ON t.filename = f.filename AND t.run = f.run
        WHERE f.table_name = '{table}'"""


def standalone_script(root: str) -> str:
    """Every table, view and macro for any DuckDB client. It globs, so it follows the lake as runs come and go."""
    statements = []
    for name, sql in catalog.needed(catalog.names()):
        if name in TABLES:
            scan = read_parquet(name, catalog.literal(f"{root}{name}/*.parquet"))
            committed = "" if name == "runs" else "\nWHERE run_id IN (SELECT run_id FROM runs)"
            sql = f"CREATE VIEW {name} AS\nFROM {scan}{committed};"
        statements.append(sql.replace("CREATE", "CREATE OR REPLACE", 1))
    return "\n\n".join([*statements, "\n".join(catalog.comments(runs_is_table=False))]) + "\n"
