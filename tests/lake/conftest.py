import os
from functools import partial

import pytest
import servers
from lakes import VERSIONS

from builders import save


@pytest.fixture(scope="session")
def s3_server(tmp_path_factory):
    import s3fs

    with servers.seaweedfs(tmp_path_factory.mktemp("seaweedfs")) as environment, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        for name, value in environment.items():
            patch.setenv(name, value)
        client = s3fs.S3FileSystem(use_listings_cache=False)
        servers.wait_until(lambda: client.exists(servers.BUCKET) or client.mkdir(servers.BUCKET), "the bucket")
        servers.wait_until(lambda: client.pipe(f"{servers.BUCKET}/ready", b"x") or True, "a volume")
        # The first conditional write stalls for some 15 seconds, which is also when the client gives up.
        create = partial(client.call_s3, "put_object", Bucket=servers.BUCKET, Body=b"x", IfNoneMatch="*")
        servers.wait_until(lambda: create(Key=os.urandom(6).hex()), "a conditional write")
        yield client


@pytest.fixture
def s3_lake(s3_server):
    return f"s3://{servers.BUCKET}/{os.urandom(6).hex()}"


@pytest.fixture(params=["disk", pytest.param("s3", marks=pytest.mark.services)])
def lake(request, tmp_path):
    """A place for a lake, of each kind in turn."""
    return request.getfixturevalue("s3_lake") if request.param == "s3" else str(tmp_path / "lake")


@pytest.fixture(scope="session")
def inputs(tmp_path_factory):
    """The file of each of `lakes.VERSIONS`."""
    folder = tmp_path_factory.mktemp("inputs")
    return {name: save(folder / f"{name}.pb", proto) for name, proto in VERSIONS.items()}
