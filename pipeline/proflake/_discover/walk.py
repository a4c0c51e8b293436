"""Expands the user's globs and walks their folders. A folder that cannot be listed is a failure, never a gap."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from proflake._discover import globs
from proflake._discover.found import Found
from proflake._discover.selection import Selection
from proflake._errors import InputError
from proflake._io import pipes, storage
from proflake._io.secrets import without_secrets
from proflake._io.storage import AbsentError, FileInfo, UnreachableError
from proflake._schema import MARKER

_WILDCARD = re.compile(r"[*?[]")
_HOST = re.compile(r"^(https?|s?ftp)://[^/]*")
_DIFFER_ONLY_IN_SECRETS = (
    "several inputs have this URL but for a query or password, which no run's name may hold;"
    " ingest each by itself, with its own --run"
)
_REMOTE_THREADS = 16
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class Candidate(NamedTuple):
    entry: FileInfo
    is_named: bool
    """Whether the user named the file, directly or by a glob. Otherwise it was met in a folder."""
    root: str
    """The folder that the user gave, or the part of their glob before the first wildcard. Empty for a plain file."""

    @property
    def path(self) -> str:
        return self.entry.path


def side_by_side(task: Callable[[_Item], _Result], items: Sequence[_Item], is_remote: bool) -> list[_Result]:
    """Map a task over items, on threads if each will mostly wait for a server."""
    if not is_remote or len(items) < 2:
        return list(map(task, items))
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(_REMOTE_THREADS) as pool:
        return list(pool.map(task, items))


def candidates(paths: Sequence[str], selection: Selection, found: Found) -> Iterator[Candidate]:
    """Yield the files under the paths. Those that are left out or cannot be reached are added to `found`."""
    walk = _Walk(selection, found)
    spellings = Counter(without_secrets(path) for path in set(paths))
    for pattern in paths:
        if spellings[without_secrets(pattern)] > 1:
            found.failed.append((storage.as_text(pattern), _DIFFER_ONLY_IN_SECRETS))
            continue
        try:
            root, entries = walk.expanded(pattern)
        except InputError as error:
            # On an object store, a folder without files does not exist.
            may_be_absent = _wildcard(pattern) or (storage.is_url(pattern) and isinstance(error, AbsentError))
            if isinstance(error, UnreachableError) or not (selection.allow_empty and may_be_absent):
                found.failed.append((error.path, error.cause))
            continue
        for entry in entries:
            if entry.is_folder:
                yield from walk.files_under(entry.path, root or entry.path)
            else:
                yield Candidate(entry, True, root)


class _Walk:
    def __init__(self, selection: Selection, found: Found) -> None:
        self._selection, self._found = selection, found
        self._walked: set[str] = set()

    def expanded(self, pattern: str) -> tuple[str, list[FileInfo]]:
        """Return the root of a path or glob, and the files and folders that it names."""
        if not pattern or "\0" in pattern:
            raise InputError(repr(without_secrets(pattern)), "not a path")
        pattern = os.path.expanduser(pattern)
        if pipes.is_pipe(pattern):
            return "", [FileInfo(pattern, False, is_special=True)]
        if not (wildcard := _wildcard(pattern)) or _is_literal(pattern):
            entry = storage.entry_at(pattern)
            # The shell may have expanded a glob, so the folders in a named file's path count too.
            shown = without_secrets(pattern)
            above = [] if entry.is_folder else [shown[: slash.start()] for slash in re.finditer("/", shown)]
            return "", [] if self._is_excluded(entry, "", above) else [entry]
        root = pattern[: pattern.rfind("/", 0, wildcard.start()) + 1]
        before = len(self._found.failed), len(self._found.unchosen)
        matches = set(self._matches(root, pattern[len(root) :].split("/"), root, set()))
        if not matches and before == (len(self._found.failed), len(self._found.unchosen)):
            raise InputError(storage.as_text(pattern), "no file matches")
        return root, sorted(matches, key=lambda entry: entry.path)

    def files_under(self, top: str, root: str) -> Iterator[Candidate]:
        # Links are followed last, so that a folder is named by its own path and not by a link such as `latest`.
        folders, links = [top], list[str]()
        while folders or links:
            wave = [folder for folder in folders or [links.pop(0)] if _is_first_visit(folder, self._walked)]
            folders = []
            for folder, entries in zip(wave, side_by_side(self._entries, wave, storage.is_url(top)), strict=True):
                if any(os.path.basename(entry.path) == MARKER for entry in entries):
                    self._skip(folder, "a lake")
                    continue
                for entry in entries:
                    if os.path.basename(entry.path).startswith("."):
                        self._skip(entry.path, "hidden")
                    elif entry.is_special:
                        self._skip(entry.path, "not a regular file")
                    elif self._is_excluded(entry, root):
                        continue
                    elif entry.is_folder:
                        (links if entry.is_link else folders).append(entry.path)
                    else:
                        yield Candidate(entry, False, root)

    def _matches(self, folder: str, parts: list[str], root: str, seen: set[str]) -> Iterator[FileInfo]:
        """Match a glob's parts as the `glob` module does, which would pass over unreadable folders and all URLs."""
        part, *rest = parts
        if part in ("", ".", ".."):
            path = os.path.join(folder, part)
            yield from self._matches(path, rest, root, seen) if rest else [FileInfo(path, True)]
            return
        if part == "**":
            if not _is_first_visit(folder or os.curdir, seen):
                return
            yield from self._matches(folder, rest or ["*"], root, set())
            part, rest = "*", parts
        pattern = globs.regex(part)
        for entry in self._entries(folder):
            name = os.path.basename(entry.path)
            is_match = pattern.fullmatch(name) and (part.startswith(".") or not name.startswith("."))
            if is_match and (entry.is_folder or not rest) and not self._is_excluded(entry, root):
                yield from self._matches(entry.path, rest, root, seen) if rest else [entry]

    def _entries(self, folder: str) -> list[FileInfo]:
        try:
            return storage.entries(folder)
        except UnreachableError as error:
            self._found.failed.append((error.path, error.cause))
        except InputError:
            pass  # the folder does not exist, or no longer does
        return []

    def _is_excluded(self, entry: FileInfo, root: str, folders_above: Sequence[str] = ()) -> bool:
        paths = (without_secrets(entry.path), *folders_above)
        matches = (self._selection.excluded_by(path.rstrip("/"), without_secrets(root)) for path in paths)
        if glob := next(filter(None, matches), None):
            self._found.unchosen[storage.as_text(entry.path)] = f"it matches --exclude {glob}"
        return bool(glob)

    def _skip(self, path: str, reason: str) -> None:
        self._found.skipped.append((storage.as_text(path), reason))


def _wildcard(pattern: str) -> re.Match[str] | None:
    """Find a pattern's first wildcard. A URL's password, query and IPv6 address hold none."""
    if not _WILDCARD.search(_HOST.sub("", without_secrets(pattern))):
        return None
    host = _HOST.match(pattern)
    return _WILDCARD.search(pattern, host.end() if host else 0)


def _is_literal(pattern: str) -> bool:
    """Whether a path with a wildcard in it is the name of a file or folder, as `a[1].pb` may be."""
    try:
        return storage.exists(pattern)
    except UnreachableError:
        return False  # if the store is failing, expanding the glob will report it


def _is_first_visit(folder: str, seen: set[str]) -> bool:
    """Add a folder to `seen`, and say whether it was new. Two paths to one folder count as one."""
    count = len(seen)
    seen.add(storage.resolved(folder))
    return len(seen) > count
