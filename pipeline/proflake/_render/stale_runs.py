"""What `diff`, `trend` and a lake's summary say about runs on two sides of an upgrade."""

from collections.abc import Sequence

_NAMED = 10


def advice(stale_runs: Sequence[str]) -> str:
    """Name the runs that an older importer read than the others, and the command that mends it."""
    count = len(stale_runs)
    names = ", ".join(stale_runs[:_NAMED]) + (f" and {count - _NAMED:,} more" if count > _NAMED else "")
    return (
        f"not compared across an upgrade: an older importer read {count:,} stale run{'s' * (count > 1)} ({names}). "
        "Run `proflake refresh` on the lake"
    )
