"""How a worker or a loader process behaves toward its parent."""

import gc
import multiprocessing
import os
import signal
import sys
import threading

CAN_FORK = sys.platform == "linux"  # Windows has no fork, and macOS's libraries do not survive one


def leave_signals_to_parent() -> None:
    """Ctrl-C and a scheduler signal the whole process group. The parent alone decides what follows."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)


def obey_parent(_worker_id: int = 0) -> None:
    """Ignore signals, and end at once if the parent does."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    leave_signals_to_parent()
    gc.freeze()  # garbage inherited through a fork may hold CUDA objects, which only the parent can free
    threading.Thread(target=watch, daemon=True).start()
