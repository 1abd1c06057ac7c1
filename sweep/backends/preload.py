"""Imported once by the fork server, so that no worker pays the seconds that torch and Ultralytics take to load."""

import gc
import importlib

from sweep.children import leave_signals_to_parent

leave_signals_to_parent()
gc.disable()
for _module in ("sweep.yolo.trainer", "sweep.yolo.preflight", "torch._dynamo"):  # optimizers load the last on first use
    importlib.import_module(_module)
gc.freeze()  # the collector then never walks these objects, nor copies their pages in a child
gc.enable()
