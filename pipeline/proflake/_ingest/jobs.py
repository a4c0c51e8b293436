"""What a user asks of `ingest` for one run, and the work that the rules make of that."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

from proflake._arguments import Path, as_list
from proflake._errors import UsageError
from proflake._importers.plan import RunPlan
from proflake._ingest.outcome import Outcome, Status
from proflake._ingest.stored_sources import file_id
from proflake._io.secrets import tag_value
from proflake._io.storage import as_text, resolved
from proflake._lake import layout
from proflake._lake.records import Record


@dataclass(frozen=True)
class Asked:
    """The flags of one call, as far as they decide what becomes of a run."""

    paths: list[str]
    name: str | None
    """The user's `--run`, which is a run's name or the prefix of several."""
    tags: dict[str, str]
    """The user's `--tag` values. A plan's other tags come from its path and its file."""
    kind: str | None
    template_keys: Sequence[str]
    """The keys of the tags that `--tags-from` names."""
    replace: bool
    allow_duplicates: bool

    @classmethod
    def of(
        cls,
        paths: Path | Iterable[Path],
        run: str | None,
        tags: Mapping[str, str] | None,
        kind: str | None,
        template_keys: Sequence[str],
        replace: bool,
        allow_duplicates: bool,
    ) -> Self:
        """Check the arguments of the public functions."""
        tags = {as_text(str(key)): tag_value(str(value)) for key, value in (tags or {}).items()}
        if run == "" or "" in tags:
            raise UsageError("a run's name and a tag's key cannot be empty")
        return cls(as_list(paths), run and as_text(run), tags, kind, template_keys, replace, allow_duplicates)

    @cached_property
    def _locations(self) -> set[str]:
        return {as_text(resolved(os.path.expanduser(path))) for path in self.paths if "\0" not in path}

    def names_files_of(self, plan: RunPlan) -> bool:
        """Say whether the user named the run's main file itself, or the folder whose files make the run."""
        main = plan.sources[0]
        is_folder_named = len(plan.sources) > 1 and os.path.dirname(main.location) in self._locations
        return main.is_pipe or main.location in self._locations or is_folder_named

    def could_name(self, run: str) -> bool:
        """Say whether this call could have given a run this name, had its path been written another way."""
        return self.name is None or f"{run}/".startswith(f"{self.name.rstrip('/')}/")


@dataclass(frozen=True)
class Job:
    """The decision to read a run's inputs and store them. It can be pickled, to be done in another process."""

    plan: RunPlan
    displaced: Record | None = None
    """The run that has the plan's name now."""
    continued: Record | None = None
    """The stored run, under this name or another, that holds this capture or an earlier state of it."""
    columns: dict[str, Any] = field(default_factory=dict)
    """The columns of `runs` that the rules have settled, such as the `ingested_at` that a run keeps."""
    message: str | None = None
    warning: str | None = None
    shared_hash: str | None = None
    """The hash of its main file, if another job of the same call may have the same capture."""
    absorbed: list[Record] = field(default_factory=list)
    """Further runs whose files are now all part of this one."""
    must_match: bool = False
    """Whether the inputs must still be those of `continued` once they are read."""

    @property
    def changes_name(self) -> bool:
        return self.continued is not None and self.continued.key != layout.name_key(self.plan.name)

    @property
    def replaces(self) -> bool:
        return bool(self.displaced or self.continued)

    @property
    def claims(self) -> set[str]:
        """The names and the capture that no other job may touch at the same time."""
        return set(filter(None, [self.plan.name, self.continued.run if self.continued else None, self.shared_hash]))

    def outcome(self, run_id: str | None = None) -> Outcome:
        """Return the outcome of doing the job."""
        outcome = outcome_of(self.plan, "replaced" if self.replaces else "added", self.message)
        outcome.run_id, outcome.warnings = run_id, [f"{outcome.path}: {self.warning}"] if self.warning else []
        return outcome


class Relocation(NamedTuple):
    """The decision to change only the record of a run, whose files have moved or have new versions."""

    record: Record
    columns: dict[str, Any]
    outcome: Outcome

    @property
    def claims(self) -> set[str]:
        return {self.record.run}


def outcome_of(plan: RunPlan, status: Status, message: str | None = None) -> Outcome:
    paths = [source.path for source in plan.sources]
    return Outcome(paths[0] if paths else plan.name, status, plan.name, None, plan.kind, message, paths, plan.tags)


def source_columns(plan: RunPlan) -> dict[str, Any]:
    """Return the columns of `runs` that describe the run's inputs."""
    sources = [
        {"path": source.path, "location": source.location, "kind": source.kind, **source.fingerprint()._asdict()}
        for source in plan.sources
    ]
    return {"sources": sources, "source_versions": [source.version or file_id(source) for source in plan.sources]}
