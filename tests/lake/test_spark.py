"""Spark gives what one machine gives, on a standalone master with two workers."""

import json
import os
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import servers
from lakes import leftovers

import proflake
import proflake.spark
from builders import DATA, rows
from input_files import write
from proflake._schema import TABLES

pytestmark = [pytest.mark.services, pytest.mark.filterwarnings("ignore:.*(same bytes|more warnings)")]
COPIES = 12
QUERY = "SELECT run, name, exec_micros, total_requested_bytes FROM tfprof_op WHERE exec_micros >= ?"


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, s3_server):
    """The workers inherit the environment that leads to the S3 server."""
    folder = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        for name, value in servers.spark_environment(folder).items():
            patch.setenv(name, value)
        with servers.spark_cluster(folder) as started:
            yield started


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    write(folder, {f"{kind}/file": kind for kind in ("xspace", "timeline", "event_file", "run_metadata")})
    for n in range(COPIES):
        shutil.copy(DATA / ("mlp.pb", "towers.pb")[n % 2], folder / f"profile_{n}")
    return folder


@pytest.fixture(scope="module")
def local(tmp_path_factory, logs):
    proflake.ingest(lake := tmp_path_factory.mktemp("local"), logs)
    return lake


def contents(lake):
    """A digest of every table, but for what differs with each attempt."""
    varying = dict.fromkeys(TABLES, "run_id") | {"runs": "run_id, files, ingested_at"}
    query = "SELECT count(*), sum(hash(t)) FROM (SELECT * EXCLUDE ({}) FROM {}) t"
    with proflake.open(lake) as opened:
        return {table: opened.sql(query.format(varying[table], table)).fetchall() for table in TABLES}


@contextmanager
def killing_an_executor(cluster, is_midway):
    def kill():
        servers.wait_until(is_midway, "the job to be under way")
        table = subprocess.check_output(["ps", "-ww", "-A", "-o", "pid=,ppid=,args="], text=True)
        processes = [line.split(maxsplit=2) for line in table.splitlines() if "ExecutorBackend" in line]
        (executor,) = (int(pid) for pid, parent, _ in processes if int(parent) == worker.pid)
        os.kill(executor, signal.SIGKILL)

    worker = cluster[1][0]
    with ThreadPoolExecutor(1) as thread:
        killed = thread.submit(kill)
        yield
        assert killed.done()
        killed.result()


def test_the_command_ingests_and_a_bad_file_fails_alone(cluster, logs, local, tmp_path):
    (bad := tmp_path / "profile_9").write_bytes((DATA / "mlp.pb").read_bytes()[:50_000])
    words = ["ingest", tmp_path / "lake", logs, bad, "--spark", cluster[0], "--format", "json"]
    done = subprocess.run([sys.executable, "-m", "proflake", *words], capture_output=True, text=True)
    assert done.returncode == 1
    assert [outcome["path"] for outcome in json.loads(done.stdout) if outcome["status"] != "added"] == [str(bad)]
    assert contents(tmp_path / "lake") == contents(local)


class TestWithASession:
    """An application takes all the cluster's cores, so the session lives no longer than these tests."""

    @pytest.fixture(scope="class")
    @staticmethod
    def spark(cluster):
        from pyspark.sql import SparkSession

        with SparkSession.builder.master(cluster[0]).config("spark.cores.max", 2).getOrCreate() as session:
            yield session

    def test_ingest_equals_local_though_an_executor_is_killed(self, spark, cluster, logs, local, tmp_path):
        lake = tmp_path / "lake"
        with killing_an_executor(cluster, lambda: len(os.listdir(lake / "runs")) > 2):
            outcomes = proflake.spark.ingest(spark, lake, logs)
        assert [outcome.status for outcome in outcomes] == ["added"] * (COPIES + 4)
        assert contents(lake) == contents(local)
        assert {outcome.status for outcome in proflake.spark.ingest(spark, lake, logs)} == {"unchanged"}
        proflake.vacuum(lake)
        assert not leftovers(lake)

    def test_a_query_equals_local_though_an_executor_is_killed(self, spark, cluster, local):
        def is_midway():
            tracker = spark.sparkContext.statusTracker()
            return any(tracker.getStageInfo(stage).numCompletedTasks for stage in tracker.getActiveStageIds())

        with killing_an_executor(cluster, is_midway):
            answer = proflake.spark.sql(spark, local, QUERY, [10]).collect()
        assert sorted(map(tuple, answer)) == sorted(rows(local, QUERY, [10])) != []

    def test_both_work_on_s3(self, spark, s3_lake, logs, local):
        proflake.spark.ingest(spark, s3_lake, logs)
        answer = proflake.spark.sql(spark, s3_lake, QUERY, [10]).collect()
        assert sorted(map(tuple, answer)) == sorted(rows(local, QUERY, [10]))

    def test_a_query_keeps_its_types_and_takes_chosen_runs(self, spark, local, logs):
        run = str(logs / "profile_0")
        query = """SELECT run, tags, ingested_at, sources[1] AS source, 18446744073709551615::UBIGINT AS pointer,
                          [1::UBIGINT] AS pointers, (SELECT sum(1) FROM nodes) AS nodes FROM runs"""
        (row,) = proflake.spark.sql(spark, local, query, runs=[run]).collect()
        ((when, count),) = rows(
            local, "SELECT ingested_at, count(*) FROM runs JOIN nodes USING (run) WHERE run = ? GROUP BY 1", [run]
        )
        assert (row.run, row.tags, row.ingested_at, row.source.kind) == (run, {}, when, "profile")
        assert (row.pointer, row.pointers, row.nodes) == (2**64 - 1, [1], count)
        assert proflake.spark.sql(spark, local, "FROM nodes", runs=[]).count() == 0
        with pytest.raises(proflake.QueryError, match="nome"):
            proflake.spark.sql(spark, local, "SELECT nome FROM nodes")
        with pytest.raises(proflake.LakeError, match="no run named 'absent'"):
            proflake.spark.sql(spark, local, "FROM nodes", runs=["absent"])

    def test_spark_reads_every_table_as_it_is(self, spark, local):
        for name, table in TABLES.items():
            frame = spark.read.parquet(str(local / name))
            assert frame.columns == [column.name for column in table.columns]
            assert [(len(frame.collect()),)] == rows(local, f"SELECT count(*) FROM {name}")
