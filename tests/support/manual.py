"""The manual's examples, with local folders in place of its buckets."""

import re
import shutil
from pathlib import Path

from builders import DATA

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_PLACES = {r"s3a?://perf/lake|/data/lake": "lake", r"(s3|gs)://\w+/(logs|profiles/)": "logs"}


def examples(page):
    """The language and text of each fenced block."""
    text = (ROOT / page).read_text()
    for remote, local in _PLACES.items():
        text = re.sub(remote, local, text)
    return re.findall(r"^```(\w+)[^\n]*\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def lay_out(folder):
    """Give a folder the files that the examples name: the project's `data`, and eight nights of a job in `logs`."""
    (folder / "data").symlink_to(DATA)
    for night in range(1, 9):
        (logs := folder / f"logs/mlp/{night}").mkdir(parents=True)
        (logs / "profile_10").write_bytes((DATA / f"nights/model=mlp/night={night}/profile_10").read_bytes())
    (folder / "jobs/a").mkdir(parents=True)
    shutil.copy(DATA / "xspace/tf2-five-steps.xplane.pb", folder / "jobs/a")
