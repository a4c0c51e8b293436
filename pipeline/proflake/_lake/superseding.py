"""Which records count as runs. The script of `export-sql` has the same rule in SQL."""

from collections.abc import Collection
from typing import Any, Protocol, TypeVar


class _Record(Protocol):
    @property
    def run_id(self) -> str: ...
    @property
    def renamed_from(self) -> str | None: ...
    @property
    def capture_id(self) -> str | None: ...
    @property
    def ingested_at(self) -> Any: ...


_R = TypeVar("_R", bound=_Record)


def each_run_once(records: Collection[_R]) -> list[_R]:
    """Leave out the old record of a run that was renamed or moved, and the later twins of jobs that raced."""
    renamed = {record.renamed_from for record in records}
    first: dict[str, _R] = {}
    for record in sorted(records, key=lambda record: (record.ingested_at, record.run_id)):
        if record.run_id not in renamed:
            first.setdefault(record.capture_id or record.run_id, record)
    return list(first.values())
