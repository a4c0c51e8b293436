"""What a dry run keeps of one pass through a block: the tally of the ops that ran, and the flow of tensors."""

from collections import Counter
from dataclasses import dataclass, field
from functools import reduce
from typing import NamedTuple

from proflake._importers.inference.blocks import Block, Op
from proflake._importers.inference.library import CONTROL, MAX_CALL_DEPTH, Port
from proflake._importers.inference.tensor import UNKNOWN, Gap, Shape, Tensor, Weight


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


@dataclass
class Flow:
    block: Block
    outputs: dict[str, list[Tensor | None] | None]
    """Each op's outputs. None stands for the side of a Switch that is not taken, and for each op on that side."""
    is_main: bool = False
    branches: dict[str, frozenset[Port]] = field(default_factory=dict)
    """For each op that runs only if the data says so: the conditions that it is under, each with the side."""
    undecided: dict[str, str] = field(default_factory=dict)
    """The condition of each Switch that the data decides."""

    def tensor(self, port: Port) -> Tensor | None:
        name, slot = port
        outputs = self.outputs.get(name, ())
        return None if outputs is None else outputs[slot] if 0 <= slot < len(outputs) else UNKNOWN

    def owner(self, op: Op) -> str | None:
        """Return the op's node in the main graph. An op of a function gets its owner later, from the call."""
        return op.name if self.is_main else None

    def conditions(self, port: Port) -> frozenset[Port]:
        name, slot = port
        outer = self.branches.get(name, frozenset())
        is_branching = name in self.undecided and slot >= 0 and len(outer) < MAX_CALL_DEPTH
        return outer | {(self.undecided[name], slot)} if is_branching else outer

    def record(self, op: Op, inputs: list[Tensor], outputs: list[Tensor]) -> frozenset[Port]:
        """Keep an op's outputs, and return the conditions under which it runs that only the data decides."""
        self.outputs[op.name] = [*outputs]
        if op.type in ("Switch", "RefSwitch", "_SwitchN") and len(inputs) > 1:
            self.undecided.pop(op.name, None)
            if (side := chosen_side(inputs[1], len(outputs), op.type != "_SwitchN")) is None:
                self.undecided[op.name] = op.inputs[1][0]
            else:
                self.outputs[op.name] = [tensor if slot == side else None for slot, tensor in enumerate(outputs)]
        # An op is under the conditions of all its inputs. A Merge is only under those that its inputs share.
        conditions: frozenset[Port] = frozenset()
        if self.undecided:
            ports = [port for port in op.inputs if self.tensor(port) is not None]
            ports += [(name, CONTROL) for name in op.controls if not op.is_merge]
            combine = frozenset.intersection if op.is_merge else frozenset.union
            conditions = reduce(combine, [self.conditions(port) for port in ports] or [conditions])
        self.branches[op.name] = conditions
        return conditions


def chosen_side(condition: Tensor, count: int, is_truth: bool) -> int | None:
    """Return the branch that a known condition chooses. An index that is out of range chooses the last."""
    if not isinstance(value := condition.scalar, int):
        return None
    return int(bool(value)) if is_truth else value if 0 <= value < count else count - 1
