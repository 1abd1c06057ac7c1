"""Another class in place of some of a model's layers."""

import inspect
from ast import literal_eval
from contextlib import suppress
from copy import deepcopy
from typing import Any

from torch import Tensor, nn
from ultralytics.nn.tasks import DetectionModel

from sweep.base.errors import InputError, describe
from sweep.config.changes import Replace
from sweep.models.carrying import PLACE
from sweep.models.probing import Passage, probe, shapes
from sweep.models.user_modules import make_module
from sweep.planning.sources import Sources


def replace_layers(model: DetectionModel, change: Replace, sources: Sources) -> None:
    old = [model.model[layer] for layer in change.layers]
    before = probe(model, old)
    if change.module:
        new = [_users(model, layer, before[layer], change.module, sources) for layer in old]
    else:
        new = _stock(model, change)
    for layer, successor in zip(old, new, strict=True):
        take_place_of(layer, successor, model)
        successor.eval()
        given, wanted = before[layer]
        if shapes(found := successor(deepcopy(given))) != shapes(wanted):
            raise InputError(
                f"{change.new} cannot replace layer {layer.i} ({change.old}): from {shapes(given)} it must make "
                f"{shapes(wanted)}, and it makes {shapes(found)}"
            )
        successor.train()


def take_place_of(layer: nn.Module, successor: nn.Module, model: DetectionModel) -> None:
    for name in PLACE:
        vars(successor)[name] = getattr(layer, name)
    model.model[layer.i] = successor


def _rows(yaml: dict[str, Any]) -> list[list[Any]]:
    return [*yaml["backbone"], *yaml["head"]]


def _stock(model: DetectionModel, change: Replace) -> list[nn.Module]:
    """As if the YAML named it there."""
    yaml = deepcopy(model.yaml)
    for layer in change.layers:
        _rows(yaml)[layer][2] = change.new
    try:
        edited = DetectionModel(yaml, verbose=False)
    except KeyError:
        raise InputError(f"Ultralytics has no module {change.new}. Give your own as file.py:ClassName.") from None
    except Exception as error:
        raise InputError(f"{change.new} does not work with the arguments of {change.old} ({describe(error)})") from None
    return [edited.model[layer] for layer in change.layers]


def _users(model: DetectionModel, layer: nn.Module, passage: Passage, module: str, sources: Sources) -> nn.Module:
    given, result = passage
    channels = given.shape[1] if isinstance(given, Tensor) else [part.shape[1] for part in given]
    blocks = list(layer) if type(layer) is nn.Sequential else [layer]  # the YAML may repeat it
    words = {"channels": channels, "out_channels": result.shape[1]}
    made = [make_module(sources.modules[module], words, _arguments(model, layer, block)) for block in blocks]
    return nn.Sequential(*made) if len(made) > 1 else made[0]


def _arguments(model: DetectionModel, layer: Any, block: Any) -> dict[str, Any]:
    """By name, what Ultralytics has passed to a block besides its channels."""
    names, values = list(inspect.signature(type(block)).parameters), list(_rows(model.yaml)[layer.i][3])
    for index, value in enumerate(values):
        with suppress(ValueError, SyntaxError):
            values[index] = literal_eval(value) if isinstance(value, str) else value
    if names[:2] == ["c1", "c2"]:
        has_repeats = names[2:3] == ["n"] and hasattr(block, "m")
        names, values = names[2:], ([len(block.m)] if has_repeats else []) + values[1:]
    # At the larger sizes it sets these, whatever the YAML says.
    by_size: dict[str, tuple[str, dict[str, Any]]] = {
        "C3k2": ("mlx", {"c3k": True}),
        "A2C2f": ("lx", {"residual": True, "mlp_ratio": 1.2}),
    }
    sizes, forced = by_size.get(type(block).__name__, ("", {}))
    return dict(zip(names, values, strict=False)) | (forced if model.yaml["scale"] in set(sizes) else {})
