"""Imported once by the fork server, so that no worker pays the seconds that torch and Ultralytics take to load."""

import atexit
import gc
import importlib
import os
from contextlib import suppress

from sweep.children import leave_signals_to_parent
from sweep.errors import SweepError

leave_signals_to_parent()
gc.disable()
with suppress(SweepError):  # a worker meets the same error, and reports it
    for _module in ("sweep.yolo.trainer", "sweep.yolo.preflight", "torch._dynamo"):  # optimizers load the last lazily
        importlib.import_module(_module)
gc.freeze()  # the collector then never walks these objects, nor copies their pages in a child
gc.enable()
# The server has nothing to save. Unloading torch would take a second, and Triton would list what it has not freed.
atexit.register(os._exit, 0)
