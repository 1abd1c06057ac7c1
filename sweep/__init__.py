"""Ablations for YOLO detectors: `run`, `plan` and `load`. Importing this package loads nothing heavy."""

import random
from typing import TYPE_CHECKING, Any

from sweep.base.errors import InputError, StoppedError, StorageError, SweepError
from sweep.base.version import __version__ as __version__

if TYPE_CHECKING:
    from sweep.api.python import Results, load, plan, run

__all__ = ["InputError", "Results", "StoppedError", "StorageError", "SweepError", "load", "plan", "run"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'sweep' has no attribute {name!r}")
    state = random.getstate()  # rich draws a number as it loads
    from sweep.api import python

    random.setstate(state)
    return getattr(python, name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
