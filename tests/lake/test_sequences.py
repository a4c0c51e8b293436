"""After any sequence of the commands that change a lake, some of them killed, summaries change no answer."""

import dataclasses
import random
import shutil
from contextlib import suppress
from functools import partial
from unittest import mock

import pytest

import proflake
from faults import killed_at
from lakes import SIZES, put, vacuum_everything
from proflake._engine import catalog
from proflake._importers.registry import KINDS

NAMES = ["a", "b", "c", "d"]
# The test's summarized view is cheap, and depends on all that a command can change: name, id, rows and tags.
VIEW = (
    "CREATE VIEW op_stats AS SELECT run, run_id, name, tags['night'] AS night FROM nodes JOIN runs USING (run, run_id);"
)
QUERY = "SELECT o.*, tags FROM op_stats o FULL JOIN runs USING (run) ORDER BY ALL"


def with_cheap_view(work):
    definitions = catalog.sql_files()["facts/time/op_stats.sql"].definitions
    caches = [each for each in vars(catalog).values() if hasattr(each, "cache_clear") and each is not catalog.sql_files]
    try:
        with (
            mock.patch.dict(definitions, op_stats=VIEW),
            mock.patch.object(catalog, "summarized", lambda: ["op_stats"]),
        ):
            for cache in caches:
                cache.cache_clear()
            return work()
    finally:
        for cache in caches:
            cache.cache_clear()


def refresh_with_a_newer_importer(lake, run, revision):
    with mock.patch.dict(KINDS, profile=dataclasses.replace(KINDS["profile"], revision=revision)):
        proflake.refresh(lake, run)


def attempt(command):
    """A command may rightly be refused, as when it names a run that was dropped."""
    with suppress(proflake.ProflakeError):
        with_cheap_view(command)


def commands(rng, lake, other, inputs, turn):
    one, two = rng.sample(NAMES, 2)
    return {
        "ingest": partial(put, lake, inputs[rng.choice(list(SIZES))], one, replace=True),
        "drop": partial(proflake.drop, lake, one),
        "tag": partial(proflake.tag, lake, f"[{one}{two}]", set={"night": str(turn)}),
        "rename": partial(proflake.rename, lake, one, two),
        "copy": partial(proflake.copy, other, lake, one, replace=True),
        "refresh": partial(refresh_with_a_newer_importer, lake, one, 10 + turn),
        "summarize": partial(proflake.summarize, lake),
        "vacuum": partial(vacuum_everything, lake),
    }


def play(seed, turns, folder, inputs):
    rng, lake, other = random.Random(seed), str(folder / "lake"), str(folder / "other")
    for run in NAMES:
        put(other, inputs[rng.choice(list(SIZES))], run)
    proflake.copy(other, lake, NAMES[:3])
    proflake.summarize(lake)
    kinds = [*commands(rng, lake, other, inputs, 0), "summarize", "summarize"]
    history, answers = [], set()
    with proflake.open(lake) as opened:
        for turn in range(turns):
            # Every kind of command comes up in each ten turns.
            if turn % len(kinds) == 0:
                rng.shuffle(kinds)
            command = commands(rng, lake, other, inputs, turn)[kinds[turn % len(kinds)]]
            if rng.random() < 0.4:
                history.append((command, killed_at(rng.randrange(24), lake, partial(attempt, command))))
            else:
                history.append((command, attempt(command)))
            bare = shutil.copytree(lake, folder / str(turn), ignore=shutil.ignore_patterns("summaries", "_work"))
            with proflake.open(bare) as without_summaries, proflake.open(lake) as afresh:
                expected = without_summaries.sql(QUERY).fetchall()
                assert opened.sql(QUERY).fetchall() == afresh.sql(QUERY).fetchall() == expected, history
            answers.add(repr(expected))
    assert len(answers) > turns // 5
    assert any(was_killed for _, was_killed in history)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_the_views_always_equal_those_of_a_lake_without_summaries(seed, tmp_path, inputs):
    with_cheap_view(partial(play, seed, 30, tmp_path, inputs))
