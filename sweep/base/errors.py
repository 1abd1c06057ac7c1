"""The errors that reach a user as a message and an exit status, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager


class SweepError(Exception):
    """Work could not go on, although the input was sound."""

    exit_status = 1


class InputError(SweepError):
    """The config, the data or the command line is wrong."""

    exit_status = 2


class StorageError(SweepError):
    """A file could not be written. What was on disk before is intact."""


class StoppedError(SweepError):
    """The sweep was stopped on request, and has saved its work."""

    exit_status = 130


class GraphError(SweepError):
    """CUDA graphs have failed in a way that may have spoiled the process. Its work can go on without them."""


def describe(error: BaseException) -> str:
    """An exception as one line, for a table or a message."""
    first_line = str(error).strip().partition("\n")[0][:300]
    return first_line if isinstance(error, SweepError) else f"{type(error).__name__}: {first_line}"


@contextmanager
def explaining_os_errors() -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SweepError(f"{error.filename or 'system'}: {error.strerror or error}") from None
