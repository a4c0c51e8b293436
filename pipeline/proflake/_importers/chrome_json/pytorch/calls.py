"""The rows of `aten_calls`, from which SQL counts FLOPs. Ops nest, so this picks the one that counts."""

from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from proflake._importers.chrome_json.pytorch.capture import Capture, Role
from proflake._importers.chrome_json.pytorch.nesting import Nesting
from proflake._importers.chrome_json.pytorch.operands import operands
from proflake._importers.output import Sink
from proflake._io.arrays import Mask
from proflake._schema import TABLES
from proflake._schema.op_table import PRODUCTS
from proflake._timeline.activities import Activity
from proflake._timeline.columns import Indices, Rows, groups, take
from proflake._timeline.nesting import nearest_above, outermost
from proflake._timeline.op_kinds import is_listed

# PyTorch's own machinery, which calculates nothing itself.
_MACHINERY = (
    r"^(torch::)?autograd::|Backward\d*$|^(c10d::|record_param_comms|torch(::|\.)distributed)"
    "|^(Torch-Compiled Region|TorchDynamo |Python(DispatchMode|Subclass)|_NoopSaveInputs)"
    "|^(Pregraph bytecode|AOTDispatcher |_?c10d_functional::)"
)
_INNER_WORDS = ("transpose", "backward_input", "backward_weight")
_GAPS = (
    None,
    "it launched a matrix product of its own, whose shapes are not recorded",
    "the ops in its CUDA graph are not recorded",
)
_SPARSE = "it multiplies a sparse matrix, whose number of entries is not recorded"


def products(capture: Capture, nesting: Nesting) -> Mask:
    """The matrix products, convolutions and attention ops, at every level of nesting."""
    return nesting.is_op & capture.is_named(is_listed(capture.names, "aten", "product", *PRODUCTS))


def product_kernels(capture: Capture) -> Mask:
    return capture.has_role(Role.KERNEL) & capture.is_named(is_listed(capture.names, "kernel", "product", *PRODUCTS))


def emit_calls(capture: Capture, nesting: Nesting, node: Rows, is_product: Mask, activity: Indices, sink: Sink) -> Rows:
    """Give the sink the distinct calls, and return each interval's; -1 for none."""
    root, worker = _outermost_products(capture, nesting, is_product)

    kernels = np.flatnonzero((activity == Activity.COMPUTE) & (nesting.owner >= 0))
    has_kernel, gap = np.zeros(len(capture), bool), np.zeros(len(capture), np.int8)
    has_kernel[nesting.owner[kernels]] = True
    in_graph = take(capture.is_named("(?i)GraphLaunch"), nesting.launch[kernels], False)
    multiplies = product_kernels(capture)
    gap[nesting.owner[kernels[multiplies[kernels]]]] = 1
    gap[nesting.owner[kernels[in_graph]]] = 2
    gap[root >= 0] = 0

    # An op that hands its arithmetic to others, as `aten::relu` does to `aten::clamp_min`, has none of its own.
    is_op = nesting.is_op & (capture.has_role(Role.OP) | has_kernel)
    calculates = is_op & ~capture.is_named(is_listed(capture.names, "aten", "role", "moves data"))
    delegates = capture.is_named(_MACHINERY)
    above = nearest_above(calculates, nesting.parent)[calculates]
    delegates[above[above >= 0]] = True
    delegates &= ~has_kernel & (root < 0)

    # While it compiles, PyTorch runs the ops on tensors without data.
    ran = is_op & (activity != Activity.COMPILE)
    # A product is described by its outermost op, and charged to the inner one that did the work.
    described = np.flatnonzero(ran & np.where(root < 0, ~is_product, root == np.arange(len(capture))))
    charged = np.where(root[described] >= 0, worker[described], described)
    # Most ops need no shapes to be counted, and theirs vary the most.
    shaped = np.where(calculates & ~delegates, capture.inputs, 0)
    result = _result_inputs(capture, nesting, root)
    inner = _inner_names(capture, is_product, root)
    keys: list[NDArray[Any]] = [node[charged], capture.name[described], shaped[described], shaped[charged]]
    keys += [result[described], inner[described], delegates[described], gap[described]]
    call, first = groups(*keys)

    parsed, names = cache(lambda index: operands(capture.texts[index])), capture.names.to_pylist()
    rows: list[dict[str, Any]] = []
    for node_id, name, inputs, worker_inputs, gradient, flags, is_call, why in zip(
        *(key[first].tolist() for key in keys), strict=True
    ):
        row: dict[str, Any] = {"call_id": len(rows), "node_id": node_id, "op": names[name]}
        row |= {"input_shapes": parsed(inputs).shapes, "arguments": parsed(inputs).values}
        row |= {"dtype": parsed(worker_inputs).dtype or parsed(inputs).dtype}
        row |= {"output_shape": (parsed(gradient).shapes or [None])[0], "is_call": is_call}
        row |= {"gap_reason": _SPARSE if parsed(inputs).is_sparse else _GAPS[why]}
        rows.append(row | {"inner_words": [word for bit, word in enumerate(_INNER_WORDS) if flags >> bit & 1]})
    sink.add("aten_calls", pa.Table.from_pylist(rows, TABLES["aten_calls"].arrow()).drop_columns(["run", "run_id"]))
    call_of = np.full(len(capture), -1, np.int32)
    call_of[charged] = call
    return call_of


def _inner_names(capture: Capture, is_product: Mask, root: Rows) -> NDArray[np.int8]:
    """Before PyTorch 2.1, only the names of its inner ops tell what a convolution did. One bit for each word."""
    flags = np.zeros(len(capture), np.int8)
    for bit, word in enumerate(_INNER_WORDS):
        flags[root[is_product & (root >= 0) & capture.is_named(word)]] |= 1 << bit
    return flags


def _result_inputs(capture: Capture, nesting: Nesting, root: Rows) -> Rows:
    """For each convolution, return the `inputs` of its backward node; 0 if it has none.

    Old traces do not record a convolution's strides, so its output shape comes from the gradient that this node gets.
    """
    result = np.zeros(len(capture), np.int32)
    nodes = np.flatnonzero(capture.is_named(r"^\w*Conv\w*Backward\d*$") & (take(root, nesting.forward) >= 0))
    result[root[nesting.forward[nodes]]] = capture.inputs[nodes]
    return result


def _outermost_products(capture: Capture, nesting: Nesting, is_product: Mask) -> tuple[Rows, Rows]:
    """For each op, the outermost product that it is part of. For each of those, the op in it that does the work."""
    above = nearest_above(is_product, nesting.parent)
    # Autocast and tensor subclasses, such as DTensor, call the op again with the tensors that are really used.
    is_product = is_product.copy()
    is_product[above[is_product & (take(capture.name, above) == capture.name)]] = False
    above = np.where(is_product, nearest_above(is_product, nesting.parent), -1)
    root = outermost(is_product, nesting.parent)

    is_leaf = is_product.copy()
    is_leaf[above[above >= 0]] = False
    leaves, worker = np.flatnonzero(is_leaf), np.arange(len(capture), dtype=np.int32)
    worker[root[leaves]] = leaves
    shared = root[leaves[capture.name[leaves] != capture.name[worker[root[leaves]]]]]
    worker[shared] = shared
    return root, worker
