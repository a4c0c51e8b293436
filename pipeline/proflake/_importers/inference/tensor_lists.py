"""Lists of tensors, in which loops collect their results: TensorList, and TensorFlow 1's TensorArray.

A list is a scalar Tensor whose value is its length, and which holds what its elements have in common. For a
TensorArray, the `flow` tensor plays that part, as every op that touches the array takes it as its last input.
"""

from collections.abc import Callable
from typing import Any

from proflake._importers.inference.operands import Operands, by_op_type
from proflake._importers.inference.tensor import (
    UNKNOWN,
    Ramp,
    Shape,
    Tensor,
    checked,
    either,
    hardest_gap,
    is_complete,
    narrowed,
    over_turns,
    shape_of,
)

_HANDLE = Tensor(())


def _element_shape(op: Operands, index: int | None) -> Shape:
    """Return the element shape that a TensorList op takes as an input, or a TensorArray op as an attribute."""
    if index is None:
        return shape_of(op.attr("element_shape").shape) if "element_shape" in op.node.attr else None
    return checked(op.sizes(index)) if len(op.inputs[index].shape or ()) == 1 and op.inputs[index].values else None


def _new(length: Tensor, shape: Shape) -> Tensor:
    return Tensor((), (length.scalar,), Tensor(shape) if is_complete(shape) else None, length.gap)


def _holding(items: Tensor, item: Tensor, op: Operands) -> Tensor:
    added = Tensor(item.shape, gap=None if is_complete(item.shape) else item.gap)
    return items._replace(held=either(items.held, added, op.node.name) if items.held else added)


def _from_rows(tensor: Tensor) -> Tensor:
    rows, shape = (tensor.shape[0], tensor.shape[1:]) if tensor.shape else (-1, None)
    held = Tensor(shape, gap=None if is_complete(shape) else tensor.gap)
    return Tensor((), (rows if rows >= 0 else None,), held, tensor.gap if rows < 0 else None)


def _scattered(items: Tensor, rows: Tensor, op: Operands) -> Tensor:
    """An array that was made empty grows to hold the rows."""
    made = _from_rows(rows)
    return made if items.scalar == 0 else _holding(items, made.content, op)


def _written(op: Operands) -> Tensor:
    """Writing past the end makes an array grow, if it may. So the length stays known only for a fixed size."""
    items = _holding(op.inputs[-1], op.inputs[2], op)
    return items._replace(values=(None,)) if items.scalar == 0 else items


def _set_item(op: Operands) -> Tensor:
    items = _holding(op.inputs[0], op.inputs[2], op)
    return items._replace(values=(None,)) if op.attr("resize_if_index_out_of_bounds").b else items


def _item(items: Tensor, shape: Shape) -> Tensor:
    return Tensor(narrowed((items.held or UNKNOWN).shape, shape), gap=hardest_gap([items]))


def _stacked(items: Tensor, rows: Any, shape: Shape) -> Tensor:
    item = _item(items, shape)
    return item._replace(shape=None if item.shape is None else (rows if isinstance(rows, int) else -1, *item.shape))


def _grown(items: Tensor, change: int) -> Tensor:
    length = items.scalar
    if isinstance(length, Ramp):
        return items._replace(values=(over_turns("Add", length, change),))
    return items._replace(values=(None if length is None else length + change,))


def _array(op: Operands) -> list[Tensor]:
    size = Tensor((), (0,)) if op.attr("dynamic_size").b else op.inputs[0]
    return [_HANDLE, _new(size, _element_shape(op, None))]


_RULES: dict[str, Callable[[Operands], list[Tensor]]] = {
    "TensorListReserve": lambda op: [_new(op.inputs[1], _element_shape(op, 0))],
    "EmptyTensorList": lambda op: [_new(Tensor((), (0,)), _element_shape(op, 0))],
    "TensorListFromTensor": lambda op: [_from_rows(op.inputs[0])],
    "TensorListScatterIntoExistingList": lambda op: [_scattered(op.inputs[0], op.inputs[1], op)],
    "TensorListSetItem": lambda op: [_set_item(op)],
    "TensorListPushBack": lambda op: [_grown(_holding(op.inputs[0], op.inputs[1], op), 1)],
    "TensorListPopBack": lambda op: [_grown(op.inputs[0], -1), _item(op.inputs[0], _element_shape(op, 1))],
    "TensorListResize": lambda op: [op.inputs[0]._replace(values=(op.inputs[1].scalar,), gap=op.inputs[1].gap)],
    "TensorListGetItem": lambda op: [_item(op.inputs[0], _element_shape(op, 2))],
    "TensorListStack": lambda op: [_stacked(op.inputs[0], op.inputs[0].scalar, _element_shape(op, 1))],
    "TensorListGather": lambda op: [_stacked(op.inputs[0], op.shape(1, 1)[0], _element_shape(op, 2))],
    "TensorListLength|TensorArraySizeV3": lambda op: [Tensor((), op.inputs[-1].values, gap=op.inputs[-1].gap)],
    "TensorArrayV3": _array,
    "TensorArrayScatterV3": lambda op: [_scattered(op.inputs[-1], op.inputs[2], op)],
    "TensorArrayWriteV3": lambda op: [_written(op)],
    "TensorArrayReadV3": lambda op: [_item(op.inputs[-1], None)],
    "TensorArrayGatherV3": lambda op: [_stacked(op.inputs[-1], op.shape(1, 1)[0], _element_shape(op, None))],
}
list_rule = by_op_type(_RULES)
