"""What to do with a run, given what the lake holds: the rules of names, reruns, tags and `--replace`."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace as changed
from typing import Any, NamedTuple

from proflake._discover.selection import url_decoded
from proflake._errors import InputError
from proflake._importers.plan import RunPlan
from proflake._importers.registry import KINDS
from proflake._ingest.outcome import Outcome, Status
from proflake._io.source import Fingerprint
from proflake._lake import layout, records
from proflake._lake.maintenance import run_problems
from proflake._lake.records import Record
from proflake._lake.storage import Store


@dataclass
class Job:
    """One run to ingest. It can be pickled, to be done in another process."""

    plan: RunPlan
    replace: bool = False
    asked_name: str | None = None
    """The user's `--run`, which is the plan's name or its prefix."""
    asked_tags: dict[str, str] = field(default_factory=dict)
    """The user's `--tag` values. The plan's other tags come from its path."""
    asked_kind: str | None = None
    """The user's `--kind`."""
    template_keys: Sequence[str] = ()
    """The keys of the tags that the user's `--tags-from` names."""
    aliases: list[str] = field(default_factory=list)
    """The other names under which the lake may have this run: those of runs from the same file, and renamed ones."""
    is_refresh: bool = False
    """Whether the job only reads a stored run again, and so must not add one or change what it was read from."""

    def may_go_by(self, name: str) -> bool:
        """Say whether this job could have given its run this name, had its path been written another way."""
        return self.asked_name is None or f"{name}/".startswith(f"{self.asked_name.rstrip('/')}/")

    def outcome(self, status: Status, message: str | None = None) -> Outcome:
        plan = self.plan
        paths = [source.path for source in plan.sources]
        return Outcome(paths[0], status, plan.name, None, plan.kind, message, paths, plan.tags)


class Write(NamedTuple):
    """The decision to store a run."""

    plan: RunPlan
    displaced: Record | None
    kept: dict[str, Any]
    """The columns of `runs` that carry over from the displaced run."""


def is_stale(record: Record) -> bool:
    """Say whether an older revision of its importer stored the run."""
    return record.kind in KINDS and record.revision < KINDS[record.kind].revision


def stored_for(store: Store, job: Job) -> list[Record]:
    found = [records.read(store, layout.name_key(name)) for name in [job.plan.name, *job.aliases]]
    return [record for record in found if record]


def decide(store: Store, job: Job, stored: Sequence[Record]) -> Outcome | Write:
    """Decide, given the records under the job's name and aliases. The inputs are hashed only if there are any."""
    plan = job.plan
    own = next((record for record in stored if record.key == layout.name_key(plan.name)), None)
    if job.is_refresh:
        return _decide_refresh(job, own)
    locations = [source.location for source in plan.sources] if stored else []
    conflict = "a damaged record" if own and own.damaged else "other contents"
    for record in stored:
        same_place = locations == [source["location"] for source in record.sources]
        is_named = record is own or record.ingested_as == plan.name
        if record.damaged or not (is_named or same_place) or (change := _change(plan, record)) == "other":
            continue
        has_other_kind = plan.kind != record.kind
        if has_other_kind and job.asked_kind and not is_stale(record):
            continue
        if record is own and (difference := _difference(job, record, same_place)):
            conflict = difference
            break
        has_other_options = plan.options not in ({}, record.options)
        is_outdated = has_other_options or has_other_kind or is_stale(record)
        if change == "grew" or (job.replace and (is_outdated or run_problems(store, record))):
            return _reread(job, record, change)
        outcome = _unchanged(job, record)
        if has_other_options or not _has_tags(record, job.asked_tags):
            what = "options" if has_other_options else "tags"
            outcome.warnings.append(f"{outcome.path}: {outcome.message}, which keeps its own {what}")
        elif not _has_tags(record, {key: plan.tags[key] for key in job.template_keys if key in plan.tags}):
            remedy = "run this once with --replace" if record is own else "set them with `proflake tag`"
            outcome.warnings.append(
                f"{outcome.path}: the stored run {record.run!r} lacks the tags of --tags-from: {remedy}"
            )
        return outcome
    if own and not job.replace:
        cause = f"the lake already has a run named {plan.name!r}, with {conflict}: use --replace, or another --run"
        raise InputError(plan.sources[0].path, cause)
    if not own:
        return Write(plan, None, {})
    # New tags or options do not make the capture a new one, so its retention does not start again.
    is_same_capture = not own.damaged and _change(plan, own) == "nothing"
    kept = {column: own.row.get(column) for column in ("ingested_as", "ingested_at") if is_same_capture}
    if (tags := _with_edits(plan.tags, own)) != plan.tags:
        kept["ingested_tags"] = sorted(plan.tags.items())
    return Write(changed(plan, tags=tags), own, kept)


def _decide_refresh(job: Job, record: Record | None) -> Outcome | Write:
    if not record or record.damaged:
        return job.outcome("skipped", "the run was dropped meanwhile")
    if not is_stale(record):
        return _unchanged(job, record)
    check_sources(job.plan, record)
    return _reread(job, record, "nothing")


def check_sources(plan: RunPlan, record: Record) -> None:
    """Raise InputError, which names the file, if one of a stored run's sources is gone or has changed."""
    for source, stored in zip(plan.sources, record.sources, strict=False):
        try:
            if source.fingerprint().sha256 != stored["sha256"] and _change(plan, record) != "nothing":
                raise InputError(source.path, "it has changed since it was ingested")
        except InputError as error:
            raise stays(InputError(stored["location"], error.cause), record.run) from None


def stays(error: InputError, run: str) -> InputError:
    return InputError(error.path, f"{error.cause}, so the run {run!r} stays as it is")


def _reread(job: Job, record: Record, change: str) -> Write:
    """Decide to read a stored run's inputs again. Unless they grew, the run keeps its age, on which retention goes."""
    gained = _tags_of_new_kind(job, record)
    plan = changed(job.plan, name=record.run, tags=gained | record.tags, options=job.plan.options or record.options)
    columns = ["ingested_as", "renamed_from", *["ingested_at"] * (change != "grew")]
    kept = {column: record.row.get(column) for column in columns}
    if record.row.get("ingested_tags") is not None:
        kept["ingested_tags"] = sorted((gained | record.ingested_tags).items())
    return Write(plan, record, kept)


def _tags_of_new_kind(job: Job, record: Record) -> dict[str, str]:
    """Return the tags, such as `host`, that a run lacks only because its file was taken for another kind."""
    main = job.plan.sources[0]
    keys = KINDS[main.kind].tags(main) if job.plan.kind != record.kind else {}
    return {key: job.plan.tags[key] for key in keys if key not in record.tags | record.ingested_tags}


def _unchanged(job: Job, record: Record) -> Outcome:
    outcome = job.outcome("unchanged", None if record.run == job.plan.name else f"already stored as {record.run!r}")
    return changed(outcome, run=record.run, run_id=record.run_id, tags=record.tags)


def _difference(job: Job, record: Record, same_place: bool) -> str | None:
    """Say what the job asks for that the run of the same name and contents does not have, if anything."""
    if job.plan.options != record.options and (job.plan.options or job.replace):
        return "other options"
    excused = set() if job.replace else _tags_of_new_kind(job, record).keys() - job.asked_tags.keys()
    wanted = {key: value for key, value in _with_edits(job.plan.tags, record).items() if key not in excused}
    # Release 1.0.0 did not URL-decode the tags of folders, and a job may have gained `--tags-from` since.
    lost = {
        key
        for key, value in record.tags.items()
        if wanted.get(key) != value and wanted.get(url_decoded(key)) != url_decoded(value)
    }
    # A path that is written another way, or from another working folder, can give other tags.
    is_respelt = same_place and _has_tags(record, job.asked_tags) and (job.asked_name is None or lost <= {"capture"})
    if wanted != record.tags and (job.replace or not is_respelt):
        return "other tags"
    return None


def _has_tags(record: Record, tags: dict[str, str]) -> bool:
    """Say whether the run has each of the tags, or had it before `tag` changed it."""
    return tags.items() <= record.tags.items() | record.ingested_tags.items()


def _with_edits(tags: dict[str, str], record: Record) -> dict[str, str]:
    """Apply to a job's tags what `tag` has changed in a stored run, unless the job now says something new.

    For example, after `ingest --tag gpu=a10` and `tag --set gpu=a100`, the same job keeps `a100`, but one with
    `--tag gpu=h100` asks for `h100`.
    """
    before, now = record.ingested_tags, record.tags
    merged = {key: now.get(key) if tags.get(key) == before.get(key) else tags.get(key) for key in tags | now}
    return {key: value for key, value in merged.items() if value is not None}


def _change(plan: RunPlan, record: Record) -> str:
    """Say how the inputs differ from the stored ones: in `nothing` that matters, the main file `grew`, or `other`."""
    then = [Fingerprint(source["bytes"], source["sha256"]) for source in record.sources]
    if len(plan.sources) != len(then):
        return "other"
    now = [source.fingerprint() for source in plan.sources]
    if now == then:
        return "nothing"
    may_have_grown = plan.kind == record.kind and now[1:] == then[1:]
    return KINDS[plan.kind].growth(plan.sources[0], then[0]) if may_have_grown else "other"
