"""Going through a graph as TensorFlow would, with shapes in place of data, to tally the ops that run."""

from typing import Any

from proflake._importers.inference import weights
from proflake._importers.inference.assumptions import Assumptions, Input
from proflake._importers.inference.blocks import Blocks, LoopFrame, Op, ops_within, split_frame
from proflake._importers.inference.library import MAX_CALL_DEPTH, Library, Port
from proflake._importers.inference.loops import Loop, Test, Turn
from proflake._importers.inference.outputs import (
    RESOURCE,
    argument_tensors,
    declared_shapes,
    has_rule,
    implied_outputs,
    with_declared,
)
from proflake._importers.inference.passes import Call, Flow, Tally, chosen_side, rewritten, uncounted
from proflake._importers.inference.tensor import UNKNOWN, Gap, Shape, Tensor, common, hardest_gap, is_complete
from proflake._importers.tensorflow.attrs import attr

Outcome = tuple[list[Tensor], Tally]
_TOO_NESTED = Gap("nesting")
_MOST_UNREAD_SLOTS = 16
# Nested calls and loops can multiply the ops to visit without end. A dry run may visit this many ops, and this many
# more for each node of the file.
_WORK, _WORK_PER_NODE = 200_000, 50


class DryRun:
    def __init__(self, library: Library, assumptions: Assumptions) -> None:
        self._library, self._blocks, self._assumptions = library, Blocks(library), assumptions
        self._work = self._most_work = self._depth = self._open_loops = 0
        self._outcomes: dict[tuple[object, ...], Outcome] = {}
        self._fed: dict[Port, Shape] = {}

    def run(self, nodes: dict[str, Any], inputs: list[Input], outputs: list[str]) -> tuple[list[Input], Tally]:
        """Return the inputs that the outputs need, with the shapes that were assumed, and the ops of one pass."""
        size = len(nodes) + sum(len(function.node_def) for function in self._library.functions.values())
        self._most_work = _WORK + _WORK_PER_NODE * size
        ports = {one: self._library.port(one.tensor, {}) for one in inputs}
        self._fed = {port: one.shape for one, port in ports.items()}
        flow = Flow(self._blocks.of_graph(nodes, outputs, {name for name, _ in self._fed}), {}, is_main=True)
        # A given shape may make the declared ones stale, which must be known before any of them is used.
        members = sorted(flow.block.members, key=lambda member: isinstance(member, LoopFrame) or bool(member.producers))
        tally = self._run_members(members, flow)
        needed = ((one, flow.tensor(port) or UNKNOWN) for one, port in ports.items() if port[0] in flow.outputs)
        return [one._replace(shape=tensor.shape) for one, tensor in needed], tally

    def _run_members(self, members: list[Op | LoopFrame], flow: Flow) -> Tally:
        tally = Tally()
        for member in members:
            if isinstance(member, LoopFrame):
                tally.update(self._run_frame(member, flow))
            else:
                self._run_op(member, flow, tally)
        return tally

    def _run_op(self, op: Op, flow: Flow, tally: Tally) -> None:
        self._work += 1
        given = [flow.tensor(port) for port in op.inputs]
        inputs = [tensor for tensor in given if tensor is not None]
        lacks_input = len(inputs) < len(given) or any(flow.outputs.get(name, ()) is None for name in op.controls)
        if lacks_input and not (op.is_merge and inputs):
            flow.outputs[op.name] = None
            return
        inner, gap = None, None
        if op.functions:
            (implied, inner), gap = self._call(op, inputs, flow.block.slots[op.name])
        elif op.is_merge:
            implied = [common(inputs or [UNKNOWN], op.label), Tensor(())]
        else:
            implied = [] if op.type == "Placeholder" else implied_outputs(op.node, inputs)
        outputs = weights.handed_on(op, inputs, self._settled(op, implied, self._inherited_gap(op, inputs), flow))
        conditions = flow.record(op, inputs, outputs)

        gap = gap or hardest_gap([outputs[0]] if outputs[0].gap else inputs)
        shapes = tuple([tensor.content.shape for tensor in inputs])
        if gap and gap.kind == "mismatch":
            shapes = (None,) * len(shapes)
        owner = flow.owner(op)
        call = Call(op, shapes, outputs[0].shape, weights.used_by(op, inputs), gap, owner)
        if inner is None and not conditions:
            tally[call] += 1
            return
        ran = Tally([call]) + (rewritten(inner, owner=owner) if inner and owner else inner or Tally())
        self._work += len(ran)
        tally.update(uncounted(ran, "branch", Gap("branch", min(conditions)[0])) if conditions else ran)

    def _inherited_gap(self, op: Op, inputs: list[Tensor]) -> Gap | None:
        """Return what is to blame if the op's shape stays open; None if that is the lack of a rule for the op."""
        if not (op.functions or op.is_merge or has_rule(op.type)):
            return None
        # Inside a loop, an open size may depend on the turn, and must not be taken for the batch size.
        return hardest_gap(inputs) or (Gap("data", op.label) if self._open_loops else None)

    def _settled(self, op: Op, implied: list[Tensor], inherited: Gap | None, flow: Flow) -> list[Tensor]:
        """Complete an op's outputs from the shapes that the graph declares, and from the user's sizes."""
        outputs = implied
        if not (implied and all(is_complete(tensor.shape) for tensor in implied)):
            is_stale = self._assumptions.overrides_graph and op.inputs and op.type != "ReadVariableOp"
            declared = [] if is_stale else declared_shapes(op.node, self._library.version)
            if declared and is_complete(declared[0]) and implied and implied[0].gap == Gap("mismatch"):
                implied = []
            outputs = with_declared(implied, declared)
        # Pad the outputs up to the last one that is read, so that each gets a gap that a reason can name.
        read = flow.block.slots[op.name]
        slots = range(1 + min(max(0, *read), len(read) + _MOST_UNREAD_SLOTS))
        if flow.is_main and not op.inputs:
            outputs = with_declared(outputs, [self._fed.get((op.name, slot)) for slot in slots])
            # A traced function's graph has a placeholder for each variable that it captures, without its shape.
            if op.type == "Placeholder" and attr(op.node, "dtype").type == RESOURCE:
                outputs[0] = Tensor((), held=Tensor(gap=Gap("variable", op.label)))
        outputs = outputs + [UNKNOWN] * (len(slots) - len(outputs))
        outputs = [self._assumptions.settle(one, op.label, at, op.type, inherited) for at, one in enumerate(outputs)]
        return [weights.marked(op, outputs[0]), *outputs[1:]]

    def _call(self, op: Op, inputs: list[Tensor], slots: set[int]) -> tuple[Outcome, Gap | None]:
        """Run the functions of a call, a branch or a loop. The gap says why they could not be followed."""
        functions = op.functions
        if self._depth >= MAX_CALL_DEPTH or self._work > self._most_work:
            return ([], Tally()), _TOO_NESTED
        branches = [functions[key] for key in ("else_branch", "then_branch") if key in functions]
        branches += [functions[key] for at in range(len(functions)) if (key := f"branch{at}") in functions]
        callee = functions.get("") or functions.get("f") or functions.get("function")
        self._depth += 1
        try:
            if "body" in functions and "cond" in functions:
                return self._run_while(op, inputs), None
            if len(branches) > 1 and inputs:
                return self._run_branches(op, branches, inputs, slots), None
            if callee and op.type != "SymbolicGradient":
                return self._run_function(callee, inputs, slots), None
            return ([], Tally()), Gap("call", op.type)
        finally:
            self._depth -= 1

    def _run_function(self, function: Any, inputs: list[Tensor], slots: set[int]) -> Outcome:
        given = inputs[max(len(inputs) - len(function.signature.input_arg), 0) :]
        block = self._blocks.of_function(function, slots)
        key = (id(block), self._depth, *given)
        if key not in self._outcomes:
            arguments = argument_tensors(function, given, not self._assumptions.overrides_graph)
            flow = Flow(block, {name: [tensor] for name, tensor in arguments.items()})
            tally = self._run_members(block.members, flow)
            self._outcomes[key] = [flow.tensor(port) or UNKNOWN for port in block.results], tally
        return self._outcomes[key]

    def _run_branches(self, op: Op, branches: list[Any], inputs: list[Tensor], slots: set[int]) -> Outcome:
        if (side := chosen_side(inputs[0], len(branches), op.type.endswith("If"))) is not None:
            return self._run_function(branches[side], inputs, slots)
        outcomes = [self._run_function(branch, inputs, slots) for branch in branches]
        columns = zip(*(outputs for outputs, _ in outcomes), strict=False)
        results = [common(column, op.label) for column in columns]
        tally = sum((tally for _, tally in outcomes), Tally())
        return results, uncounted(tally, "branch", inputs[0].gap or Gap("branch", op.label))

    def _run_while(self, op: Op, inputs: list[Tensor]) -> Outcome:
        def test(variables: list[Tensor]) -> tuple[Tensor, Tally]:
            results, tally = self._run_function(op.functions["cond"], variables, {0})
            return [*results, UNKNOWN][0], tally

        def turn(variables: list[Tensor]) -> Outcome:
            results, tally = self._run_function(op.functions["body"], variables, set(range(len(variables))))
            return (results + [UNKNOWN] * len(variables))[: len(variables)], tally

        return self._run_loop(op.label, test, turn, inputs)

    def _run_loop(self, name: str, test: Test, turn: Turn, start: list[Tensor]) -> Outcome:
        self._open_loops += 1
        # Following single turns may use half of the work, so that the rest of the graph is still analysed.
        outcome = Loop(name, self._depth, test, turn, lambda: self._work < self._most_work // 2).run(start)
        self._open_loops -= 1
        return outcome

    def _run_frame(self, frame: LoopFrame, flow: Flow) -> Tally:
        parts = split_frame(frame)
        start = [flow.tensor(merge.inputs[1 - back]) for merge, back in parts.merges]
        if None in start:
            flow.outputs.update((op.name, None) for op in ops_within(frame))
            return Tally()
        if self._depth >= MAX_CALL_DEPTH or self._work > self._most_work or not parts.condition:
            gap = _TOO_NESTED if parts.condition else Gap("loop", frame.name)
            return Tally(Call(op, (), None, (), gap, flow.owner(op), "loop") for op in ops_within(frame))
        condition = parts.condition
        entries = [flow.conditions(merge.inputs[1 - back]) for merge, back in parts.merges]

        def test(variables: list[Tensor]) -> tuple[Tensor, Tally]:
            tally = Tally()
            for (merge, _), tensor in zip(parts.merges, variables, strict=True):
                flow.outputs[merge.name] = [tensor]
                tally[Call(merge, (), tensor.shape, (), None, flow.owner(merge))] += 1
            tally.update(self._run_members(parts.test, flow))
            for switch in parts.switches:
                flow.outputs[switch.name] = [flow.tensor(switch.inputs[0])] * 2
                tally[Call(switch, (), None, (), None, flow.owner(switch))] += 1
            return flow.tensor((condition.name, 0)) or UNKNOWN, tally

        def turn(_: list[Tensor]) -> Outcome:
            tally = self._run_members(parts.body, flow)
            return [flow.tensor(merge.inputs[back]) or UNKNOWN for merge, back in parts.merges], tally

        self._depth += 1
        ends, tally = self._run_loop(frame.name, test, turn, [tensor or UNKNOWN for tensor in start])
        # This leaves the final values at the Switches, where the Exits read them.
        test(ends)
        self._depth -= 1
        if conditions := frozenset().union(*entries):
            flow.branches.update((switch.name, conditions) for switch in parts.switches)
            return uncounted(tally, "branch", Gap("branch", min(conditions)[0]))
        return tally
