"""Worker processes that each ingest one run at a time, so that one that dies takes only that run with it.

The standard library's pools do not fit: a death breaks `ProcessPoolExecutor` for every task, `fork` is unsafe beside
the caller's threads, and `spawn` runs the caller's script again.
"""

import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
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


class _Worker:
    def __init__(self, lake: str) -> None:
        self._lake = lake
        self._process: subprocess.Popen[bytes] | None = None
        self._turn = threading.Lock()
        self._dismissed = False

    def ingest(self, job: Job) -> Result:
        with self._turn:
            if self._dismissed:
                return Result(job.outcome("failed", "interrupted"))
            if self._process is None or self._process.poll() is not None:
                self.wait()
                self._process = self._start()
        assert self._process.stdin and self._process.stdout
        try:
            self._process.stdin.write(pickle.dumps(job))
            self._process.stdin.flush()
            result: Result = pickle.load(self._process.stdout)
        except (OSError, EOFError, pickle.UnpicklingError):
            status = self._process.wait()
            how = signal.strsignal(-status) if status < 0 else f"exit status {status}"
            return Result(job.outcome("failed", f"its worker process died ({how})"))
        return result

    def _start(self) -> subprocess.Popen[bytes]:
        environment = {"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
        # What the caller told fsspec in code, such as an endpoint, must hold for the workers too.
        for protocol, options in getattr(sys.modules.get("fsspec.config"), "conf", {}).items():
            with suppress(TypeError):
                environment[f"FSSPEC_{protocol.upper()}"] = json.dumps(options)
        command = [sys.executable, "-P", "-c", _PROGRAM, self._lake]
        return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)

    def dismiss(self) -> None:
        with self._turn:
            self._dismissed = True
            if self._process:
                self._process.terminate()

    def wait(self) -> None:
        if self._process:
            with suppress(OSError), self._process:
                pass


def ingest_in_workers(lake: str, jobs: Sequence[Job], count: int) -> Iterator[tuple[int, Result]]:
    """Each job's index and result, as it finishes."""
    workers = [_Worker(lake) for _ in range(min(count, len(jobs)))]
    idle = list(workers)

    def ingest(index: int) -> tuple[int, Result]:
        worker = idle.pop()
        try:
            return index, worker.ingest(jobs[index])
        finally:
            idle.append(worker)

    threads = ThreadPoolExecutor(count)
    try:
        for future in as_completed([threads.submit(ingest, index) for index in range(len(jobs))]):
            yield future.result()
    finally:
        for worker in workers:
            worker.dismiss()
        threads.shutdown(cancel_futures=True)
        for worker in workers:
            worker.wait()


def serve(lake: str) -> None:
    """A worker's life: jobs on standard input, results on standard output, until the parent says stop or is gone."""
    keep_pandas_out()
    jobs: queue.SimpleQueue[Job] = queue.SimpleQueue()
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    main_thread = threading.get_ident()

    def listen() -> None:
        try:
            while True:
                jobs.put(pickle.load(sys.stdin.buffer))
        except (EOFError, pickle.UnpicklingError):
            pass
        finally:
            signal.pthread_kill(main_thread, signal.SIGTERM)

    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        raise SystemExit

    try:
        signal.signal(signal.SIGTERM, stop)
        threading.Thread(target=listen, daemon=True).start()
        writer = Writer(open_store(lake))
        while True:
            results.write(pickle.dumps(writer.ingest(jobs.get())))
            results.flush()
    except (SystemExit, BrokenPipeError):
        # The run in hand has cleaned up after itself by now.
        os._exit(128 + signal.SIGTERM)
