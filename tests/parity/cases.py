"""Seeded inputs that provoke tfprof's oddities, and queries whose options bite on them."""

import re

from proflake._analyses.tfprof.options import CHECKERS, DEFAULTS, METRICS
from proflake._io.protos import message

LANES = ["/job:a/device:CPU:0", "/job:a/device:GPU:0", "/gpu:1", "/device:GPU:0/stream:all", "/device:GPU:0/stream:3"]
WORDS = ["x", "y", "x-2", "X", "x.z", "BatchNorm"]
TEXTS = ["none", "src/net.py", "lib/net.py", "train.py", "call", "build", "a_function_of_twenty"]


def raw_files(rng):
    """A graph with a cycle or none, its op log, and some steps, by file name."""
    forward = {"/".join(rng.choices(WORDS, k=rng.randint(1, 3))) for _ in range(20)}
    backward = {f"gradients/{name}_grad/Mul" for name in rng.sample([*sorted(forward), "lost"], 5)}
    names = sorted(forward | backward)
    rng.shuffle(names)
    files = {"graph.pb": _graph(rng, names), "tfprof_log": _log(rng, names)}
    files |= {f"run_meta_{step}.pb": _step(rng, names) for step in rng.sample(range(9), 3)}
    return {name: proto.SerializeToString(deterministic=True) for name, proto in files.items()}


def _shape(rng):
    rank = rng.randint(-1, 3)
    return {"unknown_rank": rank < 0, "dim": [{"size": rng.choice([-1, 1, 3, 64, 500])} for _ in range(rank)]}


def _graph(rng, names):
    graph, has_cycles = message("graph.GraphDef")(), rng.random() < 0.4
    for index, name in enumerate(names):
        feeders = rng.choices(names if has_cycles else names[:index], k=min(index, rng.randint(0, 3)))
        attrs = {"_output_shapes": {"list": {"shape": [_shape(rng), _shape(rng)]}}}
        attrs |= rng.choice([{}, {"shape": {"shape": _shape(rng)}}, {"data_format": {"s": b"NHWC"}}])
        inputs = [rng.choice(["{}", "{}:1", "^{}"]).format(feeder) for feeder in feeders]
        graph.node.add(name=name, op=rng.choice(["Conv", "Cast", "Relu", "Sum"]), input=inputs, attr=attrs)
    return graph


def _log(rng, names):
    log = message("profile.OpLogProto")(id_to_string=dict(enumerate(TEXTS)))
    for name in names[2:]:
        frames = [
            {"file_id": rng.randint(1, 3), "lineno": rng.choice([7, 7, 30]), "function_id": rng.choice([4, 4, 5, 6])}
            for _ in range(rng.randint(0, 5))
        ]
        types = ["_trainable_variables"] * (rng.random() < 0.3)
        log.log_entries.add(
            name=name, float_ops=rng.choice([0, 9, 4 * 10**9]), types=types, code_def={"traces": frames}
        )
    return log


def _step(rng, names):
    metadata = message("run.RunMetadata")()
    for lane in rng.sample(LANES, rng.randint(3, 5)):
        stats = metadata.step_stats.dev_stats.add(device=lane)
        for name in rng.choices([*names, "_SOURCE", "_arg/in"], k=15):
            start = rng.randrange(0, 5000, 50)
            record = stats.node_stats.add(node_name=name, all_start_micros=start, all_end_rel_micros=11)
            record.op_end_rel_micros = rng.choice([0, 3, 120, 1500, 2_000_001])
            record.memory_stats.persistent_memory_size = rng.choice([0, 0, 4096])
            size = rng.choice([0, 12, 70_000, 2 * 10**9])
            record.memory.add(
                allocator_name=rng.choice(["cpu", "GPU_0_bfc"]),
                total_bytes=size,
                peak_bytes=size // 2,
                live_bytes=size // 3,
                allocator_bytes_in_use=rng.choice([5000, 3 * 10**9]),
                allocation_records=[{"alloc_micros": start + 1, "alloc_bytes": size}],
            )
            record.output.add().tensor_description.allocation_description.requested_bytes = rng.choice([0, 16, 2000])
    return metadata


def queries(rng, profile, rounds):
    """The advice, each view whole, and then `rounds` of random options for each view and output."""
    whole = DEFAULTS | {"max_depth": 10**6, "output": "file"}
    del whole["dump_to_file"]
    asked = [("advise", {"checkers": CHECKERS}), *((view, whole) for view in ("scope", "graph", "op", "code"))]
    for _ in range(rounds):
        asked += [(view, whole | _options(rng, view, profile)) for view in ("scope", "graph", "op", "code")]
        for view in ("graph", rng.choice(["scope", "code"])):
            drawn = {"output": "timeline", "step": rng.choice(profile["steps"])}
            asked.append((view, whole | (_options(rng, view, profile) if rng.random() < 0.5 else {}) | drawn))
        sampled = {"output": "pprof", "select": [rng.choice(list(METRICS))]}
        asked.append(("code", whole | _options(rng, "code", profile) | sampled))
    return [{"view": view, "options": options} for view, options in asked]


def _options(rng, view, profile):
    def names():
        word = re.escape(rng.choice(profile[view]))
        return rng.choice([[word], [f"{word}.*", ".*[27]"], [f".*{word}.*"]])

    types = [re.escape(rng.choice(profile["op"])), ".*pu:0", "_trainable_variables", "_kTFScopeParent", "C.*"]
    rare = {
        "max_depth": rng.randint(1, 6),
        "account_type_regexes": rng.sample(types, rng.randint(1, 3)),
        f"min_{rng.choice([*METRICS, 'occurrence'])}": rng.choice([1, 2, 1000]),
        **{f"{role}_name_regexes": names() for role in ("start", "trim", "show", "hide")},
    }
    return {
        "step": rng.choice([-1, *profile["steps"]]),
        "order_by": rng.choice([*METRICS, "name", "occurrence", ""]),
        "select": rng.sample([*METRICS, "device", "op_types", "occurrence", "input_shapes"], 6),
        "account_displayed_op_only": rng.random() < 0.5,
    } | {name: value for name, value in rare.items() if rng.random() < 0.25}
