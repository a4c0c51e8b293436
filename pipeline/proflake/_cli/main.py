"""The entry point: pick the command, run it, and turn any failure into a message and an exit status."""

import argparse
import gc
import os
import signal
import sys
import threading
import warnings
from collections.abc import Sequence
from typing import NoReturn

from proflake._cli import answers, housekeeping, ingest, sql, tfprof
from proflake._cli.flags import printing, tell
from proflake._errors import ProflakeError, QueryError, UsageError, interrupt_behind, unexpected
from proflake._no_pandas import keep_pandas_out
from proflake._version import VERSION

_GROUPS = (answers, ingest, sql, tfprof, housekeeping)
_SECONDS_TO_CLEAN_UP = 15
_stopped_by: list[int] = []


def parser(command: str | None = None) -> argparse.ArgumentParser:
    """Return the parser of all commands. Given a command, it stops at that one's group, which starts up sooner."""
    top = argparse.ArgumentParser(
        "proflake", description="Machine-learning profiles as Parquet tables, with SQL on top.", allow_abbrev=False
    )
    top.add_argument("--version", action="version", version=f"proflake {VERSION}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for group in _GROUPS:
        if command not in commands.choices:
            group.add_commands(commands)
    return top


def main(words: Sequence[str]) -> int:
    """Run a command and return its exit status."""
    status = 0
    try:
        args = _parse(words)
        with warnings.catch_warnings(), printing():
            warnings.showwarning = lambda message, *_, **__: tell(f"warning: {message}")
            status = args.handler(args) or 0
    except SystemExit as stop:
        return int(stop.code or 0)
    except ProflakeError as error:
        # DuckDB's hints point at the query from the line below.
        tell(*(str(error).splitlines() if isinstance(error, QueryError) else [str(error)]))
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        tell(f"{error.filename}: {error.strerror}" if error.filename else str(error))
        return 1
    except (KeyboardInterrupt, Exception) as error:
        if isinstance(error, Exception) and not interrupt_behind(error):
            tell(unexpected(error))
            return 1
        tell("interrupted")
        return 130
    return status


def _parse(words: Sequence[str]) -> argparse.Namespace:
    """Flags may stand between positional arguments, which argparse allows only in a parser without subcommands."""
    if any(word.startswith(("-order", "-output", "-op_", "-op-")) for word in words):
        raise UsageError("write a flag's name after two dashes; `-o` is short for --output")
    command = parser(*words[:1]).parse_known_args(words)[0].parser
    parsed: argparse.Namespace = command.parse_intermixed_args(words[1:])
    return parsed


def _let_ctrl_c_stop_queries() -> None:
    """Some DuckDB calls never let Python's signal handler run, so a thread waits for the signal and interrupts them."""
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.set_wakeup_fd(writable)

    def watch() -> None:
        while os.read(readable, 1):
            if interrupt := getattr(sys.modules.get("proflake._engine.database"), "interrupt_all", None):
                interrupt()

    threading.Thread(target=watch, daemon=True).start()


def _clean_up_when_terminated() -> None:
    """Make SIGTERM and SIGHUP unwind the command as Ctrl-C does, so that it removes its scratch and staged files."""

    def unwind(number: int, _: object) -> None:
        _stopped_by.append(number)
        _exit_soon(128 + number)
        raise SystemExit(128 + number)

    for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):  # Windows has no SIGHUP
        if signal.getsignal(number) == signal.SIG_DFL:  # `nohup` has SIGHUP ignored
            signal.signal(number, unwind)


def _exit_soon(status: int) -> None:
    """End the process by force if it does not end by itself, as when a thread waits for a server that has stalled."""
    timer = threading.Timer(_SECONDS_TO_CLEAN_UP, os._exit, [status])
    timer.daemon = True
    timer.start()


def _fill_closed_streams() -> None:
    """Open /dev/null for any closed standard stream. Otherwise the next file opened would take its number."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:
            setattr(sys, name, stream := open(os.devnull, mode))  # noqa: SIM115
            os.set_inheritable(stream.fileno(), True)


def _hide_native_messages() -> None:
    """The decoder prints a Rust backtrace for some damaged files, which our own one-line error makes needless."""
    sys.stderr = open(os.dup(2), "w", 1, sys.stderr.encoding, "backslashreplace")  # noqa: SIM115
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


def run() -> NoReturn:
    """The `proflake` program. It owns its process, so it can save time in ways that a library must not."""
    _fill_closed_streams()
    if not any(word.startswith("--spark") for word in sys.argv):  # PySpark needs pandas, and Java's messages matter
        keep_pandas_out()
        if not os.environ.get("PROFLAKE_DEBUG"):
            _hide_native_messages()
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # NumPy's idle BLAS threads spin at start-up
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")  # Arrow's own pool holds on to freed memory
    gc.set_threshold(200_000)  # the imports make many objects and no garbage
    _let_ctrl_c_stop_queries()
    _clean_up_when_terminated()
    status = main(sys.argv[1:])
    if status == 130:
        _exit_soon(status)
    gc.freeze()  # spares the collections that Python would run while it shuts down
    sys.exit(128 + _stopped_by[0] if _stopped_by else status)  # DuckDB may turn the SystemExit into its own error
