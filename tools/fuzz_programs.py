"""Feed damaged compiled programs to the reader and the views: `python tools/fuzz_programs.py [--count N] [--seed N]`.

Each capture holds one whole program and many damaged copies of recorded and constructed ones, with an event for every
instruction that can have one. It must be ingested, every view must run, and the whole program must keep its FLOPs.
"""

import argparse
import random
import sys
import tempfile
import warnings
from pathlib import Path

import proflake
from fuzz import damage_bytes, damage_field
from proflake._io.protos import message

sys.path.insert(0, str(Path(__file__).parent.parent / "tests/support"))
from builders import DATA
from hlo_builders import Program, capture_with
from xspace_builders import GPU, HOST, TPU

COPIES = 100
VIEWS = (
    "steps",
    "instruction_stats",
    "program_memory",
    "program_buffers",
    "collective_stats",
    "roofline",
    "line_stats",
)


def seeds() -> list[tuple[bytes, list[str]]]:
    """Programs, each with the names of the instructions that get events."""
    stats = proflake.flatten(DATA / "programs/kinds.xplane.pb.gz")["xspace_stats"].to_pylist()
    payloads = [row["bytes_value"] for row in stats if row["name"] == "Hlo Proto" and len(row["bytes_value"]) > 2000]
    library = Program()
    settings = '{"lhs_contracting_dimensions":["1"],"intermediate_tensor_shape":{"dimensions":["1","2","8","8"]}}'
    for target in "__cublas$gemm", "__cudnn$fmhaSoftmax", "__cudnn$convForward", "__onednn$matmul", "te_gemm_ffi":
        library.call(target, target, "(f32[8,8], s8[9])", "f32[8,8]", "f32[8,8]", "f32[8,8]", config=settings)
    library.add("start", "(f32[2], f32[4])", "all-gather-start", "f32[2]", stack=["a.py:1", "b.py:2"])
    library.add("done", "f32[4]", "all-gather-done", "start")
    found = []
    for payload in [*sorted(payloads), *[library.proto.SerializeToString()] * 5]:
        computations = message("hlo.HloProto").FromString(payload).hlo_module.computations
        unfused = [each for each in computations if not each.name.startswith(("fused", "wrapped"))]
        found.append((payload, [i.name for each in unfused for i in each.instructions if i.opcode != "parameter"][:12]))
    return found


def capture(folder: Path, programs: list[tuple[bytes, list[str]]], rng: random.Random) -> Path:
    whole = Program("whole", 0)
    whole.add("add", "f32[4]", "add", "f32[4]", "f32[4]")
    held, events = [whole], [whole.kernel("add", 0)]
    for number in range(1, COPIES + 1):
        payload, names = rng.choice(programs)
        for _ in range(rng.choice([1, 2, 5, 20])):
            payload = (damage_bytes if rng.random() < 0.03 else damage_field)(payload, rng)
        held.append((f"copy({number})", payload))
        events += [Program("copy", number).kernel(name, len(events) + at) for at, name in enumerate(names)]
    plane, line = rng.choice([(HOST, "thread"), (GPU, "Stream #1"), (TPU, "XLA Ops")])
    return capture_with(folder, held, {plane: {line: events}})


def run(captures: int, seed: int, folder: Path) -> tuple[int, int]:
    """Return how many copies were read, and how many drew a warning. Any other outcome raises."""
    programs, lake = seeds(), folder / "lake"
    with warnings.catch_warnings(record=True, action="always") as caught:
        for number in range(captures):
            proflake.ingest(lake, capture(folder / str(number), programs, random.Random(f"{seed}/{number}")))
    assert [str(each.message) for each in caught if issubclass(each.category, RuntimeWarning)] == []
    with proflake.open(lake) as session:
        tables = {view: session.sql(f"FROM {view}").to_arrow_table().to_pylist() for view in VIEWS}
    assert [row["float_ops"] for row in tables["instruction_stats"] if row["program"] == "whole"] == [4] * captures
    assert min(row["float_ops"] or 0 for row in tables["instruction_stats"]) == 0
    read = len(tables["program_memory"]) - captures
    return read, captures * COPIES - read


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=5000, help="how many programs to damage")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print("{} read, {} left out with a warning".format(*run(-(-args.count // COPIES), args.seed, Path(scratch))))
