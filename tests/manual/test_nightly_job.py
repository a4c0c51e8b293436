"""The nightly script of docs/production.md, run as it stands."""

import json
import os
import re
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

import proflake
from builders import node, profile, rows, save
from proflake._ingest import one_run

PAGE = Path(__file__).parents[2] / "docs/production.md"


@pytest.mark.slow
def test_it_ingests_summarizes_gates_and_drops_for_good(tmp_path, monkeypatch, inputs):
    def capture(night, micros, days_old):
        (path := tmp_path / f"fleet/mlp/{night}/profile").parent.mkdir(parents=True)
        save(path, profile(node("a", micros=[micros + night % 2, micros, micros + 1], op="MatMul")))
        os.utime(path, (time.time() - days_old * 86400,) * 2)

    class HundredDaysAgo:
        now = staticmethod(lambda _: datetime.now(UTC) - timedelta(days=100))

    monkeypatch.chdir(tmp_path)
    for night in (1, 2):
        capture(night, 900 + night, days_old=100)
    with monkeypatch.context() as patch:
        patch.setattr(one_run, "datetime", HundredDaysAgo)
        proflake.ingest("lake", "fleet", jobs=1)
    proflake.tag("lake", "fleet/mlp/1/profile", set={"keep": "yes"})
    for night in range(101, 107):
        capture(night, (1000 if night < 104 else 1200) + night % 3, days_old=107 - night)

    (script,) = re.findall(r"```sh\n(#!/bin/sh\n.*?)```", PAGE.read_text(), re.DOTALL)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    done = subprocess.run(["sh", "-c", script], env=environment, capture_output=True, text=True)
    assert (done.returncode, "since 104" in done.stderr) == (3, True), done.stderr
    assert [outcome["status"] for outcome in json.loads(Path("ingest.json").read_text())].count("added") == 6
    assert list(Path("lake/summaries/steps").iterdir())
    kept = [(f"fleet/mlp/{night}/profile",) for night in (1, *range(101, 107))]
    assert rows("lake", "SELECT run FROM runs ORDER BY run") == kept

    proflake.ingest("lake", "fleet", tags_from="{model}/{night}/**", since="7d", jobs=1)
    assert rows("lake", "SELECT run FROM runs ORDER BY run") == kept
