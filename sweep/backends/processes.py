"""Child processes that run a function of `sweep.yolo`."""

import multiprocessing
import os
import signal
from functools import cache
from typing import Any

from sweep.children import CAN_FORK
from sweep.errors import SweepError
from sweep.worker import serve


@cache
def context() -> Any:
    if not CAN_FORK:
        return multiprocessing.get_context("spawn")
    os.environ["PYTHONSAFEPATH"] = "1"  # or a sweep.py in the user's working directory would shadow this package
    multiprocessing.set_forkserver_preload(["sweep.backends.preload"])
    return multiprocessing.get_context("forkserver")


class Child:
    def __init__(self, task: str, *arguments: Any) -> None:
        self.reply, theirs = context().Pipe(duplex=False)
        self.process = context().Process(target=serve, args=(task, arguments, theirs))
        self.process.start()
        theirs.close()

    def result(self) -> Any:
        """Wait for the function's value. Its error, or the process's death, is raised as a SweepError."""
        try:
            multiprocessing.connection.wait([self.reply, self.process.sentinel])
            outcome = self.reply.recv() if self.reply.poll() else None
            self.process.join()
        except (EOFError, OSError):  # it died before its reply, or halfway through it
            outcome = None
            self.process.join()
        finally:
            self.kill()
        if isinstance(outcome, SweepError):
            raise outcome
        if code := self.process.exitcode:
            cause = f"was killed by {signal.Signals(-code).name}" if code < 0 else f"exited with status {code}"
            raise SweepError(f"the worker {cause}" + " (out of memory?)" * (code == -9))
        return outcome

    def kill(self) -> None:
        if self.process.is_alive():
            self.process.kill()
            self.process.join()
        self.reply.close()
