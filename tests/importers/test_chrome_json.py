"""Chrome's trace format in all its forms, the JSON that is made of an XSpace, and traces of unknown programs."""

import gzip
import json
import shutil
from decimal import Decimal

import pyarrow as pa
import pytest
from hypothesis import given, settings, strategies as st

import proflake
from builders import DATA
from proflake._importers.chrome_json import as_xspace, pieces, reader, values
from proflake._importers.registry import KINDS
from proflake._io import unpack

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
WORK = [("outer", 10, 30, 1), ("inner", 15, 5, 1), ("inner", 25, 10, 1), ("beside", 16, 2, 2)]
WHOLE = [{"ph": "X", "name": name, "ts": ts, "dur": dur, "pid": 1, "tid": tid} for name, ts, dur, tid in WORK]
EDGES = sorted(
    [
        *({"ph": "B", "name": name, "ts": ts, "pid": 1, "tid": tid} for name, ts, _, tid in WORK),
        *({"ph": "E", "ts": ts + dur, "pid": 1, "tid": str(tid)} for _, ts, dur, tid in WORK),
    ],
    key=lambda entry: entry["ts"],
)
FORMS = {
    "object": json.dumps({"before": {"a": "]"}, "traceEvents": [*WHOLE, {}], "after": [1]}, indent=2).encode(),
    "list": json.dumps(WHOLE).encode(),
    "unclosed list": json.dumps(WHOLE).encode()[:-1] + b",\n",
    "begin and end": json.dumps(EDGES).encode(),
    "UTF-16": json.dumps(WHOLE).encode("utf-16"),
    "times as text": json.dumps([entry | {"ts": f"{entry['ts'] / 10}e1"} for entry in WHOLE]).encode(),
}


def events(path):
    return proflake.flatten(path)["events"].sort_by("start_picos").to_pylist()


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_nested_events(tmp_path, monkeypatch, form):
    monkeypatch.setattr(unpack, "CHUNK_BYTES", 200)
    monkeypatch.setattr(reader, "_PIECES_PER_BATCH", 1)
    (tmp_path / "t.json").write_bytes(FORMS[form])
    with pytest.warns(UserWarning, match="without ops or steps"):
        found = events(tmp_path / "t.json")
    names = {event["event_id"]: event["name"] for event in found}
    assert [(e["name"], e["start_picos"] / 1e6, e["self_picos"] / 1e6, names.get(e["parent_id"])) for e in found] == [
        ("outer", 0, 15, None),
        ("inner", 5, 5, "outer"),
        ("beside", 6, 2, None),
        ("inner", 15, 10, "outer"),
    ]
    assert {(event["category"], event["node_id"], event["step"]) for event in found} == {("other", None, None)}


TRICKY = st.text('{}[]",\\ é', max_size=6)


@settings(max_examples=40)
@given(st.lists(st.dictionaries(TRICKY, st.lists(TRICKY | st.just({}), max_size=2), max_size=2), max_size=5), st.data())
def test_no_entry_is_lost_or_split_wherever_the_chunks_end(entries, data):
    text = json.dumps({"traceEvents": entries, "last": "]}"}, ensure_ascii=False).encode()
    size = data.draw(st.integers(4, 50))
    cut = pieces.Pieces(text[start : start + size] for start in range(0, len(text), size))
    assert [entry for piece, _ in cut for entry in json.loads(piece)] == entries
    assert json.loads(cut.rest) == {"traceEvents": [], "last": "]}"}


@given(st.integers(-(10**22), 10**22))
def test_no_picosecond_is_lost(picos):
    micros, rest = values.microseconds(pa.array([str(Decimal(picos) / 10**6), "10.943999999999999", "1e-06", "3e-300"]))
    assert list(zip(micros, rest, strict=True)) == [divmod(picos, 10**6), (10, 944_000), (0, 1), (0, 0)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FORMS["object"][:-40], "does not end"),
        (FORMS["list"][:-9], "does not end"),
        (FORMS["list"] * 2, "more text after"),
        (FORMS["list"][:-1] + b", 7]", "not an object"),
        (FORMS["list"].replace(b"30", b"-30"), "negative"),
        (FORMS["list"].replace(b"30", b"1e300"), "impossible"),
        (FORMS["list"][:-1] + b',{"args":' + b"[" * 101 + b"]" * 101 + b"}]", "100 levels deep, the limit"),
        (b'[{"ph":"i","args":' + b"[0," * 100 + b"0" + b"]" * 100 + b"}," + FORMS["list"][1:], "100 levels deep"),
        (FORMS["list"][:-1] + b",{}" * 2000 + b"]", "under 16 bytes, the limit"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_json_is_refused_by_name(tmp_path, text, cause):
    (tmp_path / "bad.json").write_bytes(text)
    with pytest.raises(proflake.InputError, match=f"bad.json: .*{cause}"):
        events(tmp_path / "bad.json")


def test_an_interval_without_an_end_is_reported(tmp_path):
    (tmp_path / "t.json").write_text(json.dumps(EDGES[:-1]))
    [outcome] = proflake.ingest(tmp_path / "lake", tmp_path / "t.json")
    assert (outcome.kind, "left out 1 intervals" in outcome.warnings[1]) == ("chrome_trace", True)


@pytest.fixture(scope="module")
def both_forms(tmp_path_factory):
    """A lake with each XSpace of data/xspace, and with the JSON that XProf made of it."""
    lake = tmp_path_factory.mktemp("json") / "lake"
    for path in (DATA / "trace_json").glob("*.trace.json.gz"):
        name = path.name.partition(".")[0]
        proflake.ingest(lake, path, run=f"{name}/json")
        proflake.ingest(lake, DATA / "xspace" / f"{name}.xplane.pb", run=f"{name}/xspace")
    with proflake.open(lake) as opened:
        yield opened


@pytest.mark.parametrize(
    ("query", "names"),
    [
        (
            "SELECT run, step, marker, period_micros, busy_micros, input_wait_micros FROM steps",
            ["jax-three", "tf2-five"],
        ),
        ("SELECT run, side, op, name, occurrences, self_micros FROM op_stats", ["tf2-five"]),
        # Only the XSpace has the program that says which of JAX's ops an instruction came from.
        (
            "SELECT run, step, name, count(*), sum(self_picos) FROM events WHERE category = 'op' GROUP BY ALL",
            ["jax-three"],
        ),
    ],
    ids=["steps", "ops", "instructions"],
)
def test_the_json_of_an_xspace_gives_its_answers(both_forms, query, names):
    rows = both_forms.sql(f"{query} ORDER BY ALL").fetchall()
    for name in names:
        found, expected = ([row[1:] for row in rows if row[0] == f"{name}-steps/{form}"] for form in ("json", "xspace"))
        assert len(expected) >= 3 and found == [pytest.approx(row) for row in expected]


def test_the_lines_that_xprof_derives_from_a_stream_are_no_kernels(tmp_path):
    lines = ["Stream #7(Compute)", "XLA Ops - from #7", "Framework Name Scope - from #7"]
    entries = [{"ph": "M", "pid": 1, "name": "process_name", "args": {"name": "worker /device:GPU:0"}}]
    for tid, line in enumerate(lines):
        entries.append({"ph": "M", "pid": 1, "tid": tid, "name": "thread_name", "args": {"name": line}})
        entries.append({"ph": "X", "pid": 1, "tid": tid, "name": "gemm", "ts": 5, "dur": 9})
    (tmp_path / "t.json").write_text(json.dumps(entries))
    found = [(event["device"], event["lane"]) for event in events(tmp_path / "t.json") if event["category"] == "kernel"]
    assert found == [("/device:GPU:0", lines[0])]


def test_only_the_fullest_copy_of_a_capture_is_read(tmp_path):
    def read():
        outcomes = proflake.ingest(tmp_path / "lake", tmp_path / "logs", jobs=1)
        return sorted(outcome.path.rpartition("/")[2] for outcome in outcomes if outcome.status != "skipped")

    (tmp_path / "logs").mkdir()
    shutil.copy(DATA / "trace_json/jax-three-steps.trace.json.gz", tmp_path / "logs/perfetto_trace.json.gz")
    (tmp_path / "logs/other.json").write_bytes(FORMS["list"])
    assert read() == ["perfetto_trace.json.gz"]
    shutil.copy(DATA / "trace_json/jax-three-steps.trace.json.gz", tmp_path / "logs/vm.trace.json.gz")
    assert read() == ["vm.trace.json.gz"]
    shutil.copy(DATA / "xspace/jax-three-steps.xplane.pb", tmp_path / "logs/vm.xplane.pb")
    shutil.copy(DATA / "pytorch/products.json.gz", tmp_path / "logs/vm.1.pt.trace.json.gz")
    assert read() == ["vm.1.pt.trace.json.gz", "vm.xplane.pb"]


def test_a_trace_that_was_cut_at_the_cap_says_so(tmp_path, monkeypatch):
    path = DATA / "trace_json/jax-three-steps.trace.json.gz"
    count = sum(
        entry.get("ph") in ("X", "i") for entry in json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]
    )
    assert proflake.ingest(tmp_path / "whole", path)[0].warnings == []
    monkeypatch.setattr(as_xspace, "CAPS", (count,))
    assert f"cap of {count:,} events" in proflake.ingest(tmp_path / "cut", path)[0].warnings[0]


def test_each_gap_of_a_trace_json_has_its_remedy():
    [record] = proflake.flatten(DATA / "trace_json/jax-three-steps.trace.json.gz")["runs"].to_pylist()
    assert sorted(record["lacks"]) == ["no compiled programs or allocations", "no graph", "no traces"]
    assert all(".xplane.pb" in KINDS["xspace_json"].remedies[gap] for gap in record["lacks"])
