"""The options that choose among the files that were found, and the tags that come from their paths."""

import os
import re
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Self
from urllib.parse import unquote

from proflake._arguments import age, as_list
from proflake._discover import globs
from proflake._errors import InputError, UsageError
from proflake._io import storage
from proflake._io.secrets import without_secrets


@dataclass(frozen=True)
class Selection:
    newer_than: float | None = None
    """Seconds since 1970. A run is left out unless one of its files was modified after this."""
    exclude: tuple[str, ...] = ()
    tags_from: str | None = None
    allow_empty: bool = False

    @classmethod
    def of(
        cls,
        since: str | timedelta | None = None,
        exclude: str | Iterable[str] | None = None,
        tags_from: str | None = None,
        allow_empty: bool = False,
    ) -> Self:
        """Check the arguments of the public functions, and make a selection of them."""
        # `old/**` excludes the folder `old` itself, which then need not be listed.
        excluded = tuple(re.sub(r"^\./|/(\*\*)?$", "", os.path.expanduser(glob)) for glob in as_list(exclude))
        for glob in excluded:
            globs.regex(glob)
        if tags_from is not None and not globs.regex(tags_from, is_template=True).groups:
            raise UsageError(f"--tags-from {tags_from!r} names no tag; an example is '{{team}}/{{model}}/**'")
        newer_than = None if since is None else time.time() - age(since, "--since").total_seconds()
        return cls(newer_than, excluded, tags_from, allow_empty)

    def is_recent(self, file: storage.FileInfo) -> bool:
        try:
            return self.newer_than is None or file.is_special or storage.modified(file) >= self.newer_than
        except InputError:
            return True  # reading the file will say what is wrong with it

    def excluded_by(self, path: str, root: str) -> str | None:
        """Return the glob, if any, that matches a file or folder that was found under `root`."""
        for glob in self.exclude:
            at_any_depth = globs.regex(f"**/{glob}").fullmatch(_below(root, path))
            if at_any_depth or any(map(globs.regex(glob).fullmatch, _whole_paths(glob, path))):
                return glob
        return None

    @property
    def tag_keys(self) -> list[str]:
        """The keys of the tags that `tags_from` names."""
        return globs.KEY.findall(self.tags_from or "")

    def tags(self, path: str, root: str) -> dict[str, str] | None:
        """Return the tags that `tags_from` takes from a file's path, or None if the path does not match."""
        if self.tags_from is None:
            return {}
        template = without_secrets(self.tags_from).rstrip("/")
        # A template may end at a folder, so `{team}/{model}` matches what `{team}/{model}/**` does.
        patterns = [globs.regex(template + ending, is_template=True) for ending in ("/**", "")]
        path, root = without_secrets(path), without_secrets(root)
        spellings = [_below(root, path), *_whole_paths(template, path)]
        matches = (pattern.fullmatch(spelling) for pattern in patterns for spelling in spellings)
        match = next(filter(None, matches), None)
        return match and dict(zip(self.tag_keys, map(url_decoded, match.groups()), strict=True))


def path_tags(path: str) -> dict[str, str]:
    """Make tags of the path's parts that look like `model=resnet` or `lr=0.1,batch=32`. The innermost part wins."""
    folder, name = os.path.split(storage.normalised(path))
    parts = [*folder.split("/"), storage.stem(name).removesuffix(".xplane")]
    pairs = (pair.partition("=") for part in parts for pair in re.split(r",(?=[^,=]+=)", part))
    return {url_decoded(key): url_decoded(value) for key, equals, value in pairs if key and equals}


def url_decoded(text: str) -> str:
    """Spark, Hive and Arrow write the value `a/b c` in a folder's name as `a%2Fb%20c`."""
    return unquote(storage.as_text(text), errors="backslashreplace")


def _below(root: str, path: str) -> str:
    return path.removeprefix(root).lstrip("/") if root else path.removeprefix("./")


def _whole_paths(glob: str, path: str) -> Iterator[str]:
    """A glob that starts with a plain name, such as `logs/{team}`, may also spell out the whole path."""
    if not re.search(r"[*?[{]", glob.partition("/")[0]):
        yield from (path, storage.short_name(path), storage.normalised(path))
