"""The errors that proflake raises, each with a message of one line."""

import os

from proflake._io.secrets import without_secrets


class ProflakeError(Exception):
    """Base of all the errors that proflake raises on purpose."""

    def __init__(self, *arguments: object) -> None:
        super().__init__(*(without_secrets(each) if isinstance(each, str) else each for each in arguments))


class InputError(ProflakeError):
    """An input file cannot be used. The message names the file and the cause."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(path, cause)
        self.path, self.cause = without_secrets(path), without_secrets(cause)

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class LakeError(ProflakeError):
    """A lake cannot be read or changed as asked."""


class QueryError(ProflakeError):
    """A query, or a report's run or option, is not valid."""


class UsageError(ProflakeError):
    """An argument is missing, or two arguments do not go together."""


class MalformedError(Exception):
    """Bad data, found by code that does not know the file's name. `Source.blame` makes it an InputError."""


def interrupt_behind(error: BaseException | None) -> BaseException | None:
    """Return the Ctrl-C or other request to stop that led to an error, if one did.

    A signal that strikes inside Python's `threading` can come out as "RuntimeError: release unlocked lock".
    """
    while isinstance(error, Exception):
        error = error.__context__
    return error if isinstance(error, KeyboardInterrupt | SystemExit) else None


def unexpected(error: Exception) -> str:
    """Describe a bug in proflake in one line, or raise it again if PROFLAKE_DEBUG is set."""
    if os.environ.get("PROFLAKE_DEBUG"):
        raise error
    return f"unexpected {type(error).__name__}: {without_secrets(str(error))} (set PROFLAKE_DEBUG=1 for the traceback)"
