"""The tree that tfprof's code view walks: the nodes' Python stacks, merged from the outermost frame."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proflake._errors import MalformedError
from proflake._importers.nodes.trees import Tree, rooted, tree_rows
from proflake._io.arrays import Ints, ints
from proflake._timeline.stacks import MAX_DEPTH, Stacks


def code_tree(names: Sequence[str], name_order: Ints, node_ids: Ints, stacks: Stacks) -> Tree | None:
    """Build the tree, or return None if no node has a stack."""
    members, owners = _members(names, name_order[stacks.depths()[name_order] > 0].tolist())
    if not len(members):
        return None

    # A path is a stack, together with whether it places a gradient. Paths are numbered in order of insertion.
    keys = pa.array(stacks.of_node[owners] * 2 + (members != owners)).dictionary_encode()
    path_of_member, (stack, is_gradient) = ints(keys.indices), np.divmod(ints(keys.dictionary), 2)
    offsets = ints(stacks.distinct.offsets)
    starts, lengths = offsets[stack], np.diff(offsets)[stack]
    if lengths.max() > MAX_DEPTH:
        raise MalformedError(f"a stack trace is more than {MAX_DEPTH} frames deep, the limit")
    frame_names = _frame_names(stacks.frames).dictionary_encode()
    name_of_frame, frame_count, frames = ints(frame_names.indices), len(stacks.frames), ints(stacks.distinct.values)

    # Merge the paths one level at a time. Vertices are numbered by level, then by parent, then by first path.
    vertex_of_path = np.zeros(len(stack), np.int64)
    levels, count = [np.zeros((3, 1), np.int64)], 1
    for level in range(lengths.max()):
        paths = np.flatnonzero(lengths > level)
        parent = vertex_of_path[paths]
        name_id = name_of_frame[frames[starts[paths] + level] + is_gradient[paths] * frame_count]
        _, first, which = np.unique(parent * 2 * frame_count + name_id, return_index=True, return_inverse=True)
        order = np.lexsort((first, parent[first]))
        levels.append(np.stack([parent, paths, name_id])[:, first[order]])
        vertex_of_path[paths] = count + np.argsort(order)[which]
        count += len(first)
    parents, first_paths, name_ids = np.concatenate(levels, axis=1)
    widths = [level.shape[1] for level in levels]

    position = _pre_order_positions(parents, widths)
    order = np.argsort(position)
    depths = np.repeat(np.arange(len(widths)), widths)
    rows = tree_rows("code", rooted(frame_names.dictionary.take(name_ids[order[1:]])), depths[order])
    owner_of_path = owners[np.unique(path_of_member, return_index=True)[1]]
    frame_node_ids = pa.array(node_ids[owner_of_path[first_paths[order]]], mask=order == 0)
    of_node = np.full(len(names), -1)
    of_node[members] = position[vertex_of_path[path_of_member]]
    return Tree(rows.append_column("frame_node_id", frame_node_ids), of_node)


def _members(names: Sequence[str], traced: list[int]) -> tuple[Ints, Ints]:
    """The tree's nodes in order of insertion, and for each the node whose stack places it.

    As in tfprof, a gradient goes where its forward node is, and is dropped if that has no stack.
    """
    ordinary, gradients = {}, []
    for node in traced:
        if forward := _forward_name(names[node]):
            gradients.append((forward, node))
        else:
            ordinary[names[node]] = node
    pairs = [(node, node) for node in ordinary.values()]
    pairs += [(node, ordinary[forward]) for forward, node in sorted(gradients) if forward in ordinary]
    members, owners = np.array(pairs, np.int64).reshape(-1, 2).T
    return members, owners


def _forward_name(name: str) -> str:
    start, end = name.find("gradients/"), name.find("_grad/")
    if start < 0 or end < 0:
        return ""
    start += len("gradients/")
    return name[start:end] if end >= start else name[start:]


def _frame_names(frames: pa.StructArray) -> pa.Array:
    """`file:lineno:function` for every frame, followed by the same as a gradient's."""
    functions = frames.field("function").dictionary_encode()
    short = pa.array([_shortened(name) for name in functions.dictionary.to_pylist()]).take(functions.indices)
    file = pc.replace_substring_regex(frames.field("file"), "(?s)^.*/", "")
    plain = pc.binary_join_element_wise(file, frames.field("lineno").cast(pa.string()), short, ":")
    return pa.concat_arrays([plain, pc.binary_join_element_wise(plain, "(gradient)", " ")])


def _shortened(function: str) -> str:
    """tfprof cuts at 17 bytes even inside a character; we drop that character."""
    encoded = function.encode()
    return function if len(encoded) < 20 else encoded[:17].decode(errors="ignore") + "..."


def _pre_order_positions(parents: Ints, widths: list[int]) -> Ints:
    """Each vertex's place in pre-order, given vertices numbered level by level with siblings together."""
    levels = np.split(np.arange(len(parents)), np.cumsum(widths)[:-1])[1:]
    sizes, position = np.ones_like(parents), np.zeros_like(parents)
    for level in reversed(levels):
        np.add.at(sizes, parents[level], sizes[level])
    for level in levels:
        parent, before = parents[level], np.cumsum(sizes[level]) - sizes[level]
        position[level] = position[parent] + 1 + before - before[np.searchsorted(parent, parent)]
    return position
