"""A small run of tools/fuzz.py."""

import re
import subprocess
import sys
from pathlib import Path


def test_damaged_files_are_read_or_refused():
    tool = Path(__file__).parents[2] / "tools/fuzz.py"
    result = subprocess.run([sys.executable, tool, "--count", "200"], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    read, refused, _ = map(int, re.findall(r"\d+", result.stdout))
    assert min(read, refused) > 20
