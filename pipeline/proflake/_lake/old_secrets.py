"""Cleaning the records in which a release before 1.2.0 stored the password or query of an input's URL."""

from collections.abc import Mapping
from typing import Any

from proflake._io.secrets import tags_without_secrets, without_secrets

COLUMNS = ("run", "ingested_as", "sources", "tags", "ingested_tags")
"""The columns of `runs` that may hold the URL or a piece of it."""
SUSPECT = r":/[^\x00]*[@?#]"
"""A pattern that every source with a secret has, and few others. It is quick to search for."""

_PATHS = ("path", "location")


def secret_free_columns(row: Mapping[str, Any]) -> dict[str, Any]:
    """Return the clean values of a record's columns that may hold a secret, or nothing if its inputs had none."""
    sources = [source | {field: without_secrets(source[field]) for field in _PATHS} for source in row["sources"]]
    names = {column: row.get(column) and without_secrets(row[column]) for column in ("run", "ingested_as")}
    if sources == row["sources"] and names["run"] == row["run"]:
        return {}
    paths = [source[field] for source in row["sources"] for field in _PATHS]
    tags = {
        column: None if row.get(column) is None else tags_without_secrets(dict(row[column]), paths)
        for column in ("tags", "ingested_tags")
    }
    return names | tags | {"sources": sources}
