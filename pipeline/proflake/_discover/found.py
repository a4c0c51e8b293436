"""The result of a search for runs."""

from dataclasses import dataclass, field

from proflake._importers.plan import RunPlan


@dataclass
class Found:
    plans: list[RunPlan] = field(default_factory=list)
    failed: list[tuple[str, str]] = field(default_factory=list)
    """The path and cause of each file that should be an input and cannot be read."""
    skipped: list[tuple[str, str]] = field(default_factory=list)
    """The path and reason of each file in a folder that is no input."""
    doubtful: set[str] = field(default_factory=set)
    """The paths of those skipped files that may hold a profile, of which the user is warned."""
    unchosen: dict[str, str] = field(default_factory=dict)
    """The reason for each file or folder that `--exclude` or `--since` left out."""
