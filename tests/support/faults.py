"""Getting between the steps of a writer. A step is a call that changes storage, seen below proflake's own code."""

import fcntl
import itertools
import multiprocessing
import os
import signal
import threading
from contextlib import contextmanager

import pyarrow.parquet as pq
import pytest

CHANGES = [(os, name) for name in ("mkdir", "rename", "link", "remove", "rmdir")] + [(fcntl, "flock")]
WRITES = [(os, "fsync"), (pq.ParquetWriter, "write_table")]
"""These can fail, but change nothing that another process would notice."""

PATIENCE_SECONDS = 120

# Forked from a server that has done the imports, so that a process to kill takes milliseconds.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(
    [
        "botocore.session",
        "fsspec",
        "obstore",
        "proflake._ingest.batch",
        "proflake._importers.profile_proto.importer",
        "proflake._housekeeping.copying",
        "pandas",
        "pytest",
    ]
)


@contextmanager
def before_each_step(lake, hook, calls=CHANGES):
    """Call `hook(name, arguments)` before each step, except those that the hook itself takes."""
    with pytest.MonkeyPatch.context() as patch:
        if "://" in lake:

            def request(send, name, key, options):
                # Of the probe's five requests, one shows as much as all.
                if name == "delete" or (name == "put" and not key.endswith(".probe")):
                    hook(name, (key,))
                return send()

            intercept_requests(patch, request)
        else:
            inside = threading.local()
            for owner, name in calls:
                patch.setattr(owner, name, _hooked(getattr(owner, name), name, hook, inside))
        yield


def _hooked(call, name, hook, inside):
    def hooked(*arguments, **keywords):
        if not getattr(inside, "hook", False):
            inside.hook = True
            try:
                hook(name, arguments)
            finally:
                inside.hook = False
        return call(*arguments, **keywords)

    return hooked


def intercept_requests(patch, request):
    """Have `request(send, name, key, options)` stand in for each get, put and delete of the object stores' client."""
    import obstore

    def intercepted(name, call):
        def intercept(client, key, *file, **options):
            options.update(zip(["file"], file, strict=False))
            return request(lambda: call(client, key, **options), name, key, options)

        return intercept

    for name in ("get", "put", "delete"):
        patch.setattr(obstore, name, intercepted(name, getattr(obstore, name)))


class AtStep:
    """A hook that acts once, before the step of the given number."""

    def __init__(self, number, act):
        self.reached = False
        self._number, self._act, self._counter = number, act, itertools.count()

    def __call__(self, *_):
        if next(self._counter) == self._number:
            self.reached = True
            self._act()


def in_processes(function, calls):
    """Make each call in a process of its own, all at once and with this one's environment. Gives the exit codes."""
    processes = []
    try:
        for arguments in calls:
            process = PROCESSES.Process(target=_child, args=(dict(os.environ), function, arguments))
            process.start()
            processes.append(process)
        for process in processes:
            process.join(PATIENCE_SECONDS)
            assert process.exitcode is not None, f"{function.__name__} hangs"
        return [process.exitcode for process in processes]
    finally:
        # Python would wait for them at exit, however the test ended.
        for process in processes:
            if process.is_alive():
                process.kill()


def _child(environment, function, arguments):
    os.environ.clear()
    os.environ.update(environment)
    function(*arguments)


def killed_at(number, lake, work):
    """Do some work in a process that gets SIGKILL before that step. False if the work has fewer steps."""
    (code,) = in_processes(_die_at, [(number, lake, work)])
    assert code in (0, -signal.SIGKILL)
    return code != 0


def _die_at(number, lake, work):
    with before_each_step(lake, AtStep(number, lambda: os.kill(os.getpid(), signal.SIGKILL))):
        work()
