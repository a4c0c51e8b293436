"""The output shapes of the ops that make up layers: products, convolutions, pooling, resizing and recurrent cells."""

from proflake._importers.inference.operands import MismatchError, Operands
from proflake._importers.inference.tensor import contradict, elements


def broadcast(*shapes: list[int]) -> list[int]:
    rank = max(map(len, shapes))
    result = []
    for sizes in zip(*([1] * (rank - len(shape)) + shape for shape in shapes), strict=True):
        if len(known := set(sizes) - {1, -1}) > 1:
            raise MismatchError
        result.append(max(known, default=min(sizes)))
    return result


def matmul(op: Operands) -> list[int]:
    rank = None if "Batch" in op.node.op else 2
    *batch_a, rows, inner = op.shape(0, rank)
    *batch_b, other_inner, columns = op.shape(1, rank)
    if op.attr("transpose_a", "adj_x").b:
        rows, inner = inner, rows
    if op.attr("transpose_b", "adj_y").b:
        other_inner, columns = columns, other_inner
    if contradict([inner], [other_inner]):
        raise MismatchError
    return [*broadcast(batch_a, batch_b), rows, columns]


def einsum(op: Operands) -> list[int]:
    terms, result = op.attr("equation").s.decode().replace("...", ".").split("->")
    sizes: dict[str, list[int]] = {}
    for index, term in enumerate(terms.split(",")):
        shape = op.shape(index, None if "." in term else len(term))
        spanned = len(shape) - len(term) + 1
        if spanned < 0 or (spanned != 1 and "." not in term):
            raise MismatchError
        for letter in term:
            width = spanned if letter == "." else 1
            sizes[letter], shape = broadcast(sizes.get(letter, []), shape[:width]), shape[width:]
    return [size for letter in result for size in sizes[letter]]


def channel_axis(op: Operands, rank: int) -> int:
    return 1 if op.attr("data_format").s.startswith((b"NC", b"CHANNELS_FIRST")) else rank - 1


def _slide(op: Operands, image: list[int], window: list[int], strides: list[int], channels: int) -> list[int]:
    """Return the shape that results from sliding a window over the spatial axes of an image."""
    result, channel = list(image), channel_axis(op, len(image))
    dilations = op.attr("dilations", "rates").list.i or [1] * len(image)
    is_padded, paddings = op.attr("padding").s == b"SAME", op.attr("explicit_paddings").list.i
    spatial = [axis for axis in range(1, len(image)) if axis != channel]
    for axis, width in zip(spatial, window, strict=True):
        if image[axis] < 0 or (width < 0 and not is_padded):
            result[axis] = -1
            continue
        places = image[axis] + sum(paddings[2 * axis : 2 * axis + 2]) - (not is_padded) * (width - 1) * dilations[axis]
        if places < 0:
            raise MismatchError
        result[axis] = -(-places // strides[axis])
    result[channel] = channels
    return result


def convolution(op: Operands, image: list[int] | None = None, filter_index: int = 1) -> list[int]:
    strides = op.attr("strides").list.i
    image = image or op.shape(0, len(strides))
    *window, inward, outward = op.shape(filter_index, len(image))
    channels = image[channel_axis(op, len(image))]
    if min(channels, inward) > 0 and channels % inward:
        raise MismatchError
    return _slide(op, image, window, strides, elements([inward, outward]) if "Depthwise" in op.node.op else outward)


def padded_convolution(op: Operands) -> list[int]:
    """FusedPadConv2D and FusedResizeAndPadConv2D, which TensorFlow 1's `optimize_for_inference` writes."""
    image = resize(op) if "Resize" in op.node.op else op.shape(0, 4)
    return convolution(op, pad(image, op.sizes(len(op.inputs) - 2)), len(op.inputs) - 1)


def dilation(op: Operands) -> list[int]:
    image = op.shape(0, 4)
    return _slide(op, image, op.shape(1, 3)[:2], op.attr("strides").list.i, image[-1])


def pool(op: Operands) -> list[int]:
    if op.node.op == "MaxPoolV2":
        sizes, strides = op.constants(1), op.constants(2)
    else:
        sizes, strides = op.attr("ksize").list.i, op.attr("strides").list.i
    image = op.shape(0, len(sizes))
    channel = channel_axis(op, len(image))
    window = [sizes[axis] for axis in range(1, len(image)) if axis != channel]
    return _slide(op, image, window, strides, image[channel] // sizes[channel])


def patches(op: Operands) -> list[int]:
    image, window = op.shape(0, 4), op.attr("ksizes").list.i[1:3]
    return _slide(op, image, window, op.attr("strides").list.i, elements([*window, image[-1]]))


def pad(shape: list[int], paddings: list[int]) -> list[int]:
    parts = ([size, *paddings[2 * axis : 2 * axis + 2]] for axis, size in enumerate(shape))
    return [sum(sizes) if min(sizes) >= 0 else -1 for sizes in parts]


def resize(op: Operands) -> list[int]:
    batch, _, _, channels = op.shape(0, 4)
    return [batch, *(op.sizes(1) if op.inputs[1].values else [-1, -1]), channels]


def _block_shape(op: Operands) -> list[int]:
    return op.constants(1) if op.node.op.endswith("ND") else [op.attr("block_size").i] * 2


def space_to_batch(op: Operands) -> list[int]:
    block, (batch, *rest) = _block_shape(op), op.shape(0)
    padded = pad(rest[: len(block)], op.sizes(len(op.inputs) - 1))
    if any(size >= 0 and size % width for size, width in zip(padded, block, strict=True)):
        raise MismatchError
    spatial = [size // width for size, width in zip(padded, block, strict=True)]
    return [elements([batch, *block]), *spatial, *rest[len(block) :]]


def batch_to_space(op: Operands) -> list[int]:
    block, (batch, *rest), crops = _block_shape(op), op.shape(0), op.sizes(len(op.inputs) - 1)
    for axis, width in enumerate(block):
        cropped = crops[2 * axis : 2 * axis + 2]
        rest[axis] = rest[axis] * width - sum(cropped) if min(rest[axis], *cropped) >= 0 else -1
    return [batch // elements(block), *rest]


def space_and_depth(op: Operands) -> list[int]:
    """SpaceToDepth and DepthToSpace. An unknown size stays negative under both operations."""
    image, block, channel = op.shape(0, 4), op.attr("block_size").i, channel_axis(op, 4)
    factors = [1, *(block**2 if axis == channel else block for axis in (1, 2, 3))]
    to_depth = op.node.op == "SpaceToDepth"
    pairs = enumerate(zip(image, factors, strict=True))
    return [size * factor if (axis == channel) == to_depth else size // factor for axis, (size, factor) in pairs]


def batch_norm(op: Operands) -> tuple[list[int], ...]:
    """The outputs after the first are statistics per channel, or their gradients."""
    statistics = op.shape(2, 1)
    return op.shape(0), statistics, statistics


def lstm(op: Operands) -> tuple[list[int], ...]:
    """LSTMBlockCell does one time step and BlockLSTM all. Their seven outputs have the same shape."""
    first, rank = (0, 2) if op.node.op == "LSTMBlockCell" else (1, 3)
    return ([*op.shape(first, rank)[:-1], op.shape(first + 3, 2)[1] // 4],) * 7


def cudnn_rnn(op: Operands) -> tuple[list[int], ...]:
    state, directions = op.shape(1, 3), 2 if op.attr("direction").s == b"bidirectional" else 1
    return [*op.shape(0, 3)[:2], state[2] * directions], state, state
