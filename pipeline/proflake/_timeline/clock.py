"""Times as `events` stores them: picoseconds from the run's origin, in 64 bits."""

import numpy as np

from proflake._errors import MalformedError
from proflake._io.arrays import Ints

PICOS_PER_MICRO = 10**6


def check_span(picos: int) -> None:
    """Refuse a run whose events are too far apart for 64 bits of picoseconds, with room left for rounding."""
    if picos >= 2**63 - 10 * PICOS_PER_MICRO:
        raise MalformedError("its events span more than 106 days, the limit for one run")


def check_durations(durations: Ints) -> None:
    if (shortest := durations.min(initial=0)) < 0:
        raise MalformedError(f"a duration is negative ({shortest}), so no total could be right")


class Clock:
    """Turns microseconds into picoseconds from the run's origin, which is the earliest start of the first batch."""

    def __init__(self) -> None:
        self.origin_nanos: int | None = None
        self._bounds: list[int] = []

    def picos(self, start_micros: Ints, duration_micros: Ints) -> dict[str, Ints]:
        """The columns `start_picos` and `duration_picos`."""
        if not len(start_micros):
            return {"start_picos": start_micros, "duration_picos": duration_micros}
        check_durations(duration_micros)
        first = int(start_micros.min())
        last = int(np.max(start_micros.astype(np.float64) + duration_micros))
        self._bounds = [min([first, *self._bounds]), max([last, *self._bounds])]
        check_span((self._bounds[1] - self._bounds[0]) * PICOS_PER_MICRO)
        if self.origin_nanos is None:
            self.origin_nanos = first * 1000
            if abs(self.origin_nanos) >= 2**63:
                raise MalformedError(f"an event starts at {first} microseconds, past the year 2262")
        return {
            "start_picos": (start_micros - self.origin_nanos // 1000) * PICOS_PER_MICRO,
            "duration_picos": duration_micros * PICOS_PER_MICRO,
        }
