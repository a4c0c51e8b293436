"""tfprof's timelines, as JSON for Chrome's viewer."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from proflake._analyses.tfprof.request import Request
from proflake._engine.session import Row
from proflake._errors import QueryError

_Event = dict[str, Any]
_COUNTER_GAP_MICROS = 100
_HOLDERS_NAMED = 10


def timelines(request: Request) -> Iterator[tuple[int, bytes]]:
    """Yield the step and content of each file. The graph view has a file per step, unless a step is chosen."""
    step = request.options["step"]
    if request.view == "op":
        raise QueryError("the op view has no timeline; valid: scope, graph, code")
    if request.view != "graph":
        yield step, _file(_flame_chart(request))
        return
    if step < 0 and not request.record["steps"]:
        raise QueryError(f"run {request.run!r} has no timings to draw")
    for each in [step] if step >= 0 else request.record["steps"]:
        yield each, _file(_executions(replace(request, options=request.options | {"step": each})))


def _file(events: Iterator[_Event]) -> bytes:
    return json.dumps({"traceEvents": list(events)}, separators=(",", ":")).encode() + b"\n"


def _process(pid: int, name: str) -> _Event:
    return {"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}}


def _event(phase: str, category: str, name: str, pid: int, tid: int, ts: float, **more: object) -> _Event:
    return {"ph": phase, "cat": category, "name": name, "pid": pid, "tid": tid, "ts": ts, **more}


def _flame_chart(request: Request) -> Iterator[_Event]:
    """Children are laid end to end from their parent's start, one process per level."""
    free_at, levels = {0: 0}, 0
    for row in request.rows("name, depth, total_exec_micros"):
        name, depth, micros = row.values()
        if depth and not micros:
            continue
        if depth == levels:
            levels += 1
            yield _process(depth, f"Scope:{depth}")
        yield _event("X", "Op", name, depth, 0, free_at[depth], dur=micros, args={"name": name, "op": name})
        free_at[depth + 1] = free_at[depth]
        free_at[depth] += micros


def _executions(request: Request) -> Iterator[_Event]:
    """One process per device, with arrows between devices, and then the memory of each accelerator."""
    boxes = request.ask("FROM _tfprof_boxes($run, $o) ORDER BY pid, start_micros")
    lane_ends: dict[int, list[int]] = {}
    for box in boxes:
        box.update((name, int(box[name])) for name in ("start_micros", "micros") if box[name].is_integer())
        if box["pid"] not in lane_ends:
            role = "execution" if "stream" in box["device"] else "scheduling"
            yield _process(box["pid"], f"Op {role} threads: {box['device']}")
        ends = lane_ends.setdefault(box["pid"], [])
        box["tid"] = next((lane for lane, end in enumerate(ends) if end <= box["start_micros"]), len(ends))
        ends[box["tid"] : box["tid"] + 1] = [box["start_micros"] + box["micros"]]

    placed = {(box["device"], box["start_micros"]): box for box in boxes}
    arrows = 0
    for box in sorted(boxes, key=lambda box: (box["pid"], box["tid"])):
        name, pid, tid, start = box["name"], box["pid"], box["tid"], box["start_micros"]
        yield _event("X", "Op", name, pid, tid, start, dur=box["micros"], args={"name": name})
        for target in (placed[to["device"], to["start_micros"]] for to in box["consumers"] or ()):
            arrows += 1
            yield _event("s", "DataFlow", f"{name}_flow", pid, tid, start + box["micros"], id=arrows)
            yield _event(
                "t", "DataFlow", f"{name}_flow", target["pid"], target["tid"], target["start_micros"], id=arrows
            )

    for index, device in enumerate(request.ask("FROM _tfprof_device_memory($run, $o) ORDER BY device")):
        yield from _memory(device, len(lane_ends) + 2 * index)


def _memory(device: Row, pid: int) -> Iterator[_Event]:
    yield _process(pid, f"mem usage on:{device['device']}")
    yield _process(pid + 1, f"mem usage on:{device['device']} allocations")
    held: dict[str, int] = defaultdict(int)
    changes, drawn_at = (device["changes"] or [])[::-1], 0
    for at, in_use in (sample.values() for sample in device["samples"] or ()):
        if at - drawn_at < _COUNTER_GAP_MICROS:
            continue
        drawn_at = at
        while changes and changes[-1]["micros"] < at:
            change = changes.pop()
            held[change["name"]] = change["held_bytes"]
        yield _event("C", "Memory", "Allocated Bytes", pid, 0, at, args={"Allocator Bytes in Use": in_use})
        yield _event("C", "Memory", "Top Allocations", pid + 1, 0, at, args=_largest(held, in_use))


def _largest(held: dict[str, int], in_use: int) -> dict[str, str]:
    named = {f"Top Allocation {place:02}": "N/A" for place in range(1, _HOLDERS_NAMED)}
    place = 0
    for name, size in sorted(held.items(), key=lambda item: (-item[1], item[0])):
        if 0 < size <= in_use and place < _HOLDERS_NAMED:
            named[f"Top Allocation {place:02}"] = f"{size / 1e6:g} MB from {name}"
            place, in_use = place + 1, in_use - size
    return named | {"Not Displayed": f"{in_use / 1e6:.2f} MB"}
