"""Works out what the events of an XSpace mean together: their causes, their steps and what their time counts as."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from proflake._importers.nodes.from_events import OpTable
from proflake._importers.xspace.activities import find_activities, find_loading_annotations, find_wrappers
from proflake._importers.xspace.causes import Causes
from proflake._importers.xspace.compile_phases import Phase, find_compiling
from proflake._importers.xspace.eager_and_grain_ops import add_eager_ops, add_grain_stages
from proflake._importers.xspace.events import Events
from proflake._importers.xspace.steps import find_steps
from proflake._io.arrays import Ints, Mask
from proflake._timeline.activities import BACKGROUND, INPUT
from proflake._timeline.columns import Rows
from proflake._timeline.events import COPY, KERNEL, STEP
from proflake._timeline.nesting import nearest
from proflake._timeline.op_kinds import is_listed
from proflake._timeline.steps import Steps, unplaced_warnings


class Analysis(NamedTuple):
    steps: Steps
    activity: NDArray[np.int8]
    """Each event's index in `ACTIVITIES`."""
    cause: Rows
    """Each event's `cause_id`, or -1."""
    is_early: Mask
    """Whether each event was dispatched before the capture began."""
    wrappers: Ints
    """The ops that wrap a compiled function, and so have no self time."""
    compiling: list[Phase]
    eager_ops: Ints

    def compile_phases(self) -> pa.Table:
        """Return the rows of the table `compile_phases`."""
        phases, steps = self.compiling, self.steps
        step = steps.of_event[np.array([phase.event for phase in phases], np.int64)]
        columns = {
            "event_id": pa.array([phase.event for phase in phases], pa.int64()),
            "step": pa.array(steps.numbers[step], mask=step < 0),
            "program": pa.array([phase.program for phase in phases], pa.string()),
            "phase": pa.array([phase.name for phase in phases], pa.string()),
            "start_picos": pa.array([phase.start for phase in phases], pa.int64()),
            "duration_picos": pa.array([phase.end - phase.start for phase in phases], pa.int64()),
        }
        return pa.table(columns)

    def phases_of_nodes(self, events: Events, nodes: int) -> pa.Array:
        """Return `nodes.phase`, for the nodes whose names would mislead: a dataset's ops, and eager ops."""
        is_input = (self.activity == INPUT) | (self.activity == BACKGROUND)
        is_run = (events.node >= 0) & (events.category <= KERNEL)
        only_feeds = np.zeros(nodes, bool)
        only_feeds[events.node[is_run & is_input]] = True
        only_feeds[events.node[is_run & ~is_input]] = False
        phases = np.where(only_feeds, np.array("input", object), np.array(None))
        # An eager op is named by its type alone, so a gradient's MatMul cannot be told from a forward one.
        phases[events.node[self.eager_ops[~is_input[self.eager_ops]]]] = "unknown"
        return pa.array(phases, pa.string())

    def warnings(self, events: Events) -> list[str]:
        is_work = (events.category <= KERNEL) & (self.activity != BACKGROUND) & (self.activity != INPUT)
        # A few eager ops surround most loops, to make their datasets and to read their metrics.
        is_work[self.eager_ops] &= 2 * (self.steps.of_event[self.eager_ops] >= 0).sum() > max(is_work.sum(), 100)
        is_placed = self.steps.of_event[is_work] >= 0
        return unplaced_warnings(is_placed, self.is_early[is_work], events.duration[is_work])


def analyse(events: Events, ops: OpTable, collectives: Ints) -> Analysis:
    """Analyse the events. This first corrects their `category` and `node`, and adds to `ops`."""
    causes = Causes(events)
    copies = events.named(is_listed(events.names, "kernel", "role", "copies"))
    events.category[copies[events.category[copies] == KERNEL]] = COPY
    eager_ops = add_eager_ops(events, causes, ops)
    add_grain_stages(events, causes, ops)
    compiling = find_compiling(events, causes)
    events.spill.settle()
    steps, data = find_steps(events, causes, compiling, find_loading_annotations(events, causes, compiling, ops))
    events.spill.settle()
    events.category[steps.markers] = STEP
    return Analysis(
        steps._replace(of_event=events.spill.keep(steps.of_event)),
        find_activities(events, causes, compiling, data, collectives),
        events.spill.keep(causes.launched_by()),
        nearest(events.mask(causes.early), causes.around) >= 0,
        find_wrappers(events, causes, compiling),
        compiling.phases,
        eager_ops,
    )
