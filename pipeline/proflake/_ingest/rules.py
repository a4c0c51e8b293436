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
    """The lake has the plan's run, or has dropped it, or else gets a new one."""
    own = inventory.get(layout.name_key(plan.name))
    matches = sorted(matcher.stored(plan), key=lambda match: _precedence(match, own))
    match = next((match for match in matches if _is_this_run(match, plan, asked)), None)
    if match and (match.is_named or match.is_same_place):
        return _update(store, match, plan, asked, own, matches)
    dropped = [] if asked.replace or asked.names_files_of(plan) else matcher.dropped(plan)
    dropped = [each for each in dropped if each.relation != "more" or each.record.kind != plan.kind]
    # A run that was dropped from elsewhere may have been a duplicate, or have been ingested again since.
    if any(each.is_same_place or not (match or asked.allow_duplicates) for each in dropped):
        return outcome_of(plan, "skipped", "its run was dropped; name the file itself, or use --replace")
    if match:
        return _update(store, match, plan, asked, own, matches)
    job = _add(plan, asked, own, "a damaged record" if own and own.damaged else "other contents", matches)
    return job if "capture_id" in job.columns else changed(job, shared_hash=matcher.main_hash(plan))


def _update(
    store: Store, match: Match, plan: RunPlan, asked: Asked, own: Record | None, matches: list[Match]
) -> Decision:
    """Decide on a plan whose run the lake has."""
    record = match.record
    if record is own and (difference := _difference(match, plan, asked)):
        return _add(plan, asked, own, difference, matches)
    if match.relation == "more" or (match.relation == "same" and stored_sources.has_moved(record, plan)):
        return _follow(match, plan, asked, own, matches)
    is_outdated = plan.options not in ({}, record.options) or plan.kind != record.kind or is_stale(record)
    may_read_again = asked.replace and match.relation == "same" and (match.is_named or match.is_same_place)
    if may_read_again and (is_outdated or run_problems(store, record)):
        return read_again(record, changed(plan, tags={}))
    outcome = _unchanged(match, plan, asked)
    # With their present versions on record, the files need not be hashed again by every later job.
    if match.relation == "same" and [source.location for source in plan.sources] == record.locations:
        versions = record.row.get("source_versions") or [None] * len(plan.sources)
        if any(map(stored_sources.is_worth_recording, plan.sources, versions)):
            return Relocation(record, {"source_versions": source_columns(plan)["source_versions"]}, outcome)
    return outcome


def _precedence(match: Match, own: Record | None) -> tuple[object, ...]:
    """Of several runs of one capture, the nearest comes first, and then one that is no duplicate."""
    record = match.record
    return record is not own, not match.is_named, not match.is_same_place, not record.capture_id, record.run


def _is_this_run(match: Match, plan: RunPlan, asked: Asked) -> bool:
    """Say whether a stored run with the plan's capture is the one that the plan asks for, or only has its bytes."""
    record = match.record
    if asked.kind and plan.kind != record.kind and not is_stale(record):
        return False
    if not record.is_timed and match.relation != "same":
        return record.run == plan.name
    could_be_ours = asked.could_name(record.run) or asked.could_name(record.ingested_as)
    if match.is_named or (match.is_same_place and could_be_ours):
        return True
    if asked.allow_duplicates or (asked.name == plan.name and not could_be_ours):
        return False
    return record.is_timed or stored_sources.has_moved(record, plan)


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
        cause = f"the lake already has a run named {plan.name!r}, with {conflict}: "
        cause += "use --replace or another --run, or first rename or drop that run"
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
    others = [each.record for each in matches if each.relation == "more" and each.record.hashes != record.hashes]
    absorbed = [other for other in others if other.is_timed and _is_named_after_path(other, asked)]
    if edits := {key: value for other in absorbed for key, value in other.tags.items() - other.ingested_tags.items()}:
        tags, columns = edits | tags, {"ingested_tags": sorted(given.items())}
    name = record.run if keeps_name else plan.name
    plan = changed(plan, name=name, tags=tags, options=plan.options or record.options)
    # A step's number comes from its file's name, so a file that has a new one must be read again.
    stems = zip(plan.sources, record.sources, strict=False)
    is_renumbered = any(
        new.step is not None and storage.stem(new.path) != storage.stem(old["path"]) for new, old in stems
    )
    if match.relation == "same" and keeps_name and not is_renumbered:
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
        remedy = "set them with `proflake tag`"
        remedy += ", or run this once with --replace, which also brings dropped runs back" * (record.run == plan.name)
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
