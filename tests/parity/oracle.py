"""Ask the real tfprof. Run with a Python that has TensorFlow: `python oracle.py FOLDER`.

Each subfolder holds `queries.json` and either `profile.pb` or the raw files of `raw/`. It gets the answers beside them.
"""

import json
import os
import re
import site
import sys
import types
from pathlib import Path


def load_tfprof():
    """tfprof's extension alone. Importing TensorFlow's packages would take seconds."""
    os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
    for package in ("tensorflow", "tensorflow.python"):
        stub = sys.modules[package] = types.ModuleType(package)
        stub.__path__ = [os.path.join(folder, *package.split(".")) for folder in site.getsitepackages()]
    import tensorflow.python.pywrap_tensorflow  # noqa: F401
    from tensorflow.python.util import _pywrap_tfprof

    return _pywrap_tfprof


def add_raw_files(tfprof, folder):
    tfprof.NewProfiler((folder / "graph.pb").read_bytes(), (folder / "tfprof_log").read_bytes())
    for path in sorted(folder.glob("run_meta_*")):
        tfprof.AddStep(int(re.findall(r"\d+", path.name)[-1]), b"", path.read_bytes(), b"")


def ask(tfprof, view, options):
    from tensorflow.core.profiler import tfprof_options_pb2 as requests

    if view == "advise":
        request = requests.AdvisorOptionsProto(checkers={name: {} for name in options["checkers"]})
    else:
        request = requests.OptionsProto(**options)
    return tfprof.Profile(view.encode(), request.SerializeToString())


def answer_case(tfprof, case):
    os.chdir(case)
    if (case / "raw").exists():
        add_raw_files(tfprof, case / "raw")
        Path("profile.pb").write_bytes(tfprof.SerializeToString())
        tfprof.DeleteProfiler()
    tfprof.ProfilerFromFile("profile.pb")
    for number, query in enumerate(json.loads(Path("queries.json").read_text())):
        options = query["options"]
        if "output" in options:
            options["output"] += f":outfile={number}.{options['output']}"
        Path(f"{number}.proto").write_bytes(ask(tfprof, query["view"], options))
    tfprof.DeleteProfiler()


if __name__ == "__main__":
    extension = load_tfprof()
    for folder in sorted(Path(sys.argv[1]).resolve().iterdir()):
        answer_case(extension, folder)
