"""`summary`, `diff`, `trend` and the pages: the queries that each asks, and its verdict."""
