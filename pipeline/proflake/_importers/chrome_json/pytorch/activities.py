"""What the time of each interval of a PyTorch capture counts as."""

import numpy as np
from numpy.typing import NDArray

from proflake._importers.chrome_json.pytorch.calls import product_kernels
from proflake._importers.chrome_json.pytorch.capture import COMPILING, PYTORCHS_OWN, Capture, Role
from proflake._importers.chrome_json.pytorch.context import INPUT
from proflake._importers.chrome_json.pytorch.nesting import Nesting, innermost_at
from proflake._io.arrays import Ints, Mask
from proflake._timeline.activities import (
    ACTIVITIES,
    BACKGROUND,
    CALL,
    COMMUNICATION,
    COMPILE,
    COMPUTE,
    COPYING,
    INPUT_WORDS,
    NONE,
    annotations_that_load,
)
from proflake._timeline.nesting import ancestors, nearest
from proflake._timeline.op_kinds import look_up


def activities_of(capture: Capture, nesting: Nesting, is_product: Mask, collectives: Ints) -> NDArray[np.int8]:
    """An annotation is no work. One around loading data or compiling also says what the ops inside it are for."""
    is_annotation = nesting.is_op & capture.has_role(Role.ANNOTATION)
    listed = look_up(capture.names, "aten", "activity", ACTIVITIES)
    is_fetch = is_annotation & capture.is_named(listed == INPUT)
    is_input = nearest(is_fetch | capture.mask(_loaders(capture, nesting, is_product, is_fetch)), nesting.parent) >= 0
    # A thread that only loads data prefetches it. The steps wait for that thread, if at all, somewhere else.
    steers = capture.has_role(Role.MARKER) | nesting.is_op & ~is_input
    is_prefetch = is_input & steers.any() & ~np.isin(capture.thread, np.unique(capture.thread[steers]))
    waits = capture.named(listed == NONE)
    works = nesting.is_op & ~is_annotation & (nearest(capture.mask(waits), nesting.parent) < 0)
    cases = {
        COMMUNICATION: capture.mask(collectives),
        COPYING: capture.has_role(Role.COPY),
        COMPILE: nesting.is_op & (nearest(is_annotation & capture.is_named(COMPILING), nesting.parent) >= 0),
        BACKGROUND: nesting.is_op & is_prefetch,
        INPUT: nesting.is_op & is_input,
        # An op such as a compiled region would hide the waits that it contains.
        CALL: works & ancestors(waits, nesting.parent),
        COMPUTE: works | capture.has_role(Role.KERNEL),
    }
    return np.select(list(cases.values()), list(map(np.int8, cases)), np.int8(NONE))


def _loaders(capture: Capture, nesting: Nesting, is_product: Mask, is_fetch: Mask) -> Ints:
    """Return the user's annotations that wait for data. FSDP's own hold the names of layers, such as `input_norm`."""
    is_annotation = nesting.is_op & capture.has_role(Role.ANNOTATION)
    ids = np.flatnonzero(is_annotation & capture.is_named(INPUT_WORDS) & ~capture.is_named(PYTORCHS_OWN))
    if not len(ids):
        return ids
    parent = np.where(nesting.owner >= 0, nesting.owner, nesting.parent)
    # Autograd may have a thread of its own. It then works for what runs meanwhile on the thread of the forward op.
    nodes = np.flatnonzero((nesting.forward >= 0) & (parent < 0))
    parent[nodes] = innermost_at(capture, is_annotation, capture.thread[nesting.forward[nodes]], capture.start[nodes])
    return annotations_that_load(ids, is_product | product_kernels(capture), is_fetch, parent)
