"""Finding the variables and constants that are a model's weights, by following each to the ops that use it."""

import re
from collections.abc import Iterable
from typing import Any

from proflake._importers.inference.blocks import Op
from proflake._importers.inference.operands import by_op_type
from proflake._importers.inference.passes import Call
from proflake._importers.inference.tensor import Tensor, Weight, shape_of
from proflake._importers.inference.value_rules import SHAPE_READERS
from proflake._io import protos

_VARIABLES = ("Variable", "VariableV2", "VarHandleOp")
# An op that only hands its first input on, perhaps in another type or layout, does not use it.
_hands_on = by_op_type({
    "(Ref)?(Identity|Enter|Exit|Switch|NextIteration)|_SwitchN|Snapshot|StopGradient|ReadVariableOp"
    "|Cast|Dequantize|QuantizeV2|FakeQuant.*|(Quantized)?Reshape|ExpandDims|Squeeze|Transpose": True
})  # fmt: skip
# The inputs at which a layer takes its weights.
_weight_places = by_op_type({
    "Gather(V2)?": range(1),
    ".*(MatMul(V.)?|Einsum|Conv[23]D|Conv2dNative|BiasAdd|BackpropInput(V2)?)": range(1, 2),
    "FusedBatchNorm(V.)?|BatchNormWithGlobalNormalization": range(1, 5),
})  # fmt: skip
# Freezing keeps the op that read the variable, as an Identity of the same name.
_READS_VARIABLE = re.compile(r"(/read|ReadVariableOp)(_\d+)?$")
_WEIGHT_TYPES = re.compile(r"FLOAT|HALF|DOUBLE|COMPLEX|Q|INT[248]\b")


def marked(op: Op, tensor: Tensor) -> Tensor:
    """Mark the output of an op that is a variable or a constant."""
    if op.inputs or "dtype" not in op.node.attr:
        return tensor
    if op.type in _VARIABLES or (tensor.held and op.type == "Placeholder"):
        kind = "variable"
    elif op.type == "Const" and _WEIGHT_TYPES.search(protos.data_type_name(op.node.attr["dtype"].type)):
        kind = "frozen" if op.name.endswith("/resource") else "constant"
    else:
        return tensor
    return tensor._replace(weight=Weight(op.label, kind, op.node.attr["dtype"].type, tensor.content.shape))


def handed_on(op: Op, inputs: list[Tensor], outputs: list[Tensor]) -> list[Tensor]:
    """Mark the output of an op that hands on a weight, with what the op tells about it."""
    if not (inputs and (weight := inputs[0].weight) and _hands_on(op.type)):
        return outputs
    if op.type == "ReadVariableOp" and "dtype" in op.node.attr:
        weight = weight._replace(dtype=op.node.attr["dtype"].type, shape=outputs[0].shape)
    elif weight.kind == "constant" and op.type == "Identity" and _READS_VARIABLE.search(op.name):
        weight = weight._replace(kind="frozen")
    return [outputs[0]._replace(weight=weight), *outputs[1:]]


def used_by(op: Op, inputs: list[Tensor]) -> tuple[tuple[int, Weight], ...]:
    if op.functions or op.type in SHAPE_READERS or op.is_merge or op.type == "IdentityN":
        return ()
    first = 1 if _hands_on(op.type) else 0
    return tuple([(place, tensor.weight) for place, tensor in enumerate(inputs) if tensor.weight and place >= first])


def weights_of(calls: Iterable[Call], nodes: Iterable[Any]) -> list[Weight]:
    """Return the weights that the calls use, and the variables among `nodes`, each once.

    Where a graph shows which tensors are or were variables, another constant counts only as a layer's own weight, and
    not as, say, a table of anchor boxes. Where it does not, every constant counts but scalars.
    """
    uses = [(call.op.type, place, weight) for call in calls for place, weight in call.weights]
    variables = {
        node.name: Weight(node.name, "variable", node.attr["dtype"].type, shape_of(node.attr["shape"].shape))
        for node in nodes
        if node.op in _VARIABLES and "dtype" in node.attr and "shape" in node.attr
    }
    shows_variables = variables or any(weight.kind != "constant" for _, _, weight in uses)
    found = {
        weight.name: weight
        for op_type, place, weight in uses
        if weight.kind != "constant"
        or (weight.shape and (not shows_variables or place in (_weight_places(op_type) or ())))
    }
    return list((variables | found).values())
