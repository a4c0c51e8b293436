"""Makes ops of the events that stand for one without being named like one: eager calls, and the stages of Grain."""

import numpy as np

from proflake._importers.nodes.from_events import OpTable
from proflake._importers.xspace.causes import Causes
from proflake._importers.xspace.events import Events
from proflake._importers.xspace.ops import LineRole
from proflake._io.arrays import Ints
from proflake._timeline.columns import groups
from proflake._timeline.events import OP, OTHER
from proflake._timeline.nesting import nearest

_DEEPEST_PIPELINE = 64


def add_eager_ops(events: Events, causes: Causes, ops: OpTable) -> Ints:
    """Make an op of each `EagerLocalExecute: MatMul` whose kernel was not recorded as one. Return their ids."""
    eager = events.named(r"^EagerLocalExecute: ([A-Z]|_[A-Z])\w*$")
    if not len(eager):
        return eager
    holder = nearest(events.mask(eager), causes.parent)
    # The ops of a dataset's functions run during a fetch, and those of a `py_function` inside an op of their own.
    is_op = (events.category == OP) & (nearest(events.is_named("^Iterator::"), causes.parent) < 0)
    eager = np.setdiff1d(eager[events.category[eager] == OTHER], holder[is_op])
    kind, first = groups(events.name[eager].astype(np.int64))
    types = [name.rpartition(" ")[2] for name in events.names_of(eager[first])]
    events.node[eager] = np.array([ops.node_id(op, op) for op in types], np.int32)[kind]
    events.category[eager] = OP
    return eager


def add_grain_stages(events: Events, causes: Causes, ops: OpTable) -> None:
    """Make ops of the stages of a Grain pipeline, named by their path from its output as tf.data's iterators are."""
    named = events.texts["_ipl_stage_name"].codes
    named = named.where(events.on(LineRole.THREAD)[named.events] & (events.category[named.events] == OTHER))
    ids = named.events
    if not len(ids):
        return
    stage, first = groups(events.stats["_ipl_stage_id"].at(ids, 0), named.values, events.name[ids].astype(np.int64))
    outer = causes.parent[ids]
    outer = np.where(outer < 0, -1, nearest(events.mask(ids), causes.parent)[outer])
    consumer = np.full(len(first), -1)
    consumer[stage[outer >= 0]] = stage[np.searchsorted(ids, outer[outer >= 0])]
    # The names are those of methods, such as `_MapDatasetIterator.__next__`. `Prefetch._getitem` is a pool's task.
    classes = [name.partition(".")[0].strip("_").replace(":", "") for name in events.names_of(ids[first])]
    kinds = ["Worker" if name == "Prefetch" else name for name in classes]
    consumers = _with_prefetchers(kinds, consumer.tolist(), events.start[ids[first]].tolist())
    paths = ["::".join(["Grain", *(kinds[link] for link in _chain(consumers, at)[::-1])]) for at in range(len(kinds))]
    events.node[ids] = np.array([ops.node_id(path, "Dataset") for path in paths], np.int32)[stage]
    events.category[ids] = OP


def _with_prefetchers(kinds: list[str], consumers: list[int], starts: list[int]) -> list[int]:
    """Give a consumer to the stages that run on a prefetcher's threads, where nothing ties them to it.

    Each thread shows a piece of the pipeline. A piece that ends in a prefetching stage waits for the next piece.
    """
    ends = set(range(len(kinds))) - set(consumers)
    waiting = {_chain(consumers, end)[-1]: end for end in sorted(ends) if "Prefetch" in kinds[end]}
    pieces = [stage for stage, consumer in enumerate(consumers) if consumer < 0]
    # A thread's prefetcher is nearer to the output than a pool's, which reads by index.
    depth = {top: 0 if "Thread" in kinds[end] else 1 for top, end in waiting.items()}
    pieces.sort(key=lambda top: (depth.get(top, 2), starts[top]))
    joined, prefetcher = list(consumers), -1
    for top in pieces:
        joined[top], prefetcher = prefetcher, waiting.get(top, prefetcher)
    return joined


def _chain(consumers: list[int], stage: int) -> list[int]:
    """Return a stage and those that consume from it, up to the pipeline's output."""
    chain = [stage]
    while consumers[chain[-1]] >= 0 and len(chain) < _DEEPEST_PIPELINE:
        chain.append(consumers[chain[-1]])
    return chain
