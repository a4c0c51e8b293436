"""Which instruction's events hold the work of each instruction.

A profiler times a fusion, but not the instructions inside it. It times the body of a loop, unless XLA compiled the
whole loop into one kernel, as it does with small loops on a CPU.
"""

import re

import numpy as np
from numpy.typing import NDArray

from proflake._importers.xla.programs import CALLERS, Programs
from proflake._io.arrays import Ints, Mask, positions

_TRIP_COUNT = re.compile(r'"known_trip_count":\s*\{\s*"n":\s*"?(\d{1,18})')


def find_timing(programs: Programs, has_events: Mask) -> tuple[Ints, NDArray[np.float64]]:
    """Return the instruction that was timed for each one, and how often it runs in one execution of that.

    The first may be the instruction itself, and is -1 if it is not known to have run. The second is NaN if the program
    does not say.
    """
    holds_events = np.zeros(len(programs), bool)
    for level in reversed(programs.levels[1:]):
        holds_events[programs.parent[level[(has_events | holds_events)[level]]]] = True
    # If a branch that was timed holds no events, it took a side that has nothing to run.
    hides_body = ~holds_events & ~(has_events & programs.has_opcode("conditional"))

    timed, repeats = np.where(has_events, np.arange(len(programs)), -1), np.ones(len(programs))
    turns = _turns(programs)
    for level in programs.levels[1:]:
        hidden = level[hides_body[programs.parent[level]]]
        timed[hidden] = timed[programs.parent[hidden]]
        repeats[hidden] = np.minimum(repeats[programs.parent[hidden]] * turns[programs.computation[hidden]], 2.0**62)

    # A computation counts for its first caller. XLA rarely leaves one with a second, whose work is then unknown.
    sharing = programs.calling[programs.caller[programs.called] != programs.calling]
    timed_inside = programs.calling[np.isin(programs.called, programs.computation[has_events])]
    repeats[np.setdiff1d(sharing[programs.has_opcode(CALLERS)[sharing]], timed_inside)] = np.nan
    return timed, repeats


def _turns(programs: Programs) -> NDArray[np.float64]:
    """How often each computation runs in one execution of its caller."""
    turns = np.ones(len(programs.caller))
    turns[programs.called[programs.has_opcode("conditional")[programs.calling]]] = np.nan
    calls = np.flatnonzero(programs.has_opcode("while")[programs.calling])
    stated = map(_TRIP_COUNT.search, programs.backend_configs(programs.calling[calls]))
    trips = np.array([float(match[1]) if match else np.nan for match in stated])
    # A loop names its body and then its condition, which runs once more.
    turns[programs.called[calls]] = trips + positions(programs.calling)[calls]
    return turns
