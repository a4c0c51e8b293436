"""Looking up the static shape of a tensor, for the ops of a timed run whose shapes were not all recorded."""

from collections.abc import Sequence
from typing import Any

from proflake._importers.inference.library import MAX_CALL_DEPTH, Library, by_name, data_inputs, returned_tensors
from proflake._importers.inference.outputs import argument_tensors, declared_shapes, implied_outputs, with_declared
from proflake._importers.inference.tensor import MOST_VALUES, UNKNOWN, Shape, Tensor, common, elements

# A function is analysed once per distinct shapes of its arguments. Past this many, only declared shapes are used.
_MAX_BODIES = 2000


class Scope:
    """A graph or a function's body. It works out only the shapes that it is asked for."""

    def __init__(self, nodes: Sequence[Any], library: Library, bodies: dict[str, "Scope"], depth: int = 0) -> None:
        """All the scopes of a file share `bodies`, which keeps one for each function and shapes of its arguments."""
        self.nodes, self._library, self._bodies, self._depth = by_name(nodes), library, bodies, depth
        self._outputs: dict[str, list[Tensor]] = {}
        self._returned: list[str] = []

    def body(self, function: Any, given: Sequence[Tensor], depth: int) -> "Scope":
        """Make the scope of a function, to which the caller passes `given`."""
        scope = Scope(function.node_def, self._library, self._bodies, depth)
        scope._outputs = {name: [tensor] for name, tensor in argument_tensors(function, given).items()}
        scope._returned = returned_tensors(function)
        return scope

    def shape(self, tensor: str) -> Shape:
        """Return the shape of a tensor such as `split:1`. A variable's handle has the variable's shape."""
        return self._tensor(tensor).content.shape

    def input_shapes(self, node: Any) -> list[Shape]:
        return [self.shape(tensor) for tensor in data_inputs(node)]

    def implied_shape(self, node: Any, input_shapes: list[Shape]) -> Shape:
        """Return the shape of the node's first output, if its inputs have these shapes."""
        static = [self._tensor(tensor) for tensor in data_inputs(node)] + [UNKNOWN] * len(input_shapes)
        pairs = zip(static, input_shapes, strict=False)
        inputs = [tensor if tensor.shape == shape else Tensor(shape) for tensor, shape in pairs]
        return [*implied_outputs(node, inputs), UNKNOWN][0].shape

    def bodies(self, node: Any) -> dict[str, "Scope"]:
        """Return the scope of each function that the node calls, given its inputs, down to MAX_CALL_DEPTH."""
        functions = self._library.called_by(node) if self._depth < MAX_CALL_DEPTH else {}
        inputs, found = [_without_values(self._tensor(tensor)) for tensor in data_inputs(node) if functions], {}
        for key, function in functions.items():
            given = inputs[len(inputs) - len(function.signature.input_arg) :]
            if len(self._bodies) > _MAX_BODIES:
                given = []
            call = f"{function.signature.name}{given}{self._depth}"
            if call not in self._bodies:
                self._bodies[call] = self.body(function, given, self._depth + 1)
            found[key] = self._bodies[call]
        return found

    def _tensor(self, tensor: str) -> Tensor:
        name, slot = self._library.port(tensor, self.nodes)
        if name in self.nodes and name not in self._outputs:
            self._work_out(name)
        outputs = self._outputs.get(name, [])
        return outputs[slot] if 0 <= slot < len(outputs) else UNKNOWN

    def _work_out(self, name: str) -> None:
        """Go depth first, with an explicit stack, as a graph may be deeper than Python's."""
        stack = [(name, False)]
        while stack:
            name, has_inputs = stack.pop()
            node = self.nodes[name]
            if has_inputs:
                declared = [tensor.shape for tensor in self._outputs[name]]
                self._outputs[name] = with_declared(self._implied_outputs(node), declared)
            elif name not in self._outputs:
                declared = declared_shapes(node, self._library.version)
                self._outputs[name] = [Tensor(shape) for shape in declared]
                # What a loop carries may change its shape, so there a declared shape is not narrowed. A small tensor's
                # values may decide another's shape.
                is_large = all(elements(shape) > MOST_VALUES for shape in declared)
                if not (declared and (is_large or node.op.endswith(("Merge", "While")))):
                    producers = (tensor.partition(":")[0] for tensor in self._forward_inputs(node))
                    stack += [(name, True), *((one, False) for one in producers if one in self.nodes)]

    def _forward_inputs(self, node: Any) -> list[str]:
        inputs = ((tensor, self.nodes.get(tensor.partition(":")[0])) for tensor in data_inputs(node))
        return [tensor for tensor, producer in inputs if producer is None or not producer.op.endswith("NextIteration")]

    def _implied_outputs(self, node: Any) -> list[Tensor]:
        inputs = [self._tensor(tensor) for tensor in self._forward_inputs(node)]
        if node.op.endswith("While"):
            return list(map(_without_values, inputs))
        if node.op.endswith("Merge"):
            return [_without_values(common(inputs or [UNKNOWN], ""))]
        if bodies := self.bodies(node).values():
            results = [list(map(body._tensor, body._returned)) for body in bodies]
            return [common(alternatives, "") for alternatives in zip(*results, strict=False)]
        return implied_outputs(node, inputs)


def _without_values(tensor: Tensor) -> Tensor:
    """A loop's variables keep their first values for one turn only."""
    return Tensor(tensor.shape, held=tensor.held)
