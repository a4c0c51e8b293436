"""Tiny XSpaces for tests. Times are microseconds."""

from builders import save
from proflake._io.protos import message

HOST = "/host:CPU"
GPU = "/device:GPU:0"
TPU = "/device:TPU:0"

_FIELDS = {int: "int64_value", float: "double_value", str: "str_value", bytes: "bytes_value"}


def event(name, start, micros=0, *, shown="", shared=None, **stats):
    """`shown` is the display name, and `shared` the stats of the event's metadata."""
    return name, start, micros, shown, shared or {}, stats


def marker(number, start, micros, **stats):
    return event("train", start, micros, step_num=number, _r=1, **stats)


def xspace(planes, **fields):
    """From `{plane's name: {line's name: events}}`."""
    space = message("xplane.XSpace")(**fields)
    for plane_name, lines in planes.items():
        plane, kinds = space.planes.add(name=plane_name), {}
        for line_name, events in lines.items():
            line = plane.lines.add(id=len(plane.lines), name=line_name)
            for name, start, micros, shown, shared, stats in events:
                if name not in kinds:
                    kinds[name] = len(kinds) + 1
                    kind = plane.event_metadata[kinds[name]]
                    kind.id, kind.name, kind.display_name = kinds[name], name, shown
                    add_stats(plane, kind, shared)
                times = {"offset_ps": round(start * 1e6), "duration_ps": round(micros * 1e6)}
                add_stats(plane, line.events.add(metadata_id=kinds[name], **times), stats)
    return space


def add_stats(plane, owner, stats):
    for name, value in stats.items():
        owner.stats.add(metadata_id=stat_id(plane, name), **{_FIELDS[type(value)]: value})


def stat_id(plane, name):
    known = {kind.name: key for key, kind in plane.stat_metadata.items()}
    key = known.get(name, len(known) + 1)
    plane.stat_metadata[key].id, plane.stat_metadata[key].name = key, name
    return key


def capture(folder, planes, host="host", **fields):
    return save(folder / f"{host}.xplane.pb", xspace(planes, **fields))
