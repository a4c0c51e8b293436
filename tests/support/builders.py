"""Tiny profiles for tests, and shorthands for asking about them."""

from pathlib import Path

import proflake
from proflake._io.protos import message

DATA = Path(__file__).parents[2] / "data"
CPU = "/device:cpu:0"
GPU = "/device:gpu:0"


def node(name, op="Op", *, micros=(), gpu_micros=(), bytes=0, inputs=(), stack=(), types=(), device=None, **fields):
    """A node that takes `micros[step]` on the host (None: it did not run) and allocates `bytes` each time.

    `stack` lists frames as "file:lineno:function", outermost first. Other keywords are ProfileNode's fields.
    """
    return locals()


def profile(*nodes):
    """A ProfileProto of the nodes. Within a step, each starts when the one before it ends."""
    result = message("profile.ProfileProto")(has_trace=any(spec["stack"] for spec in nodes))
    ids = {spec["name"]: index for index, spec in enumerate(nodes)}
    strings, clock = {"": 0}, {}
    for spec in nodes:
        device = spec["device"] or (GPU if spec["gpu_micros"] else CPU if spec["micros"] else "")
        built = result.nodes[ids[spec["name"]]]
        types = sorted({spec["op"], *spec["types"], device} - {""})
        built.MergeFrom(type(built)(name=spec["name"], op=spec["op"], op_types=types, **spec["fields"]))
        built.id, built.canonical_device = ids[spec["name"]], device
        for index, source in enumerate(spec["inputs"]):
            built.inputs[index], built.src_output_index[ids[source]] = ids[source], 0
        for frame in spec["stack"]:
            file, lineno, function = frame.split(":")
            file_id, function_id = (strings.setdefault(text, len(strings)) for text in (file, function))
            built.trace.traces.add(file_id=file_id, lineno=int(lineno), function_id=function_id)
        for step, micros in enumerate(spec["micros"]):
            if micros is None:
                continue
            start, ran = clock.get(step, 1_000_000 * (step + 1)), built.execs[step]
            ran.cpu_execs[device].times.add(int64_values=[start, micros])
            if spec["gpu_micros"]:
                lane = ran.accelerator_execs[f"{device}/stream:all"]
                lane.times.add(int64_values=[start + micros, spec["gpu_micros"][step]])
                micros += spec["gpu_micros"][step]
            clock[step] = start + micros
            ran.run_count, ran.all_start_micros, ran.latest_end_micros = 1, start, clock[step]
            ran.devices.append(device)
            ran.memory_execs.add(memory_micros=clock[step], requested_bytes=spec["bytes"], peak_bytes=spec["bytes"])
    result.steps.extend(sorted(clock))
    result.id_to_string.update({index: text for text, index in strings.items()})
    return result


def save(path, proto):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(proto.SerializeToString())
    return path


def rows(source, query, params=None, **options):
    """The answer to a query on a lake or an input, as a list of tuples."""
    with proflake.open(source, **options) as lake:
        return lake.sql(query, params).fetchall()
