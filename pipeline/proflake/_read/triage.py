"""What to do with one file: take it as an input, skip it, or fail on it."""

import re
from typing import Literal, NamedTuple

from proflake._errors import InputError
from proflake._read import checkpoint_files, growth, kinds, sniff, storage
from proflake._read.source import EMPTY, Source
from proflake._read.walk import Candidate

CHECKPOINT = "part of a checkpoint, which only --checkpoint_path reads"
_LIKE_A_PROFILE = re.compile(r".*\.xplane\.pb|profile_\d+(\.pb)?|run_meta.*", re.DOTALL)
_LIKE_A_COMPANION = re.compile(r"graph\.pb(txt)?|tfprof_log")


class Verdict(NamedTuple):
    action: Literal["take", "skip", "fail"]
    path: str
    is_named: bool
    reason: str = ""
    source: Source | None = None


def examine(candidate: Candidate, forced_kind: str | None) -> Verdict:
    path, is_named = storage.as_text(candidate.path), candidate.is_named
    if checkpoint_files.is_shard(path) and storage.exists(candidate.path):
        return Verdict("skip", path, is_named, CHECKPOINT)
    try:
        source = Source(candidate.path, "")
        if forced_kind and not is_named:
            source.kind = _kind_in_folder(source, forced_kind)
        else:
            source.kind = sniff.kind_of(source, [forced_kind] if forced_kind else kinds.KINDS)
        if not is_named and (reason := _why_not_wanted(source, forced_kind)):
            return Verdict("skip", path, is_named, reason)
    except InputError as error:
        if checkpoint_files.is_part(path) and storage.exists(candidate.path):
            return Verdict("skip", path, is_named, CHECKPOINT)
        return Verdict("fail" if is_named or _must_be_read(error) else "skip", error.path, is_named, error.cause)
    return Verdict("take", source.path, is_named, source=source)


def would_join(path: str) -> bool:
    """Whether an unreadable file is named like a part of its folder's run."""
    name = kinds.plain_name(path)
    return name.startswith("run_meta") or bool(_LIKE_A_COMPANION.fullmatch(name))


def _kind_in_folder(source: Source, forced_kind: str) -> str:
    try:
        return sniff.kind_of(source, [forced_kind])
    except InputError:
        return sniff.kind_of(source)


def _why_not_wanted(source: Source, forced_kind: str | None) -> str | None:
    if forced_kind and source.kind != forced_kind:
        return f"{kinds.KINDS[source.kind].title}, and --kind is {forced_kind}"
    if source.kind == "event_file" and not growth.holds_run_metadata(source):
        return "an event file without run metadata"
    if source.kind == "timeline" and not sniff.is_tf1_timeline(source):
        return "a Chrome trace, and not a timeline of TensorFlow 1"
    return None


def _must_be_read(error: InputError) -> bool:
    name = kinds.plain_name(error.path)
    # An empty op log or graph is a valid one, with nothing to add to its run.
    is_companion = _LIKE_A_COMPANION.fullmatch(name) and error.cause != EMPTY
    return bool(_LIKE_A_PROFILE.fullmatch(name) or is_companion)
