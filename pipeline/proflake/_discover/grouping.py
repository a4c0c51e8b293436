"""Decides which of a folder's files make one run together: its steps, its graph and its op log."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from proflake._importers.checkpoint import checkpoint_files
from proflake._importers.registry import KINDS
from proflake._io import storage
from proflake._io.source import Source


class Given(NamedTuple):
    """The files that flags name. They join the runs that are found, and make a run if none takes them."""

    graph: Source | None
    steps: list[Source]
    op_log: Source | None


def joined(sources: Sequence[Source], given: Given) -> list[Source]:
    """Return the files of the folder's run, steps first, or none if there is no such run. `sources` is sorted."""
    steps = _with_role(sources, "step")
    graph = given.graph or _graph(sources)
    logs = _with_role(sources, "op log")
    members = [*steps, *given.steps, *([graph] if graph else []), *(logs if len(logs) == 1 else [])]
    has_anchor = bool(graph or len(logs) == 1 or given.op_log or given.steps)
    if not has_anchor or len(members) < 2 or set(sources).isdisjoint(members):
        return []
    for position, source in enumerate(steps):
        source.step = step_of(source, position)
    return members


def step_of(source: Source, position: int = 0) -> int:
    """The number that ends the file's name, as in `run_meta_100.pb` or `meta.100`, or else `position`."""
    name, ending = os.path.splitext(storage.stem(source.path))
    number = re.search(r"(?<![0-9])[0-9]{1,18}$", ending if ending[-1:].isdigit() else name)
    return int(number[0]) if number and not source.is_pipe else position


def _graph(sources: Sequence[Source]) -> Source | None:
    """Graphs are never merged, so if several have an equal claim, none is taken."""
    graphs = _with_role(sources, "graph")
    if not graphs and (saved := list(filter(checkpoint_files.is_its_graph, sources))):
        # The step in the name comes first, because copying a folder resets the files' times.
        return max(saved, key=lambda source: (step_of(source, -1), storage.modified(source.entry)))
    graphs = graphs or _with_role(sources, "wrapped graph")
    return graphs[0] if len(graphs) == 1 else None


def role(source: Source) -> str | None:
    """What the file is to a run of several files, such as `step` or `graph`. None if it is a run by itself."""
    return KINDS[source.kind].role if source.kind else None


def _with_role(sources: Sequence[Source], wanted: str) -> list[Source]:
    return [source for source in sources if role(source) == wanted]
