"""The snippets of docs/recording.md give captures with steps, FLOPs and layers. `make test-recording` runs this."""

import os
import re
import subprocess
from pathlib import Path

import pytest

import proflake

PAGE = (Path(__file__).parents[2] / "docs/recording.md").read_text()
SNIPPETS = re.findall(r"^## (\w+)\n.*?^```python (\w+)\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)
HIDDEN, HEAD = 2 * 32 * 16 * 64, 2 * 32 * 64 * 8
# Each layer counts once forward and once for its weights' gradient, and the head once more for its input's.
ONE_LAYER, TWO_LAYERS = 2 * HIDDEN, 2 * HIDDEN + 3 * HEAD
MATMUL_FLOPS = {"Keras": TWO_LAYERS, "TensorFlow": ONE_LAYER, "JAX": ONE_LAYER, "PyTorch": TWO_LAYERS}


def test_each_framework_has_a_snippet():
    assert [title for title, *_ in SNIPPETS] == list(MATMUL_FLOPS)


@pytest.mark.frameworks
@pytest.mark.parametrize(("title", "framework", "code"), SNIPPETS, ids=[title for title, *_ in SNIPPETS])
def test_a_snippet_records_what_it_promises(title, framework, code, tmp_path):
    (tmp_path / "train.py").write_text(code)
    subprocess.run([os.path.abspath(os.environ[f"{framework.upper()}_PYTHON"]), "train.py"], cwd=tmp_path, check=True)
    with proflake.open(tmp_path / "logs") as lake:
        figures = lake.summary().figures
    assert figures["steps"] == 10
    assert figures["matmul_float_ops"] == MATMUL_FLOPS[title]
    assert re.search("hidden|Linear", str(figures["layers"]))
    assert figures["peak_bytes"] or figures["planned_bytes"]
    assert any(line["name"].startswith("train.py:") for line in figures["lines"]) == (framework != "tensorflow")
