"""How intervals nest, and what time each has without the ones inside it. No Python loop runs over the intervals."""

from bisect import bisect_left
from collections.abc import Callable, Iterator

import numpy as np
import pyarrow.compute as pc

from proflake._io.arrays import Ints, Mask, ints
from proflake._timeline.columns import Indices, Rows, blocks, gather, ids_where, take

_MAX_DOUBLINGS = 32


def enclosing(starts: Ints, durations: Ints, lane_ends: Ints | None = None, among: Mask | None = None) -> Rows:
    """For each interval, the index of the innermost one that contains it; -1 if none does.

    Of two intervals with the same start and end, the one that is listed first contains the other. With `lane_ends`,
    the intervals are listed lane after lane, each lane ends before one of those indices, and lanes do not mix. With
    `among`, the other intervals are ignored.
    """
    lane_ends = np.array([len(starts)]) if lane_ends is None else lane_ends
    order = _outermost_first(starts, durations, lane_ends)
    result = np.full(len(starts), -1, np.int32)
    still_open = np.zeros(0, np.int64)
    for block in blocks(len(starts)):
        new = order[block] if among is None else np.extract(among.take(order[block]), order[block])
        if not len(new):
            continue
        ids = np.concatenate([still_open, new])
        ends = starts[ids] + durations[ids]
        first_lane, last_lane = np.searchsorted(lane_ends, ids[[0, -1]], "right")
        lanes = np.zeros(len(ids), np.int8) if first_lane == last_lane else np.searchsorted(lane_ends, ids, "right")
        parent = np.arange(-1, len(ids) - 1)
        # An interval that ends after all earlier ones has no parent. Settling those first keeps the climb short.
        parent[1:][(ends[1:] > np.maximum.accumulate(ends)[:-1]) | (lanes[1:] != lanes[:-1])] = -1
        climbing = np.flatnonzero((parent[1:] >= 0) & (ends[:-1] < ends[1:])) + 1
        while len(climbing):
            parent[climbing] = above = parent.take(parent.take(climbing))
            climbing = climbing.compress((above >= 0) & (ends.take(above) < ends.take(climbing)))
        result[ids[len(still_open) :]] = np.append(ids, -1)[parent[len(still_open) :]]
        # An interval can be the parent of one in a later block only if none since has ended after it.
        still_open = ids[(ends == np.maximum.accumulate(ends[::-1])[::-1]) & (lanes == lanes[-1])]
    return result


def enclosing_by_lane(lanes: Indices, starts: Ints, durations: Ints) -> Rows:
    """For each interval, the innermost one that contains it on its own lane."""
    order = np.argsort(lanes, kind="stable")
    parent = np.empty(len(order), np.int32)
    parent[order] = take(order, enclosing(starts[order], durations[order], np.cumsum(np.bincount(lanes))))
    return parent


def _outermost_first(starts: Ints, durations: Ints, lane_ends: Ints) -> Rows:
    """Order each lane by start, and then from long to short. Most lanes are nearly so already, and sorting is slow."""
    order = np.arange(len(starts), dtype=np.int32)

    def within_lanes(ids: Ints) -> tuple[Ints, Ints]:
        """Of the given intervals, return those that are not the first of their lane, and the lane of each."""
        lanes = np.searchsorted(lane_ends, ids, "right")
        is_inside = ids != np.append(0, lane_ends)[lanes]
        return ids[is_inside], lanes[is_inside]

    _, unsorted = within_lanes(np.flatnonzero(starts[1:] < starts[:-1]) + 1)
    if len(unsorted):
        sizes = np.diff(lane_ends, prepend=0)
        ids = np.flatnonzero(np.repeat(np.bincount(unsorted, minlength=len(sizes)) > 0, sizes))
        order[ids] = ids[np.lexsort((starts[ids], np.searchsorted(lane_ends, ids, "right")))]
        starts = gather(starts, order)
    tied, _ = within_lanes(np.flatnonzero(starts[1:] == starts[:-1]) + 1)
    if len(tied):
        is_first = np.ones(len(starts), bool)
        is_first[tied] = False
        places = np.flatnonzero(~(is_first & np.append(is_first[1:], True)))
        order[places] = order[places[np.lexsort((-durations[order[places]], np.cumsum(is_first[places])))]]
    return order


def self_times(parents: Rows, lengths_of: Callable[[Ints], Ints]) -> Iterator[Ints]:
    """Yield each interval's length without those of its children, a block of intervals at a time."""
    children = ids_where(parents >= 0)
    children = children[np.argsort(gather(parents, children), kind="stable")]
    for block in blocks(len(parents)):
        own = lengths_of(np.arange(block.start, block.stop))
        first, last = (bisect_left(children, bound, key=parents.__getitem__) for bound in (block.start, block.stop))
        inside = children[first:last].astype(np.int64)
        np.subtract.at(own, parents[inside] - block.start, lengths_of(inside))
        yield own.clip(0)


def follow(pointers: Rows) -> Rows:
    """Where each chain of pointers ends, which is at an item that points to itself. A cycle ends anywhere on it.

    The result overwrites `pointers`.
    """
    unsettled = blocks(len(pointers))
    for _ in range(_MAX_DOUBLINGS):
        unsettled = [block for block in unsettled if _jump(pointers, block)]
        if not unsettled:
            break
    return pointers


def _jump(pointers: Rows, block: slice) -> bool:
    """Move each pointer of the block on to where its target points, and say whether any moved."""
    further = pointers.take(pointers[block])
    has_moved = not np.array_equal(further, pointers[block])
    pointers[block] = further
    return has_moved


def nearest(is_wanted: Mask, parents: Rows) -> Rows:
    """For each item, the first wanted one among itself and its ancestors; -1 if there is none."""
    if not is_wanted.any():
        return np.full(len(parents), -1, np.int32)
    ends = np.arange(len(parents), dtype=np.int32)
    np.copyto(ends, parents, where=~is_wanted & (parents >= 0))
    follow(ends)
    for block in blocks(len(ends)):
        ends[block] = np.where(is_wanted.take(ends[block]), ends[block], -1)
    return ends


def nearest_above(is_wanted: Mask, parents: Rows) -> Rows:
    """For each item, the first wanted one among its ancestors; -1 if there is none."""
    return take(nearest(is_wanted, parents), parents)


def outermost(is_wanted: Mask, parents: Rows) -> Rows:
    """For each item, the last wanted one among itself and its ancestors; -1 if there is none."""
    found, wanted = nearest(is_wanted, parents), np.flatnonzero(is_wanted)
    if not len(wanted):
        return found
    next_up = np.where(parents[wanted] < 0, -1, found[parents[wanted]])
    tops = wanted[follow(np.searchsorted(wanted, np.where(next_up < 0, wanted, next_up)).astype(np.int32))]
    found[wanted] = tops
    for block in blocks(len(found)):
        below = np.flatnonzero((found[block] >= 0) & ~is_wanted[block])
        found[block][below] = found.take(found[block][below])
    return found


def ancestors(ids: Indices, parents: Rows) -> Mask:
    """Whether each item is an ancestor of one of the given ones."""
    found = np.zeros(len(parents), bool)
    while len(ids):
        outer = ints(pc.unique(gather(parents, ids)))
        ids = outer[(outer >= 0) & ~found[outer]]
        found[ids] = True
    return found


def depths(parent: Rows) -> Rows:
    """How many ancestors each item has. Each round doubles the distance that has been climbed."""
    depth, above = (parent >= 0).astype(np.int32), parent.copy()
    while len(climbing := np.flatnonzero(above >= 0)):
        reached = above[climbing].astype(np.intp)
        depth[climbing] += depth[reached]
        above[climbing] = above[reached]
    return depth


def open_at(times: Ints, starts: Ints, ends: Ints) -> Rows:
    """For each time, the index of an interval that is open then; -1 if none is.

    The interval that began last is preferred. If that has ended, the one that ends last is taken.
    """
    order = np.argsort(starts, kind="stable")
    # Position 0 stands for the time before every interval.
    ends, index = np.r_[np.iinfo(np.int64).min, ends[order]], np.r_[-1, order].astype(np.int32)
    last_to_end = np.maximum.accumulate(np.arange(len(ends)) * (ends == np.maximum.accumulate(ends)))
    starts, found = starts[order], np.empty(len(times), np.int32)
    for block in blocks(len(times)):
        position = np.searchsorted(starts, times[block], "right")
        late = np.flatnonzero(times[block] > ends[position])
        position[late] = last_to_end[position[late]]
        position[late[times[block][late] > ends[position[late]]]] = 0
        found[block] = index[position]
    return found
