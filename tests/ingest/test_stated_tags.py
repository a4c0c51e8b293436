"""The tags that a PyTorch trace states are its run's, whether they come before its events or after them."""

import json
import os
from pathlib import Path

import pytest

import proflake
from lakes import all_records
from old_records import record_path, rewrite

EVENTS = [{"ph": "X", "cat": "cpu_op", "name": "aten::mm", "pid": 1, "tid": 1, "ts": n, "dur": 1} for n in range(1000)]
JOB = {"distributedInfo": {"rank": 3, "world_size": 8}}
TAGS = {"rank": "3", "world_size": "8", "host": "rank-3", "capture": "logs/a"}
RUN = "logs/a/t.json"


@pytest.fixture(autouse=True, params=["early", "late"])
def trace(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.makedirs("logs/a")
    events = {"traceEvents": EVENTS}
    Path(RUN).write_text(json.dumps(JOB | events if request.param == "early" else events | JOB))


def ingest(**options):
    (outcome,) = proflake.ingest("lake", "logs", **options)
    return outcome.status


def tags():
    (record,) = all_records("lake")
    return record.tags


@pytest.mark.parametrize("options", [{"run": "baseline"}, {"replace": True}])
def test_the_same_job_again_changes_nothing(options):
    assert [ingest(**options), ingest(**options)] == ["added", "unchanged"]
    assert tags() == TAGS


def test_a_renamed_run_whose_file_moves_gets_the_new_folder_as_its_capture():
    ingest()
    proflake.rename("lake", RUN, "baseline")
    os.rename("logs/a", "logs/b")
    ingest()
    assert tags() == TAGS | {"capture": "logs/b"}


@pytest.mark.parametrize("how", ["refresh", "move"])
def test_reading_the_file_again_does_not_bring_back_a_tag_that_was_unset(how):
    ingest()
    proflake.tag("lake", RUN, unset="host")
    if how == "refresh":
        rewrite(record_path(Path("lake"), RUN), revision=1)
        assert proflake.refresh("lake")[0].status == "replaced"
    else:
        os.rename(RUN, "logs/a/u.json")
        assert ingest() == "replaced"
    assert tags() == {key: value for key, value in TAGS.items() if key != "host"}
