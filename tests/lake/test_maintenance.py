"""drop, verify and vacuum."""

import os
import shutil
import time
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import proflake
from lakes import files_in, held, leftovers, put, summarize_op_stats
from proflake._lake import layout


@pytest.fixture
def lake(tmp_path, inputs):
    put(tmp_path / "lake", inputs["old"], "other")
    put(tmp_path / "lake", inputs["new"], "r")
    return tmp_path / "lake"


def file_of(lake, table):
    (path,) = (lake / table).glob(layout.name_key("r") + "*")
    return path


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[20] ^= 1
    path.write_bytes(data)


def test_drop_removes_what_it_can_and_names_the_rest(cli, lake):
    result = cli("drop", lake, "absent", "r")
    assert (result.status, result.err) == (1, f"proflake: {lake}: has no run named 'absent'\n")
    assert held(lake) == {"other": "old"}
    assert not leftovers(lake)
    assert cli("drop", lake, "other").status == 0


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        (os.remove, "missing"),
        (flip_a_byte, "damaged: the checksum differs"),
        (lambda path: os.truncate(path, 10), "damaged: 10 bytes, not"),
        (lambda path: pq.write_table(pq.read_table(path)[:1], path), "damaged: 1 rows, not 2"),
    ],
)
def test_verify_finds_damage_and_replace_mends_it(cli, lake, inputs, damage, problem):
    assert cli("verify", lake, "--format", "json")[:2] == (0, b"[]\n")
    damage(path := file_of(lake, "execs"))
    result = cli("verify", lake, "--format", "json")
    (found,) = result.json
    assert (result.status, found["run"], found["path"]) == (1, "r", f"execs/{path.name}")
    assert found["problem"].startswith(problem)
    assert put(lake, inputs["new"], replace=True).status == "replaced"
    assert proflake.verify(lake) == []


def test_a_damaged_record_is_reported_and_keeps_its_files_until_it_is_dropped(cli, lake, inputs):
    (record := file_of(lake, "runs")).write_bytes(b"PAR1")
    assert proflake.verify(lake) == [(None, f"runs/{record.name}", "the record is damaged")]
    assert record.name in cli("runs", lake).err
    assert "a damaged record" in cli("ingest", lake, inputs["new"], "--run", "r").err
    assert proflake.vacuum(lake) == []
    proflake.drop(lake, "r")
    assert proflake.vacuum(lake)
    assert held(lake) == {"other": "old"}
    assert not leftovers(lake)


def test_summaries_are_a_cache_to_verify_vacuum_and_copy(cli, lake):
    summarize_op_stats(lake)
    before = files_in(lake)
    assert cli("verify", lake).err == f"proflake: {lake}: all is well\n"
    assert cli("vacuum", lake, "--format", "json").json == []
    assert files_in(lake) == before
    (summary := next(lake.glob("summaries/op_stats/*"))).write_bytes(b"PAR1")
    result = cli("verify", lake)
    assert (result.status, f"summaries/op_stats/{summary.name} is damaged" in result.err) == (0, True)
    proflake.copy(lake, lake.parent / "copy")
    assert not (lake.parent / "copy/summaries").exists()


def test_a_record_cannot_have_another_file_deleted(lake):
    (precious := lake.parent / "precious").touch()
    rows = pq.read_table(record := file_of(lake, "runs"))
    (row,) = rows.to_pylist()
    row["files"][0]["path"] = "../precious"
    pq.write_table(pa.Table.from_pylist([row], rows.schema), record)
    proflake.drop(lake, "r")
    assert precious.exists()


def test_vacuum_deletes_only_what_proflake_wrote(cli, lake):
    orphan = f"nodes/{layout.new_run_id('r')}.parquet"
    foreign = {"notes.txt", "nodes/mine.parquet", "runs/mine.parquet", "_work/mine", f"mine/{os.path.basename(orphan)}"}
    for path in (orphan, *foreign):
        (lake / path).parent.mkdir(exist_ok=True)
        shutil.copy(file_of(lake, "execs"), lake / path)
    assert held(lake) == {"other": "old", "r": "new"}
    assert cli("vacuum", lake, "--dry-run").out == f"{orphan}\n"
    assert cli("vacuum", lake, "--older-than", "90m").out == ""
    assert leftovers(lake) == {orphan, *foreign}
    os.utime(lake / orphan, (time.time() - 7200,) * 2)
    assert proflake.vacuum(lake, older_than=timedelta(minutes=90)) == [orphan]
    assert leftovers(lake) == foreign


@pytest.mark.parametrize("words", [["drop", "r"], ["verify"], ["vacuum"]])
def test_they_refuse_what_is_not_a_lake(cli, tmp_path, words):
    result = cli(words[0], tmp_path, *words[1:])
    assert result.status == 1
    assert "not a lake" in result.err
    assert not files_in(tmp_path)
