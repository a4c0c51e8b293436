"""Traces that are cut off, state their rank late, or nest very deep: each is read rightly, or says what it lacks."""

import gzip
import json
import shutil
import warnings

import pyarrow as pa
import pytest

import proflake
from hlo_builders import Program, capture_with
from proflake._importers.chrome_json import pieces
from proflake._importers.registry import KINDS
from proflake._io.source import Fingerprint, Ingested, Source
from pytorch_builders import note, op, python, trace

OPS = [op("aten::add", 10 * index, 5) for index in range(1000)]
HOROVOD = [{"ph": "X", "name": "ALLREDUCE", "pid": 1, "ts": 10 * index, "dur": 5} for index in range(3)]
JAX = [{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "/host:CPU"}}, *HOROVOD]
PACKERS = {"json": bytes, "json.gz": gzip.compress, "json.zst": lambda data: pa.compress(data, "zstd", asbytes=True)}
JOB = {"backend": "nccl", "rank": 3, "world_size": 8}


def read(path):
    """Return a file's tables, its record, and its warnings as one text."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        tables = proflake.flatten(path)
    return tables, tables["runs"].to_pylist()[0], " ".join(str(each.message) for each in caught)


@pytest.mark.parametrize("ending", ["", ",", ",\n"])
@pytest.mark.parametrize(("entries", "closes_its_list"), [(OPS[:3], True), (JAX, True), (HOROVOD, False)])
def test_a_bare_list_that_stops_between_entries_says_so(tmp_path, entries, closes_its_list, ending):
    (path := tmp_path / "t.json").write_text(json.dumps(entries))
    _, record, warned = read(path)
    assert "truncated" not in warned and "dropped events" not in record["lacks"]
    path.write_text(json.dumps(entries)[:-1] + ending)
    tables, record, warned = read(path)
    assert "t.json: it lacks its last `]`, so it may be truncated" in warned
    assert (len(tables["events"]), "dropped events" in record["lacks"]) == (3, closes_its_list)


def test_an_object_that_stops_after_its_events_says_so(tmp_path):
    (path := tmp_path / "t.json").write_text(json.dumps({"traceEvents": OPS[:3]})[:-1])
    tables, record, warned = read(path)
    assert "it lacks its last `}`" in warned
    assert (len(tables["events"]), "dropped events" in record["lacks"]) == (3, False)


@pytest.mark.parametrize("ending", PACKERS)
def test_a_rank_that_is_stated_after_the_events_is_found(tmp_path, monkeypatch, ending):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "job").mkdir()
    groups = {"pg_config": [{"ranks": list(range(30_000))}]}
    text = json.dumps({"deviceProperties": [], "traceEvents": OPS, "distributedInfo": JOB | groups})
    (tmp_path / f"job/t.{ending}").write_bytes(PACKERS[ending](text.encode()))
    tags = {"rank": "3", "world_size": "8", "host": "rank-3", "capture": "job"}
    outcomes = [proflake.ingest("lake", "job", jobs=1)[0] for _ in range(2)]
    assert [(outcome.status, outcome.tags) for outcome in outcomes] == [("added", tags), ("unchanged", tags)]


def test_the_users_tags_win_over_a_rank_at_the_end(tmp_path):
    (path := tmp_path / "t.json").write_text(json.dumps({"traceEvents": OPS, "distributedInfo": JOB}))
    [outcome] = proflake.ingest(tmp_path / "lake", path, tags={"host": "gpu-17"})
    assert (outcome.tags["host"], outcome.tags["rank"]) == ("gpu-17", "3")


def test_the_tags_of_a_file_that_the_lake_holds_need_no_reading(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source, kept = Source("moved/gone.json"), {"rank": "3", "world_size": "8", "host": "rank-3"}
    source.ingested = Ingested("pytorch", Fingerprint(1, ""), "v", kept | {"capture": "job", "team": "ads"})
    assert KINDS["pytorch"].tags(source) == kept | {"capture": "moved"}
    source.ingested = source.ingested._replace(tags={"rank": "3"})
    assert KINDS["pytorch"].tags(source) == {}


def nested(make, names):
    return [make(name, depth, 2 * (len(names) - depth) + 10) for depth, name in enumerate(names)]


@pytest.mark.parametrize(("depth", "linenos"), [(999, [*range(999)]), (1200, [*range(999), 1199])])
def test_a_deep_stack_is_whole_or_keeps_its_innermost_line_and_warns(tmp_path, depth, linenos):
    frames = nested(python, [f"model.py({line}): f" for line in range(depth)])
    tables, _, warned = read(trace(tmp_path / "t.json", [*frames, op("aten::add", depth, 1)]))
    assert tables["traces"]["lineno"].to_pylist() == linenos
    assert ("the stacks of 1 ops reach the limit of 1,000 frames" in warned) == (depth > 1000)


def test_a_deep_stack_that_an_op_states_itself_is_whole(tmp_path):
    stack = ";".join(f"model.py({line}): f" for line in reversed(range(500)))
    tables, _, _ = read(trace(tmp_path / "t.json", [op("aten::add", 1, 1, **{"Call stack": stack})]))
    assert tables["traces"]["lineno"].to_pylist() == [*range(500)]


def test_a_deep_stack_of_a_compiled_program_warns(tmp_path):
    program = Program()
    program.add("add", "f32[2]", "add", "f32[2]", "f32[2]", stack=[f"model.py:{line}" for line in range(1200)])
    tables, _, warned = read(capture_with(tmp_path, [program], {"/host:CPU": {"main": [program.kernel("add", 1)]}}))
    assert tables["traces"]["lineno"].to_pylist() == [*range(200, 1200)] and "limit of 1,000 frames" in warned


def test_annotations_that_nest_too_deep_for_a_name_warn(tmp_path):
    notes = nested(note, [f"part/{depth}" for depth in range(310)])
    _, _, warned = read(trace(tmp_path / "t.json", [*notes, op("aten::add", 310, 1)]))
    assert "11 ops reach the limit of 300 modules or annotations" in warned


def test_windows_paths_are_mended_also_in_pieces_where_they_look_like_escapes(tmp_path, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE_BYTES", 100)
    frames = nested(python, [r"C:\model.py(1): f", r"torch\nn\functional.py(2): f"])
    path = trace(tmp_path / "t.json", [*frames, op("aten::add", 3, 1)])
    path.write_text(path.read_text().replace("\\\\", "\\"))
    assert read(path)[0]["traces"]["file"].to_pylist() == ["C:/model.py", "torch/nn/functional.py"]


def test_a_rank_at_the_end_stays_with_its_run_when_the_file_moves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "logs/old").mkdir(parents=True)
    text = json.dumps({"traceEvents": OPS, "distributedInfo": JOB})
    (tmp_path / "logs/old/t.json.gz").write_bytes(gzip.compress(text.encode()))
    proflake.ingest("lake", "logs", jobs=1)
    shutil.copytree("logs/old", "logs/new", copy_function=shutil.copyfile)
    shutil.rmtree("logs/old")
    proflake.ingest("lake", "logs", jobs=1)
    with proflake.open("lake") as lake:
        tags = lake.sql("SELECT tags FROM runs").fetchall()
    assert tags == [({"rank": "3", "world_size": "8", "host": "rank-3", "capture": "logs/new"},)]
