"""Plans the runs of one folder."""

from collections.abc import Callable, Mapping
from functools import partial

from proflake._discover import grouping, triage
from proflake._discover.found import Found
from proflake._discover.grouping import Given, role
from proflake._discover.repeats import repeated_kinds
from proflake._discover.selection import Selection, path_tags
from proflake._discover.triage import Verdict
from proflake._discover.walk import Candidate
from proflake._errors import InputError
from proflake._importers.checkpoint import checkpoint_files
from proflake._importers.plan import RunPlan
from proflake._importers.registry import KINDS
from proflake._io import storage
from proflake._io.source import Ingested, Source


def search(
    files: list[Candidate], given: Given, forced_kind: str | None, lake: Mapping[str, Ingested], selection: Selection
) -> Found:
    """Return the runs that the files make, and what became of the other files."""
    examine = partial(triage.examine_folder, forced_kind=forced_kind, lake=lake)
    verdicts = _examine_recent(files, [file for file in files if selection.is_recent(file.entry)], examine, given)
    found = Found(
        unchosen={storage.as_text(file.path): "it is older than --since" for file in files if file not in verdicts}
    )
    found.doubtful = {verdict.source.path for verdict in verdicts.values() if verdict.may_hold_profile}
    for path, sources in _runs(list(verdicts.values()), given, found):
        try:
            found.plans.append(plan(path, sources))
        except InputError as error:
            found.failed.append((error.path, error.cause))
    return found


def plan(path: str, sources: list[Source]) -> RunPlan:
    """Plan the run that is named by `path`, which is its only file or its folder."""
    main, format = sources[0], KINDS[sources[0].kind]
    name, tags = (main.path, {}) if main.is_pipe else (storage.short_name(path), path_tags(path))
    return RunPlan(name, format.run_kind or format.kind, sources, format.tags(main) | tags)


def _examine_recent(
    files: list[Candidate],
    recent: list[Candidate],
    examine: Callable[[list[Candidate]], dict[Candidate, Verdict]],
    given: Given,
) -> dict[Candidate, Verdict]:
    """Examine the recent files. The old ones are not even read, unless a recent file may belong with them."""
    verdicts = examine(recent)
    has_part = any(action != "skip" and role(source) for action, source, *_ in verdicts.values())
    if len(recent) == len(files) or not (has_part or any(repeated_kinds(file.path) for file in recent)):
        return verdicts
    # A new step needs its folder's graph and earlier steps, however old they are.
    every = examine(files)
    members = set(_members(list(every.values()), given))
    needed = members if any(every[file].source in members for file in recent) else set()
    return {
        file: verdict
        for file, verdict in every.items()
        if file in verdicts or verdict.source in needed or (verdict.is_unreachable and has_part)
    }


def _runs(verdicts: list[Verdict], given: Given, found: Found) -> list[tuple[str, list[Source]]]:
    """Return the path and the files of each run. Files that make no run are added to `found`."""
    members = _members(verdicts, given)
    joined = set(members)
    # Without one of its files the run would still look complete, and would hold the name that the complete run needs.
    # A file that could not be reached may be any part of it.
    unknown = [verdict.source for verdict in verdicts if verdict.is_unreachable and not verdict.source.kind]
    broken = [source for action, source, *_ in verdicts if action == "fail" and source in joined] + unknown
    has_checkpoint = any(verdict.reason == checkpoint_files.WHY_SKIPPED for verdict in verdicts)
    runs = [(storage.folder_of(verdicts[0].source.address), members)] if members and not broken else []
    for action, source, is_named, reason, _ in verdicts:
        if action != "take":
            (found.failed if action == "fail" else found.skipped).append((source.path, reason))
        elif source in joined or (unknown and role(source)):
            if broken:
                found.skipped.append((source.path, f"its run needs {broken[0].path}, which cannot be read"))
        elif checkpoint_files.is_its_graph(source) and (not is_named or has_checkpoint or members):
            found.skipped.append((source.path, checkpoint_files.WHY_SKIPPED))
        else:
            source.step = grouping.step_of(source) if role(source) == "step" else None
            runs.append((source.address, [source]))
    return runs


def _members(verdicts: list[Verdict], given: Given) -> list[Source]:
    return grouping.joined([verdict.source for verdict in verdicts if verdict.action != "skip"], given)
