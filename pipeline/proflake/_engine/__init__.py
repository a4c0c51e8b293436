"""DuckDB on a lake: the SQL of `sql/`, over the files that the records name."""
