"""The bytes that each instruction reads from memory and writes to it, if it touches each byte once."""

import numpy as np
import pyarrow as pa

from proflake._importers.xla.programs import Programs
from proflake._importers.xla.shapes import HloShape
from proflake._io.arrays import Ints, ints, sums
from proflake._timeline.nesting import follow

_TOUCHES_NOTHING = (
    "parameter|constant|tuple|get-tuple-element|bitcast|after-all|add-dependency|opt-barrier|domain"
    "|call|while|conditional|async-.*|.*-done"
)


def bytes_accessed(programs: Programs) -> Ints:
    """The result is 0 inside a fusion, whose own figure covers what reaches memory."""
    result_bytes, consumer = programs.result_bytes, programs.consumer
    written = made_bytes(programs)
    read = result_bytes[programs.operand]
    is_first = programs.position == 0

    # These read only a part of their first operand.
    slices = is_first & programs.has_opcode("slice|dynamic-slice|gather")[consumer]
    read[slices] = result_bytes[consumer[slices]]
    # These change a part of their first operand in place. A scatter reads that part too, to combine it with the update.
    for opcode, position, reads_target in (("dynamic-update-slice", 1, False), ("scatter", 2, True)):
        in_place, update_bytes = programs.has_opcode(opcode), result_bytes[programs.operand_at(position)]
        written[in_place] = update_bytes[in_place]
        read[is_first & in_place[consumer]] = update_bytes[consumer[is_first & in_place[consumer]]] * reads_target

    is_fusion, is_fused = programs.has_opcode("fusion"), np.zeros(len(programs), bool)
    for level in programs.levels[1:]:
        is_fused[level] = (is_fusion | is_fused)[programs.parent[level]]
    counts = ~is_fused & ~programs.has_opcode(_TOUCHES_NOTHING) & ~programs.has_target("AllocateBuffer")
    own = sums(consumer, read, len(programs)) + written
    return np.where(counts, np.where(is_fusion, _fusion_traffic(programs, read, written), own), 0)


def made_bytes(programs: Programs) -> Ints:
    """The size of what each instruction is run for. Its result may hold more, such as a library's scratch space."""
    measures = [
        (programs.has_opcode("all-reduce-start"), lambda shape: shape.bytes),
        (programs.has_opcode("copy-start|send|recv"), lambda shape: shape.at([0] * bool(shape.parts)).bytes),
        # The other asynchronous instructions return their operands, their result and a context.
        (programs.has_opcode(".*-start"), lambda shape: shape.at([1] * bool(shape.parts)).bytes),
        (programs.has_target(r"__(cublas|cudnn|onednn)\$.*|te_.*"), _without_scratch),
    ]
    sizes = [ints(programs.per_shape(measure, pa.int64())) for _, measure in measures]
    return np.select([applies for applies, _ in measures], sizes, programs.result_bytes)


def _without_scratch(shape: HloShape) -> int:
    """A library call returns its scratch space as a last array of plain bytes."""
    last = shape.parts[-1] if len(shape.parts) > 1 else None
    return shape.bytes - (last.bytes if last and last.type in ("s8", "u8") and len(last.dims or ()) == 1 else 0)


def _fusion_traffic(programs: Programs, read: Ints, written: Ints) -> Ints:
    """A fusion reads as much of each parameter as its instructions use, and writes what its last instructions write."""
    count, first = len(programs), programs.operand_at(0)
    is_view = programs.has_opcode("bitcast|reshape") & (first >= 0) & (first < np.arange(count))
    viewed = follow(np.where(is_view, first, np.arange(count)).astype(np.int32)).astype(np.int64)

    uses = ~is_view[programs.consumer]
    used = np.minimum(sums(viewed[programs.operand[uses]], read[uses], count), programs.result_bytes)
    taken = sums(programs.parent[programs.inner_parameters], used[programs.inner_parameters], count)

    of_tuples = sums(programs.consumer, written[viewed[programs.operand]], count)
    returned = np.where(programs.has_opcode("tuple"), of_tuples, written[viewed])
    called = np.flatnonzero((programs.caller >= 0) & (programs.root >= 0))
    return taken + sums(programs.caller[called], returned[programs.root[called]], count)
