"""proflake with the lowest version of each dependency that it declares, which lets it install beside TensorFlow."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from builders import DATA

ROOT = Path(__file__).parents[2]
DEPENDENCIES = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
LOWEST = dict(re.match(r"([\w-]+)>=([\d.]+)", dependency).groups() for dependency in DEPENDENCIES)
# Ranges that tensorflow-cpu 2.17.1 and 2.19.1 accept, on both Python 3.11 and 3.12.
TENSORFLOW_NEEDS = {
    "2.17": {"numpy": ">=1.26.0,<2.0.0", "protobuf": ">=4.21.6,<5.0.0"},
    "2.19": {"numpy": ">=1.26.0,<2.2.0", "protobuf": ">=4.21.6,<6.0.0"},
}
INPUTS = ["mlp.pb", "lstm.pb.gz", "messages", "ops/functions", "pytorch", "raw", "tensorboard", "tf2", "xspace"]
INPUTS += ["today/jax-attention.xplane.pb.gz", "today/keras-fit_jit.xplane.pb.gz", "trace_json"]

PROGRAM = """
import hashlib, json, sys, warnings
from google.protobuf.json_format import MessageToDict
import proflake
from proflake._schema import TABLES

warnings.simplefilter("ignore", UserWarning)
digest = lambda proto: hashlib.sha256(json.dumps(MessageToDict(proto), sort_keys=True).encode()).hexdigest()
trainable = proflake.ProfileOptionBuilder.trainable_variables_parameter()
lake, *inputs = sys.argv[1:]
answers = {"outcomes": [(outcome.path, outcome.status) for outcome in proflake.ingest(lake, inputs, jobs=1)]}
proflake.rename(lake, "mlp.pb", "mlp")
with proflake.open(lake) as opened:
    for table in sorted(TABLES.keys() - {"runs"}):
        query = f"SELECT count(*), sum(hash(t)) FROM (SELECT * EXCLUDE (run_id) FROM {table}) t"
        answers[table] = opened.sql(query).fetchall()
    answers["frame"] = opened.sql("SELECT run, name, exec_micros FROM tfprof_op ORDER BY ALL").df().values.tolist()
    answers["parameters"] = opened.profile(options=trainable | {"output": "none"}, run="mlp").total_parameters
    for view in ("scope", "op", "code", "graph"):
        answers[view] = digest(opened.profile(view, {"output": "none", "account_type_regexes": [".*"]}, run="mlp"))
    answers["advice"] = digest(opened.advise(run="mlp", output="none"))
    for output in ("timeline", "pprof"):
        opened.profile("code", {"output": f"{output}:outfile={lake}.{output}", "select": ["micros"]}, run="mlp")
print(json.dumps(answers, default=str))
"""


@pytest.mark.parametrize("release", TENSORFLOW_NEEDS)
def test_tensorflow_accepts_the_lowest_versions(release):
    assert [name for name, needs in TENSORFLOW_NEEDS[release].items() if LOWEST[name] not in SpecifierSet(needs)] == []


def test_pip_cannot_choose_a_pyarrow_that_refuses_numpy_1():
    (pyarrow,) = (
        requirement
        for requirement in map(Requirement, DEPENDENCIES)
        if requirement.name == "pyarrow" and requirement.marker.evaluate({"python_version": "3.12"})
    )
    assert ("25.0.1" in pyarrow.specifier, "26.0.0" in pyarrow.specifier) == (True, False)


@pytest.mark.services
@pytest.mark.skipif(sys.version_info >= (3, 13), reason="NumPy 1.26 has no wheel for this Python")
def test_the_lowest_versions_store_and_answer_the_same(tmp_path):
    shutil.copytree(
        ROOT, source := tmp_path / "source", ignore=shutil.ignore_patterns(".*", "data", "build", "*.egg-info")
    )
    venv.create(lowest := tmp_path / "venv", with_pip=True)
    pins = [f"{name}=={version}" for name, version in LOWEST.items()]
    subprocess.run([lowest / "bin/pip", "install", "--quiet", "--no-compile", source, *pins], check=True)

    def answers(python, lake):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        command = [python, "-c", PROGRAM, tmp_path / lake, *INPUTS]
        return json.loads(subprocess.check_output(command, cwd=DATA, env=environment))

    newest = answers(sys.executable, "newest")
    assert newest["parameters"] == 12778
    assert answers(lowest / "bin/python", "lowest") == newest
