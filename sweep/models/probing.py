"""What passes through a model's modules, from a dry pass."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only
from ultralytics.nn.tasks import DetectionModel

from sweep.models.head import head_outputs


class Passage(NamedTuple):
    given: Any  # a tensor, or a list of them
    result: Any


@torch.no_grad()
def probe(
    model: DetectionModel, modules: Iterable[nn.Module], size: tuple[int, int] | None = None
) -> dict[nn.Module, Passage]:
    """In eval mode, which leaves BatchNorm's statistics alone, and by default on the smallest image."""
    passages: dict[nn.Module, Passage] = {}

    def note(module: nn.Module, inputs: tuple[Any, ...], result: Any) -> None:
        passages[module] = Passage(inputs[0], result)

    hooks = [module.register_forward_hook(note) for module in modules]
    modes = {module: module.training for module in model.modules()}
    try:
        head_outputs(model.eval(), torch.zeros(1, 3, *size or [2 * int(model.stride.max())] * 2), torch.float32)
    finally:
        for module, mode in modes.items():
            module.training = mode
        for hook in hooks:
            hook.remove()
    return passages


def shapes(value: Any) -> Any:
    return tree_map_only(Tensor, lambda tensor: "×".join(map(str, tensor.shape[1:])), value)
