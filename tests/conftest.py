import json
from typing import NamedTuple

import pytest
from hypothesis import HealthCheck, settings

from proflake._cli.main import main

pytest_plugins = ["lake_fixtures"]

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


class Result(NamedTuple):
    status: int
    bytes: bytes
    err: str

    @property
    def out(self):
        return self.bytes.decode()

    @property
    def json(self):
        return json.loads(self.bytes)


@pytest.fixture
def cli(capfdbinary, monkeypatch):
    """Run a command in this process: `cli("runs", lake).out`."""
    monkeypatch.setenv("PROFLAKE_DEBUG", "1")

    def run(*words):
        capfdbinary.readouterr()
        status = main([str(word) for word in words])
        out, err = capfdbinary.readouterr()
        return Result(status, out, err.decode())

    return run
