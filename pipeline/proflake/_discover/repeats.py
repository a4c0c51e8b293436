"""Which files only repeat another, as the `HOST.trace.json.gz` that JAX writes repeats its `HOST.xplane.pb`."""

import re

from proflake._importers.registry import KINDS
from proflake._io import storage


def repeated_kinds(path: str) -> list[str]:
    """The kinds of file that a file of this name would only repeat, if one were beside it."""
    name = storage.plain_name(path)
    return [kind for kind, format in KINDS.items() if format.repeated_by and re.fullmatch(format.repeated_by, name)]


def repeats(path: str, other_path: str, other_kind: str) -> bool:
    """Say whether, by their names, a file would repeat one of that kind which is in the same folder."""
    if other_kind not in repeated_kinds(path) or storage.plain_name(path) == storage.plain_name(other_path):
        return False
    return host_of(path) in ("", host_of(other_path))


def host_of(path: str) -> str:
    """The HOST of `HOST.trace.json.gz` or `HOST.xplane.pb`. A name such as `perfetto_trace.json` has none."""
    return storage.stem(path).lower().rpartition(".")[0]
