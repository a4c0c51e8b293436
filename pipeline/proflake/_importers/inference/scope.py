"""Looking up the static shape of a tensor, for the ops of a timed run whose shapes were not all recorded."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from proflake._importers.inference.outputs import (
    MAX_CALL_DEPTH,
    argument_tensors,
    by_name,
    called_functions,
    data_inputs,
    declared_shapes,
    implied_outputs,
    port_of,
    returned_tensors,
    with_declared,
)
from proflake._importers.inference.tensor import MOST_VALUES, UNKNOWN, Shape, Tensor, common, elements

# A function is analysed once per distinct shapes of its arguments. Past this many, only declared shapes are used.
_MAX_BODIES = 2000


class Library(NamedTuple):
    functions: dict[str, Any]
    bodies: dict[str, "Scope"]
    """The scopes made so far, one for each function, shapes of its arguments and depth of calls."""
    producer: int
    """The GraphDef's version."""


class Scope:
    """A graph or a function's body. It works out only the shapes that it is asked for."""

    def __init__(
        self, nodes: Sequence[Any], library: Library, function: Any = None, given: Sequence[Tensor] = (), depth: int = 0
    ) -> None:
        """`given` are the arguments that the caller passes."""
        self.nodes, self._function, self._library, self._depth = by_name(nodes), function, library, depth
        self._outputs: dict[str, list[Tensor]] = {}
        if function is not None:
            arguments = zip(function.signature.input_arg, argument_tensors(function, given), strict=True)
            self._outputs = {argument.name: [tensor] for argument, tensor in arguments}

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

    def called_functions(self, node: Any) -> dict[str, Any]:
        return called_functions(node, self._library.functions)

    def bodies(self, node: Any) -> dict[str, "Scope"]:
        """Return the scope of each function that the node calls, given its inputs, down to MAX_CALL_DEPTH."""
        functions = self.called_functions(node) if self._depth < MAX_CALL_DEPTH else {}
        inputs, found = [_without_values(self._tensor(tensor)) for tensor in data_inputs(node) if functions], {}
        for key, function in functions.items():
            given = inputs[len(inputs) - len(function.signature.input_arg) :]
            if len(self._library.bodies) > _MAX_BODIES:
                given = []
            call = f"{function.signature.name}{given}{self._depth}"
            if call not in self._library.bodies:
                self._library.bodies[call] = Scope(function.node_def, self._library, function, given, self._depth + 1)
            found[key] = self._library.bodies[call]
        return found

    def _tensor(self, tensor: str) -> Tensor:
        name, slot = port_of(tensor, self.nodes, self._library.functions)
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
                declared = declared_shapes(node, self._library.producer)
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
            results = [list(map(body._tensor, returned_tensors(body._function))) for body in bodies]
            return [common(alternatives, "") for alternatives in zip(*results, strict=False)]
        return implied_outputs(node, inputs)


def _without_values(tensor: Tensor) -> Tensor:
    """A loop's variables keep their first values for one turn only."""
    return Tensor(tensor.shape, held=tensor.held)
