"""The Python stacks that made instructions. A program stores them as frames that each point to their caller."""

from functools import cache, partial
from typing import Any

import pyarrow as pa

from proflake._importers.xla.programs import Programs, texts_at
from proflake._io.arrays import Ints, ints
from proflake._timeline.stacks import MAX_DEPTH, Frame, Stack


def stacks_of(programs: Programs, rows: Ints) -> list[Stack]:
    """The stack of each of the instructions. Older programs have only its innermost line."""
    frames_of = cache(partial(_frames, programs.modules.field("stack_frame_index")))

    @cache
    def stack_at(program: int, frame_id: int) -> Stack:
        """The stack is empty if it refers to a frame that is missing."""
        frames, stack = frames_of(program), list[Frame]()
        while frame_id in frames and len(stack) < MAX_DEPTH:
            frame, frame_id = frames[frame_id]
            stack.append(frame)
        return tuple(reversed(stack)) if frame_id == 0 or frame_id in frames else ()

    numbers = (ints(programs.metadata.field(name))[rows].tolist() for name in ("stack_frame_id", "source_line"))
    files, stacks = texts_at(programs.metadata.field("source_file"), rows), []
    for program, file, frame_id, lineno in zip(programs.program[rows].tolist(), files, *numbers, strict=True):
        stack = stack_at(program, frame_id) if frame_id else ()
        # TensorFlow gives the same line of its own for every op, which says nothing.
        if not stack and file and not file.endswith("framework/ops.py"):
            stack = ((file, lineno, ""),)
        stacks.append(stack)
    return stacks


def _frames(indexes: pa.StructArray, program: int) -> dict[int, tuple[Frame, int]]:
    """Each frame of a program by its id, with the id of its caller. Ids count from 1."""

    def by_id(table: str, *names: str) -> dict[int, Any]:
        entries = indexes.field(table)[program : program + 1].flatten()
        columns = (ints(entries.field(name)).tolist() for name in names)
        return dict(enumerate(zip(*columns, strict=True) if names else entries.to_pylist(), 1))

    files, functions = by_id("file_names"), by_id("function_names")
    locations = by_id("file_locations", "file_name_id", "line", "function_name_id")
    places = {
        number: (files[file], lineno, functions[function])
        for number, (file, lineno, function) in locations.items()
        if file in files and function in functions
    }
    frames = by_id("stack_frames", "file_location_id", "parent_frame_id")
    return {number: (places[place], caller) for number, (place, caller) in frames.items() if place in places}
