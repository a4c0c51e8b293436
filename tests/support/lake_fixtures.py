"""Fixtures that give a test a place for a lake: on a disk, or on a local stand-in for each object store."""

import os
import socket

import pytest

import fake_gcs
import servers
from builders import save
from lakes import VERSIONS

CLOUDS = [pytest.param(scheme, marks=pytest.mark.services) for scheme in ("s3", "az")]


@pytest.fixture(scope="session", autouse=True)
def no_real_cloud():
    """A test that builds a client by mistake reaches only a closed port of our own, and no metadata service."""
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind((servers.LOOPBACK, 0))
        url = f"http://{servers.LOOPBACK}:{closed.getsockname()[1]}"
        for name, value in {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": servers.KEY,
            "AWS_SECRET_ACCESS_KEY": servers.SECRET,
            "AWS_EC2_METADATA_DISABLED": "true",
            "AZURE_STORAGE_CONNECTION_STRING": f"AccountName=tests;AccountKey=a2V5;BlobEndpoint={url}",
            "GOOGLE_BASE_URL": url,
            "GOOGLE_SKIP_SIGNATURE": "true",
        }.items():
            patch.setenv(name, value)
        yield


def serving(server, folder, prefixes):
    """Run a server, in an environment that leads the client to it and nowhere else."""
    with server(folder) as environment, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(prefixes)]:
            patch.delenv(name)
        for name, value in environment.items():
            patch.setenv(name, value)
        yield environment


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    yield from serving(servers.seaweedfs, tmp_path_factory.mktemp("seaweedfs"), ("AWS_", "FSSPEC_"))


@pytest.fixture(scope="session")
def az_server(tmp_path_factory):
    yield from serving(servers.azurite, tmp_path_factory.mktemp("azurite"), "AZURE_")


@pytest.fixture(scope="session")
def gs_server():
    yield from serving(fake_gcs.serving, None, ("GOOGLE_", "SERVICE_ACCOUNT"))


def new_url(request, scheme):
    request.getfixturevalue(f"{scheme}_server")
    return f"{scheme}://{servers.BUCKET}/{os.urandom(6).hex()}"


@pytest.fixture
def s3_lake(request):
    return new_url(request, "s3")


@pytest.fixture(params=[*CLOUDS, pytest.param("gs", marks=pytest.mark.services)])
def cloud_lake(request):
    """A place for a lake, on each object store in turn, and on the stand-in for GCS."""
    return new_url(request, request.param)


@pytest.fixture(params=["disk", *CLOUDS])
def lake(request, tmp_path):
    """A place for a lake, of each kind in turn."""
    return str(tmp_path / "lake") if request.param == "disk" else new_url(request, request.param)


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """The file of each of `lakes.VERSIONS`."""
    folder = tmp_path_factory.mktemp("inputs")
    return {name: save(folder / f"{name}.pb", proto) for name, proto in VERSIONS.items()}
