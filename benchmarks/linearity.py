"""Runs every public view, macro and command on an input and on one ten times its size, and flags what grows faster.

`linearity.py INPUT FOLDER` prints the CPU seconds and peak megabytes of each, as JSON. Each runs in a forked child, so
that its memory is its own, and starting Python hides nothing.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

_MOST_GROWTH = 12
_LONGER_ANSWERS = {"deep_scopes": {"tfprof_scope", "tfprof_scope('a')"}}
"""These list the full name of every scope, so the answer itself grows with the square of the depth."""
_SECONDS_TO_NOTICE = 1.0
_MACROS = ["critical_path()", "diff('a', 'b', 5)", "trend(\"over\" := 'run')", "tfprof_advice('a')"]
_MACROS += [f"tfprof_{view}('a')" for view in ("scope", "graph", "op", "code")]


def commands(source, folder):
    """The words of each command by its label, in an order in which each finds what it needs."""
    from proflake._engine import catalog
    from proflake._schema import TABLES

    lake = folder / "lake"
    public = [name for name in catalog.names() if not name.startswith("_") and name not in TABLES]
    unlisted = [name for name in filter(catalog.is_macro, public) if name not in " ".join(_MACROS)]
    assert not unlisted, f"add {unlisted} to _MACROS"
    yield "ingest", ["ingest", lake, source, "--run", "a"]
    for name in [name for name in public if not catalog.is_macro(name)]:
        yield name, ["sql", lake, f"SELECT max(hash(t)) FROM {name} t"]
    for command in ("summary", "scope", "graph", "op", "code", "advise", "runs", "verify", "vacuum", "export-sql"):
        yield f"proflake {command}", [command, lake]
    yield "proflake report", ["report", lake, "-o", folder / "page.html"]
    yield "proflake copy", ["copy", lake, folder / "copy"]
    yield "proflake tag", ["tag", folder / "copy", "a", "--set", "k=v"]
    yield "proflake rename", ["rename", folder / "copy", "a", "c"]
    yield "a second ingest", ["ingest", lake, source, "--run", "b"]
    for macro in _MACROS:
        yield macro, ["sql", lake, f"SELECT max(hash(t)) FROM {macro} t"]
    yield "proflake refresh", ["refresh", lake]
    yield "proflake summarize", ["summarize", lake]
    yield "proflake drop", ["drop", lake, "a"]


def costs(source, folder):
    import duckdb  # noqa: F401  (imported once for all children)

    from proflake._cli.main import main
    from proflake._no_pandas import keep_pandas_out

    keep_pandas_out()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    found = {}
    for label, words in commands(source, folder):
        if not (child := os.fork()):
            with open(folder / "output", "w") as output:
                os.dup2(output.fileno(), 1)
                os.dup2(output.fileno(), 2)
            os._exit(main([str(word) for word in words]))
        _, status, usage = os.wait4(child, 0)
        if status:
            sys.exit(f"{label} failed on {source}: {(folder / 'output').read_text()[-500:]}")
        found[label] = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 977)
    return found


def linearity(bench):
    from measure import row
    from stress_inputs import CASES

    for case, (_, size) in CASES.items():
        small, large = (_measured(bench, case, each) for each in (size, 10 * size))
        for unit, place, floor in (("s of CPU", 0, _SECONDS_TO_NOTICE), ("MB", 1, 0)):
            ratios = {
                label: large[label][place] / small[label][place] for label in large if large[label][place] > floor
            }
            for label in sorted(_LONGER_ANSWERS.get(case, set()) & ratios.keys()):
                work = f"{case.replace('_', ' ')}, ten times the size: `{label}`, whose answer is 100 times as long"
                row(work, large[label][place], small[label][place], unit, ratios.pop(label), "<= 100")
            flagged = [label for label, ratio in ratios.items() if ratio > _MOST_GROWTH]
            for label in flagged or sorted(ratios, key=ratios.get)[-1:]:
                work = f"{case.replace('_', ' ')}, ten times the size: `{label}` grows most of {len(large)}"
                row(work, large[label][place], small[label][place], unit, ratios[label], f"<= {_MOST_GROWTH}")


def _measured(bench, case, size):
    source = bench.made(f"{case}-{size}", sys.executable, "stress_inputs.py", case, size, ...)
    words = [sys.executable, __file__, source, bench.folder / "linearity"]
    printed = subprocess.run(words, check=True, stdout=subprocess.PIPE).stdout
    (bench.folder / f"{case}-{size}.json").write_bytes(printed)
    return json.loads(printed)


if __name__ == "__main__":
    print(json.dumps(costs(Path(sys.argv[1]), Path(sys.argv[2]))))
