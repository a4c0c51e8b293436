"""Finds what caused each event of an XSpace: the event around it on its line, or a launch on another."""

import re
from functools import reduce
from itertools import pairwise

import numpy as np

from proflake._importers.xspace.events import Events
from proflake._importers.xspace.ops import LineRole
from proflake._io.arrays import Ints
from proflake._timeline.columns import Numbering, Rows, Sparse, blocks, find, gather, groups
from proflake._timeline.events import OP
from proflake._timeline.nesting import follow, nearest, open_at

JAX_CALL = r"^(Pjit|Pmap)Function\("
TF_PROGRAM_RUN = r"^CpuExecutable::Execute"
"""TensorFlow waits in this event while the ops of a compiled program run on a CPU."""

_COMPLETION = r"^ThunkExecutor::Execute \(wait for completion\)"
"""This event ends when a program's results are ready, which on a busy machine is well after its last op."""
_TPU_RUN_ID_BITS = 28
"""A TPU records only the low bits of the `run_id` that the host gave its program."""
_NO_IDS = np.zeros(0, np.int64)

Pairs = tuple[Ints, Ints]
"""Some events, and the cause of each."""


class Causes:
    """Each array has one item per event, which is another event's id, or -1 for none."""

    def __init__(self, events: Events) -> None:
        self.around = _nesting(events)
        """The innermost event that contains it."""
        self.cause = np.full(len(events), -1, np.int32)
        """The event that launched or dispatched it, if the capture says so for this very event."""
        stats, launches = events.stats, events.stats["correlation_id"]
        is_launch = events.on(LineRole.THREAD)[launches.events]
        # Where several ties lead from one event, the last of these wins.
        for effects, causes in (
            _tpu_programs(events),
            matched(_contexts(stats["_c"], stats["_ct"]), _contexts(stats["_p"], stats["_pt"])),
            matched(launches.where(~is_launch), launches.where(is_launch)),
        ):
            self.cause[effects] = np.where(causes == effects, -1, causes)
        self.early = np.r_[self._tie_cpu_programs(events), self._early_tpu_programs(events)]
        """The ids of the ops and programs that were dispatched before the capture began."""

    @property
    def parent(self) -> Rows:
        """Its cause, or else the event around it."""
        return np.where(self.cause < 0, self.around, self.cause)

    def launched_by(self) -> Rows:
        """Its cause, or else that of the nearest event around it that has one. This is `events.cause_id`."""
        found = nearest(self.cause >= 0, self.around)
        for block in blocks(len(found)):
            found[block] = np.where(found[block] < 0, -1, self.cause.take(found[block]))
        return found

    def origins(self, stops: Ints, *more: Pairs) -> Rows:
        """Follow each event's causes back, and return the event where the chain ends, which may be the event itself.

        Every chain ends at one of `stops` if it meets one. `more` adds causes, which win over the recorded ones.
        """
        cause = self.cause.copy()
        for effects, causes in (*more, (stops, stops)):
            cause[effects] = causes
        found = nearest(cause >= 0, self.around)
        for block in blocks(len(found)):
            found[block] = np.where(found[block] < 0, np.arange(block.start, block.stop), cause.take(found[block]))
        return follow(found)

    def _tie_cpu_programs(self, events: Events) -> Ints:
        """Tie the ops of XLA's programs on a CPU to their dispatch. Return the ops whose dispatch was not recorded."""
        runs = events.stats["run_id"]
        runs = Sparse(runs.events, runs.values % 2**32).where(events.on(LineRole.THREAD)[runs.events])
        is_program = (events.category == OP) | events.mask(events.named(_COMPLETION))
        is_program[events.stats["correlation_id"].events] = False
        ops = runs.where(is_program[runs.events])
        if not len(ops.events):
            return _NO_IDS

        # TensorFlow gives every run the same id, but waits for each.
        waits = events.named(TF_PROGRAM_RUN)
        wait = open_at(events.start[ops.events], events.start[waits], events.end(waits))
        self.cause[ops.events[wait >= 0]] = waits[wait[wait >= 0]]
        # JAX states the id when it dispatches to several devices.
        numbered = runs.where(np.isin(runs.events, events.named(r"Executable::Execute")))
        effects, causes = matched(ops.where(wait < 0), numbered)
        self.cause[effects] = causes

        ops = ops.where(self.cause[ops.events] < 0)
        dispatches = events.named(r"Executable::ExecuteHelper")
        if not len(ops.events) or not len(dispatches) + len(numbered.events):
            return _NO_IDS
        parent = self.parent
        dispatches = dispatches[nearest(events.mask(numbered.events), parent)[dispatches] < 0]
        calls = nearest(events.mask(events.named(JAX_CALL)), parent)[dispatches]
        self.cause[ops.events] = _dispatches_in_order(events, ops, dispatches, calls)
        return ops.events[self.cause[ops.events] < 0]

    def _early_tpu_programs(self, events: Events) -> Ints:
        """A TPU runs programs in order, so those before its first tied one were enqueued before the capture began."""
        early = [_NO_IDS]
        for line in events.lanes:
            if line.name == "XLA Modules" and (is_tied := self.cause[line.events] >= 0).any():
                starts = events.start[line.events]
                early.append(np.flatnonzero(starts < starts[is_tied].min()) + line.events.start)
        return np.concatenate(early)


def matched(effects: Sparse, causes: Sparse) -> Pairs:
    """Join effects to causes on their values. Return the effects that matched, and the first matching cause of each."""
    found = find(effects.values, causes.values)
    return effects.events[found >= 0], causes.events[found[found >= 0]]


def _nesting(events: Events) -> Rows:
    """Return the event around each event. An accelerator's ops lie in its programs and steps, on other lines."""
    lines = events.lanes
    joins_next = [one.plane is other.plane and one.is_accelerator for one, other in pairwise(lines)]
    lane_ends = events.lane.ends[~np.array([*joins_next, False])[: len(lines)]]
    # Kernels that overlap merely run side by side, and events that sum up others have no place in time.
    cannot_hold = events.on(LineRole.STREAM, LineRole.ASYNC_OPS) | events.mask(events.stats["num_occurrences"].events)
    around = events.nesting(lane_ends, as_instants=cannot_hold)
    if cannot_hold.any():
        around[gather(cannot_hold, around)] = -1
    return around


def _contexts(ids: Sparse, types: Sparse) -> Sparse:
    """Return the producers or the consumers, each with one number for the type and id of its context."""
    return Sparse(ids.events, _hashed(types.at(ids.events, 0), ids.values))


def _hashed(*columns: Ints) -> Ints:
    """Combine integer columns into one. The products are meant to wrap around."""
    return reduce(lambda result, column: result * 0x1F3D5B79A2C4E687 + column, columns)


def _tpu_programs(events: Events) -> Pairs:
    """Tie each program on a TPU to the host's event that enqueued it, by device, queue, run and type of core."""
    stats, queued = events.stats, events.stats["queue_id"].events
    ordinals = [re.fullmatch(r"/device:TPU:(\d{1,9})", line.plane.name) for line in events.lanes]
    of_line = np.array([int(found[1]) if found else -1 for found in ordinals], np.int64)[events.lane[queued]]
    device = np.where(of_line < 0, stats["device_ordinal"].at(queued, -1), of_line)
    run = stats["run_id"].at(queued, -1) % 2**_TPU_RUN_ID_BITS
    keys = Sparse(queued, _hashed(device, stats["queue_id"].values, run, stats["core_type"].at(queued, 0)))
    return matched(keys.where(of_line >= 0), keys.where(np.isin(queued, events.named(r"^DoEnqueue\w*Program$"))))


def _dispatches_in_order(events: Events, ops: Sparse, dispatches: Ints, calls: Rows) -> Ints:
    """Return the dispatch of each op, or -1, where JAX records no tie. `calls` has the function of each dispatch.

    A function's programs run in the order in which they were dispatched. If there are more runs than dispatches, or
    some began too early for that pairing, the first runs were dispatched before the capture began.
    """
    by_time = np.argsort(events.start[ops.events], kind="stable")
    run_of_op, first = groups(ops.values[by_time], events.stats["device_ordinal"].at(ops.events[by_time], 0))
    first_ops = ops.events[by_time[first]]

    run_names = [program_name(text.removeprefix("jit_")) for text in events.texts["hlo_module"].at(first_ops)]
    call_names = [program_name(name.partition("(")[2][:-1]) for name in events.names_of(calls)]
    # Runs and dispatches whose names have no counterpart share the number 0.
    programs = Numbering(["", *sorted(set(run_names) & set(call_names) - {""})])
    program_of_run, program_of_dispatch = (
        np.array([programs.numbers.get(name, 0) for name in names], np.int64) for names in (run_names, call_names)
    )

    dispatch_of_run = np.full(len(first), -1)
    for runs, rows in zip(
        _by_program(program_of_run, events.start[first_ops], len(programs.values)),
        _by_program(program_of_dispatch, events.start[dispatches], len(programs.values)),
        strict=True,
    ):
        first_possible = np.searchsorted(events.start[first_ops[runs]], events.start[dispatches[rows]])
        too_early = (first_possible - np.arange(len(rows)))[first_possible < len(runs)]
        paired = runs[max(len(runs) - len(rows), too_early.max(initial=0)) :]
        paired = paired[: (first_possible < len(runs)).sum()]
        dispatch_of_run[paired] = dispatches[rows[: len(paired)]]
    result = np.empty(len(by_time), np.int64)
    result[by_time] = dispatch_of_run[run_of_op]
    return result


def _by_program(programs: Ints, starts: Ints, count: int) -> list[Ints]:
    """Return the rows of each of `count` programs, in order of time."""
    order = np.lexsort((starts, programs))
    return np.split(order, np.searchsorted(programs[order], np.arange(1, count)))


def program_name(function: str) -> str:
    """Return the name that JAX gives to a function's program: `jit__lambda` for `<lambda>`."""
    return "jit_" + re.sub(r"[^\w.-]", "_", function).rstrip("_") if function else ""
