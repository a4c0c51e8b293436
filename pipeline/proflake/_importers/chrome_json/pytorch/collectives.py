"""Which intervals do the work of a collective, of what kind, and how large its result is."""

import json

import numpy as np

from proflake._importers.chrome_json.pytorch.capture import Capture, Role
from proflake._importers.chrome_json.pytorch.nesting import Nesting
from proflake._importers.chrome_json.pytorch.operands import tensor_bytes, type_of
from proflake._schema.op_table import COLLECTIVES
from proflake._timeline.activities import collectives_by_name
from proflake._timeline.columns import Sparse, groups, ranks, take
from proflake._timeline.nesting import nearest
from proflake._timeline.op_kinds import collective_in_words

_SAME_SIZE = ("all-reduce", "broadcast", "reduce", "send", "recv")


def find_collectives(capture: Capture, nesting: Nesting) -> Sparse:
    """Return the intervals that do a collective, each with its index in COLLECTIVES. Put sizes into `capture.bytes`."""
    on_gpu = collectives_by_name(capture, capture.has_role(Role.KERNEL), "kernel")
    rows, named = on_gpu.filled_from(collectives_by_name(capture, nesting.is_op, "aten"))
    op = np.where(nesting.is_op[rows], rows, nesting.owner[rows])
    # RCCL's kernels all have one name, and NCCL runs an all-to-all as sends, so the ops around the launch know better.
    label, noted, c10d = (
        take(nearest(capture.is_named(pattern), nesting.parent), op)
        for pattern in (r"^(nccl|gloo|mpi|ucc):", "^record_param_comms$", "^c10d::.*_base_$")
    )
    keys = [capture.message[rows], take(capture.message, noted, 0)]
    keys += [take(capture.inputs, label, 0), take(capture.inputs, c10d, 0)]
    group, first = groups(named, take(capture.name, label), *keys)
    found = []
    for by_name, label_name, *indices in zip(
        named[first].tolist(), capture.names_of(label[first]), *(key[first].tolist() for key in keys), strict=True
    ):
        kind, size = _described(COLLECTIVES[by_name], label_name, *(capture.texts[index] for index in indices))
        found.append((kind, size if size is not None and 0 <= size < 2**62 else -1))
    kinds, sizes = np.array(found, np.int64).reshape(-1, 2)[group].T
    # An op that needs several kernels has one result.
    capture.bytes[rows] = np.where((sizes > 0) & (op >= 0) & (ranks(op.astype(np.int64)) > 0), 0, sizes)
    return Sparse(rows, kinds)


def _described(by_name: str, label: str, own: str, noted: str, inputs: str, with_output: str) -> tuple[int, int | None]:
    """Return a collective's kind and size. The last four arguments are JSON, from `Capture.texts`."""
    stated, elements, dtype = json.loads(own if json.loads(own)[0] else noted)[:3]
    kind = collective_in_words(str(stated), label, by_name)
    if isinstance(elements, int) and (element := type_of(dtype)):
        return kind, elements * element[1]
    # A coalesced op lists several tensors. The first argument of an op such as `c10d::_allgather_base_` is its result.
    sizes = tensor_bytes(inputs) if COLLECTIVES[kind] in _SAME_SIZE else tensor_bytes(with_output)[:1]
    return kind, sum(filter(None, sizes)) if sizes and None not in sizes else None
