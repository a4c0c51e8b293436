"""Ties an XSpace's events to its compiled programs, which give them instructions, nodes, devices and collectives."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from proflake._importers.common.nodes import Graph
from proflake._importers.common.timed_ops import OpTable, Results
from proflake._importers.output import Sink
from proflake._importers.xla.linking import Linker, Links
from proflake._importers.xla.lookup import Mention
from proflake._importers.xla.programs import ProgramKey, full_matches
from proflake._importers.xspace.events import Events, Sparse
from proflake._importers.xspace.executions import Executions, Mentioned
from proflake._importers.xspace.mentions import FIRST_MENTION
from proflake._importers.xspace.ops import Role
from proflake._importers.xspace.plane import Plane
from proflake._io.arrays import Ints, labels

_LIBRARY_COLLECTIVES = {
    "all-reduce": "AllReduce",
    "all-gather": "AllGather",
    "reduce-scatter": "ReduceScatter",
    "all-to-all": "AllToAll",
    "broadcast": "Broadcast",
    "reduce": "_Reduce_|ncclReduce[A-Z]",
    "send": "SendRecv",
}
"""The kind of each kernel of NCCL or RCCL by its name, for those that belong to no instruction."""


class Compiled:
    """The XLA side of a capture. Making it gives the events of instructions their nodes, which are added to `ops`."""

    def __init__(self, planes: list[Plane], events: Events, mentions: list[Mention], ops: OpTable) -> None:
        self._events = events
        self._ids = np.flatnonzero(events.node <= FIRST_MENTION)
        self._mention = FIRST_MENTION - events.node[self._ids].astype(np.int64)
        self._numbers = {"stated_float_ops": _not_negative(events.stats["flops"])}
        self._kinds = list(_LIBRARY_COLLECTIVES)
        self._cpu_devices = self._written = Sparse(self._ids[:0], self._ids[:0])
        self._collectives = self._library_collectives()
        self._involved = self._collectives.events
        payloads = _payloads(planes)
        self._linker = Linker(payloads, _with_program_names(mentions, events), ops) if payloads or mentions else None
        self.warnings = self._linker.warnings if self._linker else []
        if self._linker and mentions:
            self._link_events(self._linker.links, mentions)

    @property
    def is_collective(self) -> NDArray[np.bool_]:
        """For each event, whether it is a collective, or the start, the span or the end of one. A launch is not."""
        matches = np.zeros(len(self._events.start), bool)
        matches[self._involved] = True
        return matches

    def devices(self, ids: Ints, planes: pa.DictionaryArray) -> pa.DictionaryArray:
        """The device of each event, given its plane. A CPU that is split into several devices has only one plane."""
        if not len(self._cpu_devices.events):
            return planes
        ordinals = self._cpu_devices.at(ids, -1)
        numbers, codes = np.unique(ordinals, return_inverse=True)
        names = [*planes.dictionary.to_pylist(), *(f"/device:CPU:{number}" for number in numbers.tolist())]
        return labels(np.where(ordinals < 0, planes.indices.to_numpy(), len(planes.dictionary) + codes), names)

    def columns(self, ids: Ints) -> dict[str, pa.Array]:
        """Columns of `events` for the events with these ids. Those that would be all NULL are left out."""
        found = {name: values.at(ids, -1) for name, values in self._numbers.items() if len(values.events)}
        columns = {name: pa.array(values, mask=values < 0) for name, values in found.items()}
        if len(self._collectives.events):
            kinds = self._collectives.at(ids, -1)
            columns["collective"] = pa.array(self._kinds).take(pa.array(kinds, mask=kinds < 0))
        return columns

    def results(self, ids: Ints) -> Results | None:
        """What `execs` takes from the instructions of the events; None if the capture has no such events."""
        return Results(self._written.at(ids, -1), self._numbers["executions"].at(ids, -1)) if len(self._ids) else None

    def emit(self, graph: Graph, sink: Sink) -> None:
        """Give the sink the programs' tables, and the graph its edges, stacks and ops' names."""
        if self._linker:
            self._linker.emit(graph, sink)

    def _library_collectives(self) -> Sparse:
        events = self._events
        kernels = events.named(r"^(void )?(nccl|rccl|mscclKernel)")
        kernels = kernels[events.on(Role.STREAM)[kernels]] if len(kernels) else kernels
        kinds = np.full(len(kernels), -1)
        for number, pattern in enumerate(_LIBRARY_COLLECTIVES.values() if len(kernels) else ()):
            kinds[(kinds < 0) & np.isin(kernels, events.named(pattern))] = number
        return _not_negative(Sparse(kernels, kinds))

    def _link_events(self, links: Links, mentions: list[Mention]) -> None:
        events, ids, mention = self._events, self._ids, self._mention
        opcodes = pa.array(links.opcode, pa.string()).dictionary_encode()
        self._kinds += sorted(set(links.collective) - {"", *self._kinds})
        kind = np.array([self._kinds.index(kind) if kind else -1 for kind in links.collective])[mention]
        instruction, starter = links.instruction[mention], links.starter[mention]
        mentioned = Mentioned(
            ids,
            instruction,
            starter,
            program=links.program[mention],
            computation=links.computation[mention],
            is_collective=kind >= 0,
            is_end=(starter != instruction) | full_matches(opcodes, ".*-(done|update)")[mention],
            runs_others=full_matches(opcodes, "while|call|conditional")[mention],
        )
        executions = Executions(events, mentioned)
        is_work, counts = executions.is_work, executions.counts()
        made_bytes = links.made_bytes[mention]
        made_bytes = np.where((made_bytes < 0) | (made_bytes * counts.astype(float) > 2**60), -1, made_bytes * counts)

        events.node[ids] = links.node[mention]
        events.stats["device_duration_ps"] = _merged(events.stats["device_duration_ps"], executions.handed_over())
        if executions.cpu_ordinal.any():
            self._cpu_devices = Sparse(ids, executions.cpu_ordinal).where(executions.on_cpu)
        # The launches of an instruction whose kernels were not recorded stay the events of a plain op.
        is_linked = ~executions.on_thread | np.isin(instruction, instruction[is_work])
        of_kind = _not_negative(Sparse(ids, np.array([each.stated_float_ops for each in mentions])[mention]))
        self._numbers = {
            "instruction_id": Sparse(ids, instruction).where(is_linked),
            "executions": Sparse(ids, counts).where(is_work),
            "bytes": Sparse(ids, made_bytes).where(is_work & mentioned.is_collective),
            "collective_picos": executions.collective_spans(),
            "stated_float_ops": _merged(self._numbers["stated_float_ops"], of_kind),
        }
        self._collectives = _merged(Sparse(ids, kind).where(is_work & mentioned.is_collective), self._collectives)
        self._involved = np.union1d(self._collectives.events, ids[mentioned.is_collective & executions.is_span])
        makes_nothing = mentioned.runs_others | mentioned.is_end
        self._written = Sparse(ids, made_bytes * ~makes_nothing).where(is_work & (made_bytes >= 0))


def _payloads(planes: list[Plane]) -> dict[ProgramKey, bytes]:
    """Each program is a stat of a kind of event that is named like `jit_train_step(26)`."""
    found = {
        _key(kind.name): kind.stats["Hlo Proto"]
        for plane in planes
        if plane.name == "/host:metadata"
        for kind in plane.kinds
        if isinstance(kind.stats.get("Hlo Proto"), bytes)
    }
    return dict(sorted(found.items()))


def _key(title: str) -> ProgramKey:
    match = re.fullmatch(r"(.*)\((-?\d{1,20})\)", title, re.DOTALL)
    return ProgramKey(match[1], str(int(match[2]) % 2**64)) if match else ProgramKey(title, "")


def _with_program_names(mentions: list[Mention], events: Events) -> list[Mention]:
    """A TPU's events give only their program's number. The events of whole programs have its name too."""
    if all(mention.program.name for mention in mentions):
        return mentions
    titles = events.names.filter(pc.match_substring_regex(events.names, r"^[^ ]+\(\d+\)$")).to_pylist()
    keys = {key._replace(name=""): key for key in map(_key, titles)}
    return [mention._replace(program=keys.get(mention.program, mention.program)) for mention in mentions]


def _not_negative(values: Sparse) -> Sparse:
    return values.where(values.values >= 0)


def _merged(preferred: Sparse, other: Sparse) -> Sparse:
    events, rows = np.unique(np.r_[preferred.events, other.events], return_index=True)
    return Sparse(events, np.r_[preferred.values, other.values][rows])
