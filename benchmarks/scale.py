"""Make large inputs: `scale.py steps|nodes PROFILE OUT` with ten times as many, or `scale.py chain LENGTH OUT`.

Messages merge when they are joined, so each is written a node at a time.
"""

import sys
from pathlib import Path

from proflake._io.protos import message

Profile = message("profile.ProfileProto")


def steps(path):
    profile = Profile.FromString(Path(path).read_bytes())
    ends = [ran.latest_end_micros for node in profile.nodes.values() for ran in node.execs.values()]
    span, count = max(ends) - min(filter(None, ends)), max(profile.steps) + 1
    for node_id, node in profile.nodes.items():
        longer = Profile(nodes={node_id: node})
        for copy in range(1, 10):
            for step, ran in node.execs.items():
                later = longer.nodes[node_id].execs[step + copy * count]
                later.CopyFrom(ran)
                delay(later, copy * span)
        yield longer
    profile.ClearField("nodes")
    profile.steps[:] = [step + copy * count for copy in range(10) for step in profile.steps]
    yield profile


def delay(ran, micros):
    ran.all_start_micros += micros
    ran.latest_end_micros += micros
    for record in ran.memory_execs:
        record.memory_micros += micros
    for lane in (*ran.cpu_execs.values(), *ran.accelerator_execs.values()):
        for interval in lane.times:
            interval.int64_values[0] += micros


def nodes(path):
    profile = Profile.FromString(Path(path).read_bytes())
    count = max(profile.nodes) + 1
    for shift in range(0, 10 * count, count):
        for node_id, node in profile.nodes.items():
            part = Profile(nodes={node_id + shift: node})
            copy = part.nodes[node_id + shift]
            # In the middle of the name, so that a gradient still finds its forward node.
            head, marker, tail = node.name.rpartition("gradients/")
            copy.name, copy.id = f"{head}{marker}copy_{shift // count}/{tail}", node_id + shift
            copy.inputs.update({index: source + shift for index, source in node.inputs.items()})
            copy.src_output_index.clear()
            copy.src_output_index.update({source + shift: slot for source, slot in node.src_output_index.items()})
            yield part
    profile.ClearField("nodes")
    yield profile


def chain(length):
    """Each node takes 1 microsecond and feeds the next."""
    ran = {"run_count": 1, "cpu_execs": {"/cpu:0": {"times": [{"int64_values": [1, 1]}]}}}
    for index in range(int(length)):
        inputs = {0: index - 1} if index else {}
        yield Profile(nodes={index: {"name": f"n{index}", "op": "Op", "inputs": inputs, "execs": {0: ran}}})
    yield Profile(steps=[0])


if __name__ == "__main__":
    how, source, target = sys.argv[1:]
    with open(f"{target}.part", "wb") as out:
        out.writelines(
            part.SerializeToString() for part in {"steps": steps, "nodes": nodes, "chain": chain}[how](source)
        )
    Path(f"{target}.part").rename(target)
