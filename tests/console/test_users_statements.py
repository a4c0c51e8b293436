"""What a user does to the session, with statements or with relations, changes no answer about the lake."""

import duckdb
import pytest

import proflake
from lakes import put

COUNTS = "SELECT run, count(*) FROM nodes WHERE run IN ('a', 'b') GROUP BY 1 ORDER BY 1"


def two_runs(path, inputs):
    put(path, inputs["old"], "a")
    put(path, inputs["new"], "b")
    return path


@pytest.fixture(scope="module")
def unchanging(tmp_path_factory, inputs):
    return two_runs(tmp_path_factory.mktemp("statements") / "lake", inputs)


@pytest.fixture
def lake(unchanging):
    with proflake.open(unchanging) as opened:
        yield opened


def test_an_earlier_relation_keeps_its_runs_or_fails(tmp_path, inputs):
    with proflake.open(two_runs(tmp_path, inputs)) as lake:
        counts, tags = lake.sql(COUNTS), lake.sql("SELECT run, tags FROM runs WHERE run IN ('a', 'b') ORDER BY 1")
        proflake.ingest(tmp_path, inputs["rival"], run="a", replace=True)
        proflake.tag(tmp_path, "b", set={"x": "1"})
        assert lake.sql("SELECT run, tags FROM runs ORDER BY 1").fetchall() == [("a", {}), ("b", {"x": "1"})]
        assert tags.fetchall() == [("a", {}), ("b", {})]
        with pytest.raises(proflake.QueryError, match=r"\.parquet"):
            counts.fetchall()
        assert lake.sql(COUNTS).fetchall() == [("a", 3), ("b", 2)]


@pytest.mark.parametrize("fails", [False, True])
def test_a_rollback_loses_no_run(lake, fails):
    lake.sql("BEGIN")
    assert lake.sql("SELECT run FROM runs WHERE run = 'a'").fetchall() == [("a",)]
    assert lake.sql("SELECT count(*) FROM nodes").fetchall() == [(3,)]
    assert lake.sql("SELECT count(*) FROM tfprof_scope('a')").fetchall() == [(2,)]
    undone = [lake.sql(COUNTS), lake.sql("FROM runs WHERE run = 'a'")]
    if fails:
        with pytest.raises(proflake.QueryError):
            lake.sql("SELECT error('stop')").fetchall()
    lake.sql("ROLLBACK")
    for relation in undone:
        with pytest.raises(proflake.QueryError, match="does not exist"):
            relation.fetchall()
    assert lake.sql(COUNTS).fetchall() == [("a", 1), ("b", 2)]
    assert lake.sql("SELECT count(*) FROM nodes").fetchall() == [(3,)]
    assert lake.sql("SELECT count(*) FROM tfprof_scope('a')").fetchall() == [(2,)]


def test_another_database_can_be_used_and_gets_only_the_users_tables(lake, tmp_path):
    for statement in (f"ATTACH '{tmp_path}/o.db' AS o", "USE o", "BEGIN", f"CREATE TABLE kept AS {COUNTS}", "COMMIT"):
        lake.sql(statement)
    assert lake.sql("SELECT count(*) FROM memory.runs").fetchall() == [(2,)]
    assert lake.sql("SELECT count(*) FROM op_stats").fetchall() == [(3,)]
    lake.close()
    with duckdb.connect(tmp_path / "o.db") as other:
        assert other.sql("SHOW TABLES").fetchall() == [("kept",)]
        assert other.sql("FROM kept").fetchall() == [("a", 1), ("b", 2)]


@pytest.mark.parametrize("method", ["create", "create_view"])
def test_a_relation_can_take_one_of_our_names(lake, method):
    getattr(lake.sql("SELECT 42 AS x, 'a' AS run"), method)("findings")
    assert lake.sql("SELECT x FROM findings").fetchall() == [(42,)]
    assert lake.sql("SELECT x FROM findings WHERE run = 'a'").fetchall() == [(42,)]


@pytest.mark.parametrize("earlier", ["FROM devices", "SHOW TABLES"])
@pytest.mark.parametrize("kind", ["TABLE", "TABLE IF NOT EXISTS", "OR REPLACE TABLE", "VIEW"])
def test_a_statement_can_take_a_name_that_was_already_read(lake, earlier, kind):
    lake.sql(earlier)
    lake.sql(f"CREATE {kind} devices AS SELECT 42 AS x")
    assert lake.sql("FROM devices").fetchall() == [(42,)]
    lake.sql(f"DROP {'VIEW' if kind == 'VIEW' else 'TABLE'} devices")
    assert "peak_flops_per_second" in lake.sql("FROM devices").columns


def test_a_relation_can_replace_a_view_that_was_already_read(lake):
    lake.sql("FROM op_stats")
    lake.sql("SELECT 42 AS x, 'a' AS run").create_view("op_stats")
    assert lake.sql("SELECT x FROM op_stats WHERE run = 'a'").fetchall() == [(42,)]


@pytest.mark.parametrize(("kind", "source"), [("VIEW pick AS", "pick"), ("MACRO pick() AS TABLE", "pick()")])
def test_a_users_view_or_macro_is_run_only_once(lake, kind, source):
    lake.sql("CREATE SEQUENCE turns")
    lake.sql(f"CREATE {kind} SELECT ['b', 'a'][nextval('turns')] AS run")
    assert lake.sql(f"SELECT DISTINCT run FROM nodes JOIN {source} USING (run)").fetchall() == [("b",)]


def test_a_users_table_is_read_when_the_rows_are_fetched(lake):
    lake.sql("CREATE TABLE pick AS SELECT 'a' AS run")
    relation = lake.sql("SELECT count(*) FROM nodes JOIN pick USING (run)")
    lake.sql("INSERT INTO pick VALUES ('b')")
    assert relation.fetchall() == [(3,)]


def test_a_relations_methods_can_name_the_lakes_tables(lake):
    nodes = lake.sql("FROM nodes").limit(10).filter("run IN (SELECT max(run) FROM runs)")
    assert nodes.count("*").fetchall() == [(2,)]
    assert nodes.query("chosen", "SELECT count(*) FROM op_stats ANTI JOIN chosen USING (run)").fetchall() == [(1,)]
