"""No capture in a folder is passed over in silence, and no other file fails the job."""

import bz2
import gzip
import io
import lzma
import tarfile
import warnings
import zipfile

import pytest

from input_files import binary, record, sample, write
from proflake._discover.discover import discover
from proflake._importers.plan import InputOptions

CAPTURE = sample("xspace")


def zipped(*names):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, CAPTURE)
    return packed.getvalue()


def tarred(*names, mode="w:gz"):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode=mode) as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(CAPTURE)
            archive.addfile(member, io.BytesIO(CAPTURE))
    return packed.getvalue()


@pytest.fixture
def beside_a_capture(tmp_path, monkeypatch):
    """Returns the runs' names, the causes of the failures and the warnings, of a folder with a capture and more."""
    monkeypatch.chdir(tmp_path)

    def search(files):
        write(tmp_path / "logs", {"a.xplane.pb": CAPTURE, **files})
        with warnings.catch_warnings(record=True, action="always") as warned:
            found = discover(["logs"], InputOptions())
        names = [plan.name.removeprefix("logs/") for plan in found.plans]
        return names, [cause for _, cause in found.failed], [str(warning.message) for warning in warned]

    return search


def test_xz_and_bzip2_are_read(beside_a_capture):
    files = {"b.xplane.pb.xz": lzma.compress(CAPTURE), "c.xplane.pb.bz2": bz2.compress(CAPTURE)}
    assert beside_a_capture(files) == (["a.xplane.pb", *files], [], [])


@pytest.mark.parametrize(
    ("name", "data", "cause"),
    [
        ("night.zip", zipped("notes", "day/b.xplane.pb"), "a zip archive of b.xplane.pb"),
        ("night.tar.gz", tarred("notes", "day/b.pt.trace.json.gz"), "a tar archive of b.pt.trace.json.gz"),
        ("night.txz", tarred("profile_100", mode="w:xz"), "a tar archive of profile_100"),
        ("b.xplane.pb.zip", zipped("unnamed")[:-30], "a zip archive of b.xplane.pb"),
    ],
    ids=["zip", "tar.gz", "txz", "cut zip"],
)
def test_an_archive_of_a_capture_is_a_failure(beside_a_capture, name, data, cause):
    runs, (failure,), warned = beside_a_capture({name: data})
    assert (runs, failure.partition("; unpack it")[0], warned) == (["a.xplane.pb"], cause, [])


DOUBTFUL = {
    "trace.zip": (zipped("trace.json"), "a zip archive"),
    "checkpoint.tar.gz": (tarred("model.ckpt.index", "graph.pbtxt", "run_metadata.json"), "a tar archive"),
    "night.7z": (b"7z\xbc\xaf\x27\x1c\0\4", "a 7z archive"),
    "trace.lz4": (b"\x04\x22\x4d\x18\x64\x40", "compressed with lz4"),
    "trace.gz.gz": (gzip.compress(gzip.compress(CAPTURE)), "compressed twice"),
    "trace.json": (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
    "my_graph.pb": (binary("graph") + b"\xff" * 20, "damaged, or not a GraphDef"),
    "either": (b'dtype: DT_FLOAT shape { dim { size: 1 } } function_graph { node { name: "a" op: "A" } }', "it could"),
}


@pytest.mark.parametrize("name", DOUBTFUL)
def test_a_skipped_file_that_may_hold_a_profile_gets_a_warning(beside_a_capture, name):
    data, cause = DOUBTFUL[name]
    runs, failures, (warning,) = beside_a_capture({name: data})
    assert (runs, failures) == (["a.xplane.pb"], [])
    assert warning.startswith(f"logs/{name}: skipped: {cause}")


def test_models_and_data_are_skipped_quietly(beside_a_capture):
    files = {
        "model.keras": zipped("config.json", "model.weights.h5"),
        "epoch_3.pt": zipped("archive/data.pkl"),
        "model.h5": b"\x89HDF\r\n\x1a\n",
        "train.tfrecord": record(b"\n\x08features"),
        "log.txt.xz": lzma.compress(b"loss 0.5\n"),
        "done": b"",
    }
    assert beside_a_capture(files) == (["a.xplane.pb"], [], [])


def test_a_trace_is_skipped_only_beside_the_xspace_of_its_own_host(beside_a_capture):
    trace = gzip.compress(sample("timeline"))
    files = dict.fromkeys(("a.trace.json.gz", "b.trace.json.gz", "perfetto_trace.json.gz"), trace)
    assert beside_a_capture(files) == (["a.xplane.pb", "b.trace.json.gz"], [], [])
