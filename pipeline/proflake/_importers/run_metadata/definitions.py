"""Finding the NodeDef of an op that ran, though the runtime inlined its function or rewrote it."""

import re
from collections import defaultdict
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple

from proflake._importers.inference.library import MAX_CALL_DEPTH, Library
from proflake._importers.inference.scope import Scope

# Inlining puts the caller's name before a node's, and for a branch or loop the part that it is in.
_INLINED_PART = re.compile(r"(then|else|body|cond|branch\d+)/_\d+/")
_ONEDNN_PREFIX = re.compile("^_Mkl(Native)?")
_MAX_CALLER_DEPTH = 100


class Definition(NamedTuple):
    scope: Scope
    node: Any


class Definitions:
    def __init__(self, graph_def: Any) -> None:
        self.library = Library(graph_def)
        self._bodies: dict[str, Scope] = {}
        self.main = Scope(graph_def.node, self.library, self._bodies)
        self._placed: dict[str, list[Definition]] = defaultdict(list)

    def add_partition(self, graph_def: Any) -> None:
        """Add a graph as it was optimized and run. Its nodes are preferred to those of the graph as written."""
        scope = Scope(graph_def.node, self.library, self._bodies)
        for name, node in scope.nodes.items():
            self._placed[name].append(Definition(scope, node))

    def of(self, name: str, op: str) -> list[Definition]:
        """Return the definitions that fit a name and op type. Functions that are not inlined may share node names."""
        placed = [found for found in self._placed.get(name, ()) if found.node.op == op]
        return placed or [found for found in self.named(name) if _family(found.node.op) == _family(op)]

    def named(self, name: str) -> list[Definition]:
        """Return the nodes that have this name, in the graph or any function, or that inlining gave this name."""
        starts = (name, *_prefixes(name)) if self.library.functions else ()
        scopes = dict.fromkeys(scope for start in starts for scope in self._functions_by_node.get(start, ()))
        found, places = [], [(scope, name) for scope in (self.main, *scopes)]
        for _ in range(MAX_CALL_DEPTH):
            found += [Definition(scope, scope.nodes[rest]) for scope, rest in places if rest in scope.nodes]
            if not (places := list(dict.fromkeys(inner for place in places for inner in _inside_calls(*place)))):
                break
        return found

    @cached_property
    def _functions_by_node(self) -> dict[str, list[Scope]]:
        index = defaultdict(list)
        for function in self.library.functions.values():
            scope = self.main.body(function, given=(), depth=0)
            for name in scope.nodes:
                index[name].append(scope)
        return index


def _family(op: str) -> str:
    """Reduce an op type to what survives optimization: `_MklNativeFusedBatchNormEx` gives `FusedBatchNorm`."""
    return re.sub(r"^_?(FusedBatchNorm(?:Grad)?)(V\d|Ex)$", r"\1", _ONEDNN_PREFIX.sub("", op))


def _prefixes(name: str) -> list[str]:
    return [name[: slash.start()] for slash in islice(re.finditer("/", name), _MAX_CALLER_DEPTH)]


def _inside_calls(scope: Scope, name: str) -> list[tuple[Scope, str]]:
    """The bodies that a name may have been inlined from, each with the name that it would have there."""
    places = []
    for prefix in filter(scope.nodes.__contains__, _prefixes(name)):
        rest = name[len(prefix) + 1 :]
        part = _INLINED_PART.match(rest)
        for attribute, body in scope.bodies(scope.nodes[prefix]).items():
            if attribute in ("", "f"):
                places.append((body, rest))
            elif part and attribute.removesuffix("_branch") == part[1]:
                places.append((body, rest[part.end() :]))
    return places
