"""proflake's own queries: DuckDB on one state of a lake, with the runs as an argument."""
