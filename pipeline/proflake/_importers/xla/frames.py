"""The Python stacks that made instructions. A program stores them as frames that each point to their caller."""

from proflake._importers.xla.programs import Programs, texts_at
from proflake._io.arrays import Ints, ints
from proflake._timeline.stacks import MAX_DEPTH, Frame, Stack


class StackReader:
    def __init__(self, programs: Programs) -> None:
        self._programs = programs
        self._frames: dict[int, dict[int, tuple[Frame, int]]] = {}
        self._stacks: dict[tuple[int, int], Stack] = {}

    def stacks_of(self, rows: Ints) -> list[Stack]:
        """The stack of each of the instructions. Older programs have only its innermost line."""
        programs, metadata = self._programs, self._programs.metadata
        frame_ids, linenos = (ints(metadata.field(name))[rows].tolist() for name in ("stack_frame_id", "source_line"))
        files = texts_at(metadata.field("source_file"), rows)
        stacks = []
        for program, frame_id, file, lineno in zip(
            programs.program[rows].tolist(), frame_ids, files, linenos, strict=True
        ):
            stack = self._stack(program, frame_id) if frame_id else ()
            # TensorFlow gives the same line of its own for every op, which says nothing.
            if not stack and file and not file.endswith("framework/ops.py"):
                stack = ((file, lineno, ""),)
            stacks.append(stack)
        return stacks

    def _stack(self, program: int, frame_id: int) -> Stack:
        """Empty if the stack refers to something missing."""
        if (program, frame_id) not in self._stacks:
            if program not in self._frames:
                self._frames[program] = self._frames_of(program)
            frames, stack, at = self._frames[program], list[Frame](), frame_id
            while at in frames and len(stack) < MAX_DEPTH:
                frame, at = frames[at]
                stack.append(frame)
            self._stacks[program, frame_id] = tuple(reversed(stack)) if at == 0 or at in frames else ()
        return self._stacks[program, frame_id]

    def _frames_of(self, program: int) -> dict[int, tuple[Frame, int]]:
        """Each frame by its id, with the id of its caller."""
        index = self._programs.modules.field("stack_frame_index")
        files, functions = (
            dict(enumerate(index.field(name)[program].as_py() or (), 1)) for name in ("file_names", "function_names")
        )

        def rows(table: str, *names: str) -> "zip[tuple[int, ...]]":
            entries = index.field(table)[program : program + 1].flatten()
            return zip(*(ints(entries.field(name)).tolist() for name in names), strict=True)

        places = {
            number: (files[file], lineno, functions[function])
            for number, (file, lineno, function) in enumerate(
                rows("file_locations", "file_name_id", "line", "function_name_id"), 1
            )
            if file in files and function in functions
        }
        frames = enumerate(rows("stack_frames", "file_location_id", "parent_frame_id"), 1)
        return {number: (places[place], caller) for number, (place, caller) in frames if place in places}
