"""Links the instructions that events refer to with a capture's programs, and gives a run all that those add to it."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proflake._errors import MalformedError
from proflake._importers.nodes.from_events import OpTable
from proflake._importers.nodes.graph import Graph
from proflake._importers.output import Sink
from proflake._importers.xla import tables
from proflake._importers.xla.dataflow import find_inputs
from proflake._importers.xla.lookup import Reference, describe, find_instructions, warnings_of
from proflake._importers.xla.memory_plan import MemoryPlans
from proflake._importers.xla.op_nodes import OpNodes, edge_rows
from proflake._importers.xla.origins import Origin, Origins
from proflake._importers.xla.programs import ProgramKey, Programs
from proflake._importers.xla.timing import find_timing
from proflake._importers.xla.traffic import find_traffic, made_bytes
from proflake._io.arrays import Ints
from proflake._timeline.nesting import follow


class Links(NamedTuple):
    """For each reference, what is known of its instruction. Every id is unique within the run."""

    instruction: Ints
    node: Ints
    opcode: list[str]
    collective: list[str]
    made_bytes: Ints
    """The size of what an execution makes, or -1 if that is unknown."""
    program: Ints
    computation: Ints
    starter: Ints
    """For the end of an asynchronous instruction, the instruction that starts it; else the instruction itself."""


class _Part:
    """Either the programs of the capture, or those that were made up from descriptions. Their ids follow each other."""

    def __init__(self, programs: Programs, keys: list[ProgramKey], referred_to: Ints, first_id: int) -> None:
        self.programs, self.keys, self.first_id = programs, keys, first_id
        self.has_events = np.zeros(len(programs), bool)
        self.has_events[referred_to] = True
        self.timing = find_timing(programs, self.has_events)
        self.origins = Origins(programs)
        self.starters = _starters(programs)

    def origins_by_id(self) -> dict[int, Origin]:
        origins = self.origins.of_timed(self.timing.timed, self.starters)
        return {row + self.first_id: origin for row, origin in origins.items()}

    def numbers(self) -> Ints:
        """The last four columns of `Links`, for every instruction."""
        programs = self.programs
        has_size = np.array([shape.dims is not None for shape in programs.shapes], bool)[programs.shape]
        ids = np.stack([programs.program, programs.computation, self.starters]) + self.first_id
        return np.vstack([np.where(has_size, made_bytes(programs), -1), ids])

    def rows(self, node_of_instruction: Ints, **more: pa.Array) -> pa.Table:
        """The rows of `instructions`."""
        columns = tables.instruction_rows(self.programs, self.keys, self.origins, self.timing, self.first_id)
        nodes = np.where(self.timing.timed < 0, -1, node_of_instruction[self.timing.timed + self.first_id])
        return pa.table(columns | {"node_id": pa.array(nodes, mask=nodes < 0)} | more)


class Linker:
    """Reads the programs, links the references to them, and adds the nodes to `ops`."""

    def __init__(self, payloads: dict[ProgramKey, bytes], references: list[Reference], ops: OpTable) -> None:
        held_keys, held, self._plans, damage = _read(payloads)
        ids = find_instructions(held, held_keys, references)
        missing = [reference for reference, found in zip(references, ids.tolist(), strict=True) if found < 0]
        self.warnings = damage + warnings_of(missing, list(payloads))

        self._held = _Part(held, held_keys, ids[ids >= 0], 0)
        parts, self._described = [self._held], None
        if missing:
            keys, described, rows = describe(missing)
            self._described = _Part(described, keys, rows, len(held))
            parts.append(self._described)
            self._stated_bytes = np.full(len(described), -1)
            self._stated_bytes[rows] = [reference.stated_bytes for reference in missing]
            ids[ids < 0] = rows + len(held)

        by_id = {number: origin for part in parts for number, origin in part.origins_by_id().items()}
        origins = [by_id[each] for each in ids.tolist()]
        self._nodes = OpNodes(references, origins, ops)
        nodes = self._nodes.of_reference
        self._node_of_instruction = np.full(sum(len(part.programs) for part in parts), -1)
        self._node_of_instruction[ids[nodes >= 0]] = nodes[nodes >= 0]
        texts = [origin.opcode for origin in origins], [origin.collective for origin in origins]
        self.links = Links(ids, nodes, *texts, *np.hstack([part.numbers() for part in parts])[:, ids])

    def emit(self, graph: Graph, sink: Sink) -> None:
        """Give the sink the programs' tables, and the graph its edges, stacks and ops' names."""
        held, nodes = self._held, self._node_of_instruction
        if sink.wants("instructions"):
            traffic = find_traffic(held.programs)
            sink.add("instructions", held.rows(nodes, bytes_accessed=pa.array(traffic.read + traffic.written)))
        if self._described and sink.wants("instructions"):
            stated, unknown = (
                pa.array(self._stated_bytes, mask=self._stated_bytes < 0),
                pa.nulls(len(self._stated_bytes)),
            )
            rows = self._described.rows(nodes, bytes_accessed=stated, operands=unknown, operand_shapes=unknown)
            sink.add("instructions", rows)
        sink.add("programs", tables.program_rows(held.programs, held.keys, self._plans, held.has_events))
        if sink.wants("planned_buffers"):
            sink.add("planned_buffers", tables.buffer_rows(held.keys, self._plans, held.has_events))

        if held.has_events.any():
            graph.edges = edge_rows(*(nodes[ends] for ends in find_inputs(held.programs, held.has_events)))
        graph.stacks = self._nodes.stacks(len(graph.nodes))
        graph.has_trace, graph.may_end_in_cycles = graph.stacks is not None, True
        graph.set_columns(op_name=self._nodes.op_names(len(graph.nodes)))


def _read(payloads: dict[ProgramKey, bytes]) -> tuple[list[ProgramKey], Programs, MemoryPlans, list[str]]:
    """The programs that are whole, and a warning for each of the others."""
    try:
        programs = Programs(list(payloads.values()))
        return list(payloads), programs, MemoryPlans(programs), []
    except MalformedError:
        whole, warnings = {}, []
        for key, payload in payloads.items():
            try:
                MemoryPlans(Programs([payload]))
                whole[key] = payload
            except MalformedError as error:
                warnings.append(f"the program {key.title} cannot be read and has no figures: {error}")
        programs = Programs(list(whole.values()))
        return list(whole), programs, MemoryPlans(programs), warnings


def _starters(programs: Programs) -> Ints:
    """For each instruction, the one that starts what it ends; itself if there is none."""
    starters, first_operand = np.arange(len(programs)), programs.operand_at(0)
    # An instruction that is only described has no operands, but XLA names the two alike.
    ends = np.flatnonzero(np.asarray(pc.match_substring(programs.names, "-done"), bool))
    names = pc.replace_substring(programs.names.take(ends), "-done", "-start")
    by_name = programs.find_in_programs(programs.program[ends], names, programs.program, programs.names)
    starters[ends[by_name >= 0]] = by_name[by_name >= 0]

    continues = programs.has_opcode(".*-(done|update)") & (first_operand >= 0)
    starters[continues] = first_operand[continues]
    return follow(starters.astype(np.int32)).astype(np.int64)
