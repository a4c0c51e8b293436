"""Decides what to do with each file of a folder: take it as an input, skip it, or fail on it."""

import re
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple

from proflake._discover import sniff
from proflake._discover.walk import Candidate, side_by_side
from proflake._errors import InputError
from proflake._importers.registry import KINDS, identify
from proflake._io import storage
from proflake._io.source import EMPTY, Ingested, Source


class Verdict(NamedTuple):
    action: Literal["take", "skip", "fail"]
    source: Source
    """If the file cannot be read, its kind is the one that its name suggests, if any."""
    is_named: bool
    reason: str = ""
    is_unreachable: bool = False


def examine_folder(
    files: Sequence[Candidate], forced_kind: str | None, lake: Mapping[str, Ingested]
) -> dict[Candidate, Verdict]:
    """Return a verdict on each of one folder's files, in the same order. `lake` holds what was ingested before."""
    verdicts: dict[Candidate, Verdict] = {}
    # A file that may only repeat another is judged after it, so that it is not read if the other is there.
    rivals = {file: repeated_kinds(file.path) for file in files}
    for count in sorted(set(map(len, rivals.values()))):
        present = {verdict.source.kind for verdict in verdicts.values() if verdict.action != "skip"}
        wave = [file for file in files if len(rivals[file]) == count]
        for file in wave:
            for kind in present.intersection(rivals[file]):
                reason = f"it repeats the {KINDS[kind].title.partition(' ')[2]} beside it"
                verdicts[file] = Verdict("skip", Source(file.path), file.is_named, reason)
        wave = [file for file in wave if file not in verdicts]
        is_remote = any(storage.is_url(file.path) for file in wave)
        verdicts.update(
            zip(wave, side_by_side(lambda file: _examine(file, forced_kind, lake), wave, is_remote), strict=True)
        )
    return {file: verdicts[file] for file in files}


def repeated_kinds(path: str) -> list[str]:
    """The kinds of file that a file of this name would only repeat, if one were beside it."""
    name = storage.plain_name(path)
    return [kind for kind, format in KINDS.items() if format.repeated_by and re.fullmatch(format.repeated_by, name)]


def _examine(file: Candidate, forced_kind: str | None, lake: Mapping[str, Ingested]) -> Verdict:
    source, is_named = Source(file.path, listed=file.entry), file.is_named
    clutter = _clutter(storage.plain_name(source.path))
    if clutter and not is_named:
        return Verdict("skip", source, is_named, clutter)
    before = lake.get(source.location) if lake else None
    try:
        if before and before.kind in ([forced_kind] if forced_kind else KINDS) and source.recall(before):
            return Verdict("take", identify(source, before.kind), is_named)
        kind = sniff.kind_of(source, [forced_kind] if forced_kind else KINDS, or_other=not is_named)
        identify(source, kind)
        if forced_kind and kind != forced_kind:
            return Verdict("skip", source, is_named, f"{KINDS[kind].title}, and --kind is {forced_kind}")
        reason = None if is_named else KINDS[kind].why_unwanted(source)
    except InputError as error:
        if clutter:
            return Verdict("skip", source, is_named, clutter)
        source.kind = _kind_by_name(storage.plain_name(source.path), error.cause)
        is_unreachable = isinstance(error, storage.UnreachableError)
        is_failure = is_named or source.kind or is_unreachable
        return Verdict("fail" if is_failure else "skip", source, is_named, error.cause, is_unreachable)
    return Verdict("skip" if reason else "take", source, is_named, reason or "")


def _clutter(name: str) -> str | None:
    reasons = (why for format in KINDS.values() for names, why in format.clutter.items() if re.fullmatch(names, name))
    return next(reasons, None)


def _kind_by_name(name: str, cause: str) -> str:
    for kind, format in KINDS.items():
        if format.own_name and re.fullmatch(format.own_name, name):
            # An empty op log or graph is valid, and has nothing to add to its run.
            return "" if cause == EMPTY and format.role in ("graph", "op log") else kind
    return ""
