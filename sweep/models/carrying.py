"""Making a user's module from the texts of its files, apart from every other module of the same name.

Weights hold a copy of this file wherever they hold a module's source, so it imports nothing of ca-sweep.
"""

import builtins
import copy
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import torch
from torch import nn
from torch.utils._pytree import tree_map_only
from ultralytics.utils.torch_utils import initialize_weights

# With the keys package, folder, texts, beside, name, args, kwargs, and loader, which is the text of this file.
Origin = dict[str, Any]
PLACE = ("i", "f", "type", "np")  # what Ultralytics notes on each layer


class _Importer:
    """Serves the files as one package, to which their imports of each other are led."""

    def __init__(self, origin: Origin) -> None:
        self._package, self._folder, self._texts = origin["package"], origin["folder"], origin["texts"]
        self._beside, self._paths = origin["beside"], {"": ""}
        for path in self._texts:
            *folders, file = path.removesuffix(".py").split("/")
            self._paths |= {".".join(folders[: depth + 1]): "" for depth in range(len(folders))} | self._paths
            self._paths[".".join(folders if file == "__init__" and folders else [*folders, file])] = path

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, inner = name.partition(".")
        if package != self._package or inner not in self._paths:
            return None
        return ModuleSpec(name, self, is_package=self._paths[inner].endswith("/__init__.py") or not self._paths[inner])  # type: ignore[arg-type]

    def create_module(self, _spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        if path := self._paths[module.__name__.partition(".")[2]]:
            module.__file__ = f"{self._folder}/{path}"
            vars(module)["__builtins__"] = vars(builtins) | {"__import__": self._import}
            exec(compile(self._texts[path], module.__file__, "exec", dont_inherit=True), vars(module))

    def _import(self, name: str, scope: Any = None, local: Any = None, names: Any = (), level: int = 0) -> Any:
        top = name.partition(".")[0]
        if level or top not in self._beside:
            return __import__(name, scope, local, names, level)
        module = __import__(f"{self._package}.{name}", scope, local, names)
        return module if names else sys.modules[f"{self._package}.{top}"]


def make(origin: Origin) -> nn.Module:
    if origin["package"] not in sys.modules:
        sys.meta_path.insert(0, _Importer(origin))
    # Only the first run of a cohort executes the files, so they must not use up that run's random numbers.
    with torch.random.fork_rng(devices=[]):
        file = importlib.import_module(f"{origin['package']}.{next(iter(origin['texts'])).removesuffix('.py')}")
    module = _as_written(getattr(file, origin["name"]))(*origin["args"], **origin["kwargs"])
    module.ca_sweep_origin = origin
    initialize_weights(module)  # BatchNorm's eps and momentum, as in the rest of a model
    return module


def restore(origin: Origin, state: dict[str, torch.Tensor]) -> nn.Module:
    try:
        module = make(origin)
    except ImportError as error:  # Ultralytics would install whichever package has the missing name
        raise RuntimeError(f"{origin['name']}, in these weights, cannot be loaded: {error}") from None
    module.load_state_dict(state)
    return module.eval()


def _as_written(written: Any) -> Any:
    class AsWritten(written):
        """Its inputs and weights are channels-first, whatever the model's are, since many modules `view` them."""

        def forward(self, x: Any) -> Any:
            return super().forward(tree_map_only(torch.Tensor, torch.Tensor.contiguous, x))

        def _apply(self, convert: Any, *args: Any, **kwargs: Any) -> Any:
            """A flat tensor has no layout to change."""
            return super()._apply(lambda t: convert(t.flatten()).view(t.shape), *args, **kwargs)

        def __deepcopy__(self, memo: dict[int, Any]) -> Any:
            twin = memo[id(self)] = object.__new__(type(self))
            twin.__dict__.update(copy.deepcopy(vars(self), memo))
            return twin

        def __reduce_ex__(self, _protocol: Any) -> Any:
            """It is stored as its source and its weights, so the file names no class that a reader would lack."""
            given = {"origin": self.ca_sweep_origin | {"folder": "."}, "state": dict(self.state_dict())}
            program = "exec(origin['loader'], scope) or scope['restore'](origin, state)"
            place = {name: value for name, value in vars(self).items() if name in PLACE}
            return eval, (program, given | {"scope": {"__name__": "ca_sweep_carrying"}}), place

    AsWritten.__name__ = AsWritten.__qualname__ = written.__name__
    return AsWritten
