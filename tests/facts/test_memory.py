"""Memory by replaying allocation records."""

import json

from google.protobuf import text_format

from builders import node, profile, rows, save
from input_files import TIMELINE
from proflake._io.protos import message
from sessions import LAUNCHER, folder, ran, step

HOLDERS = "SELECT name, bytes FROM memory_holders ORDER BY bytes DESC"
PEAKS = "SELECT allocator, peak_bytes FROM memory_peaks ORDER BY allocator"


def test_the_curve_its_peak_and_who_holds_it(tmp_path):
    records = [
        ran("gone", changes=[(1, 100), (3, -100)]),
        ran("kept", changes=[(2, 30)]),
        ran("large", changes=[(4, 200), (5, 50), (6, -50), (7, -200)]),
    ]
    path = folder(tmp_path, None, step(*records), step(ran("kept", changes=[(2, 7)])))
    curve = rows(path, "SELECT time_micros, bytes FROM memory_curve WHERE step = 0 ORDER BY position")
    assert curve == [(0, 100), (1, 130), (2, 30), (3, 230), (4, 280), (5, 230), (6, 30)]
    peaks = rows(path, "SELECT step, peak_bytes, time_micros, final_bytes FROM memory_peaks ORDER BY step")
    assert peaks == [(0, 280, 4, 30), (1, 7, 1, 7)]
    assert rows(path, HOLDERS) == [("large", 250), ("kept", 30), ("kept", 7)]


def test_within_one_microsecond_only_what_surely_overlaps_is_added(tmp_path):
    records = [
        ran("next", changes=[(2, 10)]),
        ran("previous", changes=[(1, 40), (2, -40)]),
        ran("brief", changes=[(3, 35), (3, -35)]),
        ran("also_brief", changes=[(3, 20), (3, -20)]),
    ]
    assert rows(folder(tmp_path, None, step(*records)), HOLDERS) == [("brief", 35), ("next", 10)]


def test_an_op_that_swaps_one_buffer_for_another_does_not_hold_both(tmp_path):
    swaps = ran("a", changes=[(1, 40), (2, -40), (2, 40), (3, -40), (3, 30)])
    assert rows(folder(tmp_path, None, step(swaps)), PEAKS) == [("cpu", 40)]


def test_allocators_and_workers_are_kept_apart_but_devices_share(tmp_path):
    elsewhere = {
        "/job:a/task:0/device:CPU:1": [ran("b", changes=[(1, 2)])],
        LAUNCHER: [ran("c", changes=[(1, 8)], allocator="GPU_0_bfc")],
        "/job:a/task:1/device:CPU:0": [ran("d", changes=[(1, 4)])],
    }
    path = folder(tmp_path, None, step(ran("a", changes=[(1, 1)]), elsewhere=elsewhere), step(ran("a")))
    assert rows(path, PEAKS) == [("/job:a/task:0/GPU_0_bfc", 8), ("/job:a/task:0/cpu", 3), ("/job:a/task:1/cpu", 4)]
    assert rows(path, "SELECT peak_bytes FROM steps ORDER BY step") == [(8,), (None,)]


def test_a_profile_has_only_its_gpus_records(tmp_path):
    proto = profile(node("a", micros=[1], gpu_micros=[1]), node("b", micros=[1], gpu_micros=[1]))
    for node_id, time, size in ((0, 1, 5), (0, 3, -5), (1, 2, 6)):
        proto.nodes[node_id].execs[0].allocations.add(alloc_micros=time, alloc_bytes=size)
    assert rows(save(tmp_path / "profile.pb", proto), PEAKS) == [("/device:gpu:0", 11)]


def test_an_xspace_states_its_levels_with_what_came_before(tmp_path):
    space = text_format.Parse('planes { name: "/host:CPU" lines {} }', message("xplane.XSpace")())
    plane = space.planes[0]
    for key, name in enumerate(("a:Relu", "MemoryAllocation", "MemoryDeallocation"), 1):
        plane.event_metadata[key].name = name
    for key, name in enumerate(("allocator_name", "tf_op", "bytes_allocated", "allocation_bytes", "addr"), 1):
        plane.stat_metadata[key].name = name
    plane.lines[0].events.add(metadata_id=1, offset_ps=0, duration_ps=100)
    for time, (kind, *numbers) in enumerate([(2, 1010, 10, 1), (3, 1000, 10, 1), (2, 1030, 30, 2), (3, 30, 1000, 3)]):
        stats = [{"metadata_id": 1, "str_value": "bfc"}, {"metadata_id": 2, "str_value": "a"}]
        stats += [{"metadata_id": key, "int64_value": number} for key, number in enumerate(numbers, 3)]
        plane.lines[0].events.add(metadata_id=kind, offset_ps=time + 1, stats=stats)
    assert rows(save(tmp_path / "a.xplane.pb", space), HOLDERS) == [(None, 1000), ("a", 30)]


def test_a_timeline_has_its_counters(tmp_path):
    counter = {"ph": "C", "cat": "Memory", "name": "cpu", "pid": 0, "tid": 0}
    levels = [counter | {"ts": 1000 + time, "args": {"cpu": size}} for time, size in enumerate([8, 24, 16])]
    (tmp_path / "timeline.json").write_text(json.dumps({"traceEvents": TIMELINE["traceEvents"] + levels}))
    assert rows(tmp_path / "timeline.json", PEAKS) == [("cpu", 24)]
