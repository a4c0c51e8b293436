"""From paths to runs: find the inputs, group them and name them."""

import os
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial

from proflake._discover import folders, sniff, walk
from proflake._discover.found import Found
from proflake._discover.grouping import Given
from proflake._discover.selection import Selection
from proflake._errors import InputError, UsageError
from proflake._importers.checkpoint import checkpoint_files
from proflake._importers.plan import InputOptions, RunPlan
from proflake._importers.registry import KINDS, kinds_with
from proflake._io import pipes, storage
from proflake._io.secrets import without_secrets
from proflake._io.source import Ingested, Source

Recall = Callable[[Collection[str]], Mapping[str, Ingested]]
"""Given some locations, returns the files of the lake's runs that came from them, by location."""


def discover(
    paths: Sequence[str],
    options: InputOptions,
    run: str | None = None,
    tags: Mapping[str, str] | None = None,
    selection: Selection | None = None,
    recall: Recall | None = None,
) -> Found:
    """Plan the runs under the paths, in order of name. Files are sampled, and none is decoded."""
    if options.kind and options.kind not in KINDS:
        raise UsageError(f"unknown kind {options.kind!r}; the kinds are {', '.join(sorted(KINDS))}")
    flagged = [path for path in (options.graph_path, *options.run_meta_paths, options.op_log) if path]
    if sum(map(pipes.is_standard_input, [*paths, *flagged])) > 1:
        raise UsageError("standard input can stand for only one file")
    selection, found = selection or Selection(), Found()
    candidates = list(walk.candidates(paths, selection, found))
    every_path = [*(candidate.path for candidate in candidates), *map(os.path.expanduser, flagged)]
    lake = recall([storage.as_text(storage.resolved(path)) for path in every_path]) if recall else {}
    try:
        given = _given(options, lake)
        saved = options.checkpoint_path
        checkpoint = checkpoint_files.sources(os.path.expanduser(saved)) if saved else []
        for source in checkpoint:
            source.recall(lake.get(source.location))
    except InputError as error:
        return Found(failed=[(error.path, error.cause)])

    # Two URLs that differ only in their secrets resolve alike, and may be two files.
    taken = {storage.resolved(os.path.expanduser(path)) for path in flagged if without_secrets(path) == path}
    search = partial(folders.search, given=given, forced_kind=options.kind, lake=lake, selection=selection)
    by_folder = list(_by_folder(candidates, taken))
    results = walk.side_by_side(search, by_folder, is_remote=any(map(storage.is_url, every_path)))
    for in_folder in results:
        found.plans += in_folder.plans
        found.failed += in_folder.failed
        found.skipped += in_folder.skipped
        found.doubtful |= in_folder.doubtful
        found.unchosen |= in_folder.unchosen
    found.plans = _distinct(found.plans)
    if not found.unchosen:
        found.plans += _plan_of_flags(given, found)

    is_one_run = len(found.plans) + len(found.failed) == 1
    if run and is_one_run and found.plans:
        # --run is a prefix if there are several runs. Those that --since left out count, or it would change the name.
        is_one_run = not _are_several_runs(
            search(files, selection=Selection()) if in_folder.unchosen else in_folder
            for files, in_folder in zip(by_folder, results, strict=True)
        )
    _add_template_tags(found.plans, candidates, selection)
    for plan in found.plans:
        if given.op_log and given.op_log is not plan.sources[0]:
            plan.sources.append(given.op_log)
        plan.sources += checkpoint
        plan.options = dict(options.sizes) if KINDS[plan.kind].takes_sizes else {}
        plan.tags.update(tags or {})
        if run:
            plan.name = run if is_one_run else f"{run.rstrip('/')}/{plan.name.lstrip('/')}"
    if not found.plans and not found.failed and not selection.allow_empty:
        _fail_what_was_named(candidates, found)
    found.failed = list(dict.fromkeys(found.failed))
    _warn_of([f"{path}: skipped: {reason}" for path, reason in found.skipped if path in found.doubtful])
    found.skipped += found.unchosen.items()
    return found


def _given(options: InputOptions, lake: Mapping[str, Ingested]) -> Given:
    def source(path: str, among: Collection[str], step: int | None = None) -> Source:
        return sniff.identified(Source(os.path.expanduser(path), step=step), among, lake)

    return Given(
        source(options.graph_path, kinds_with("graph", "wrapped graph")) if options.graph_path else None,
        [source(path, kinds_with("step"), step) for step, path in enumerate(options.run_meta_paths)],
        source(options.op_log, kinds_with("op log")) if options.op_log else None,
    )


def _by_folder(candidates: list[walk.Candidate], taken: set[str]) -> Iterator[list[walk.Candidate]]:
    """Yield each folder's files in order of name. A file that was reached by several paths is listed once."""
    by_folder: dict[str, dict[str, walk.Candidate]] = defaultdict(dict)
    for candidate in sorted(candidates, key=lambda candidate: os.path.islink(candidate.path)):
        location = storage.resolved(path := candidate.path)
        if location not in taken:
            folder = path if pipes.is_pipe(path) else storage.resolved(storage.folder_of(path))
            first = by_folder[folder].setdefault(location, candidate)
            by_folder[folder][location] = first._replace(is_named=first.is_named or candidate.is_named)
    for _, files in sorted(by_folder.items()):
        yield sorted(files.values(), key=lambda candidate: os.path.basename(candidate.path))


def _add_template_tags(plans: list[RunPlan], candidates: list[walk.Candidate], selection: Selection) -> None:
    by_path = {storage.as_text(candidate.path): candidate for candidate in candidates}
    unmatched = []
    for plan in plans:
        file = next((by_path[source.path] for source in plan.sources if source.path in by_path), None)
        tags = selection.tags(file.path, file.root) if file else {}
        if tags is None:
            unmatched.append(f"{plan.sources[0].path}: its path does not match --tags-from, so it lacks those tags")
        plan.tags.update(tags or {})
    _warn_of(unmatched)


def _plan_of_flags(given: Given, found: Found) -> list[RunPlan]:
    """Make a run of the files that flags name, unless they have joined another run or an input has failed."""
    if found.failed:
        return []
    members = [*given.steps, *([given.graph] if given.graph else [])]
    if not members and given.op_log and not found.plans and not found.skipped:
        members = [given.op_log]
    if not members or any(members[0] in plan.sources for plan in found.plans):
        return []
    return [folders.plan(storage.folder_of(members[0].address) if len(members) > 1 else members[0].address, members)]


def _distinct(plans: list[RunPlan]) -> list[RunPlan]:
    """Of plans that read the same files, keep one, and prefer the one that is not named through a link."""
    distinct: dict[tuple[str, ...], RunPlan] = {}
    for plan in sorted(plans, key=lambda plan: os.path.islink(plan.sources[0].address)):
        distinct.setdefault(tuple(source.location for source in plan.sources), plan)
    return sorted(distinct.values(), key=lambda plan: plan.name)


def _are_several_runs(results: Iterable[Found]) -> bool:
    """Say whether folders hold several runs or failures. No more folders are searched than it takes to tell."""
    plans, failures = list[RunPlan](), 0
    for found in results:
        plans, failures = _distinct(plans + found.plans), failures + len(found.failed)
        if len(plans) + failures > 1:
            return True
    return False


def _fail_what_was_named(candidates: list[walk.Candidate], found: Found) -> None:
    """When no run was found, a named file that was skipped, such as a checkpoint, becomes an error."""
    named = {storage.as_text(candidate.path) for candidate in candidates if candidate.is_named}
    found.failed = [item for item in found.skipped if item[0] in named]
    found.skipped = [item for item in found.skipped if item[0] not in named]


def _warn_of(messages: list[str]) -> None:
    if messages:
        others = f" (and {len(messages) - 1} more; `ingest --dry-run` lists them)" if messages[1:] else ""
        warnings.warn(messages[0] + others, stacklevel=5)
