"""Matching each execution with the shapes of its inputs, as a NodeExecStats has only those of its outputs."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proflake._importers.inference.library import data_inputs
from proflake._importers.output import Sink
from proflake._importers.run_metadata.call_rows import LABEL, RanAs, RecordedTensor, call_row, form_of
from proflake._importers.run_metadata.definitions import Definitions
from proflake._importers.run_metadata.node_stats import NodeStats
from proflake._importers.run_metadata.tensors import ShapeTable
from proflake._importers.tensorflow.details import add_rows
from proflake._importers.tensorflow.executor import Roles
from proflake._io import protos
from proflake._io.arrays import Ints, ints, items, offsets_of, positions
from proflake._timeline.columns import Numbering, groups, ranks
from proflake._timeline.events import KERNEL, OP, TRANSFER

_TENSOR = re.compile(r"(.*?)(?::([0-9]{1,9}))?", re.DOTALL)
# A tensor from another device arrives through a node that is not timed, named after its producer, as in `split/_3`.
_RECEIVED = re.compile(r"(.*)/_[0-9]+")
_FUNCTION_ENDS = {"_Arg", "_Retval", "_DeviceArg", "_DeviceRetval"}


class CallFlattener:
    """Writes `op_calls`.

    A port is an integer with a node id in its upper half and an output slot in its lower. An operand is one with a
    number from `shapes` in its upper half and a data type in its lower.
    """

    def __init__(self, sink: Sink, nodes: Numbering, definitions: Definitions, shapes: ShapeTable) -> None:
        self._sink, self._nodes, self._definitions, self._shapes = sink, nodes, definitions, shapes
        self._form_keys = Numbering()
        self._forms: list[RanAs] = []
        self._input_ports: list[list[int]] = []
        self._calls = Numbering()
        self._has_bodies = False
        self.ops: dict[int, str] = {}
        """For each node id, the op type of its first execution."""

    @property
    def count(self) -> int:
        return len(self._calls.values)

    def add(self, entries: NodeStats, roles: Roles, output_shapes: Ints) -> Ints:
        """Return each NodeExecStats's `call_id`, or -1 if it does not stand for one execution of an op."""
        call_ids, rows = np.full(len(entries), -1), _executions(entries, roles)
        if not len(rows):
            return call_ids
        forms, ports = self._forms_of(entries, rows)
        owners, outputs = items(entries.stats.field("output"))
        slots = ints(outputs.field("slot")) & 0xFFFFFFFF
        operands = output_shapes << 32 | ints(outputs.field("tensor_description").field("dtype")) & 0xFFFFFFFF
        first_outputs = np.zeros(len(entries), np.int64)
        first_outputs[owners[slots == 0]] = operands[slots == 0]

        users, wanted = items(ports)
        use, _ = groups(entries.step[rows[users]], forms[users], positions(users))
        producer = _producers(entries, owners, entries.node_id[owners] << 32 | slots, rows[users], ints(wanted), use)
        inputs = np.append(operands, 0)[producer]

        # To find the distinct calls, pack each one's form, output and inputs into a string of bytes.
        offsets = ints(offsets_of(users, len(rows)))
        parts = np.insert(inputs, np.repeat(offsets[:-1], 2), np.column_stack([forms, first_outputs[rows]]).ravel())
        ends = pa.py_buffer(8 * (offsets + 2 * np.arange(len(offsets))))
        packed = pa.Array.from_buffers(pa.large_binary(), len(rows), [None, ends, pa.py_buffer(parts)])
        known = self.count
        call_ids[rows] = self._calls.of(packed)
        add_rows(self._sink, "op_calls", map(self._row, range(known, self.count)))
        return call_ids

    def _forms_of(self, entries: NodeStats, rows: Ints) -> tuple[Ints, pa.ListArray]:
        """Number each row's form, which is its node with the op and inputs that it ran as, and list the ports read."""
        labels = entries.stats.field("timeline_label").take(rows).dictionary_encode()
        stated = pc.struct_field(pc.extract_regex(labels.dictionary, LABEL), "form").take(labels.indices)
        texts = pc.coalesce(stated, entries.stats.field("node_name").take(rows)).dictionary_encode()
        node_ids = entries.node_id[rows]
        group, first = groups(node_ids, ints(texts.indices))
        keys = zip(node_ids[first].tolist(), texts.take(first).dictionary_decode().to_pylist(), strict=True)
        numbers = [self._form_keys.number(key) for key in keys]
        for node_id, text in self._form_keys.values[len(self._forms) :]:
            form = form_of(self._nodes.values[node_id], text, self._definitions)
            self._forms.append(form)
            self._input_ports.append([self._port(form, tensor) for tensor in form.inputs])
            if form.op:
                self.ops.setdefault(node_id, form.op)
            # A function's arguments show that its body was timed. Feeds and fetches (`_arg_…`, `_retval_…`) do not.
            self._has_bodies |= form.op in _FUNCTION_ENDS and not form.name.startswith("_")
        ports = pa.array([self._input_ports[number] for number in numbers], pa.list_(pa.int64()))
        return np.array(numbers)[group], ports.take(group)

    def _port(self, form: RanAs, tensor: str) -> int:
        if tensor not in self._nodes.numbers and (received := _RECEIVED.fullmatch(tensor)):
            written = self._definitions.main.nodes.get(form.name)
            spellings = data_inputs(written) if written is not None else []
            tensor = next((one for one in spellings if one.partition(":")[0] == received[1]), received[1])
        parts = _TENSOR.fullmatch(tensor)
        assert parts
        return self._nodes.numbers.get(parts[1], -2) << 32 | int(parts[2] or 0)

    def _row(self, call_id: int) -> dict[str, object]:
        form, *operands = np.frombuffer(self._calls.values[call_id], np.int64).tolist()
        output, *inputs = (
            RecordedTensor(
                protos.data_type_name(operand & 0xFFFFFFFF) if operand else None, self._shapes.dims[operand >> 32]
            )
            for operand in operands
        )
        # If no function's body was timed, a call that the graph does not define must not count as free.
        unseen = {} if self._has_bodies else {"is_call": False}
        return {"call_id": call_id} | unseen | call_row(self._forms[form], output, inputs, self._definitions)


def _executions(entries: NodeStats, roles: Roles) -> Ints:
    """Return the rows that are executions: ops on the host, and the first kernel of a node that has no such."""
    counts = (entries.node_id >= 0) & ~roles.is_derived
    is_op = counts & np.isin(roles.category, [OP, TRANSFER])
    kernels = np.flatnonzero(counts & (roles.category == KERNEL))
    if len(kernels):
        node_step, _ = groups(entries.step, entries.node_id)
        kernels = kernels[~np.isin(node_step[kernels], node_step[is_op])]
        is_op[kernels[np.unique(node_step[kernels], return_index=True)[1]]] = True
    return np.flatnonzero(is_op)


def _producers(entries: NodeStats, owners: Ints, offered: Ints, users: Ints, wanted: Ints, use: Ints) -> Ints:
    """For each wanted port, the place among the offered ones of the output that it read; -1 if none is recorded.

    Where a port is written as often as it is read, as within a loop, the two pair off in order, for iterations
    overlap. Else a read gets the latest write before it.
    """
    rows, count = np.concatenate([owners, users]), len(owners)
    port, first = groups(entries.step[rows], np.concatenate([offered, wanted]))
    nanos = entries.ints("all_start_nanos")
    order = np.lexsort((np.where(nanos > 0, nanos, entries.ints("all_start_micros") * 1000)[rows], port))
    is_write = order < count
    writes, reads = order[is_write], order[~is_write]
    written = np.bincount(port[:count], minlength=len(first))
    start, written = (np.cumsum(written) - written)[port[reads]], written[port[reads]]
    use = use[reads - count]
    latest = np.maximum(np.cumsum(is_write)[~is_write] - 1, start)
    chosen = np.where(np.bincount(use)[use] == written, start + ranks(use), latest)
    producers = np.empty(len(users), np.int64)
    producers[reads - count] = np.append(writes, -1)[np.where(written > 0, chosen, -1)]
    return producers
