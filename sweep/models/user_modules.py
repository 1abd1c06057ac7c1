"""Users' modules: making one for a layer, and finding those in a model."""

import inspect
from collections.abc import Mapping
from typing import Any

from torch import nn

from sweep.models import carrying
from sweep.planning.modules import UserModule


def make_module(user: UserModule, words: Mapping[str, Any], offered: Mapping[str, Any] | None = None) -> nn.Module:
    """`words` are the values of channels and ratio. Of `offered`, it gets what it has an argument for."""
    args, kwargs = eval(f"given({user.call})", {"given": lambda *args, **kwargs: (args, kwargs), **words})
    taken = {name: value for name, value in (offered or {}).items() if user.call.is_open_to(name)}
    files = {"package": f"_ca_sweep_{user.sha256[:16]}", "folder": str(user.file.parent), "texts": user.texts}
    call = {"beside": user.beside, "name": user.name, "args": args, "kwargs": taken | kwargs}
    return carrying.make(files | call | {"loader": inspect.getsource(carrying)})


def is_users(module: nn.Module) -> bool:
    return hasattr(module, "ca_sweep_origin")
