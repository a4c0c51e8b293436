"""Rows on a lake that has been kept for a while: 100 models over 30 nights, each run a small XSpace."""

import os
import shutil
from pathlib import Path

from measure import answer, growth, proflake, row, speed

CAPTURE = Path(__file__).parents[1] / "data/xspace/tf2-five-steps.xplane.pb"
DASHBOARD = """
    SELECT tags['model'] AS model, tags['night'] AS night, median(wall_micros) AS micros, max(peak_bytes) AS bytes,
        sum(float_ops) AS float_ops, avg(busy_micros / wall_micros) AS busy
    FROM steps JOIN runs USING (run) WHERE NOT is_warm_up GROUP BY ALL ORDER BY ALL"""


def nightly_lake(bench, models, nights):
    """A lake without summaries. The last release ingests its runs, once, so that both versions can read it."""
    inputs, lake = bench.folder / f"nightly-{models * nights}", bench.folder / f"nightly-lake-{models * nights}"
    if not (inputs / "ingested").exists():
        shutil.rmtree(inputs, ignore_errors=True)
        capture = shutil.copy(CAPTURE, bench.folder)
        for model in range(models):
            for night in range(nights):
                (folder := inputs / f"model={model}/night={night}").mkdir(parents=True)
                os.link(capture, folder / "host.xplane.pb")
        bench.release("ingest", lake, inputs, fresh=lake).run()
        (inputs / "ingested").touch()
    shutil.rmtree(lake / "summaries", ignore_errors=True)
    return lake


def fleet(bench, models=100, nights=30):
    large, small = nightly_lake(bench, models, nights), nightly_lake(bench, 1, 1)
    count = f"{models * nights:,}"
    names = {lake: answer(lake, "SELECT min(run) AS run FROM runs")[0]["run"] for lake in (large, small)}
    on_one_run = [proflake("sql", lake, f"FROM steps WHERE run = '{name}'") for lake, name in names.items()]
    by_tag = "FROM steps JOIN runs USING (run) WHERE tags['model'] = '0' AND tags['night'] IN ('0', '1', '2')"
    costs = bench.time(proflake("sql", large, by_tag), bench.release("sql", large, by_tag))
    speed(f"`steps` of three runs of {count}, chosen by tag, without summaries, against the last release", *costs, 1)

    computed = answer(large, DASHBOARD)
    # Summaries serve only the version that wrote them, so the release gets a copy of the lake.
    shutil.rmtree(of_release := large.with_name("nightly-lake-of-release"), ignore_errors=True)
    shutil.copytree(large, of_release, copy_function=os.link)
    bench.release("summarize", of_release).run()
    for lake in large, small:
        proflake("summarize", lake).run()
    assert answer(large, DASHBOARD) == computed, "the summaries change the dashboard"
    costs = bench.time(proflake("sql", large, DASHBOARD), bench.release("sql", of_release, DASHBOARD))
    speed(f"A dashboard over `steps` of {count} summarized runs, against the last release", *costs, 1)
    growth(f"`steps` of one run of those {count}, against a lake of one", *bench.time(*on_one_run), 1.5)

    # Writing raises a lake's format beyond what the release reads, so the rest is done on the copy.
    large, rounds = of_release, []
    proflake("summarize", large).run()
    for _ in range(bench.args.repeats):
        words = [("ingest", large, CAPTURE, "--run", "new"), ("sql", large, "FROM steps WHERE run = 'new'")]
        rounds.append([proflake(*each).run().seconds for each in (*words, ("summarize", large))])
        proflake("drop", large, "new").run()
        proflake("summarize", large).run()
    ingested, queried, summarized = (sorted(seconds)[len(rounds) // 2] for seconds in zip(*rounds, strict=True))
    work = "`summarize` of one new run there, against its `ingest` and one query"
    row(f"{work}: time", summarized, ingested + queried, "s", summarized / (ingested + queried), "<= 2")
