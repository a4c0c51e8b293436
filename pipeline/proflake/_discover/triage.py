"""Decides what to do with each file of a folder: take it as an input, skip it, or fail on it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Literal, NamedTuple

from proflake._discover import sniff
from proflake._discover.archives import PackedCaptureError
from proflake._discover.grouping import role
from proflake._discover.repeats import host_of, repeated_kinds, repeats
from proflake._discover.walk import Candidate, side_by_side
from proflake._errors import InputError
from proflake._importers.registry import KINDS
from proflake._io import storage
from proflake._io.source import EmptyFileError, Fingerprint, ForeignFileError, Ingested, Source


class Verdict(NamedTuple):
    action: Literal["take", "skip", "fail"]
    source: Source
    """If the file cannot be read, its kind is the one that its name suggests, if any."""
    is_named: bool
    reason: str = ""
    error: InputError | None = None

    @property
    def is_unreachable(self) -> bool:
        return isinstance(self.error, storage.UnreachableError)

    @property
    def may_hold_profile(self) -> bool:
        """Whether skipping the file may lose a profile, so that the user must be warned."""
        return self.error is not None and not isinstance(self.error, ForeignFileError | storage.AbsentError)


def examine_folder(
    files: Sequence[Candidate], forced_kind: str | None, lake: Mapping[str, Ingested]
) -> dict[Candidate, Verdict]:
    """Return a verdict on each of one folder's files, in the same order. `lake` holds what was ingested before."""
    verdicts: dict[Candidate, Verdict] = {}
    is_remote = any(storage.is_url(file.path) for file in files)
    # A file that may only repeat another is judged after it, so that it is not read if the other is there.
    for count in sorted({len(repeated_kinds(file.path)) for file in files}):
        present: dict[str, list[Source]] = defaultdict(list)
        for source in (verdict.source for verdict in verdicts.values() if verdict.action != "skip"):
            for host in {"", host_of(source.path)}:
                present[host].append(source)
        examine = partial(_examine, beside=present, forced_kind=forced_kind, lake=lake)
        wave = [file for file in files if len(repeated_kinds(file.path)) == count]
        verdicts.update(zip(wave, side_by_side(examine, wave, is_remote), strict=True))
    by_name: dict[str, dict[Candidate, Verdict]] = defaultdict(dict)
    for file, verdict in verdicts.items():
        if verdict.action != "skip" and role(verdict.source) and not verdict.is_unreachable:
            by_name[storage.plain_name(file.path)][file] = verdict
    for namesakes in by_name.values():
        if len(namesakes) > 1:
            verdicts.update(_copies_among(namesakes))
    return {file: verdicts[file] for file in files}


def _copies_among(namesakes: Mapping[Candidate, Verdict]) -> Iterator[tuple[Candidate, Verdict]]:
    """Skip the copies that `gzip -k` makes of a run's files, or is still writing, so that no file joins a run twice."""
    originals: dict[Fingerprint, Source] = {}
    errors = {file: verdict.error for file, verdict in namesakes.items() if verdict.error}
    for file, verdict in namesakes.items():
        source = verdict.source
        try:
            if file not in errors and (first := originals.setdefault(source.fingerprint(), source)) is not source:
                yield file, verdict._replace(action="skip", reason=f"it is a copy of {first.path}")
        except InputError as error:
            errors[file] = error
    if first_whole := next(iter(originals.values()), None):
        for file, cause in errors.items():
            reason = f"{cause.cause}; {first_whole.path} is read in its place"
            yield file, namesakes[file]._replace(action="skip", reason=reason, error=cause)


def _examine(
    file: Candidate, beside: Mapping[str, list[Source]], forced_kind: str | None, lake: Mapping[str, Ingested]
) -> Verdict:
    """Judge one file. `beside` has the inputs found so far, by the host in their names; the empty name has them all."""
    source, is_named = Source(file.path, listed=file.entry), file.is_named
    for other in beside.get(host_of(source.path), ()):
        if repeats(source.path, other.path, other.kind):
            what = KINDS[other.kind].title.partition(" ")[2]
            return Verdict("skip", source, is_named, f"it repeats the {what} beside it")
    clutter = _as_clutter(source, is_named)
    if clutter and not is_named:
        return clutter
    try:
        kind = sniff.identified(source, [forced_kind] if forced_kind else KINDS, lake, or_other=not is_named).kind
        if forced_kind and kind != forced_kind:
            return Verdict("skip", source, is_named, f"{KINDS[kind].title}, and --kind is {forced_kind}")
        reason = None if is_named or source.ingested else KINDS[kind].why_unwanted(source)
    except InputError as error:
        if clutter:
            return clutter
        source.kind = _kind_by_name(storage.plain_name(source.path), isinstance(error, EmptyFileError))
        is_failure = is_named or source.kind or isinstance(error, storage.UnreachableError | PackedCaptureError)
        return Verdict("fail" if is_failure else "skip", source, is_named, error.cause, error)
    return Verdict("skip" if reason else "take", source, is_named, reason or "")


def _as_clutter(source: Source, is_named: bool) -> Verdict | None:
    """Return the verdict on a file whose name shows that it is a by-product of a profiler or a training job."""
    name = storage.plain_name(source.path)
    reasons = (why for format in KINDS.values() for names, why in format.clutter.items() if re.fullmatch(names, name))
    if not (reason := next(reasons, None)):
        return None
    holds_capture = name.endswith(".riegeli")
    return Verdict("skip", source, is_named, reason, InputError(source.path, reason) if holds_capture else None)


def _kind_by_name(name: str, is_empty: bool) -> str:
    for kind, format in KINDS.items():
        if format.own_name and re.fullmatch(format.own_name, name):
            # An empty op log or graph is valid, and has nothing to add to its run.
            return "" if is_empty and format.role in ("graph", "op log") else kind
    return ""
