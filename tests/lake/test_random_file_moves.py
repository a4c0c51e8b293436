"""Files are written, moved, copied and packed, and commands are killed, while a reader counts each capture."""

import gzip
import random
import shutil
import threading
from collections import Counter
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import duckdb
import pytest

import proflake
from builders import node, profile, save
from faults import PATIENCE_SECONDS, killed_at
from lakes import leftovers, vacuum_everything

QUERY = "SELECT name, run FROM nodes JOIN runs USING (run, run_id)"


def captures_in(opened):
    """The run of each capture, which is known by the name of its only node."""
    # A relation fails if its run is moved before the rows are fetched, which the manual says to answer by asking again.
    for _ in range(PATIENCE_SECONDS):
        with suppress(duckdb.IOException):
            rows = opened.sql(QUERY).fetchall()
            assert max(Counter(name for name, _ in rows).values()) == 1, rows
            return dict(rows)
    raise AssertionError("the lake never stands still")


@contextmanager
def reader_that_must_always_see(lake, required):
    """`required` holds the captures that are in the lake and that nobody is about to drop."""
    errors, done = [], threading.Event()

    def read():
        try:
            with proflake.open(lake) as opened:
                while not done.wait(0.01):
                    before = set(required)
                    seen = captures_in(opened).keys()
                    assert before & required <= seen
        except BaseException as error:
            errors.append(error)

    (thread := threading.Thread(target=read, daemon=True)).start()
    try:
        yield
    finally:
        done.set()
        thread.join(PATIENCE_SECONDS)
    assert not errors


def attempt(command):
    """A command may rightly be refused, as when a killed one has already done its work."""
    with suppress(proflake.ChangeError):
        command()


def disturb(rng, fleet, turn):
    file = rng.choice(sorted(fleet.glob("*/*")))
    match rng.choice(["move a folder", "copy a folder", "move", "copy", "pack"]):
        case "move a folder":
            file.parent.rename(fleet / f"folder{turn}")
        case "copy a folder":
            shutil.copytree(file.parent, fleet / f"folder{turn}")
        case "move":
            file.rename(file.with_name(f"file{turn}.pb"))
        case "copy":
            shutil.copy(file, file.with_name(f"file{turn}{file.suffix}"))
        case "pack" if not file.read_bytes().startswith(b"\x1f\x8b"):
            file.with_name(f"file{turn}.gz").write_bytes(gzip.compress(file.read_bytes()))
            file.unlink()


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_each_capture_is_always_one_run(seed, tmp_path):
    rng, fleet, lake = random.Random(seed), tmp_path / "fleet", str(tmp_path / "lake")
    ingest = partial(proflake.ingest, lake, fleet, tags_from="{folder}/*", jobs=1)
    expected, kills = set(), 0

    def record_capture(name):
        save(fleet / rng.choice("ab") / f"{name}.pb", profile(node(name, micros=[5])))
        return name

    def run(command):
        """Run a command to its end, often after a first try that is killed."""
        nonlocal kills
        if rng.random() < 0.5:
            kills += killed_at(rng.randrange(40), lake, partial(attempt, command))
        attempt(command)

    expected |= {record_capture(f"first{number}") for number in range(3)}
    ingest()
    with proflake.open(lake) as opened, reader_that_must_always_see(lake, expected):
        for turn in range(24):
            disturb(rng, fleet, turn)
            name, its_run = rng.choice(sorted(captures_in(opened).items()))
            if turn % 4 == 0:
                run(partial(proflake.rename, lake, its_run, f"renamed{turn}"))
            elif turn % 4 == 1:
                expected.remove(name)
                run(partial(proflake.drop, lake, its_run))
            elif turn % 4 == 2:
                proflake.copy(lake, other := tmp_path / f"copy{turn}")
                with proflake.open(other) as copied:
                    assert captures_in(copied).keys() == expected
            new = {record_capture(f"later{turn}")} if turn % 3 == 0 else set()
            run(ingest)
            expected |= new
            assert captures_in(opened).keys() == expected
    vacuum_everything(lake)
    assert kills
    assert not leftovers(lake)
    with proflake.open(lake) as opened:
        for location, folder in opened.sql("SELECT sources[1].location, tags['folder'] FROM runs").fetchall():
            assert Path(location).exists()
            assert Path(location).parent.name == folder
