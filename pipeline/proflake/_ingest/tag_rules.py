"""How the tags that a job gives combine with those of a stored run, which `tag` may have changed."""

from typing import Any

from proflake._lake.records import Record


def has_tags(record: Record, tags: dict[str, str]) -> bool:
    """Say whether the run has each of the tags, or had it before `tag` changed it."""
    return tags.items() <= record.tags.items() | record.ingested_tags.items()


def tags_after(record: Record, given: dict[str, str]) -> tuple[dict[str, str], dict[str, Any]]:
    """Return the tags that a stored run gets from a job that gives it some, and the column that keeps the job's own.

    What `tag` has changed stays, unless the job now says something new. For example, after `ingest --tag gpu=a10` and
    `tag --set gpu=a100`, the same job keeps `a100`, but one with `--tag gpu=h100` asks for `h100`.
    """
    before, now = record.ingested_tags, record.tags
    merged = {key: now.get(key) if given.get(key) == before.get(key) else given.get(key) for key in given | now}
    tags = {key: value for key, value in merged.items() if value is not None}
    return tags, {"ingested_tags": None if tags == given else sorted(given.items())}
