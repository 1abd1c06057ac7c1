"""How a worker or a loader process behaves toward its parent, and the memory that they share."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import weakref
from multiprocessing.heap import Arena

CAN_FORK = sys.platform == "linux"  # Windows has no fork, and macOS's libraries do not survive one
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if hasattr(signal, "SIGHUP") else []))


def leave_signals_to_parent() -> None:
    """A terminal and a scheduler signal the whole process group. The parent alone decides what follows."""
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def obey_parent() -> None:
    """Ignore signals, and end at once if the parent does."""

    def watch() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    leave_signals_to_parent()
    gc.freeze()  # garbage inherited through a fork may hold CUDA objects, which only the parent can free
    threading.Thread(target=watch, daemon=True).start()


def shared_memory(size: int) -> Arena:
    """Zeros that a child can be handed. They have no name, so they go with the last process that maps them."""
    if not hasattr(os, "memfd_create"):
        return Arena(size)
    file = os.memfd_create("ca-sweep")  # not bound by the size of /dev/shm, which is 64 MB in a default container
    os.ftruncate(file, size)
    arena = Arena(size, file)
    weakref.finalize(arena, os.close, file)
    return arena
