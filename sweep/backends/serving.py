"""The host's side: one call after another, read from standard input and answered on standard output."""

import os
import pickle
import threading
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import BinaryIO

from sweep.backends.processes import outcome_of
from sweep.base.children import shared_memory
from sweep.base.environment import set_worker_environment
from sweep.base.output import outlive_closed_output


@dataclass(frozen=True)
class Request:
    work: bytes  # unpickled only once the environment is set, since that imports libraries
    folder: str
    environment: dict[str, str]


class StopFlag:
    """Shared with the workers, which look at it between steps. It has no lock that a killed one could keep."""

    def __init__(self) -> None:
        self._memory = shared_memory(1)

    def set(self) -> None:
        self._memory.buffer[0] = 1

    def __call__(self) -> bool:
        return bool(self._memory.buffer[0])


@dataclass(frozen=True)
class Caller:
    stop: StopFlag
    _replies: BinaryIO

    def tell(self, value: object, *, is_last: bool = False) -> None:
        self._replies.write(pickle.dumps((is_last, value)))
        self._replies.flush()


def serve() -> None:
    calls: SimpleQueue[tuple[Request, StopFlag]] = SimpleQueue()
    with open(os.dup(0), "rb") as requests, open(os.dup(1), "wb") as replies:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)  # the caller's standard output is for results, whatever a user's module prints
        outlive_closed_output()
        threading.Thread(target=_read, args=(requests, calls), daemon=True).start()
        environment = dict(os.environ)
        while True:
            request, stop = calls.get()
            _follow_environment(environment, environment := request.environment)
            caller = Caller(stop, replies)
            try:
                caller.tell(outcome_of(partial(_answer, request, caller)), is_last=True)
            except OSError:  # the caller has gone
                os._exit(1)


def _answer(request: Request, caller: Caller) -> object:
    os.chdir(request.folder)
    return pickle.loads(request.work)(caller)


def _read(requests: BinaryIO, calls: SimpleQueue[tuple[Request, StopFlag]]) -> None:
    try:
        while True:
            if request := pickle.load(requests):
                calls.put((request, stop := StopFlag()))
            else:
                stop.set()
    finally:
        os._exit(0)  # there is nothing to save, and unloading torch would take a second


def _follow_environment(before: dict[str, str], now: dict[str, str]) -> None:
    """A notebook may choose other GPUs between two sweeps."""
    for name in before.keys() - now.keys():
        os.environ.pop(name, None)
    os.environ.update(now.items() - before.items())
    set_worker_environment()
