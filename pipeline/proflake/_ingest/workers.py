"""Worker processes that each ingest one run at a time, so that one that dies takes only that run with it.

The standard library's pools do not fit: a death breaks `ProcessPoolExecutor` for every task, `fork` is unsafe beside
the caller's threads, and `spawn` runs the caller's script again. The parent uses no thread, so that Ctrl-C cannot
leave it with a lock taken.
"""

import io
import json
import os
import pickle
import queue
import selectors
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress

from proflake._ingest.one_run import Result, Writer
from proflake._ingest.rules import Job
from proflake._lake.storage import open_store
from proflake._no_pandas import keep_pandas_out

# Ctrl-C reaches the whole process group, and is the parent's to handle.
_PROGRAM = f"""
import signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
from {__name__} import serve
serve(sys.argv[1])
"""

_GRACE_SECONDS = 10.0
"""How long a worker that was told to stop may clean up. What it leaves after that is for `vacuum`."""


class _Worker:
    def __init__(self, lake: str) -> None:
        command = [sys.executable, "-P", "-c", _PROGRAM, lake]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=_environment())
        assert self.process.stdin and self.process.stdout
        self.jobs, self.results = self.process.stdin, self.process.stdout

    def give(self, job: Job) -> None:
        with suppress(BrokenPipeError):  # `result` reports the death
            self.jobs.write(pickle.dumps(job))
            self.jobs.flush()

    def result(self, job: Job) -> Result:
        try:
            result: Result = pickle.load(self.results)
        except (OSError, EOFError, pickle.UnpicklingError):
            self.hang_up()
            status = self.process.wait()
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return Result(job.outcome("failed", f"its worker process died ({how})"))
        return result

    def hang_up(self) -> None:
        for pipe in (self.jobs, self.results):
            with suppress(OSError):
                pipe.close()


def _environment() -> dict[str, str]:
    environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    # What the caller told fsspec in code, such as an endpoint, must hold for the workers too.
    for protocol, options in getattr(sys.modules.get("fsspec.config"), "conf", {}).items():
        with suppress(TypeError):
            environment[f"FSSPEC_{protocol.upper()}"] = json.dumps(options)
    return environment


def ingest_in_workers(lake: str, jobs: Sequence[Job], count: int) -> Iterator[tuple[int, Result]]:
    """Each job's index and result, as it finishes."""
    waiting = deque(range(len(jobs)))
    workers: list[_Worker] = []
    busy = selectors.DefaultSelector()

    def hand_out(worker: _Worker | None) -> None:
        if worker is None or worker.process.poll() is not None:
            workers.append(worker := _Worker(lake))
        index = waiting.popleft()
        worker.give(jobs[index])
        busy.register(worker.results.fileno(), selectors.EVENT_READ, (worker, index))

    try:
        for _ in range(min(count, len(jobs))):
            hand_out(None)
        while busy.get_map():
            for key, _ in busy.select():
                worker, index = busy.unregister(key.fd).data
                result = worker.result(jobs[index])
                if waiting:
                    hand_out(worker)
                yield index, result
    finally:
        busy.close()
        for worker in workers:
            worker.process.terminate()
            worker.hang_up()
        for worker in workers:
            worker.process.wait()


def serve(lake: str) -> None:
    """A worker's life: jobs on standard input, results on standard output, until the parent says stop or is gone."""
    keep_pandas_out()
    jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    with suppress(SystemExit, BrokenPipeError):
        signal.signal(signal.SIGTERM, _abandon_run)
        threading.Thread(target=_listen, args=(jobs,), daemon=True).start()
        writer = Writer(open_store(lake))
        while job := jobs.get():
            results.write(pickle.dumps(writer.ingest(job)))
            results.flush()
    os._exit(128 + signal.SIGTERM)


def _abandon_run(*_: object) -> None:
    """Unwind the run in hand, which cleans up after itself. Only once, so that the cleaning is not cut short."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    sys.stderr = io.StringIO()  # whatever the exception lands in may complain of it
    raise SystemExit


def _listen(jobs: queue.SimpleQueue[Job | None]) -> None:
    """Pass on the parent's jobs. When it hangs up, end this process, each way less gently than the one before.

    An exception from a signal handler can be lost, in a finalizer or a library, or can strike while a lock is held.
    """
    try:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
    finally:
        signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
        jobs.put(None)
        time.sleep(_GRACE_SECONDS)
        os._exit(128 + signal.SIGTERM)
