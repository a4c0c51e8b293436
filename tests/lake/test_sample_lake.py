"""The committed lake, from tools/make_sample_lake.py, which every later version must read and add to."""

import shutil

import pandas as pd
from lakes import put

import proflake
from builders import DATA, rows
from proflake._schema import TABLES

LAKE = DATA / "lake-v1"
MESSAGES = {"tensor_description", "optimized_function_graph", "graph_transfer_info"}
PROFILE = "model=mlp/profile_1"


def test_it_is_sound_and_has_a_run_of_each_kind():
    assert proflake.verify(LAKE) == []
    kinds = {kind for (kind,) in rows(LAKE, "SELECT kind FROM runs")}
    assert kinds == {"profile", "run_metadata", "event_file", "timeline", "xspace"} | MESSAGES
    assert rows(LAKE, "SELECT tags, steps FROM runs WHERE run = ?", [PROFILE]) == [({"model": "mlp"}, [0, 1])]


def test_the_views_give_what_the_inputs_held():
    query = "SELECT name, exec_micros FROM tfprof_op WHERE run = ? AND exec_micros > 0 ORDER BY name"
    assert rows(LAKE, query, [PROFILE]) == [("MatMul", (10 + 30) // 2), ("Mean", (3 + 5) // 2 + 2)]
    assert rows(LAKE, "SELECT total_parameters FROM tfprof_scope(?) WHERE depth = 0", [PROFILE]) == [(2 * 3,)]
    assert rows(LAKE, "SELECT step, wall_micros FROM steps WHERE run = 'session'") == [(5, 7)]
    assert rows(LAKE, "SELECT op, total_micros FROM op_stats WHERE run LIKE 'capture/%'") == [("Relu", 7)]


def test_every_row_of_every_table_is_read():
    with proflake.open(LAKE) as lake:
        recorded = "SELECT f.table_name, sum(f.rows) FROM (SELECT unnest(files) AS f FROM runs) GROUP BY ALL"
        counts = dict(lake.sql(recorded).fetchall()) | {"runs": 8}
        assert {table: len(lake.sql(f"FROM {table}").fetchall()) for table in TABLES} == dict.fromkeys(
            TABLES, 0
        ) | counts


def test_a_copy_takes_new_runs_and_loses_old_ones(tmp_path, inputs):
    lake = shutil.copytree(LAKE, tmp_path / "lake")
    put(lake, inputs["new"])
    proflake.drop(lake, PROFILE)
    assert proflake.verify(lake) == proflake.vacuum(lake) == []
    nodes = pd.read_parquet(lake / "nodes")
    assert list(nodes.columns) == [column.name for column in TABLES["nodes"].columns]
    assert set(nodes.run) >= {"r", "session"}
    assert PROFILE not in set(nodes.run)
