"""How often each op runs, and on which shapes."""

from collections import Counter
from typing import NamedTuple

from proflake._importers.inference.blocks import Op
from proflake._importers.inference.tensor import Gap, Shape, Weight


class Call(NamedTuple):
    op: Op
    input_shapes: tuple[Shape, ...]
    output_shape: Shape
    weights: tuple[tuple[int, Weight], ...]
    """The inputs that are variables or constants, each with its place."""
    gap: Gap | None
    owner: str | None = None
    """The node of the main graph that is this op, or that calls its function."""
    uncounted: str | None = None
    """`loop` or `branch` if that makes it unknown how often the op runs."""


Tally = Counter[Call]


def repeated(tally: Tally, times: int) -> Tally:
    return Tally({call: count * times for call, count in tally.items()})


def rewritten(tally: Tally, **fields: object) -> Tally:
    result = Tally()
    for call, count in tally.items():
        result[call._replace(**fields)] += count  # type: ignore[arg-type]
    return result


def uncounted(tally: Tally, why: str, gap: Gap) -> Tally:
    return rewritten(tally, uncounted=why, gap=gap)


def gaps_in(tally: Tally) -> int:
    return len({call.op for call in tally if call.gap})
