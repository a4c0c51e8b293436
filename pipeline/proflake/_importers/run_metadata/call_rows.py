"""The op and inputs that a node had in the optimized graph, read from its NodeExecStats, as a row of `op_calls`."""

import re
from typing import Any, NamedTuple

from proflake._importers.graph_def.static_calls import call_attributes
from proflake._importers.inference.library import data_inputs
from proflake._importers.inference.tensor import Shape, contradict, narrowed
from proflake._importers.run_metadata.definitions import Definition, Definitions
from proflake._importers.run_metadata.fusions import fused_ops

LABEL = r"^(?:\[[^\]]*\] *)*(?P<form>[^ ]+ = [^ (]+\(.*\))$"
"""Matches a timeline label such as `[cpu 0.2MB 0.2MB] y = MatMul(x, w:1, ^ready)`."""
_FLOATING = re.compile("FLOAT|DOUBLE|HALF|COMPLEX")


class RanAs(NamedTuple):
    """A node as it ran, which the optimizer may have made differ from the graph's."""

    name: str
    op: str | None
    inputs: list[str]


class RecordedTensor(NamedTuple):
    dtype: str | None
    shape: Shape


def form_of(name: str, text: str, definitions: Definitions) -> RanAs:
    """Parse `text`: a label like `y = MatMul(x, w)`, or else the node's name, which on a stream may be `y:MatMul`."""
    if call := re.fullmatch(r"[^ ]+ = ([^ (]+)\((.*)\)", text):
        return RanAs(name, call[1], [tensor for tensor in call[2].split(", ") if tensor and tensor[0] != "^"])
    if (node := definitions.main.nodes.get(name)) is not None:
        return RanAs(name, node.op, data_inputs(node))
    op = re.match(r"[^:]*:([A-Z_]\w*)", text)
    return RanAs(name, op[1] if op else None, [])


def call_row(
    form: RanAs, output: RecordedTensor, inputs: list[RecordedTensor], definitions: Definitions
) -> dict[str, Any]:
    """Return an execution's `op_calls` row. The graph supplies attributes and any shape that was not recorded."""
    operands, shapes = [output, *inputs], [operand.shape for operand in inputs]
    found = definitions.of(form.name, form.op) if form.op else []
    if len(found) > 1:
        found = [one for one in found if _fits(one, output.shape, shapes)] or found
    # Where several definitions fit, only what they agree on is known.
    rows = [call_attributes(node, definitions.library.called_by(node).values()) for _, node in found] or [{}]
    row = {key: value for key, value in rows[0].items() if all(other[key] == value for other in rows)}

    types = [operand.dtype for operand in operands if operand.dtype]
    floating = [dtype for dtype in types if _FLOATING.search(dtype)]
    row["dtype"] = next(iter(floating), None) or row.get("dtype") or next(iter(types), None)
    if row.get("fused_ops") is None and form.op and form.op.startswith("_"):
        row["fused_ops"] = fused_ops(form.name, form.op, form.inputs, definitions)
    output_shape = output.shape
    if None in shapes or output_shape is None:
        output_shape, shapes = _completed(form, output_shape, shapes, found, definitions)
    return row | {
        "name": form.name,
        "op": form.op,
        "input_shapes": shapes,
        "output_shape": output_shape,
        "has_run_time_shapes": any(operand.shape is not None for operand in operands),
    }


def _fits(definition: Definition, output: Shape, inputs: list[Shape]) -> bool:
    scope, node = definition
    pairs = zip([scope.shape(node.name), *scope.input_shapes(node)], [output, *inputs], strict=False)
    return not any(contradict(static, recorded) for static, recorded in pairs)


def _completed(
    form: RanAs, output: Shape, inputs: list[Shape], found: list[Definition], definitions: Definitions
) -> tuple[Shape, list[Shape]]:
    main = definitions.main
    inputs = [
        main.shape(name) if shape is None and len(found) < 2 else shape
        for name, shape in zip(form.inputs, inputs, strict=True)
    ]
    if len(found) != 1:
        return output if found else narrowed(output, main.shape(form.name)), inputs
    scope, node = found[0]
    if len(static := scope.input_shapes(node)) == len(inputs):
        inputs = list(map(narrowed, inputs, static))
    return narrowed(narrowed(output, scope.implied_shape(node, inputs)), scope.shape(node.name)), inputs
