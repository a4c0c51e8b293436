"""The ops of a graph or function that some outputs need, in an order in which they can run."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from proflake._importers.inference.library import (
    CONTROL,
    MAX_CALL_DEPTH,
    Library,
    Port,
    by_name,
    data_inputs,
    returned_tensors,
)
from proflake._importers.tensorflow.attrs import attr


@dataclass(eq=False, slots=True)
class Op:
    node: Any
    name: str
    type: str
    label: str
    """The name as users see it: `function/node` inside a function."""
    inputs: list[Port]
    controls: list[str]
    functions: dict[str, Any]

    @property
    def is_merge(self) -> bool:
        return self.type in ("Merge", "RefMerge")

    @property
    def producers(self) -> list[str]:
        return [name for name, _ in self.inputs] + self.controls


@dataclass(eq=False)
class LoopFrame:
    """A loop of TensorFlow 1. Its variables come in by Enter, go round by Merge and Switch, and leave by Exit."""

    parent: "LoopFrame | None" = None
    name: str = ""
    members: list["Op | LoopFrame"] = field(default_factory=list)
    """In order. The outermost frame is the graph itself."""


@dataclass
class Block:
    members: list[Op | LoopFrame]
    slots: dict[str, set[int]]
    """The outputs that are needed of each op, and of each of a function's arguments."""
    results: list[Port]


class Blocks:
    """Makes the blocks of one GraphDef, each once."""

    def __init__(self, library: Library) -> None:
        self._library = library
        self._blocks: dict[tuple[str, frozenset[int]], Block] = {}
        self._depth = 0

    def of_graph(self, nodes: Mapping[str, Any], outputs: Iterable[str], fed: Collection[str]) -> Block:
        """`outputs` are spelt as inputs are, as `y:0` or `^train`. The nodes in `fed` act as placeholders."""
        ports = [self._library.port(tensor, nodes) for tensor in outputs]
        return self._block(nodes, "", ports, ports, fed)

    def of_function(self, function: Any, slots: Iterable[int]) -> Block:
        """The block gives the results in `slots`, and runs the ops that have side effects, as TensorFlow does."""
        name, wanted = function.signature.name, frozenset(slots)
        if (name, wanted) not in self._blocks:
            nodes = by_name(function.node_def)
            results = [self._library.port(tensor, nodes) for tensor in returned_tensors(function)]
            needed = [port for slot, port in enumerate(results) if slot in wanted]
            needed += [(node, CONTROL) for node in function.control_ret.values()]
            # A function that returns nothing and lists no side effects is run for all its ops.
            needed = needed if results or needed else [(node, CONTROL) for node in nodes]
            self._depth += 1
            self._blocks[name, wanted] = self._block(nodes, f"{name}/", needed, results)
            self._depth -= 1
        return self._blocks[name, wanted]

    def _block(
        self, nodes: Mapping[str, Any], prefix: str, needed: list[Port], results: list[Port], fed: Collection[str] = ()
    ) -> Block:
        ops: dict[str, Op] = {}
        waiting = [name for name, _ in needed]
        while waiting:
            if (name := waiting.pop()) in nodes and name not in ops:
                node = nodes[name]
                if name in fed:
                    ops[name] = Op(node, name, "Placeholder", name, [], [], {})
                    continue
                inputs = [self._library.port(tensor, nodes) for tensor in data_inputs(node)]
                controls = [tensor[1:] for tensor in node.input if tensor.startswith("^")]
                functions = self._library.called_by(node)
                ops[name] = Op(node, name, node.op, prefix + name, inputs, controls, functions)
                waiting += ops[name].producers
        ordered = _in_order(ops.values(), lambda op: _forward_producers(op, ops))
        slots = self._needed_slots(ordered, needed)
        return Block(_framed([op for op in ordered if op.name in slots]), slots, results)

    def _needed_slots(self, ordered: list[Op], needed: list[Port]) -> dict[str, set[int]]:
        """Consumers go before producers, so that a call is looked into once, with all the results that are needed."""
        places = {op.name: place for place, op in enumerate(ordered)}
        slots: dict[str, set[int]] = defaultdict(set)
        heap: list[int] = []
        queued: set[int] = set()
        while True:
            for name, slot in needed:
                place = places.get(name, -1)
                if slot not in slots[name] and place >= 0 and place not in queued:
                    queued.add(place)
                    heapq.heappush(heap, -place)
                slots[name].add(slot)
            if not heap:
                return dict(slots)
            op = ordered[-heapq.heappop(heap)]
            queued.remove(places[op.name])
            needed = self._needed_inputs(op, slots[op.name]) + [(name, CONTROL) for name in op.controls]

    def _needed_inputs(self, op: Op, slots: set[int]) -> list[Port]:
        if not op.functions or "body" in op.functions or self._depth >= MAX_CALL_DEPTH:
            return op.inputs
        needed = set()
        for function in op.functions.values():
            arguments, block = function.signature.input_arg, self.of_function(function, slots)
            # The inputs before the arguments choose the branch or the device.
            first = len(op.inputs) - len(arguments)
            needed |= {*range(first), *(first + at for at, one in enumerate(arguments) if one.name in block.slots)}
        return [port for place, port in enumerate(op.inputs) if place in needed]


def _forward_producers(op: Op, ops: Mapping[str, Op]) -> list[Op]:
    return [ops[name] for name in op.producers if name in ops and not ops[name].type.endswith("NextIteration")]


def _in_order(items: Iterable[Any], needs: Callable[[Any], Iterable[Any]]) -> list[Any]:
    """Put each item after those that it needs. An edge that closes a cycle is ignored, where `graphlib` would fail."""
    ordered, seen = [], set()
    stack = [(item, False) for item in items]
    while stack:
        item, is_ready = stack.pop()
        if is_ready:
            ordered.append(item)
        elif item not in seen:
            seen.add(item)
            stack += [(item, True), *((need, False) for need in needs(item))]
    return ordered


def _framed(ordered: list[Op]) -> list[Op | LoopFrame]:
    """Group the ops by loop. An Enter counts as outside its loop, and so does an Exit, which waits for all of it."""
    if not any(op.type.endswith("Enter") for op in ordered):
        return [*ordered]
    graph, ops = LoopFrame(), {op.name: op for op in ordered}
    frames: dict[tuple[LoopFrame, bytes], LoopFrame] = {}
    homes: dict[Op | LoopFrame, LoopFrame] = {}
    feeds: dict[Op, LoopFrame] = {}
    needs: dict[Op | LoopFrame, list[Op | LoopFrame]] = defaultdict(list)
    for op in ordered:
        producers = _forward_producers(op, ops)
        home = next((feeds[one] for one in producers if feeds.get(one, graph) is not graph), graph)
        needs[op] += producers
        if op.type.endswith("Exit") and home.parent:
            needs[op].append(home)
            home = home.parent
        homes[op] = feeds[op] = home
        needs[home].append(op)
        if op.type.endswith("Enter"):
            name = attr(op.node, "frame_name").s
            feeds[op] = frames.setdefault((home, name), LoopFrame(home, name.decode(errors="replace")))
            homes[feeds[op]] = home
    for member in _in_order(homes, needs.__getitem__):
        homes[member].members.append(member)
    return graph.members


def ops_within(frame: LoopFrame) -> list[Op]:
    """Return the ops of a loop, with those of the loops inside it."""
    members = list(frame.members)
    for member in members:
        members += member.members if isinstance(member, LoopFrame) else ()
    return [member for member in members if isinstance(member, Op)]


class LoopParts(NamedTuple):
    merges: list[tuple[Op, int]]
    """The Merge of each variable, with the place of the input that comes from the turn before."""
    test: list[Op | LoopFrame]
    condition: Op | None
    """The LoopCond; None unless there is exactly one."""
    switches: list[Op]
    body: list[Op | LoopFrame]


def split_frame(frame: LoopFrame) -> LoopParts:
    """The body is all that follows the Switches on the loop's condition. The rest also runs after the last turn."""
    ops = [member for member in frame.members if isinstance(member, Op)]
    conditions = [op for op in ops if op.type == "LoopCond"]
    parts = LoopParts([], [], conditions[0] if len(conditions) == 1 else None, [], [])
    back_edges = {op.name for op in ops if op.type.endswith("NextIteration")}
    in_body: set[str] = set()
    for member in frame.members:
        if isinstance(member, LoopFrame):
            inner = ops_within(member)
            is_body = any(name in in_body for op in inner for name in op.producers)
            in_body.update(op.name for op in inner if is_body)
            (parts.body if is_body else parts.test).append(member)
            continue
        names = [name for name, _ in member.inputs]
        if member.is_merge and len(names) == 2 and back_edges.intersection(names):
            parts.merges.append((member, int(names[1] in back_edges)))
        elif member.type.endswith("Switch") and parts.condition and names[1:] == [parts.condition.name]:
            parts.switches.append(member)
            in_body.add(member.name)
        elif in_body.intersection(member.producers):
            parts.body.append(member)
            in_body.add(member.name)
        else:
            parts.test.append(member)
    return parts
