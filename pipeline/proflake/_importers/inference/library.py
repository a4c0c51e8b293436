"""How the nodes of a GraphDef refer to each other and to its library of functions."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from proflake._importers.inference.operands import by_op_type
from proflake._importers.inference.outputs import declared_shapes, has_rule

Port = tuple[str, int]
"""A node's name and one of its output slots."""
CONTROL = -2
"""The slot of a control input, which waits for a node and takes none of its outputs."""
MAX_CALL_DEPTH = 50

# A function's body names a tensor by its role, as in `norm:batch_mean:0`. These ops have several roles, in this order.
_roles = by_op_type({
    "FusedBatchNorm(V.)?": "y batch_mean batch_variance reserve_space_1 reserve_space_2 reserve_space_3",
    "FusedBatchNormGrad(V.)?": "x_backprop scale_backprop offset_backprop",
    "(Ref)?Switch": "output_false output_true",
    "(Ref)?Merge": "output value_index",
    "MaxPoolWithArgmax": "output argmax",
    "TopK(V2)?": "values indices",
    "Unique": "y idx",
    "(Sparse)?SoftmaxCrossEntropyWithLogits": "loss backprop",
    "BroadcastGradientArgs": "r0 r1",
    "LSTMBlockCell|BlockLSTM(V2)?": "i cs f o ci co h",
    "GRUBlockCell": "r u c h",
    "CudnnRNN(V.)?": "output output_h output_c",
    "NonMaxSuppressionV4": "selected_indices valid_outputs",
    "TensorListPopBack": "output_handle tensor",
    "TensorArrayV3": "handle flow",
})  # fmt: skip
_FIRST_ROLES = {"output", "y", "loss", "values", "components"}


class Library:
    def __init__(self, graph_def: Any) -> None:
        self.functions = {function.signature.name: function for function in graph_def.library.function}
        self.version: int = graph_def.versions.producer

    def port(self, tensor: str, nodes: Mapping[str, Any]) -> Port:
        """Return the output that `split:1`, `norm:y:0` or `^train` names. Its slot is -1 if that is unknown."""
        if tensor.startswith("^"):
            return tensor[1:], CONTROL
        name, *place = tensor.split(":")
        index = int(place[-1]) if place and re.fullmatch("[0-9]{1,9}", place[-1]) else 0
        if len(place) < 2 or (node := nodes.get(name)) is None:
            return name, index
        role, function = place[0], self.functions.get(node.op)
        if roles := [result.name for result in function.signature.output_arg] if function else _roles(node.op):
            roles = roles.split() if isinstance(roles, str) else roles
            return name, roles.index(role) + index if role in roles else -1
        if node.op.startswith(("Quantize", "Requantiz")):
            return name, 1 if "min" in role else 2 if "max" in role else 0
        is_index_enough = role in _FIRST_ROLES or has_rule(node.op) or len(set(declared_shapes(node))) <= 1
        return name, index if is_index_enough else -1

    def called_by(self, node: Any) -> dict[str, Any]:
        """Return the functions that a node runs, by attribute. tf.data's ops (`output_types`) only hold theirs."""
        names = {"": node.op}
        if self.functions and not has_rule(node.op) and "output_types" not in node.attr:
            for key, value in sorted(node.attr.items()):
                names[key] = value.func.name
                names |= {f"branch{place}": func.name for place, func in enumerate(value.list.func)}
        return {key: self.functions[name] for key, name in names.items() if name in self.functions}


def by_name(nodes: Sequence[Any]) -> dict[str, Any]:
    """Of two nodes with one name, the first counts. The dict lists the nodes last to first."""
    return {node.name: node for node in reversed(nodes)}


def data_inputs(node: Any) -> list[str]:
    return [tensor for tensor in node.input if not tensor.startswith("^")]


def returned_tensors(function: Any) -> list[str]:
    return [function.ret.get(result.name, "") for result in function.signature.output_arg]
