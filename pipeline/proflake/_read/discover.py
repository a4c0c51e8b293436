"""From paths to runs: find the inputs, group them and name them."""

import os
from collections.abc import Mapping, Sequence

from proflake._errors import InputError
from proflake._read.kinds import kind_of
from proflake._read.plan import Found, InputOptions, RunPlan
from proflake._read.source import Source


def discover(
    paths: Sequence[str], options: InputOptions, run: str | None = None, tags: Mapping[str, str] | None = None
) -> Found:
    found = Found()
    for path in paths:
        source = Source(path, "")
        try:
            source.kind = options.kind or kind_of(source)
        except InputError as error:
            found.failed.append((error.path, error.cause))
            continue
        name = _name(path)
        path_tags = dict(part.split("=", 1) for part in name.split("/")[:-1] if "=" in part[1:])
        if run:
            name = run if len(paths) == 1 else f"{run}/{name}"
        logs = [Source(options.op_log, "op_log")] if options.op_log else []
        found.plans.append(RunPlan(name, source.kind, [source, *logs], {**path_tags, **(tags or {})}))
    return found


def _name(path: str) -> str:
    relative = os.path.relpath(path)
    return os.path.abspath(path) if relative.split(os.sep)[0] == ".." else relative
