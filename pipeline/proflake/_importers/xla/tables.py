"""The rows of `instructions`, `programs` and `planned_buffers`."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from proflake._importers.xla.memory_plan import MemoryPlans
from proflake._importers.xla.origins import Origins
from proflake._importers.xla.programs import CALLERS, ProgramKey, Programs
from proflake._importers.xla.timing import Timing
from proflake._io.arrays import Ints, Mask, ints, offsets_of


def instruction_rows(
    programs: Programs, keys: list[ProgramKey], origins: Origins, timing: Timing, first_id: int
) -> dict[str, pa.Array]:
    """The columns that come from the programs alone. Instructions are numbered from `first_id`."""
    fields, shapes, count = programs.fields, programs.shapes, len(programs)
    types = programs.per_shape([shape.type for shape in shapes], pa.string())
    dims = programs.per_shape([shape.dims for shape in shapes], pa.list_(pa.int64()))
    offsets, first_operand = offsets_of(programs.consumer, count), programs.operand_at(0)

    applying = np.flatnonzero(~programs.has_opcode(CALLERS)[programs.calling])
    applied = np.full(count, -1)
    applied[programs.calling[applying]] = programs.root[programs.called[applying]]
    is_custom = programs.has_opcode("custom-call")
    configs = pa.array(programs.backend_configs(np.flatnonzero(is_custom)), pa.string())

    def ids(rows: Ints) -> pa.Array:
        return pa.array(rows + first_id, mask=rows < 0)

    return {
        "instruction_id": ids(np.arange(count)),
        **_program_columns(keys, programs.program),
        "computation": _text(programs.computations.field("name")).take(programs.computation),
        "name": programs.names,
        "opcode": _text(programs.opcodes),
        "element_type": types,
        "shape": dims,
        "result_bytes": pa.array(programs.result_bytes, mask=np.asarray(dims.is_null())),
        "operands": pa.ListArray.from_arrays(offsets, programs.operand + first_id),
        "operand_shapes": pa.ListArray.from_arrays(offsets, dims.take(programs.operand)),
        "operand_type": types.take(pa.array(first_operand, mask=first_operand < 0)),
        "op_name": _text(origins.op_names),
        "op": _text(origins.op_types),
        "parent_id": ids(programs.parent),
        "timed_id": ids(timing.timed),
        "repeats": pa.array(
            np.nan_to_num(timing.repeats).astype(np.int64), mask=np.isnan(timing.repeats) | (timing.timed < 0)
        ),
        "applies": _text(programs.opcodes).take(pa.array(applied, mask=applied < 0)),
        "target": _text(programs.targets),
        "config": _text(configs).take(pa.array(np.cumsum(is_custom) - 1, mask=~is_custom)),
        "contracted_axes": pc.struct_field(fields.field("dot_dimension_numbers"), "lhs_contracting_dimensions"),
        "window_axes": pc.struct_field(fields.field("window"), "dimensions"),
        "convolution_axes": fields.field("convolution_dimension_numbers"),
    }


def program_rows(programs: Programs, keys: list[ProgramKey], plans: MemoryPlans, has_events: Mask) -> pa.Table:
    counts = {
        "has_run": np.bincount(programs.program[has_events], minlength=len(keys)) > 0,
        "instructions": np.bincount(programs.program, minlength=len(keys)),
    }
    return pa.table(_program_columns(keys, np.arange(len(keys))) | counts | plans.totals())


def buffer_rows(keys: list[ProgramKey], plans: MemoryPlans, has_events: Mask) -> pa.Table:
    program, maker, columns = plans.peak_buffers(has_events)
    return pa.table(_program_columns(keys, program) | {"instruction_id": maker} | columns)


def _program_columns(keys: list[ProgramKey], rows: Ints) -> dict[str, pa.Array]:
    return {
        "program": _text(pa.array([key.name for key in keys], pa.string())).take(rows),
        "program_id": _text(pa.array([key.id for key in keys], pa.string())).take(rows),
    }


def _text(texts: pa.Array) -> pa.DictionaryArray:
    """The texts, dictionary-encoded and with NULL for an empty one."""
    encoded = texts.dictionary_encode()
    indices, is_empty = ints(encoded.indices), np.asarray(pc.equal(encoded.dictionary, ""), bool)
    return pa.DictionaryArray.from_arrays(pa.array(indices, pa.int32(), mask=is_empty[indices]), encoded.dictionary)
