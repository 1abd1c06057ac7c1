"""Calls into the host: a process of our own, from which workers start.

Python's own ways to start a process run the caller's script again, and share one fork server with the caller. The host
needs no `__main__` guard, and leaves the caller's process as it is. It waits for the next call, with torch loaded, and
ends when the caller does.
"""

import atexit
import json
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from sweep.backends.monitor import TICK_SECONDS, Monitor
from sweep.backends.processes import Child, cause_of_death
from sweep.backends.serving import Caller, Request
from sweep.base.errors import StoppedError, SweepError

_START = """
import json, signal, sys
signal.signal(signal.SIGINT, signal.SIG_IGN)
sys.path[:] = json.loads(sys.argv[1])
from sweep.base.children import leave_signals_to_parent
leave_signals_to_parent()
from sweep.backends.serving import serve
serve()
"""
_idle: list["_Host"] = []


def in_host[R](work: Callable[[Caller], R], monitor: Monitor, listen: Callable[[Any], None] = print) -> R:
    """Work that saves and returns when it is asked to stop. `listen` hears what it tells its caller."""
    with _borrowed() as host:
        outcome: Future[R] = host.begin(work, listen)

        def is_over() -> bool:
            if monitor.stopping:
                host.send(None)
            return bool(wait([outcome], TICK_SECONDS).done)

        monitor.wait_until(is_over)
    return outcome.result()


def briefly_in_host[R](
    work: Callable[[Caller], R], monitor: Monitor | None = None, listen: Callable[[Any], None] = print
) -> R:
    """Work that has nothing to save, and so is killed by a stop."""
    with _borrowed() as host:
        outcome: Future[R] = host.begin(work, listen)
        while not wait([outcome], TICK_SECONDS).done:
            if monitor and monitor.stopping:
                raise StoppedError("Stopped before anything was trained.")
    return outcome.result()


def in_worker[R](work: Callable[[], R], monitor: Monitor | None = None) -> R:
    """Brief work that needs torch, in a process of its own."""
    return briefly_in_host(partial(_in_child, work), monitor)


def _in_child[R](work: Callable[[], R], _caller: Caller) -> R:
    return Child(work).result()


@contextmanager
def _borrowed() -> Iterator["_Host"]:
    try:
        while not (host := _idle.pop()).is_usable:
            pass
    except IndexError:
        host = _Host()
    try:
        yield host
    except BaseException:
        host.kill()
        raise
    _idle.append(host)


@atexit.register
def _end_idle_hosts() -> None:
    while _idle:
        _idle.pop().kill()


class _Host:
    def __init__(self) -> None:
        command = [sys.executable, "-P", "-c", _START, json.dumps([*map(os.path.abspath, sys.path)])]
        self._process: Any = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._owner = os.getpid()

    @property
    def is_usable(self) -> bool:
        return self._owner == os.getpid() and self._process.poll() is None

    def begin(self, work: Callable[[Caller], Any], listen: Callable[[Any], None]) -> Future[Any]:
        outcome: Future[Any] = Future()
        self.send(Request(pickle.dumps(work), os.getcwd(), dict(os.environ)))
        threading.Thread(target=self._receive, args=(outcome, listen), daemon=True).start()
        return outcome

    def send(self, request: Request | None) -> None:
        """None asks for a stop."""
        with suppress(OSError):  # `_receive` finds that it has died
            self._process.stdin.write(pickle.dumps(request))
            self._process.stdin.flush()

    def _receive(self, outcome: Future[Any], listen: Callable[[Any], None]) -> None:
        try:
            is_last, value = pickle.load(self._process.stdout)
            while not is_last:
                listen(value)
                is_last, value = pickle.load(self._process.stdout)
        except (EOFError, pickle.UnpicklingError):
            value = SweepError(f"the process that starts the workers {cause_of_death(self._process.wait())}")
        except Exception as error:
            self.kill()
            value = error
        (outcome.set_exception if isinstance(value, Exception) else outcome.set_result)(value)

    def kill(self) -> None:
        """Its workers follow."""
        if self._owner == os.getpid():
            self._process.kill()
            self._process.wait()
