"""What the housekeeping functions report, and the loop that they share."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Literal

from proflake._arguments import Path
from proflake._errors import LakeError, ProflakeError
from proflake._housekeeping.choose import Chosen
from proflake._ingest.progress import progress
from proflake._lake.records import Record
from proflake._lake.storage import Store, explained

Status = Literal[
    "dropped",
    "tagged",
    "renamed",
    "added",
    "replaced",
    "would_drop",
    "would_tag",
    "would_rename",
    "would_add",
    "would_replace",
    "unchanged",
    "skipped",
    "failed",
]
_RUNS_AT_ONCE = 4


@dataclass
class Change:
    """What `drop`, `tag`, `rename` or `copy` did to one run, or with `dry_run` would do."""

    run: str
    status: Status
    run_id: str | None = None
    """The run's `run_id` afterwards, or before it was dropped."""
    tags: dict[str, str] = field(default_factory=dict)
    """The run's tags afterwards."""
    message: str | None = None
    """Why the change failed, was skipped or was not needed."""


class ChangeError(LakeError):
    """Some runs could not be changed, and the others have been. `changes` tells what became of each."""

    def __init__(self, changes: list[Change]) -> None:
        super().__init__(changes)
        self.changes = changes

    def __str__(self) -> str:
        first, *others = (change.message for change in self.changes if change.status == "failed")
        return f"{first}" + (f" (and {len(others)} more failed)" if others else "")


def change_each(store: Store, lake: Path, chosen: Chosen, change: Callable[[str, Record], Change]) -> list[Change]:
    """Call `change` with each chosen run's name and record. A failure, or an unknown name, stops no other run."""

    def attempt(name: str) -> Change:
        try:
            with explained(store.url, "change"):
                return change(name, chosen.records[name])
        except ProflakeError as error:
            return Change(name, "failed", message=str(error))

    lake = os.fspath(lake)
    changes = [Change(name, "failed", message=f"{lake}: has no run named {name!r}") for name in chosen.unmatched]
    with ThreadPoolExecutor(_RUNS_AT_ONCE) as threads, progress("runs", len(chosen.records), unit="run") as advance:
        for result in (threads.map if len(chosen.records) > 1 else map)(attempt, chosen.records):
            changes.append(result)
            advance(1)
    if any(change.status == "failed" for change in changes):
        raise ChangeError(changes)
    return changes


def require_sound(store: Store, record: Record) -> None:
    if record.damaged:
        raise LakeError(f"{store.url}: the record {record.path} is damaged")
