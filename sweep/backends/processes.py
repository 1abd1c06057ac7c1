"""Workers: the host's child processes, each of which makes one call."""

import faulthandler
import multiprocessing
import os
import signal
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, wait
from typing import Any

from sweep.base.children import CAN_FORK, obey_parent
from sweep.base.errors import SweepError, describe


class Child[R]:
    def __init__(self, work: Callable[[], R]) -> None:
        if CAN_FORK:
            import sweep.backends.preload  # noqa: F401
        context: Any = multiprocessing.get_context("fork" if CAN_FORK else "spawn")
        self.reply, theirs = context.Pipe(duplex=False)
        self.process = context.Process(target=_serve, args=(work, theirs))
        self.process.start()
        theirs.close()

    def result(self) -> R:
        """Wait for the function's value. Its error, or the process's death, is raised as a SweepError."""
        outcome: Any = None
        try:
            wait([self.reply, self.process.sentinel])
            with suppress(EOFError, OSError):  # it died before its reply, or halfway through it
                outcome = self.reply.recv() if self.reply.poll() else None
            self.process.join()
        finally:
            self.kill()
        if isinstance(outcome, SweepError):
            raise outcome
        if self.process.exitcode:
            raise SweepError(f"the worker {cause_of_death(self.process.exitcode)}")
        return outcome

    def kill(self) -> None:
        if self.process.is_alive():
            self.process.kill()
            self.process.join()
        self.reply.close()


def _serve(work: Callable[[], object], reply: Connection) -> None:
    obey_parent()
    faulthandler.enable()
    reply.send(outcome_of(work))
    sys.stdout.flush()
    os._exit(0)  # loader processes follow, and unloading torch would take a second


def outcome_of[R](work: Callable[[], R]) -> R | SweepError:
    """Any error comes back as one of ours, which the other process can unpickle."""
    try:
        return work()
    except SweepError as error:
        return error
    except Exception as error:
        failure = SweepError(describe(error))
        failure.add_note(traceback.format_exc())
        return failure


def cause_of_death(code: int) -> str:
    if code >= 0:
        return f"exited with status {code}"
    name = signal.Signals(-code).name
    return f"was killed by {name}" + (" (out of memory?)" if name == "SIGKILL" else "")
