"""What to do with a run, given what the lake holds. docs/reference.md has these rules as a table."""

import os
from dataclasses import replace as changed
from typing import Any

from proflake._discover.selection import path_tags
from proflake._errors import InputError
from proflake._importers.plan import RunPlan
from proflake._importers.registry import KINDS
from proflake._ingest import stored_sources
from proflake._ingest.jobs import Asked, Job, Relocation, outcome_of, source_columns
from proflake._ingest.matching import Match, Matcher
from proflake._ingest.outcome import Outcome
from proflake._ingest.tag_rules import has_tags, tags_after
from proflake._io import storage
from proflake._lake import layout
from proflake._lake.inventory import Inventory
from proflake._lake.maintenance import run_problems
from proflake._lake.records import Record
from proflake._lake.storage import Store

Decision = Outcome | Job | Relocation
"""An Outcome means that there is nothing to do."""


class NameTakenError(InputError):
    """Another run has the name that a plan needs."""


def is_stale(record: Record) -> bool:
    """Say whether an older revision of its importer stored the run."""
    return record.kind in KINDS and record.revision < KINDS[record.kind].revision


def decide(store: Store, inventory: Inventory, matcher: Matcher, asked: Asked, plan: RunPlan) -> Decision:
    own = inventory.get(layout.name_key(plan.name))
    wants_duplicate = asked.allow_duplicates or asked.name == plan.name
    matches = sorted(matcher.stored(plan), key=lambda match: _precedence(match, own))
    for match in matches:
        record = match.record
        if not _is_this_run(match, plan, asked, wants_duplicate):
            continue
        if record is own and (difference := _difference(match, plan, asked)):
            return _add(plan, asked, own, difference, matches)
        has_moved = (
            match.relation == "same" and not match.is_same_place and stored_sources.has_moved(record, plan.sources[0])
        )
        if has_moved or match.relation == "more":
            return _follow(match, plan, asked, own, matches)
        is_outdated = plan.options not in ({}, record.options) or plan.kind != record.kind or is_stale(record)
        may_read_again = asked.replace and match.relation == "same" and (match.is_named or match.is_same_place)
        if may_read_again and (is_outdated or run_problems(store, record)):
            return read_again(record, changed(plan, tags={}))
        return _unchanged(match, plan, asked)
    if not asked.replace and not asked.names_files_of(plan):
        for match in matcher.dropped(plan):
            is_dropped = match.relation != "more" or match.record.kind != plan.kind
            if is_dropped and (match.is_same_place or (match.record.is_timed and not asked.allow_duplicates)):
                return outcome_of(plan, "skipped", "its run was dropped; name the file itself, or use --replace")
    job = _add(plan, asked, own, "a damaged record" if own and own.damaged else "other contents", matches)
    return job if matches or wants_duplicate else changed(job, shared_hash=matcher.main_hash(plan))


def _precedence(match: Match, own: Record | None) -> tuple[object, ...]:
    """Of several runs of one capture, the nearest comes first, and then one that is no duplicate."""
    record = match.record
    return record is not own, not match.is_named, not match.is_same_place, not record.capture_id, record.run


def _is_this_run(match: Match, plan: RunPlan, asked: Asked, wants_duplicate: bool) -> bool:
    """Say whether a stored run with the plan's capture is the one that the plan asks for, or only has its bytes."""
    record = match.record
    if asked.kind and plan.kind != record.kind and not is_stale(record):
        return False
    if match.is_named or (
        match.is_same_place and (asked.could_name(record.run) or asked.could_name(record.ingested_as))
    ):
        return record.is_timed or match.relation == "same" or record.run == plan.name
    if wants_duplicate:
        return False
    # A job may save the same model every night. So the file is the stored one only if it is not a newer one.
    main = plan.sources[0]
    return record.is_timed or (
        match.relation == "same"
        and stored_sources.is_older_than(main, record)
        and stored_sources.has_moved(record, main)
    )


def _add(plan: RunPlan, asked: Asked, own: Record | None, conflict: str, matches: list[Match]) -> Job:
    """Decide to store the plan under its name, in place of any run that has it."""
    _require_free_name(plan, asked, own, conflict)
    twins = [match.record for match in matches if match.record is not own and match.relation == "same"]
    message = f"stored, though the run {twins[0].run!r} has the same bytes" if twins else None
    # A capture that another run holds has no id here, or the two runs would be taken for one.
    is_duplicate = (
        asked.allow_duplicates
        or asked.name == plan.name
        or any(m.record is not own for m in matches if m.record.is_timed)
    )
    columns: dict[str, Any] = {"capture_id": None} if is_duplicate else {}
    if not own:
        return Job(plan, columns=columns, warning=message)
    # New tags or options do not make the capture a new one, so its retention does not start again.
    is_same_capture = any(match.record is own and match.relation == "same" for match in matches)
    tags, tag_columns = tags_after(own, plan.tags)
    columns |= tag_columns | (_lasting_columns(own) if is_same_capture else {})
    return Job(changed(plan, tags=tags), own, own if is_same_capture else None, columns, warning=message)


def _require_free_name(plan: RunPlan, asked: Asked, own: Record | None, conflict: str) -> None:
    if own and not asked.replace:
        cause = f"the lake already has a run named {plan.name!r}, with {conflict}: use --replace, or another --run"
        raise NameTakenError(plan.sources[0].path, cause)


def read_again(record: Record, plan: RunPlan) -> Job:
    """Decide to read a stored run's inputs again. Of the plan's tags it gains only those that it never had."""
    tags, tag_columns = tags_after(record, plan.tags | record.ingested_tags)
    plan = changed(plan, name=record.run, tags=tags, options=plan.options or record.options)
    return Job(plan, _if_under_its_name(record), record, _lasting_columns(record) | tag_columns)


def _if_under_its_name(record: Record) -> Record | None:
    """A run whose name has lost a secret is stored under the old name still, so the clean name is free."""
    return record if record.key == layout.name_key(record.run) else None


def _lasting_columns(record: Record) -> dict[str, Any]:
    return {column: record.row.get(column) for column in ("ingested_as", "ingested_at", "renamed_from", "capture_id")}


def _follow(match: Match, plan: RunPlan, asked: Asked, own: Record | None, matches: list[Match]) -> Job | Relocation:
    """Decide how a run follows its capture to another place, or to inputs that hold more of it."""
    record = match.record
    # The run of a lone file gets its folder's name once other files have joined it.
    has_same_path = match.is_same_place and len(plan.sources) == len(record.sources)
    keeps_name = match.is_named or has_same_path or not _is_named_after_path(record, asked)
    old_paths = record.sources[0]["path"], record.locations[0]
    from_old_path = {"capture", *asked.template_keys, *(key for path in old_paths for key in path_tags(path))}
    given = {key: value for key, value in record.ingested_tags.items() if key not in from_old_path} | plan.tags
    tags, columns = tags_after(record, record.ingested_tags if has_same_path else given)
    name = record.run if keeps_name else plan.name
    plan = changed(plan, name=name, tags=tags, options=plan.options or record.options)
    if match.relation == "same" and keeps_name:
        outcome = outcome_of(plan, "unchanged" if tags == record.tags else "replaced", f"moved from {old_paths[0]}")
        columns |= source_columns(plan) | {"tags": sorted(tags.items())}
        return Relocation(record, columns, changed(outcome, run_id=record.run_id))
    if not keeps_name:
        _require_free_name(plan, asked, own, "other contents")
    columns = _lasting_columns(record) | columns
    if match.relation == "more" and plan.kind == record.kind:
        del columns["ingested_at"]  # a capture that is still growing is not an old one
    if match.relation == "more" and record.capture_id:
        del columns["capture_id"]
    others = [each.record for each in matches if each.relation == "more" and each.record.hashes != record.hashes]
    absorbed = [other for other in others if other.is_timed and _is_named_after_path(other, asked)]
    message = None if keeps_name else f"it takes the place of the run {record.run!r}"
    return Job(plan, _if_under_its_name(record) if keeps_name else own, record, columns, message, absorbed=absorbed)


def _is_named_after_path(record: Record, asked: Asked) -> bool:
    """Say whether a job like this one made the run's name of its path, so that the name should follow the file."""
    if not asked.could_name(record.run) or record.ingested_as != record.run:
        return False
    tail = record.run.removeprefix(f"{asked.name.rstrip('/')}/" if asked.name else "").lstrip("/")
    paths = [record.sources[0]["path"], record.locations[0]]
    paths += [os.path.dirname(path) for path in paths if len(record.sources) > 1]
    return any(f"/{os.path.normpath(storage.as_text(path))}".endswith(f"/{os.path.normpath(tail)}") for path in paths)


def _unchanged(match: Match, plan: RunPlan, asked: Asked) -> Outcome:
    """Report a stored run, with a warning of anything that the job asked for and the run lacks."""
    record = match.record
    outcome = outcome_of(plan, "unchanged", None if record.run == plan.name else f"already stored as {record.run!r}")
    from_template = {key: plan.tags[key] for key in asked.template_keys if key in plan.tags}
    kept = {
        "files beside it": match.relation == "overlap",
        "options": plan.options not in ({}, record.options),
        "tags": not has_tags(record, asked.tags),
    }
    if differences := [what for what, differs in kept.items() if differs]:
        stored = outcome.message or "already stored"
        outcome.warnings.append(f"{outcome.path}: {stored}, which keeps its own {differences[0]}")
    elif (match.is_named or match.is_same_place) and not has_tags(record, from_template):
        remedy = "run this once with --replace" if record.run == plan.name else "set them with `proflake tag`"
        outcome.warnings.append(
            f"{outcome.path}: the stored run {record.run!r} lacks the tags of --tags-from: {remedy}"
        )
    return changed(outcome, run=record.run, run_id=record.run_id, tags=record.tags)


def _difference(match: Match, plan: RunPlan, asked: Asked) -> str | None:
    """Say what the job asks for that the run of the same name and capture does not have, if anything."""
    record = match.record
    if match.relation == "overlap" or (match.relation == "part" and asked.replace):
        return "other contents"
    if plan.options != record.options and (plan.options or asked.replace):
        return "other options"
    wanted = tags_after(record, plan.tags)[0]
    lost = {key for key, value in record.tags.items() if wanted.get(key) != value}
    # A path that is written another way, or that has moved, gives other tags. So does a new `--tags-from`.
    is_excused = has_tags(record, asked.tags) and (asked.name is None or lost <= {"capture", *asked.template_keys})
    return "other tags" if wanted != record.tags and (asked.replace or not is_excused) else None
