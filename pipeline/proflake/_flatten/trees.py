"""The trees that tfprof's scope and graph views walk. No option changes them, so they are built once, at ingest."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from proflake._errors import MalformedError
from proflake._read.arrays import Ints, constant, offsets_of

ROOT = "_TFProfRoot"
MAX_NAME_DEPTH = 1000


class Tree(NamedTuple):
    rows: pa.Table
    """The rows of `trees`."""
    of_node: Ints
    """Each node's position in the tree; -1 if it has none."""


def tree_rows(tree: str, names: pa.Array | list[str], depths: Sequence[int]) -> pa.Table:
    """The rows of `trees` for vertices given in pre-order, the root first."""
    descendants, path = [0] * len(depths), [0]
    for position, depth in enumerate([*depths[1:], 0], 1):
        while len(path) > depth:
            finished = path.pop()
            descendants[finished] = position - finished - 1
        path.append(position)
    return pa.table(
        {
            "tree": constant(tree, len(depths)),
            "position": np.arange(len(depths)),
            "descendants": np.array(descendants),
            "depth": np.array(depths),
            "name": names,
        }
    )


def scope_tree(names: Sequence[str]) -> Tree:
    """Nest names at their slashes, inventing the scopes that are no node."""
    scopes = set(names)
    for name in names:
        if name.count("/") >= MAX_NAME_DEPTH:
            raise MalformedError(f"the name {name[:40]!r}... is more than {MAX_NAME_DEPTH} scopes deep, the limit")
        parent, slash, _ = name.rpartition("/")
        while slash and parent not in scopes:
            scopes.add(parent)
            parent, slash, _ = parent.rpartition("/")
    # Siblings sort by name, so the whole sorts by lists of parts: the slash must come before every other character.
    ordered = sorted(scopes, key=lambda name: name.replace("\0", "\0\1").replace("/", "\0\0"))
    position = {name: index for index, name in enumerate(ordered, 1)}
    rows = tree_rows("scope", [ROOT, *ordered], [0, *(name.count("/") + 1 for name in ordered)])
    return Tree(rows, np.array([position[name] for name in names], np.int64))


def graph_tree(names: pa.Array, name_order: Ints, consumers: Ints, sources: Ints) -> Tree:
    """Hang each node under the first consumer to reach it, depth first from the nodes that nobody consumes.

    Edges are given as the indices of their two nodes, sorted by consumer and then by input.
    """
    consumed = np.zeros(len(names), bool)
    consumed[sources] = True
    offsets, inputs = offsets_of(consumers, len(names)).to_numpy().tolist(), sources.tolist()
    position = [-1] * len(names)
    visited, depths = [], [0]
    pending = [(node, 1) for node in name_order[~consumed[name_order]][::-1].tolist()]
    while pending:
        node, depth = pending.pop()
        if position[node] < 0:
            position[node] = len(depths)
            visited.append(node)
            depths.append(depth)
            pending += [(source, depth + 1) for source in reversed(inputs[offsets[node] : offsets[node + 1]])]
    tree_names = pa.concat_arrays([pa.array([ROOT]), names.take(np.array(visited, np.int64))])
    return Tree(tree_rows("graph", tree_names, depths), np.array(position, np.int64))
