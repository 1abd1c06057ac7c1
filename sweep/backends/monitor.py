"""How a caller follows work that goes on in other processes, and asks it to stop."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from sweep.base.children import STOP_SIGNALS

TICK_SECONDS = 0.5


@dataclass
class Monitor:
    on_tick: Callable[[], None] = lambda: None
    stopping: bool = False  # set from anywhere, to have the work save and stop

    def wait_until(self, is_over: Callable[[], bool]) -> None:
        """`is_over` itself waits for up to a tick. The first interrupt asks for a stop, and the second is raised."""
        while True:
            try:
                over = is_over()
                self.on_tick()
                if over:
                    return
            except KeyboardInterrupt:
                if self.stopping:
                    raise
                self.stopping = True

    @contextmanager
    def stopped_by_signals(self) -> Iterator[None]:
        """For a process that is ours: SIGTERM and SIGHUP ask for a stop too, however often they come."""

        def handle(number: int, _frame: Any) -> None:
            if self.stopping and number == signal.SIGINT:
                raise KeyboardInterrupt
            self.stopping = True

        under_nohup = [n for n in STOP_SIGNALS if n.name == "SIGHUP" and signal.getsignal(n) == signal.SIG_IGN]
        before = {number: signal.signal(number, handle) for number in STOP_SIGNALS if number not in under_nohup}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
