"""Telling a file's kind by its content, and naming what is wrong with one that has none."""

import bz2
import gzip
import json
import lzma
import random
import subprocess
import sys

import pytest

from builders import DATA
from input_files import MESSAGES, as_json, as_text, binary, record, sample, zstd
from proflake._discover.sniff import kind_of
from proflake._errors import InputError
from proflake._importers.registry import KINDS
from proflake._io import wire
from proflake._io.protos import message
from proflake._io.source import Source


@pytest.fixture
def sniff(tmp_path):
    def kind(data, name="file", among=KINDS):
        (tmp_path / name).write_bytes(data)
        return kind_of(Source(str(tmp_path / name), ""), among)

    return kind


def field(number, payload):
    return wire.varint(number << 3 | wire.LENGTH) + wire.varint(len(payload)) + payload


@pytest.mark.parametrize("kind", KINDS)
def test_content_tells_the_kind_whatever_the_name(sniff, kind):
    for name in ("file", "run_meta_1.pb", "GRAPH.PBTXT", "host.xplane.pb", "tfprof_log"):
        assert sniff(sample(kind), name) == kind


@pytest.mark.parametrize("kind", MESSAGES)
def test_text_and_json_tell_the_kind(sniff, kind):
    assert sniff(as_text(kind).encode()) == kind
    assert sniff(as_json(kind).encode()) == kind
    assert sniff(as_json(kind, preserving_proto_field_name=True, sort_keys=True).encode()) == kind


@pytest.mark.parametrize("kind", MESSAGES)
def test_a_field_from_a_newer_tensorflow_is_tolerated(sniff, kind):
    assert sniff(binary(kind) + field(99, b"new")) == kind


def test_a_tie_goes_to_the_name_and_then_to_the_commoner_kind(sniff):
    either = binary("op_log")  # name, number, string: also a GraphTransferInfo's name, node_id, type_name
    assert sniff(either, "transfer_info.pb") == "graph_transfer_info"
    assert sniff(either, "anything") == "op_log"
    assert sniff(either, "anything", ["graph_transfer_info"]) == "graph_transfer_info"


def test_a_tie_between_rare_kinds_asks_for_kind(sniff):
    either = b'dtype: DT_FLOAT shape { dim { size: 1 } } function_graph { node { name: "a" op: "A" } }'
    with pytest.raises(InputError, match="--kind tensor_description or optimized_function_graph"):
        sniff(either)


@pytest.mark.parametrize("name", ["x", "tenletters", "n" * 33, "n" * 121])
def test_an_op_log_of_names_alone_is_neither_text_nor_a_graph(sniff, name):
    assert sniff(message("profile.OpLogProto")(log_entries=[{"name": name}]).SerializeToString()) == "op_log"


def test_a_large_first_record_is_entered(sniff):
    lanes = f'planes {{ name: "{"p" * 200_000}" }}'
    assert sniff(binary("xspace", lanes)[len(binary("xspace")) :]) == "xspace"
    assert sniff(field(1, binary("step_stats") * 2000)) == "run_metadata"
    op_list = field(1, field(2, field(1, field(1, b"Add")) * 30_000))
    assert sniff(op_list + binary("meta_graph")) == "meta_graph"


def test_json_is_searched_past_a_long_string_table(sniff):
    strings = {"idToString": {str(number): "x" * 50 for number in range(2000)}}
    assert sniff(json.dumps(strings | json.loads(as_json("op_log"))).encode()) == "op_log"
    assert sniff(json.dumps(strings | json.loads(as_json("profile"))).encode()) == "profile"


def test_a_capture_in_which_nothing_ran_needs_its_name(sniff):
    idle = message("xplane.XSpace")(hostnames=["a"]).SerializeToString()
    assert sniff(idle, "a.xplane.pb") == "xspace"
    with pytest.raises(InputError, match="lacks the parts"):
        sniff(idle, "a.pb")


def test_a_file_must_fit_the_kind_that_is_asked_for(sniff):
    with pytest.raises(InputError, match="it is a GraphDef, not an op log"):
        sniff(binary("graph"), among=["op_log"])
    with pytest.raises(InputError, match="it is an event file, not an XSpace"):
        sniff(sample("event_file"), among=["xspace"])


_PROFILE = (DATA / "mlp.pb").read_bytes()
CAUSES = {
    "empty": b"",
    "is empty": gzip.compress(b""),
    "blank": b" \n",
    "truncated: the gzip": gzip.compress(_PROFILE)[:300],
    "truncated: the zstd": zstd(_PROFILE)[:300],
    "truncated: the xz": lzma.compress(_PROFILE)[:300],
    "truncated: the bz2": bz2.compress(_PROFILE)[:300],
    "damaged xz": lzma.compress(_PROFILE)[:10] + b"\xff" * 50,
    "damaged bz2": bz2.compress(_PROFILE)[:10] + b"\xff" * 500,
    "damaged gzip": gzip.compress(_PROFILE)[:10] + b"\xff" * 50,
    "damaged zstd": zstd(_PROFILE)[:4] + b"\xff" * 50,
    "truncated, or not": _PROFILE[:4],
    "saved or sent as text": _PROFILE.decode(errors="replace").encode(),
    "copy the original again": _PROFILE.replace(b"\n", b"\r\n"),
    "as by PowerShell": _PROFILE.decode("latin-1").encode("utf-16"),
    "damaged, or not a GraphDef": binary("graph") + b"\xff" * 20,
    "JSON of another kind": b'{"steps": 100, "version": 2}',
    "text of another kind": b"epoch,loss\n1,0.5\n",
    "other than TensorBoard's events": record(field(1, b"features")),
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "zip archive": b"PK\x03\x04\x14\0",
    "compressed twice": gzip.compress(gzip.compress(_PROFILE)),
    "zero bytes": bytes(1000),
    "of any kind": random.Random(0).randbytes(1000),
}


@pytest.mark.parametrize("cause", CAUSES)
def test_the_message_names_the_cause(sniff, cause):
    with pytest.raises(InputError) as error:
        sniff(CAUSES[cause], "bad")
    assert error.value.path.endswith("bad")
    assert cause in error.value.cause


def test_finding_runs_loads_no_decoder():
    script = (
        "import sys; from proflake._discover.discover import discover;"
        "from proflake._importers.plan import InputOptions;"
        "assert discover([sys.argv[1]], InputOptions()).plans;"
        "print(*{'pyarrow', 'numpy', 'ptars', 'duckdb', 'fsspec'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, DATA / "lstm.pb.gz"]).strip() == b""


def test_finding_a_chrome_trace_loads_no_protobuf(tmp_path):
    (tmp_path / "trace.json").write_bytes(sample("timeline"))
    script = (
        "import sys; from proflake._discover.discover import discover;"
        "from proflake._importers.plan import InputOptions;"
        "assert discover([sys.argv[1]], InputOptions()).plans and 'google.protobuf' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path], check=True)
