"""Guessing which element-wise ops a fused op replaced, by the rule that the table of ops states."""

import re
from typing import Any

from proflake._importers.inference.library import data_inputs
from proflake._importers.inference.scope import Scope
from proflake._importers.inference.shape_rules import UNARY
from proflake._importers.run_metadata.definitions import Definitions
from proflake._schema import op_table

_ROLES = {role: re.compile(pattern) for role, pattern in op_table.rules("op", "role")}
_MOST_VISITED = 64
# What a fused op does before any activation, by its type and then by the number of its inputs.
_BY_INPUTS = {
    r"_.*FusedBatchMatMul.*": {3: ["Mul"], 4: ["Mul", "Add"]},
    r"_.*PadWithFusedConv2D": {4: ["BiasAdd"], 5: ["BiasAdd", "Add"]},
    r"_.*Fused(MatMul|Conv[23]D|DepthwiseConv2dNative)": {3: ["BiasAdd"], 4: ["BiasAdd", "Add"], 6: ["FusedBatchNorm"]},
    r"_.*Conv2DWithBias": {3: ["BiasAdd"]},
}


def fused_ops(name: str, op: str, inputs: list[str], definitions: Definitions) -> list[str] | None:
    if op == "_UnaryOpsComposition":
        return _composed(name.removesuffix("/unary_ops_composition"), inputs, definitions)
    if op.endswith("FusedBatchNormEx"):
        return ["Add", "Relu"] if len(inputs) > 5 else ["Relu"]
    by_inputs = next((parts for pattern, parts in _BY_INPUTS.items() if re.fullmatch(pattern, op)), None)
    if by_inputs is None:
        return None
    # Without the graph, the node's name tells its op type: TensorFlow's default names are like `dense/Relu_1`.
    last = re.sub(r".*/|_\d+$", "", name)
    for scope, node in definitions.named(name)[:1]:
        if parts := _since_contraction(scope, node, inputs):
            return parts
        last = node.op
    return by_inputs.get(len(inputs), []) + ([last] if re.fullmatch(UNARY, last) else [])


def _since_contraction(scope: Scope, last: Any, inputs: list[str]) -> list[str]:
    """Return the element-wise ops from a matmul or convolution up to `last`, if exactly one leads to it."""
    visited: set[str] = set()
    heads: set[str] = set()
    parts: dict[str, str] = {}

    def follows_head(node: Any) -> bool:
        if node.name not in visited and len(visited) < _MOST_VISITED:
            visited.add(node.name)
            if _ROLES["starts a fusion"].fullmatch(node.op):
                heads.add(node.name)
            elif _ROLES["joins a fusion"].fullmatch(node.op) and sum(map(follows_head, _absorbed(scope, node, inputs))):
                parts[node.name] = re.sub(r"V\d$", "", node.op)
        return node.name in heads or node.name in parts

    follows_head(last)
    return list(parts.values()) if len(heads) == 1 else []


def _composed(name: str, inputs: list[str], definitions: Definitions) -> list[str] | None:
    """Return the chain of unary ops that ends at the node `name` and starts at the fused op's input."""
    for scope, node in definitions.named(name)[:1]:
        ops: list[str] = []
        while node is not None and re.fullmatch(UNARY, node.op) and len(ops) < len(scope.nodes):
            ops.insert(0, node.op)
            node = next(iter(_absorbed(scope, node, inputs)), None)
        return ops or None
    return None


def _absorbed(scope: Scope, node: Any, inputs: list[str]) -> list[Any]:
    """Return the nodes that `node` reads in the graph, except those that are still inputs of the fused op."""
    producers = (tensor.partition(":")[0] for tensor in data_inputs(node))
    still_read = [re.sub(r"(:\d+|/_\d+|/unary_ops_composition)$", "", f"/{tensor}") for tensor in inputs]
    inside = (name for name in producers if not any(read.endswith(f"/{name}") for read in still_read))
    return [scope.nodes[name] for name in inside if name in scope.nodes]
