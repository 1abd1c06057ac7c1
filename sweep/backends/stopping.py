"""Ctrl-C and SIGTERM as a request to save and stop."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sweep.backends.processes import context


class StopFlag:
    """Shared with the workers, which look at it between steps. It has no lock that a killed one could keep."""

    def __init__(self) -> None:
        self._value = context().RawValue("b", 0)

    def set(self) -> None:
        self._value.value = 1

    def __call__(self) -> bool:
        return bool(self._value.value)


@contextmanager
def stop_on_signals() -> Iterator[StopFlag]:
    """The first signal sets the flag. A second Ctrl-C raises KeyboardInterrupt."""
    flag = StopFlag()

    def handle(number: int, _frame: Any) -> None:
        if flag() and number == signal.SIGINT:
            raise KeyboardInterrupt
        flag.set()

    before = {number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield flag
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
