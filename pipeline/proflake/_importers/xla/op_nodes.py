"""The nodes of compiled ops, with their stacks and edges.

JAX gives many ops one name. A node has one stack and is one kind of work, so ops that differ in those become `name`,
`name#2` and so on. They are numbered in the order of their stacks, which holds from one run to the next.
"""

import re
from collections import defaultdict

import numpy as np
import pyarrow as pa

from proflake._importers.nodes.from_events import OpTable
from proflake._importers.nodes.graph import Graph
from proflake._importers.xla.lookup import Reference
from proflake._importers.xla.origins import Origin
from proflake._io.arrays import Ints, positions
from proflake._timeline.columns import Numbering
from proflake._timeline.stacks import Stack, Stacks


class OpNodes:
    def __init__(self, references: list[Reference], origins: list[Origin], ops: OpTable) -> None:
        """Add to `ops` the nodes of the references, given the origin of each one's instruction."""
        self.of_reference = np.full(len(references), -1)
        self._op_names: dict[int, str] = {}
        self._stacks: dict[int, Stack] = {}
        variants: dict[str, dict[tuple[str, bool, Stack], list[int]]] = defaultdict(dict)
        for place, (reference, origin) in enumerate(zip(references, origins, strict=True)):
            if reference.is_op:
                variant = origin.collective, not origin.stack, origin.stack
                variants[_op_name(reference, origin)].setdefault(variant, []).append(place)
        for name, of_name in variants.items():
            for number, ((_, _, stack), places) in enumerate(sorted(of_name.items()), 1):
                typical = max((origins[place] for place in places), key=lambda origin: origin.rank)
                op_type = typical.type or re.sub(r"[._]\d+$", "", typical.instruction)
                node = ops.node_id(name if number == 1 else f"{name}#{number}", op_type or None)
                self._op_names[node], self._stacks[node], self.of_reference[places] = name, stack, node

    def add_to(self, graph: Graph) -> None:
        """Give the run's nodes their stacks and the column `op_name`."""
        stacks, of_node = Numbering([()]), np.zeros(len(graph.nodes), np.int64)
        of_node[list(self._stacks)] = list(map(stacks.number, self._stacks.values()))
        graph.stacks = Stacks.from_frames(stacks.values, of_node)
        graph.has_trace = graph.stacks is not None
        graph.set_columns(op_name=pa.array(map(self._op_names.get, range(len(of_node))), pa.string()))


def edge_rows(consumers: Ints, sources: Ints) -> pa.Table:
    """The rows of `edges`, from pairs of nodes that may repeat. A node is not its own input, and -1 is none."""
    pairs = np.unique((consumers << 32 | sources)[(consumers != sources) & (consumers >= 0) & (sources >= 0)])
    consumers, sources = pairs >> 32, pairs & 0xFFFFFFFF
    return pa.table({"node_id": consumers, "input_index": positions(consumers), "source_id": sources})


def _op_name(reference: Reference, origin: Origin) -> str:
    # The events of a CUDA graph state the name of the whole graph, which is too broad for an instruction inside it.
    is_inside_graph = reference.kernel and origin.instruction != reference.instruction.name
    stated_name = "" if is_inside_graph else reference.stated_name
    # XProf knows a TPU's nameless fusion by the instruction's name, and the two should agree.
    inner_name = "" if reference.instruction.text else origin.inner_name
    return stated_name or origin.name or reference.instruction.op_name or inner_name or origin.instruction
