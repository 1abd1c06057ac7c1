"""What runs in child processes. Importing this does not import torch, so the parent stays light."""

import faulthandler
import importlib
import os
import sys
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from sweep.children import obey_parent
from sweep.errors import SweepError, describe


def serve(task: str, arguments: tuple[Any, ...], reply: Connection) -> None:
    """Call `module:function` of `sweep.yolo`, and reply with its result or its error."""
    obey_parent()
    faulthandler.enable()
    os.dup2(2, 1)  # standard output is for results, whatever a user's module prints
    module, _, name = task.partition(":")
    try:
        function: Callable[..., Any] = getattr(importlib.import_module(f"sweep.yolo.{module}"), name)
        outcome = function(*arguments)
    except SweepError as error:
        outcome = error
    except Exception as error:
        outcome = SweepError(describe(error))
        outcome.add_note(traceback.format_exc())
    reply.send(outcome)
    sys.stdout.flush()
    os._exit(0)  # loader processes follow, and unloading torch would take a second
