"""The code view as a file for Google's pprof."""

import gzip
from typing import Any

from proflake._analyses.tfprof.options import METRICS
from proflake._analyses.tfprof.request import Request
from proflake._engine.session import Row
from proflake._errors import QueryError
from proflake._io import protos


def pprof_file(request: Request) -> bytes:
    selected = set(request.options["select"])
    if request.view != "code":
        raise QueryError("only the code view has pprof output")
    if len(selected) != 1 or (word := selected.pop()) not in METRICS:
        raise QueryError(f"pprof output needs exactly one select; valid: {', '.join(METRICS)}")

    profile = _Profile()
    for kind, unit in (("count", "count"), (word, METRICS[word].unit)):
        profile.proto.sample_type.add(type=profile.text(kind), unit=profile.text(unit))
    frames = request.ask("FROM _tfprof_frames($run, $o) ORDER BY position")
    # A location is a call from one shown frame to the next, so the outermost frames have none.
    calls: list[list[int]] = []
    for frame in frames:
        caller = frame["parent_position"]
        calls.append([profile.location(frames[caller], frame), *calls[caller]] if caller else [])
    query = f"SELECT position, name, {METRICS[word].column} AS value FROM _tfprof_samples($run, $o) ORDER BY name"
    for sample in request.ask(query):
        label = {"key": profile.text("graph node:"), "str": profile.text(sample["name"])}
        profile.proto.sample.add(location_id=calls[sample["position"]], value=[1, sample["value"]], label=[label])
    profile.proto.string_table.extend(profile.texts)
    return gzip.compress(profile.proto.SerializeToString(), 6, mtime=0)


class _Profile:
    """A pprof Profile whose strings, functions and locations are numbered as they first come up."""

    def __init__(self) -> None:
        self.proto: Any = protos.message("pprof.Profile")()
        self.texts = {"": 0}
        self._functions: dict[tuple[object, ...], int] = {}
        self._locations: dict[tuple[object, ...], int] = {}

    def text(self, text: str) -> int:
        return self.texts.setdefault(text, len(self.texts))

    def location(self, caller: Row, callee: Row) -> int:
        """Return the id of a call's location. As in tfprof, it pairs the caller's line with the callee's function."""
        key = (caller["file"], caller["lineno"], callee["function"])
        if key not in self._locations:
            self._locations[key] = len(self._locations) + 1
            line = {"function_id": self._function(callee), "line": caller["lineno"]}
            self.proto.location.add(id=self._locations[key], line=[line])
        return self._locations[key]

    def _function(self, frame: Row) -> int:
        key = file, function, start_line = frame["file"], frame["function"], frame["func_start_line"]
        if key not in self._functions:
            self._functions[key] = len(self._functions) + 1
            name = self.text(f"{file.rpartition('/')[2].rsplit('.', 1)[0]}:{function}")
            self.proto.function.add(id=self._functions[key], name=name, filename=self.text(file), start_line=start_line)
        return self._functions[key]
