"""Periods, their parts and the rules for finding steps, on captures that are small enough to check by hand."""

import random
import warnings
from datetime import datetime

import pytest

import proflake
from builders import DATA, save
from xspace_builders import GPU, HOST, TPU, add_stats, capture, event, marker, xspace

PARTS = ["compute", "communication", "copy", "compile", "input", "idle"]
HELPER = "CommonPjRtLoadedExecutable::ExecuteHelperOnSingleDevice"
FETCH = "IteratorGetNextOp::DoCompute"


def dispatch(function, start):
    return [event(f"PjitFunction({function})", start, 3), event(HELPER, start + 1, 1)]


def cpu_op(function, run_id, start, micros):
    return event(f"{function}.1", start, micros, hlo_op=f"{function}.1", hlo_module=f"jit_{function}", run_id=run_id)


def jax_loop(calls, marked=False):
    """From (function, when it was dispatched, when its op began, and its length). Either time may be None."""
    main = [each for name, at, *_ in calls if at is not None for each in dispatch(name, at)]
    main += [marker(step, at, 4) for step, at in enumerate(call[1] for call in calls if marked and call[1] is not None)]
    ops = [cpu_op(name, 50 + index, *times) for index, (name, _, *times) in enumerate(calls) if times[0] is not None]
    return {HOST: {"main": main, "pool": ops}}


def kernel(name, start, micros, launch, **stats):
    return event(name, start, micros, correlation_id=launch, **stats)


def tpu_program(run_id, start):
    return event("jit_f(1)", start, 20, run_id=run_id, queue_id=0, core_type=0)


def enqueue(start, ordinal, run_id):
    return event("DoEnqueueProgram", start, 1, device_ordinal=ordinal, queue_id=0, run_id=run_id, core_type=0)


def allocation(start, allocated, reserved):
    stats = {"index_on_host": 0, "peak_bytes_in_use": allocated, "tf_op": "dummy"}
    return event("MemoryAllocation", start, bytes_allocated=allocated, bytes_reserved=reserved, **stats)


def random_intervals(seed):
    chance = random.Random(seed)
    return [(chance.choice(PARTS[:5]), chance.randrange(90), chance.randrange(12)) for _ in range(24)]


def with_intervals(intervals):
    """Three steps of 40 µs on a GPU. Each interval has a line to itself, and belongs to whichever step it starts in."""
    names = {"compute": "gemm", "communication": "ncclKernel_AllReduce", "copy": "MemcpyH2D"}
    names |= {"compile": "backend_compile", "input": FETCH}
    host = {"main": [marker(step, 40 * step, 40) for step in range(3)]}
    streams = {"Stream #0": [event("gemm", 119, 1)]}
    for index, (part, start, micros) in enumerate(intervals):
        (host if part in ("compile", "input") else streams)[f"Stream #{index + 1}"] = [
            event(names[part], start, micros)
        ]
    return {HOST: host, GPU: streams}


CAPTURES = {
    "ahead": {
        HOST: {
            "main": [
                *(marker(0, 0, 10), event("load_batch", 1, 7), event("launch", 8, 1, correlation_id=1)),
                *(marker(1, 10, 10), event("load_batch", 11, 7), event("launch", 18, 1, correlation_id=2)),
                *(marker(2, 20, 90), event("load_batch", 21, 84), event("launch", 108, 1, correlation_id=3)),
            ]
        },
        GPU: {"Stream #1": [kernel("gemm", 10, 40, 1), kernel("gemm", 50, 40, 2), kernel("gemm", 110, 40, 3)]},
    },
    "cut short": jax_loop([("f", 0, 5, 50), ("f", 10, 55, 50), ("f", 20, None, None)], marked=True),
    "in flight": jax_loop([("f", None, 0, 50), ("f", 10, 50, 50), ("f", 20, 100, 60)], marked=True),
    "in flight and cut short": jax_loop([("f", None, 0, 50), ("f", 10, 50, 50), ("f", 20, None, None)], marked=True),
    "every tenth": {HOST: {"main": [marker(0, 0, 10), marker(10, 100, 10), marker(20, 111, 10)]}},
    "slow start": {
        HOST: {"main": [marker(step, 10 * step + 90 * min(step, 7), 100 if step < 7 else 10) for step in range(20)]}
    },
    "two programs": jax_loop(
        [("init", 0, 5, 9)]
        + [call for at in (20, 120, 220) for call in (("grad", at, at + 5, 60), ("update", at + 10, at + 65, 20))]
        + [("evaluate", 320, 325, 30)]
    ),
    "op by op": jax_loop([(f"op{index % 5}", 20 * index, 20 * index + 5, 10) for index in range(10)]),
    "sizes": jax_loop([("dot", 300 * index, 300 * index + 5, 2**index) for index in range(9)]),
    "sessions": {
        HOST: {
            "main": [event("SessionRun", at, 20) for at in (0, 30)],
            "pool": [event("a:MatMul", at, 10) for at in (5, 35)],
        }
    },
    "roots": {
        HOST: {
            "main": [event("request", at, 50, _r=1) for at in (0, 50)]
            + [each for at in (5, 25, 55, 75) for each in (event("SessionRun", at, 9), event("a:MatMul", at, 5))]
        }
    },
    "numbered batches": {
        HOST: {
            "main": [marker(0, 0, 50), *dispatch("f", 1), marker(1, 50, 50), *dispatch("f", 51)],
            "reader": [event("read", 30, 10, step_num=7), event("read", 80, 10, step_num=8)],
        }
    },
    "annotations": {
        HOST: {
            "main": [
                marker(0, 0, 100),
                *(event(name, 2 * at, 1) for at, name in enumerate(["getInputs", "DataLoader", "fetch next"])),
                *(event(name, 10 + at, 1) for at, name in enumerate(["offload", "prefetch", "$a.py:1 load_batch"])),
                *(event("PjitFunction(load)", 20, 10), event("input_fusion", 21, 5)),
            ],
            "main/2": [event("load_ahead", 30, 5)],
            "runtime/3": [event("ActualLoad", 40, 5)],
        }
    },
    "grain": {
        HOST: {
            "main": [
                marker(0, 0, 100),
                event("_BatchDatasetIterator.__next__", 1, 90, _ipl_stage_name="Batch"),
                event("_MapDatasetIterator.__next__", 2, 80, _ipl_stage_name="Decode"),
            ]
        }
    },
    "tpu": {
        HOST: {
            "main": [
                *(marker(0, 0, 5), enqueue(1, 0, 2**28 + 8), enqueue(2, 1, 7), allocation(3, 100, 0)),
                *(marker(1, 5, 5), enqueue(6, 0, 2**28 + 9), enqueue(7, 1, 8), allocation(8, 90, 40)),
            ]
        },
        TPU: {
            "XLA Modules": [tpu_program(7, 0), tpu_program(8, 20), tpu_program(9, 40)],
            "XLA Ops": [
                *(
                    event("early", 1, 10),
                    event("first", 20, 20),
                    event("%copy-start", 39, 0),
                    event("while", 40, 20),
                    event("%copy-start", 40, 1),
                ),
                *(event("second", 41, 4), event("%copy-done", 45, 10), event("%infeed", 55, 3)),
            ],
            "Async XLA Ops": [event("%copy-start = in flight", 40, 15)],
        },
        f"{TPU} SparseCore 0": {
            "Sparse Core Ops": [event("lookup", 22, 15)],
            "Sparse Core Steps": [event("0", 22, 15)],
        },
    },
    "copies": {
        HOST: {"main": [event("hipMemcpyHtoDAsync", 0, 1, correlation_id=1)]},
        GPU: {
            "Stream #1": [
                kernel("__amd_rocclr_copyBuffer.kd", 2, 6, 1),
                event("Memset", 10, 2, Memset_details="kind:device num_bytes:4096 async:1"),
                event("gemm", 20, 30),
            ]
        },
    },
    **{f"random {seed}": with_intervals(random_intervals(seed)) for seed in range(4)},
}


@pytest.fixture(scope="module")
def ask(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parts")
    with warnings.catch_warnings(action="ignore"):
        for name, planes in CAPTURES.items():
            proflake.ingest(folder / "lake", capture(folder / name, planes), run=name)
    for host, hour, micros in (("a", 0, 10), ("b", 0, 30), ("c", 1, 70)):
        space = xspace({HOST: {"main": [marker(0, 0, micros)]}})
        add_stats(space.planes[0], space.planes[0], {"profile_start_time": (1_700_000_000 + 3600 * hour) * 10**9})
        proflake.ingest(folder / "lake", save(folder / f"job/{host}.xplane.pb", space), run=host)
    with proflake.open(folder / "lake") as lake:
        lake.sql("CREATE TABLE all_steps AS FROM steps")
        lake.sql("CREATE TABLE parts AS FROM step_breakdown WHERE micros > 0")
        yield lambda query: lake.sql(query).fetchall()


def steps(ask, run, columns):
    return ask(f"SELECT {columns} FROM all_steps WHERE run = '{run}' ORDER BY step")


def parts(ask, run):
    return {
        (step, part): micros for step, part, micros in ask(f"SELECT step, part, micros FROM parts WHERE run = '{run}'")
    }


def test_a_period_leaves_out_the_time_in_the_queue(ask):
    assert steps(ask, "ahead", "wall_micros, period_micros, bound_by") == [
        (50, 50, "compute"),
        (80, 40, "compute"),
        (130, 60, "compute"),
    ]
    assert ask("SELECT idle_micros FROM device_times WHERE run = 'ahead' AND step = 1 AND side = 'device'") == [(0,)]


def test_input_counts_only_while_the_accelerator_has_nothing_to_do(ask):
    assert parts(ask, "ahead") == {
        (0, "compute"): 40,
        (0, "input"): 7,
        (0, "idle"): 3,
        (1, "compute"): 40,
        (2, "compute"): 40,
        (2, "input"): 15,
        (2, "idle"): 5,
    }


@pytest.mark.parametrize("seed", range(4))
def test_each_instant_goes_to_the_first_part_that_applies(ask, seed):
    intervals, expected, instant = [*random_intervals(seed), ("compute", 119, 1)], {}, 0
    for step, period in steps(ask, f"random {seed}", "step, period_micros::INT"):
        instant += period
        for at in range(instant - period, instant):
            open_parts = {part for part, start, micros in intervals if start <= at < start + micros}
            part = next(part for part in PARTS if part in open_parts | {"idle"})
            expected[step, part] = expected.get((step, part), 0) + 1
    assert instant == 120
    assert parts(ask, f"random {seed}") == expected


@pytest.mark.parametrize(
    ("run", "periods"),
    [
        ("cut short", [55, 50, None]),
        ("in flight", [90, 60]),
        ("in flight and cut short", [90, None]),
        ("every tenth", [10, 10, 11]),
        ("numbered batches", [50, 50]),
    ],
)
def test_periods_at_the_edges_of_what_was_recorded(ask, run, periods):
    found = steps(ask, run, "period_micros, why_null['period_micros'] IS NOT NULL, is_steady OR is_warm_up")
    assert found == [(period, period is None, period is not None) for period in periods]


@pytest.mark.parametrize(
    ("run", "source", "name", "busy"),
    [
        # The set-up is in the first step, each update in its own, and the evaluation in none.
        ("two programs", "repeats", "PjitFunction(grad)", [89, 80, 80]),
        ("sessions", "repeats", "SessionRun", [10, 10]),
        ("roots", "repeats", "request", [10, 10]),
        ("op by op", "whole capture", None, [100]),
        ("sizes", "whole capture", None, [511]),
    ],
)
def test_steps_without_markers(ask, run, source, name, busy):
    assert ask(f"SELECT steps_from, 'no step markers' IN lacks FROM runs WHERE run = '{run}'") == [(source, True)]
    assert steps(ask, run, "marker, busy_micros") == [(name, micros) for micros in busy]


def test_the_warm_up_is_at_most_five_steps(ask):
    assert steps(ask, "slow start", "is_warm_up") == 5 * [(True,)] + 15 * [(False,)]


def test_only_a_users_annotation_with_a_word_for_input_is_input(ask):
    found = ask("SELECT name FROM events WHERE run = 'annotations' AND activity = 'input' ORDER BY start_picos")
    assert found == [("getInputs",), ("DataLoader",), ("fetch next",)]
    assert ask("SELECT name, step FROM events WHERE run = 'annotations' AND activity = 'background'") == [
        ("load_ahead", None)
    ]


def test_grains_stages_are_input(ask):
    assert steps(ask, "grain", "input_wait_micros, bound_by") == [(90, "input")]
    found = ask("SELECT stage, self_micros, is_bottleneck FROM input_stages WHERE run = 'grain' ORDER BY stage")
    assert found == [("Batch", pytest.approx(10), False), ("Decode", 80, True)]


def test_a_tpus_programs_are_tied_by_device_queue_and_the_low_bits_of_the_run(ask):
    query = """SELECT op.name, op.step, cause.start_picos // 1000000 FROM events op
               LEFT JOIN events cause ON cause.run = op.run AND cause.event_id = op.cause_id
               WHERE op.run = 'tpu' AND op.name IN ('early', 'first', 'second') ORDER BY op.start_picos"""
    assert ask(query) == [("early", None, None), ("first", 0, 1), ("second", 1, 6)]


def test_a_tpus_waits_are_no_kernel_time_and_a_sparse_core_counts_once(ask):
    # The loop keeps the 2 µs in which none of its instructions ran.
    assert steps(ask, "tpu", "accelerator_micros, bound_by") == [(20, "compute"), (4 + 3 + 2, "copy")]
    last = {part: micros for (step, part), micros in parts(ask, "tpu").items() if step == 1}
    assert last == {"compute": 4 + 2, "copy": 11, "input": 3}
    assert ask("SELECT device, occurrences, total_micros FROM copy_stats WHERE run = 'tpu'") == [(TPU, 1, 11)]
    assert ask("SELECT kernel FROM kernel_stats WHERE run = 'tpu' AND regexp_matches(kernel, 'copy|lookup')") == []


def test_reserved_bytes_are_in_use_and_dummy_is_no_op(ask):
    assert steps(ask, "tpu", "peak_bytes") == [(100,), (130,)]
    assert ask("SELECT peak_bytes, lifetime_peak_bytes FROM allocator_stats WHERE run = 'tpu'") == [(130, 130)]
    assert ask("SELECT name FROM nodes WHERE name = 'dummy'") == []


def test_rocms_copy_kernels_are_copies_and_a_memset_has_bytes(ask):
    assert steps(ask, "copies", "accelerator_micros") == [(30,)]
    found = ask("SELECT direction, total_micros, bytes FROM copy_stats WHERE run = 'copies' ORDER BY direction")
    assert found == [("host to device", 6, None), ("set", 2, 4096)]


def test_hosts_are_compared_only_if_they_ran_at_the_same_time(ask):
    found = ask("SELECT run, lag_micros, rank FROM host_lags WHERE run IN ('a', 'b', 'c') ORDER BY run")
    assert found == [("a", 0, 2), ("b", 20, 1), ("c", 0, 1)]


def test_a_run_says_when_it_was_captured_if_its_clock_does(ask):
    query = "SELECT if(captured_at_from = 'capture', captured_at, NULL) FROM runs WHERE run IN ('a', 'ahead')"
    assert ask(f"{query} ORDER BY run") == [(datetime(2023, 11, 14, 22, 13, 20),), (None,)]


def test_every_timed_run_of_the_first_release_has_a_breakdown():
    query = """SELECT kind, bool_and(abs(total - period_micros) < 1e-6 AND computing > 0)
               FROM steps JOIN runs USING (run)
               LEFT JOIN (
                   SELECT run, step, sum(micros) AS total, sum(micros) FILTER (part = 'compute') AS computing
                   FROM step_breakdown GROUP BY run, step, device
               ) USING (run, step)
               WHERE wall_micros > 0 GROUP BY kind HAVING count(total) = count(*)"""
    with proflake.open(DATA / "lake-v1") as lake:
        timed = lake.sql("SELECT DISTINCT kind FROM runs WHERE steps <> [] AND 'no timings' NOT IN lacks").fetchall()
        assert dict(lake.sql(query).fetchall()) == {kind: True for (kind,) in timed}
    assert {("profile",), ("xspace",)} <= set(timed)
