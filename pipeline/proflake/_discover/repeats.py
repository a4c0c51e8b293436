"""Which files only repeat another, as the `HOST.trace.json.gz` that JAX writes repeats its `HOST.xplane.pb`."""

import re

from proflake._importers.registry import KINDS
from proflake._io import storage


def repeats(path: str, other_path: str, other_kind: str) -> bool:
    """Say whether, by their names, a file would repeat one of that kind which is in the same folder."""
    pattern = KINDS[other_kind].repeated_by if other_kind in KINDS else None
    if (
        not pattern
        or not re.fullmatch(pattern, name := storage.plain_name(path))
        or name == storage.plain_name(other_path)
    ):
        return False
    return host_of(path) in ("", host_of(other_path))


def host_of(path: str) -> str:
    """The HOST of `HOST.trace.json.gz` or `HOST.xplane.pb`. A name such as `perfetto_trace.json` has none."""
    return storage.stem(path).lower().rpartition(".")[0]
