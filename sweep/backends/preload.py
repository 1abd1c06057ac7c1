"""Imported once by the host, so that no worker pays the seconds that torch and Ultralytics take to load."""

import gc
from contextlib import suppress

from sweep.base.errors import SweepError

gc.disable()
with suppress(SweepError):  # a worker meets the same error, and reports it
    import sweep.models.surveying
    import sweep.training.preflight
    import sweep.training.trainer  # noqa: F401

    # isort: split
    import torch._dynamo  # noqa: F401, TID251  # which optimizers would load lazily
gc.freeze()  # the collector then never walks these objects, nor copies their pages in a child
gc.enable()
