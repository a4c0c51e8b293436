"""What an event's time counts as in `step_breakdown`: the values of `events.activity`, and the rules that find them."""

from enum import IntEnum

import numpy as np

from proflake._io.arrays import Ints, Mask
from proflake._schema.op_table import COLLECTIVES
from proflake._timeline.columns import Indices, Rows, Sparse
from proflake._timeline.events import Timeline
from proflake._timeline.nesting import ancestors
from proflake._timeline.op_kinds import collective_in_words, look_up


class Activity(IntEnum):
    COMPUTE, COMMUNICATION, COPY, COMPILE, INPUT, BACKGROUND, NONE, CALL = range(8)


ACTIVITIES = [activity.name.lower() for activity in Activity]

INPUT_WORDS = (
    r"(^|[^A-Za-z])(?i:data)?(?i:inputs?|(load|fetch)(e?s|ed|ers?|ing)?)($|[^a-z])"
    r"|[a-z](Inputs?|(Load|Fetch)(e?s|ed|ers?|ing)?)($|[^a-z])"
)
"""Matches the name of a user's annotation that may wait for data: `load_batch`, `DataLoader` or `getInputs`.

A word must be whole, so that `offload` and `prefetch` do not match.
"""


def feeds(activity: Indices) -> Mask:
    """Whether each event gets data, be it while a step waits or in the background."""
    return np.asarray((activity == Activity.INPUT) | (activity == Activity.BACKGROUND))


def annotations_that_load(annotations: Ints, is_product: Mask, in_pipeline: Mask, parent: Rows) -> Ints:
    """Of the user's annotations that match INPUT_WORDS, return those that wait for data.

    One that leads to a matrix product is a part of the model, such as `input_projection`. A product inside the
    framework's own input pipeline does not count, since it only prepares data. `parent` is each event's cause.
    """
    parent = np.where(in_pipeline, -1, parent)
    return np.extract(~(is_product | ancestors(np.flatnonzero(is_product), parent))[annotations], annotations)


def collectives_by_name(events: Timeline, among: Mask, vocabulary: str) -> Sparse:
    """Return the chosen events that the table of ops knows as collectives, each with its index in COLLECTIVES."""
    kinds = look_up(events.names, vocabulary, "collective", COLLECTIVES)
    unknown = np.flatnonzero(kinds == COLLECTIVES.index("unknown"))
    kinds[unknown] = [collective_in_words(name) for name in events.names.take(unknown).to_pylist()]
    ids = events.named(kinds >= 0)
    return Sparse(ids, kinds[events.name[ids]]).where(among[ids])
