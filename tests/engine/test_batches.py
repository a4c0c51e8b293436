"""The facts of many runs are computed a few runs at a time, and only when a statement needs them."""

import pytest

import proflake
from lakes import SIZES, put
from proflake._engine import views

VERSIONS = {"a": "old", "b": "new", "c": "rival", "d": "old", "e": "new"}
COUNTS = "SELECT run, count(*) FROM op_stats GROUP BY 1 ORDER BY 1"


@pytest.fixture
def computed(monkeypatch):
    """Make batches of two runs, and list the facts and runs of each that is computed."""
    calls, compute = [], views.Views.compute

    def listing(self, facts, batch):
        calls.append((list(facts), "".join(run.name for run in batch)))
        return compute(self, facts, batch)

    monkeypatch.setattr(views, "_MOST_RUNS_PER_BATCH", 2)
    monkeypatch.setattr(views.Views, "compute", listing)
    return calls


@pytest.fixture
def five_runs(tmp_path, inputs):
    for run, version in VERSIONS.items():
        put(tmp_path, inputs[version], run)
    with proflake.open(tmp_path) as lake:
        yield lake


def test_each_runs_fact_is_computed_once_and_again_when_the_run_changes(five_runs, computed, tmp_path, inputs):
    expected = [(run, SIZES[version]) for run, version in VERSIONS.items()]
    earlier = five_runs.sql(COUNTS.replace("GROUP", "WHERE run IN ('a', 'b', 'c') GROUP"))
    assert five_runs.sql(COUNTS).fetchall() == expected
    put(tmp_path, inputs["rival"], "a", replace=True)
    assert five_runs.sql(COUNTS).fetchall() == [("a", 3), *expected[1:]]
    assert earlier.fetchall() == expected[:3]
    assert computed == [(["op_stats"], runs) for runs in ("ab", "c", "de", "a")]


def test_a_statement_that_reads_no_facts_rows_computes_none(five_runs, computed):
    five_runs.sql("SELECT run, steps FROM runs; DESCRIBE steps; CREATE TABLE t (run VARCHAR, steps BIGINT)")
    five_runs.sql("WITH steps AS (FROM op_stats WHERE run = 'a') FROM steps").fetchall()
    five_runs.diff("a", new_where="len(steps) > 0 AND run = 'b'")
    assert computed == []


def test_a_batch_is_bounded_by_its_rows_but_has_at_least_one_run():
    assert list(views.groups({"a": 4, "b": 1, "c": 9, "d": 2, "e": 3}, 5)) == [["a", "b"], ["c"], ["d", "e"]]
