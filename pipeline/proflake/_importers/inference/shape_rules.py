"""The shapes of an op's outputs, given what is known of its inputs.

A rule returns one shape, or a tuple of shapes for an op with several outputs. Any negative size means unknown.
"""

import math
from collections.abc import Callable
from typing import Any

from proflake._importers.inference import layer_shapes as layers
from proflake._importers.inference.layer_shapes import broadcast
from proflake._importers.inference.operands import MismatchError, Operands, by_op_type
from proflake._importers.inference.tensor import MOST_VALUES, elements, narrowed

_Result = list[int] | tuple[list[int], ...]
UNARY = (
    "Relu6?|LeakyRelu|Elu|Selu|Softplus|Softsign|Sigmoid|Sqrt|Rsqrt|Reciprocal|Inv|Abs|Neg|Square|Exp|Expm1|Log|Log1p"
    "|Erfc?|(Sin|Cos|Tan|Asin|Acos|Atan)h?|Sign|Floor|Ceil|Round|Rint"
)


def _broadcast_inputs(op: Operands) -> list[int]:
    return broadcast(*(op.shape(index) for index in range(len(op.inputs))))


def _same_as_inputs(op: Operands) -> list[int]:
    """For ops whose inputs all have one shape, of which each input may tell a part."""
    shapes = [tensor.shape for tensor in op.inputs[op.node.op == "Select" :] if tensor.shape is not None]
    return list(narrowed(shapes[0], shapes[-1]) or ())


def _reshape(op: Operands) -> list[int]:
    sizes, total = op.sizes(1), elements(op.inputs[0].shape)
    known, open_axes = math.prod(size for size in sizes if size >= 0), sum(size < 0 for size in sizes)
    if total < 0 or open_axes > 1:
        return sizes
    if total % known if open_axes else total != known:
        raise MismatchError
    return [total // known if size < 0 else size for size in sizes]


def _reduce(op: Operands) -> list[int]:
    shape, keep = op.shape(0), op.attr("keep_dims").b
    axes = {axis % len(shape) for axis in op.constants(1)}
    return [1 if axis in axes else size for axis, size in enumerate(shape) if keep or axis not in axes]


def concatenated(op: Operands) -> tuple[range, int]:
    """Return the places of a concatenation's parts, and its axis. ConcatV2 takes the axis last, the others first."""
    if op.node.op == "ConcatV2":
        return range(len(op.inputs) - 1), op.constant(-1)
    return range(1, 1 + min(op.attr("N").i, len(op.inputs))), op.constant(0)


def _concat(op: Operands) -> list[int]:
    parts, axis = concatenated(op)
    rank = max(len(op.inputs[index].shape or ()) for index in parts)
    columns = list(zip(*(op.shape(index, rank) for index in parts), strict=True))
    result = [max(sizes) for sizes in columns]
    result[axis] = -1 if -1 in columns[axis] else sum(columns[axis])
    return result


def _inserted(shape: list[int], axis: int, size: int) -> list[int]:
    axis %= len(shape) + 1
    return [*shape[:axis], size, *shape[axis:]]


def _unpack(op: Operands) -> _Result:
    shape = op.shape(0)
    del shape[op.attr("axis").i]
    return (shape,) * min(op.attr("num").i, MOST_VALUES)


def _squeeze(op: Operands) -> list[int]:
    shape = op.shape(0)
    axes = {axis % len(shape) for axis in op.attr("squeeze_dims").list.i}
    if not axes and -1 in shape:
        raise LookupError("the rank depends on an unknown size")
    return [size for axis, size in enumerate(shape) if (axis not in axes if axes else size != 1)]


def _gather(op: Operands) -> list[int]:
    table, indices = op.shape(0), op.shape(1)
    batch = len(indices[: op.attr("batch_dims").i])
    axis = op.constant(2) % len(table) if op.node.op == "GatherV2" else batch
    return [*table[:axis], *indices[batch:], *table[axis + 1 :]]


def _gather_nd(op: Operands) -> list[int]:
    *rows, depth = op.shape(1)
    if depth < 0:
        raise LookupError("the rank depends on an unknown size")
    return rows + op.shape(0)[depth:]


def split(op: Operands) -> tuple[list[int], ...]:
    if op.node.op == "Split":
        shape, axis, count = op.shape(1), op.constant(0), op.attr("num_split").i
        sizes = [shape[axis] // count] * min(count, MOST_VALUES)
    else:
        shape, axis, sizes = op.shape(0), op.constant(2), op.sizes(1)
        if sizes.count(-1) == 1 and shape[axis] >= 0:
            sizes[sizes.index(-1)] = shape[axis] - sum(sizes) - 1
    axis %= len(shape)
    return tuple([*shape[:axis], size, *shape[axis + 1 :]] for size in sizes)


def _slice(op: Operands) -> list[int]:
    """A size of -1 asks for the rest of the axis."""
    sizes = op.integers(2)
    axes = zip(op.shape(0, len(sizes)), op.integers(1), sizes, strict=True)
    return [
        whole - begin if size == -1 and whole >= 0 and begin is not None else -1 if size is None else size
        for whole, begin, size in axes
    ]


def slice_index(op: Operands) -> list[Any]:
    """Return a StridedSlice's index as NumPy would take it, with NaN for each bound or position that is unknown."""
    masks = [op.attr(f"{name}_mask").i for name in ("ellipsis", "new_axis", "shrink_axis", "begin", "end")]
    index: list[Any] = []
    for place, bounds in enumerate(zip(op.integers(1), op.integers(2), op.integers(3), strict=True)):
        is_ellipsis, is_new, is_position, has_no_begin, has_no_end = (mask >> place & 1 for mask in masks)
        begin, end, stride = (math.nan if bound is None else bound for bound in bounds)
        cut = slice(None if has_no_begin else begin, None if has_no_end else end, stride)
        index.append(... if is_ellipsis else None if is_new else begin if is_position else cut)
    return index


def _strided_slice(op: Operands) -> list[int]:
    sizes, index = op.shape(0), slice_index(op)
    result: list[int] = []
    for place, part in enumerate(index):
        if part is ...:
            spanned = len(sizes) - sum(later is not None for later in index[place + 1 :])
            result, sizes = result + sizes[:spanned], sizes[spanned:]
        elif part is None:
            result.append(1)
        elif not isinstance(part, slice):
            sizes.pop(0)
        else:
            size, is_known = sizes.pop(0), math.nan not in (part.start, part.stop, part.step)
            result.append(len(range(size)[part]) if size >= 0 and is_known else -1)
    return result + sizes


def _range(op: Operands) -> list[int]:
    start, limit, delta = (tensor.scalar for tensor in op.inputs)
    is_known = all(isinstance(value, int | float) for value in (start, limit, delta))
    return [max(math.ceil((limit - start) / delta), 0) if is_known else -1]


def _one_hot(op: Operands) -> list[int]:
    return _inserted(op.shape(0), op.attr("axis").i if "axis" in op.node.attr else -1, op.sizes(1)[0])


def _top_k(op: Operands) -> _Result:
    return ([*op.shape(0)[:-1], op.sizes(1)[0] if op.inputs[1:] else op.attr("k").i],) * 2


def _real_fft(op: Operands) -> list[int]:
    *lengths, last = op.sizes(1)
    last = last if op.node.op.startswith("I") or last < 0 else last // 2 + 1
    return [*op.shape(0)[: -len(lengths) - 1], *lengths, last]


def _bitcast(op: Operands) -> list[int]:
    """Only casts between float, int32 and uint32 are followed, as other widths add or drop an axis."""
    if not {op.attr("T").type, op.attr("type").type} <= {1, 3, 22}:
        raise LookupError("the widths may differ")
    return op.shape(0)


def _rank(op: Operands, index: int) -> int:
    shape = op.inputs[index].content.shape
    return -1 if shape is None else len(shape)


def _with_range(rule: Callable[[Operands], list[int]]) -> Callable[[Operands], _Result]:
    """A quantized op also returns the least and the greatest value that its output stands for."""
    return lambda op: (rule(op), [], [])


_RULES: dict[str, Callable[[Operands], _Result]] = {
    f"({UNARY})(Grad)?|Cast|(Zeros|Ones)Like|Assign(Add|Sub)?|BiasAdd(V1)?|LRN(Grad)?|(Log)?Softmax|MaxPool(3D)?Grad"
    "|Erfinv|Lgamma|Digamma|Is(Nan|Inf|Finite)|LogicalNot|Invert|ClipByValue|Cum(sum|prod)|Reverse(V2|Sequence)?|Roll"
    "|MatrixBandPart|MatrixSetDiag(V.)?|FakeQuantWithMinMax(Args|Vars|VarsPerChannel)|QuantizeAndDequantize(V.)?"
    "|Dequantize|BatchNormWithGlobalNormalization|Real|Imag|ComplexAbs|Angle|Conj|I?FFT([23]D)?|InvertPermutation"
    "|TensorScatter.*|TensorStridedSliceUpdate|Inplace(Add|Sub|Update)|RandomShuffle|Adjust(Contrastv2|Hue|Saturation)"
    "|RGBToHSV|HSVToRGB|Bucketize|AsString|StringTo(Number|HashBucket.*)|DataFormat(DimMap|VecPermute)|Cholesky"
    "|MatrixInverse|Apply.*|Scatter(Add|Sub|Update)": lambda op: op.shape(0),
    "Add(V2)?|Sub|Mul|(Real|Floor|Truncate)?Div|(Floor|Truncate)?Mod|(Div|Mul)NoNan|Pow|Maximum|Minimum|Atan2|Complex"
    "|SquaredDifference|(Greater|Less|Not|Approximate)?Equal|Greater|Less|Logical(And|Or)|Xdivy|Xlog(1p)?y|SelectV2"
    "|Bitwise(And|Or|Xor)|(Left|Right)Shift": _broadcast_inputs,
    "AddN|AccumulateNV2|Select": _same_as_inputs,
    "(Batch|Sparse)?MatMul(V.)?": layers.matmul,
    "(Xla)?Einsum": layers.einsum,
    "Conv([23]D)?|DepthwiseConv2dNative": layers.convolution,
    "Fused(ResizeAnd)?PadConv2D": layers.padded_convolution,
    "Dilation2D": layers.dilation,
    "(Avg|Max)Pool(3D|V2)?": layers.pool,
    "MaxPoolWithArgmax": lambda op: (layers.pool(op),) * 2,
    "ExtractImagePatches": layers.patches,
    "FusedBatchNorm(Grad)?(V.)?": layers.batch_norm,
    "Resize(Bilinear|Bicubic|NearestNeighbor|Area)|ScaleAndTranslate": layers.resize,
    "CropAndResize": lambda op: [op.shape(1, 2)[0], *op.sizes(3), op.shape(0, 4)[3]],
    "SpaceToBatch(ND)?": layers.space_to_batch,
    "BatchToSpace(ND)?": layers.batch_to_space,
    "SpaceToDepth|DepthToSpace": layers.space_and_depth,
    "LSTMBlockCell|BlockLSTM(V2)?": layers.lstm,
    "GRUBlockCell": lambda op: ([op.shape(0, 2)[0], op.shape(3, 2)[1]],) * 4,
    "CudnnRNN(V.)?": layers.cudnn_rnn,
    "(Sparse)?SoftmaxCrossEntropyWithLogits": lambda op: (op.shape(0, 2)[:1], op.shape(0, 2)),
    "BiasAddGrad": lambda op: [op.shape(0)[layers.channel_axis(op, len(op.shape(0)))]],
    "QuantizeV2|Requantize|QuantizeDownAndShrinkRange|Quantized(Relu.?|BiasAdd|InstanceNorm|BatchNorm.*)": _with_range(
        lambda op: op.shape(0)
    ),
    "Quantized(Conv2D|DepthwiseConv2D).*": _with_range(layers.convolution),
    "QuantizedMatMul.*": _with_range(layers.matmul),
    "Quantized(Avg|Max)Pool": _with_range(layers.pool),
    "Quantized(Add|Mul)": _with_range(lambda op: broadcast(op.shape(0), op.shape(1))),
    "QuantizedConcat": _with_range(_concat),
    "QuantizedReshape": _with_range(_reshape),
    "QuantizedResizeBilinear": _with_range(layers.resize),
    "Conv2DBackpropInput|Conv3DBackpropInputV2|DepthwiseConv2dNativeBackpropInput|AvgPool(3D)?Grad|StridedSliceGrad"
    "|Fill|Empty|(Stateless)?(RandomUniform(FullInt|Int)?|Random(Standard)?Normal|TruncatedNormal)(V2)?": (
        lambda op: op.sizes(0)
    ),
    "Conv2DBackpropFilter|Conv3DBackpropFilterV2|DepthwiseConv2dNativeBackpropFilter|BroadcastTo|SparseToDense": (
        lambda op: op.sizes(1)
    ),
    "ScatterNd": lambda op: op.sizes(2),
    "Sum|Mean|Prod|Max|Min|ArgMax|ArgMin|All|Any|EuclideanNorm": _reduce,
    "UnsortedSegment.*": lambda op: op.sizes(2) + op.shape(0)[len(op.shape(1)) :],
    "(Sparse)?Segment(Sum|Mean|SqrtN|Max|Min|Prod)": lambda op: [-1, *op.shape(0)[1:]],
    "Reshape": _reshape,
    "(Conjugate)?Transpose": lambda op: [op.shape(0, len(op.constants(1)))[axis] for axis in op.constants(1)],
    "Concat(V2)?": _concat,
    "ExpandDims": lambda op: _inserted(op.shape(0), op.constant(1), 1),
    "Pack": lambda op: _inserted(_same_as_inputs(op), op.attr("axis").i, len(op.inputs)),
    "Unpack": _unpack,
    "SplitV?": split,
    "Slice": _slice,
    "StridedSlice": _strided_slice,
    "Gather(V2)?|ResourceGather": _gather,
    "(Resource)?GatherNd": _gather_nd,
    "Squeeze": _squeeze,
    "Pad(V2)?|MirrorPad": lambda op: layers.pad(op.shape(0, len(op.sizes(1)) // 2), op.sizes(1)),
    "Tile": lambda op: [elements(pair) for pair in zip(op.shape(0, len(op.sizes(1))), op.sizes(1), strict=True)],
    "Range": _range,
    "LinSpace": lambda op: op.sizes(2),
    "OneHot": _one_hot,
    "TopK(V2)?": _top_k,
    "I?RFFT([23]D)?": _real_fft,
    "Bitcast": _bitcast,
    "LookupTableFind(V2)?": lambda op: op.shape(1) + op.shape(2),
    "Decode(Jpeg|Png|Bmp)": lambda op: [-1, -1, op.attr("channels").i or -1],
    "(Variable)?Shape": lambda op: [_rank(op, 0)],
    "ShapeN": lambda op: tuple([_rank(op, index)] for index in range(len(op.inputs))),
    "BroadcastArgs": lambda op: [max(len(op.sizes(0)), len(op.sizes(1)))],
    "BroadcastGradientArgs": lambda op: tuple([len(axes)] for axes in broadcast_axes(op)),
    "ConcatOffset": lambda op: tuple(op.shape(index) for index in range(1, len(op.inputs))),
    "DynamicStitch": lambda op: [len(stitched_rows(op)), *op.shape(-1)[len(op.shape(len(op.inputs) // 2 - 1)) :]],
    "Where": lambda op: [-1, _rank(op, 0)],
    "Unique": lambda op: ([-1], op.shape(0, 1)),
    "NonMaxSuppression(V[23])?": lambda _: [-1],
    "NonMaxSuppressionV4": lambda op: (op.sizes(2) if op.attr("pad_to_max_output_size").b else [-1], []),
    "RequantizationRange": lambda _: ([], []),
    "L2Loss|Size|Rank": lambda _: [],
}
shape_rule = by_op_type(_RULES)


def broadcast_axes(op: Operands) -> list[list[int]]:
    """Return, for each of the two shapes that BroadcastGradientArgs is given, the axes that a gradient sums over."""
    a, b = op.constants(0), op.constants(1)
    rank = max(len(a), len(b))
    padded = ([1] * (rank - len(shape)) + shape for shape in (a, b))
    return [[axis for axis, size in enumerate(shape) if size == 1 and a != b] for shape in padded]


def stitched_rows(op: Operands) -> range:
    return range(1 + max(row for index in range(len(op.inputs) // 2) for row in op.constants(index)))
