"""A user's SQL, which runs in a catalog of its own and sees the lake's names through `search_path`."""
