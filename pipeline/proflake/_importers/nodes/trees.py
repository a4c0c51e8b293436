"""The trees that tfprof's scope and graph views walk. No option changes them, so they are built once, at ingest."""

from os.path import commonprefix
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proflake._errors import MalformedError
from proflake._io.arrays import Ints, constant, ints, offsets_of, positions
from proflake._timeline.stacks import MAX_DEPTH

_DEEPEST_FULL_NAME = 32
"""A deeper scope stores only the last part of its name, as full names would take space by the square of the depth."""


class Tree(NamedTuple):
    rows: pa.Table
    """The rows of `trees`."""
    of_node: Ints
    """Each node's position in the tree; -1 if it has none."""


def tree_rows(tree: str, names: pa.Array, depths: Ints) -> pa.Table:
    """The rows of `trees` for vertices given in pre-order, the root first."""
    # After each vertex, the subtrees from its depth up to the next vertex's end. At any one depth, subtrees end in
    # the order in which they began.
    position = np.arange(len(depths))
    last = np.repeat(position, depths - np.append(depths[1:], 0) + 1)
    ends = np.empty_like(position)
    ends[np.argsort(depths, kind="stable")] = last[np.argsort(depths[last] - positions(last), kind="stable")]
    columns = {"position": position, "descendants": ends - position, "depth": depths, "name": names}
    return pa.table({"tree": constant(tree, len(depths)), **columns})


def scope_tree(names: pa.Array, node_ids: pa.Array) -> Tree:
    """Nest names at their slashes, inventing the scopes that are no node."""
    # Siblings sort by name, so the whole sorts by lists of parts: the slash must come before every other character.
    order = ints(pc.sort_indices(pc.replace_substring(pc.replace_substring(names, "\0", "\0\1"), "/", "\0\0")))
    vertices, depths, places = ["_TFProfRoot"], [0], []
    abridged: dict[int, int] = {}
    previous: list[str] = []
    for row, name in zip(order.tolist(), names.take(order).to_pylist(), strict=True):
        parts = name.split("/")
        if len(parts) > MAX_DEPTH:
            raise MalformedError(f"the name {name[:40]!r}... is more than {MAX_DEPTH} scopes deep, the limit")
        # In this order, the scopes that exist already are those that the name shares with the one before it.
        shared = len(commonprefix([previous, parts]))  # noqa: RUF071 (it compares lists of parts, not characters)
        for depth in range(shared + 1, len(parts)):
            if depth > _DEEPEST_FULL_NAME:
                abridged[len(vertices)] = row
            vertices.append(parts[depth - 1] if depth > _DEEPEST_FULL_NAME else "/".join(parts[:depth]))
            depths.append(depth)
        places.append(len(vertices))
        vertices.append(name)
        depths.append(len(parts))
        previous = parts
    rows = tree_rows("scope", pa.array(vertices, pa.string()), np.array(depths))
    if abridged:
        below = pa.array([abridged.get(position) for position in range(len(rows))], pa.int64())
        rows = rows.append_column("frame_node_id", node_ids.take(below))
    return Tree(rows, np.array(places, np.int64)[np.argsort(order)])


def rooted(names: pa.Array) -> pa.Array:
    return pa.concat_arrays([pa.array(["_TFProfRoot"]), names])


def graph_tree(names: pa.Array, name_order: Ints, consumers: Ints, producers: Ints, takes_all: bool) -> Tree:
    """Walk depth first from the nodes without consumers, and put each node under the first consumer to reach it.

    Edges are given as the indices of their two nodes, sorted by consumer and then by input. With `takes_all`, the
    nodes that were not reached start further branches.
    """
    consumed = np.zeros(len(names), bool)
    consumed[producers] = True
    offsets, inputs = offsets_of(consumers, len(names)).to_numpy().tolist(), producers.tolist()
    position = [-1] * len(names)
    visited, depths = [], [0]
    ends = name_order[~consumed[name_order]][::-1]
    pending = [(node, 1) for node in (np.r_[name_order, ends] if takes_all else ends).tolist()]
    while pending:
        node, depth = pending.pop()
        if position[node] < 0:
            position[node] = len(depths)
            visited.append(node)
            depths.append(depth)
            pending += [(producer, depth + 1) for producer in reversed(inputs[offsets[node] : offsets[node + 1]])]
    rows = tree_rows("graph", rooted(names.take(np.array(visited, np.int64))), np.array(depths))
    return Tree(rows, np.array(position, np.int64))
