"""What an XSpace's events say about the XLA instructions that they belong to."""

import re
from typing import Any

from proflake._importers.xla.described import Description
from proflake._importers.xla.lookup import Reference, is_command_buffer
from proflake._importers.xla.programs import ProgramKey
from proflake._importers.xspace.plane import Kind


def instruction_in(text: str) -> str:
    """A TPU's event is named by its instruction's whole text, as in `%add.1 = f32[8]{0} add(...)`."""
    return text.partition(" = ")[0].lstrip("%")


def reference_of(kind: Kind, stats: dict[str, Any], op: tuple[str, str | None] | None, is_op: bool = True) -> Reference:
    """`stats` has the instruction as `hlo_op`, and `op` is the name and type that the stat `tf_op` gives, if any."""
    hlo_op, program_id, stated_name = str(stats["hlo_op"]), stats.get("program_id"), str(stats.get("name") or "")
    name = hlo_op.rpartition("::")[2] or hlo_op
    op_name, op_type = (stated_name, "") if stated_name or not op else op
    stack = str(stats.get("source_stack") or stats.get("source") or "")
    return Reference(
        ProgramKey(str(stats.get("hlo_module") or ""), str(program_id % 2**64) if isinstance(program_id, int) else ""),
        # JAX's types are read from the name later, with those of the program's instructions.
        Description(name, kind.name * (" = " in kind.name), op_name, _if_tensorflow(op_type or ""), stack),
        stated_name,
        kind.name * is_command_buffer(name),
        _count(stats.get("flops")),
        _count(stats.get("bytes_accessed")),
        is_op,
    )


def _if_tensorflow(op_type: str) -> str:
    return op_type if re.match("[A-Z_]", op_type) else ""


def _count(value: object) -> int:
    return int(value) if isinstance(value, int | float) and 0 <= value < 2**63 else -1
