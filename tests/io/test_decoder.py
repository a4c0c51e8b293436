"""The columnar decoder against Google's parser, on every legal way to write a message."""

import itertools
import subprocess
import sys
from unittest import mock

import pytest
from hypothesis import given, settings, strategies as st

import proflake
from builders import node, profile
from proflake._errors import MalformedError
from proflake._io import arrays, columnar, protos, wire
from proflake._io.protos import message

RAW = ("AttrsEntry.value",)
EDGES = [0, 1, 127, 128, 2**31 - 1, 2**31, 2**32, 2**63 - 1, 2**63, 2**64 - 2**31, 2**64 - 1]
varints = (st.sampled_from(EDGES) | st.integers(0, 2**64 - 1)).map(wire.varint)
texts = st.sampled_from(["", "a", "b", "gpu:0", "é\0名"]).map(str.encode)


def record(number, wire_type, payload):
    size = wire.varint(len(payload)) if wire_type == wire.LENGTH else b""
    end = wire.varint(number << 3 | wire.END_GROUP) if wire_type == wire.START_GROUP else b""
    return wire.varint(number << 3 | wire_type) + size + payload + end


def records(number, wire_type, payloads):
    return payloads.map(lambda payload: record(number, wire_type, payload))


unknown_fields = st.one_of(
    records(99, wire.VARINT, varints),
    records(2**29 - 1, wire.LENGTH, st.binary(max_size=5)),
    records(98, wire.FIXED64, st.just(b"12345678")),
    records(97, wire.FIXED32, st.just(b"1234")),
    records(96, wire.START_GROUP, st.just(record(1, wire.VARINT, b"\1"))),
)


def encodings(descriptor):
    """Fields in any order, any number of times, lists packed or not, and map keys from so few that they repeat."""
    is_entry = descriptor.GetOptions().map_entry
    # Google's parser sets aside a whole map entry that has an unknown field, which no writer makes.
    options = [] if is_entry else [unknown_fields]
    for field in descriptor.fields:
        if f"{descriptor.name}.{field.name}" in RAW:
            options.append(records(field.number, wire.LENGTH, records(3, wire.VARINT, varints)))
        elif field.message_type:
            options += [records(field.number, wire.LENGTH, encodings(field.message_type))] * 2
        elif field.type == field.TYPE_STRING:
            options.append(records(field.number, wire.LENGTH, texts))
        else:
            keys = st.sampled_from([0, 1, 2**64 - 1]).map(wire.varint)
            options.append(records(field.number, wire.VARINT, keys if is_entry and field.number == 1 else varints))
            if protos.is_repeated(field):
                options.append(records(field.number, wire.LENGTH, st.lists(varints, max_size=3).map(b"".join)))
    return st.lists(st.one_of(options), max_size=5).map(b"".join)


def rebuilt(structs, descriptor):
    """A message for each struct, read with the same functions that the flatteners use."""
    results = [{} for _ in structs]
    for field in descriptor.fields:
        column = structs.field(field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            rows, keys, values = arrays.map_entries(column)
            values = plain(values, field.message_type.fields[1])
            for row, key, value in zip(rows, keys.to_pylist(), values, strict=True):
                assert key not in results[row].setdefault(field.name, {})
                results[row][field.name][key] = value
        elif protos.is_repeated(field):
            rows, values = arrays.items(column)
            for row, value in zip(rows, plain(values, field), strict=True):
                results[row].setdefault(field.name, []).append(value)
        else:
            for result, value, is_set in zip(results, plain(column, field), column.is_valid(), strict=True):
                result.update({field.name: value} if is_set.as_py() else {})
    return results


def plain(values, field):
    if f"{field.containing_type.name}.{field.name}" in RAW:
        return [message("values.AttrValue").FromString(data) for data in arrays.merged(values).to_pylist()]
    return rebuilt(values, field.message_type) if field.message_type else values.to_pylist()


@pytest.mark.parametrize("name", ["ProfileProto", "ProfileNode", "ExecProfile", "ExecMemory", "OpLogProto"])
def test_agrees_with_googles_parser(name):
    kind = message(f"profile.{name}")

    @settings(max_examples=60)
    @given(st.lists(encodings(kind.DESCRIPTOR), min_size=1, max_size=3))
    def check(payloads):
        theirs = [kind.FromString(payload) for payload in payloads]
        for parsed in theirs:
            parsed.DiscardUnknownFields()
        ours = rebuilt(columnar.decode(f"profile.{name}", payloads, RAW), kind.DESCRIPTOR)
        assert [kind(**fields) for fields in ours] == theirs

    check()


@settings(max_examples=60)
@given(st.lists(unknown_fields, max_size=8), st.integers(1, 20))
def test_pieces_end_where_records_end(fields, chunk_size):
    data = b"".join(fields)
    pieces = list(wire.pieces(data[at : at + chunk_size] for at in range(0, len(data), chunk_size)))
    assert b"".join(pieces) == data
    assert set(itertools.accumulate(map(len, pieces))) <= set(itertools.accumulate(map(len, fields)))


def test_decoding_leaves_the_hosts_standard_error_alone():
    with mock.patch("os.dup2") as redirect, pytest.raises(MalformedError, match="impossible length"):
        columnar.decode("profile.ProfileNode", [b"\x0a" + wire.varint(2**64 - 1)])
    redirect.assert_not_called()


def test_the_command_prints_one_line_when_the_decoder_panics(tmp_path):
    # The bad node comes after the fields that are sampled to tell the file's kind.
    bad_node = record(1, wire.LENGTH, record(2, wire.LENGTH, b"\x0a" + wire.varint(2**64 - 1)))
    (tmp_path / "p").write_bytes(profile(node("a")).SerializeToString() * 70 + bad_node)
    done = subprocess.run([sys.executable, "-m", "proflake", "runs", "p"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "proflake: p: damaged, or not a ProfileProto: impossible length\n")


def test_the_last_of_a_repeated_node_key_wins(tmp_path):
    first, second = profile(node("old", micros=[5]), node("kept", micros=[1])), profile(node("new", micros=[7]))
    (tmp_path / "joined.pb").write_bytes(first.SerializeToString() + second.SerializeToString())
    proflake.ingest(tmp_path / "lake", tmp_path / "joined.pb")
    with proflake.open(tmp_path / "lake") as lake:
        found = lake.sql("SELECT name, exec_micros FROM nodes JOIN execs USING (node_id) ORDER BY 1").fetchall()
    assert found == [("kept", 1), ("new", 7)]
