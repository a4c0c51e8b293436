"""Spark gives what one machine gives, on a standalone master with two workers."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import proflake
import proflake.spark
import servers
from builders import DATA, rows
from input_files import write
from lakes import leftovers, vacuum_everything
from manual import examples, lay_out
from proflake._io.protos import message
from proflake._lake.layout import name_key, open_store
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
        # Each is a capture of its own, since a string that nothing refers to is added to it.
        unused = message("profile.ProfileProto")(id_to_string={10**6: str(n)}).SerializeToString()
        (folder / f"profile_{n}").write_bytes((DATA / ("mlp.pb", "towers.pb")[n % 2]).read_bytes() + unused)
    return folder


@pytest.fixture(scope="module")
def local(tmp_path_factory, logs):
    proflake.ingest(lake := tmp_path_factory.mktemp("local"), logs)
    return lake


def contents(lake):
    """A digest of every table, but for what differs with each attempt."""
    varying = dict.fromkeys(TABLES, "run_id") | {"runs": "run_id, files, ingested_at, source_versions"}
    query = "SELECT count(*), sum(hash(t)) FROM (SELECT * EXCLUDE ({}) FROM {}) t"
    with proflake.open(lake) as opened:
        return {table: opened.sql(query.format(varying[table], table)).fetchall() for table in TABLES}


@contextmanager
def killing_an_executor(cluster, are_both_midway, let_go):
    """The job must be held up until `let_go`, so that the kill meets a task however the processes are scheduled."""

    def kill():
        servers.wait_until(are_both_midway, "both executors to be under way")
        table = subprocess.check_output(["ps", "-ww", "-A", "-o", "pid=,ppid=,args="], text=True)
        processes = [line.split(maxsplit=2) for line in table.splitlines() if "ExecutorBackend" in line]
        (executor,) = (int(pid) for pid, parent, _ in processes if int(parent) == worker.pid)
        os.kill(executor, signal.SIGKILL)

    worker = cluster[1][0]
    with ThreadPoolExecutor(1) as thread:
        killed = thread.submit(kill)
        killed.add_done_callback(lambda _: let_go())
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

    def test_the_options_that_choose_among_the_files_hold_on_spark(self, spark, tmp_path):
        write(tmp_path / "logs", dict.fromkeys(["ads/new", "ads/old", "debug/new"], "profile"))
        os.utime(tmp_path / "logs/ads/old", (0, 0))
        choice = {"since": "1d", "tags_from": "{team}/**", "allow_empty": True}
        for exclude in ("debug", "new"):
            proflake.spark.ingest(spark, tmp_path / "lake", tmp_path / "logs", exclude=exclude, **choice)
        assert rows(tmp_path / "lake", "SELECT run, tags FROM runs") == [(f"{tmp_path}/logs/ads/new", {"team": "ads"})]

    def test_ingest_equals_local_though_an_executor_is_killed(self, spark, cluster, logs, local, tmp_path):
        lake, locks = tmp_path / "lake", ExitStack()
        # Each task commits one run, and then waits for the next one's name.
        for (run,) in rows(local, "SELECT run FROM runs ORDER BY run")[1::2]:
            locks.enter_context(open_store(lake).lock(name_key(run)))
        with killing_an_executor(cluster, lambda: len(list(lake.glob("runs/??*.parquet"))) == 2, locks.close):
            outcomes = proflake.spark.ingest(spark, lake, logs)
        assert [outcome.status for outcome in outcomes] == ["added"] * (COPIES + 4)
        assert contents(lake) == contents(local)
        assert {outcome.status for outcome in proflake.spark.ingest(spark, lake, logs)} == {"unchanged"}

        def is_clean():
            vacuum_everything(lake)
            return not leftovers(lake)

        servers.wait_until(is_clean, "the killed executor's Python to let go of its files")

    def test_a_query_equals_local_though_an_executor_is_killed(self, spark, cluster, local, tmp_path):
        def hold_later_tasks(batches):
            from pyspark import TaskContext

            for batch in batches:
                yield batch
                while (task := TaskContext.get().partitionId()) >= 2 and not (tmp_path / "go").exists():
                    (tmp_path / f"held{task}").touch()
                    time.sleep(0.05)

        frame = proflake.spark.sql(spark, local, QUERY, [10])
        with killing_an_executor(cluster, lambda: len(list(tmp_path.glob("held*"))) == 2, (tmp_path / "go").touch):
            answer = frame.mapInArrow(hold_later_tasks, frame.schema).collect()
        assert sorted(map(tuple, answer)) == sorted(rows(local, QUERY, [10])) != []

    def test_sizes_reach_the_executors(self, spark, tmp_path):
        proflake.spark.ingest(spark, tmp_path, DATA / "graphs/hub", batch_size=5)
        assert rows(tmp_path, "SELECT float_ops FROM model_stats") == [(5 * 2 * (4 * 6 + 6 * 3),)]

    def test_summaries_made_on_executors_equal_the_views_and_spark_reads_them(self, spark, local, tmp_path):
        lake, query = shutil.copytree(local, tmp_path / "lake"), "SELECT run, name, exec_micros FROM {} ORDER BY ALL"
        assert proflake.spark.summarize(spark, lake).added == [run for (run,) in rows(local, "SELECT run FROM runs")]
        shutil.rmtree(lake / "execs")
        stored = spark.read.parquet(f"{lake}/summaries/tfprof_op").select("run", "name", "exec_micros").collect()
        expected = rows(local, query.format("tfprof_op"))
        assert sorted(map(tuple, stored)) == rows(lake, query.format("tfprof_op")) == expected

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

    def test_the_manuals_examples(self, spark, tmp_path):
        lay_out(tmp_path)
        blocks = [block for _, block in examples("docs/production.md") if re.search(r"\bspark\b", block)]
        (program,) = (block for block in blocks if block.startswith("import"))
        exec(re.sub('"(lake|logs)', rf'"{tmp_path}/\1', program), names := {"spark": spark})
        assert (names["ops"].count(), names["nodes"].count()) == (8 * 2, 8 * 2)
