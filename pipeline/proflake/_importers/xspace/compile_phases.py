"""Finds when JAX and TensorFlow traced, lowered and compiled a function.

Neither records all three phases. JAX has events for lowering and compiling, so the time before them in the same call
is tracing. TensorFlow says which calls traced, and XLA's passes show when it compiled.
"""

from typing import NamedTuple

import numpy as np

from proflake._importers.xspace.causes import JAX_CALL, Causes, program_name
from proflake._importers.xspace.events import Events
from proflake._importers.xspace.ops import LineRole
from proflake._io.arrays import Ints
from proflake._timeline.events import OP
from proflake._timeline.nesting import enclosing, nearest, outermost

_PHASE_EVENTS = {
    "tracing": r"^(trace_to_jaxpr\w*|tf\.function-graph_building)$",
    "lowering": r"^lower_\w+_(computation|callable)$",
    "compiling": r"^backend_compile\w*$|(Compiler|Client)::(Compile|RunBackend|RunHloPasses)|^HLO (passes|Transforms)"
    r"|^XlaCompile(Backend)?$",
}


class Phase(NamedTuple):
    start: int
    end: int
    name: str
    event: int
    """The call that it happened in, or else the event that shows it."""
    program: str | None = None


class Compiling(NamedTuple):
    phases: list[Phase]
    events: Ints
    """The events that are compiling from start to end, without those nested in them."""


def find_compiling(events: Events, causes: Causes) -> Compiling:
    is_thread = events.on(LineRole.THREAD)
    shown = {name: ids[is_thread[ids]] for name, text in _PHASE_EVENTS.items() for ids in [events.named(text)]}
    signs = [sign for name, ids in shown.items() for sign in _phases(name, ids, events.start[ids], events.end(ids))]
    signs += _traced_calls(events, causes)
    if not signs:
        return Compiling([], np.zeros(0, np.int64))

    is_call = events.mask(np.r_[events.named(JAX_CALL), events.texts["tf_function_call"].codes.events])
    call_of, op_of = outermost(is_call, causes.parent), nearest(events.category == OP, causes.parent)
    # The compiler's own threads and passes lie within the time of the event that waits for them.
    starts, ends = np.array([sign[:2] for sign in signs], np.int64).T
    outer = sorted(signs[row] for row in np.flatnonzero(enclosing(starts, ends - starts) < 0).tolist())

    phases: list[Phase] = []
    latest: dict[int, Phase] = {}
    for sign in outer:
        call, op = int(call_of[sign.event]), int(op_of[sign.event])
        holder = call if call >= 0 else op if op >= 0 else sign.event
        before = latest.get(holder)
        # A compilation inside an op began no earlier than that op. Other ops of the call may have run before it.
        began = int(events.start[op if op >= 0 and sign.name == "compiling" else holder])
        began = min(max(began, before.end) if before else began, sign.start)
        is_more_passes = before is not None and before.name == "compiling" and before.end == began
        gap = "tracing" if sign.name != "compiling" else "compiling" if is_more_passes else "lowering"
        program = _program(events, holder, sign)
        latest[holder] = sign._replace(event=holder, program=program)
        phases += [Phase(began, sign.start, gap, holder, program), latest[holder]]
    own = np.array([sign.event for sign in outer], np.int64)
    return Compiling([phase for phase in phases if phase.end > phase.start], own[~is_call[own]])


def _phases(name: str, ids: Ints, starts: Ints, ends: Ints) -> list[Phase]:
    rows = zip(ids.tolist(), starts.tolist(), ends.tolist(), strict=True)
    return [Phase(start, end, name, event) for event, start, end in rows]


def _traced_calls(events: Events, causes: Causes) -> list[Phase]:
    """A tf.function that traces does so until it executes its graph, which it optimises before the first op runs."""
    calls = events.texts["tf_function_call"].matching("^traced")
    if not len(calls):
        return []
    call_of = nearest(events.mask(calls), causes.around)

    def last_start(pattern: str, default: Ints) -> Ints:
        ids = events.named(pattern)
        ids = ids[call_of[ids] >= 0]
        found = np.full(len(calls), np.iinfo(np.int64).min)
        np.maximum.at(found, np.searchsorted(calls, call_of[ids]), events.start[ids])
        return np.where(found < events.start[calls], default, found)

    traced = last_start(r"^EagerLocalExecute: __", events.end(calls))
    lowered = last_start(r"^EagerKernelExecute$", traced).clip(traced)
    return _phases("tracing", calls, events.start[calls], traced) + _phases("lowering", calls, traced, lowered)


def _program(events: Events, holder: int, sign: Phase) -> str | None:
    """Name the function that was compiled. Outside a call, as with `lower().compile()`, only XLA's passes name it."""
    if holder == sign.event and not events.texts["tf_function_call"].at(np.array([holder]))[0]:
        modules = events.texts["module"]
        times = events.start[modules.codes.events]
        during = np.flatnonzero((times >= sign.start) & (times <= sign.end))
        return modules.values[modules.codes.values[during[times[during].argmin()]]] if len(during) else None
    (name,) = events.names_of(np.array([holder]))
    if name.startswith(("PjitFunction(", "PmapFunction(")):
        return program_name(name.partition("(")[2][:-1])
    return name.partition(":")[0] if events.category[holder] == OP else name
