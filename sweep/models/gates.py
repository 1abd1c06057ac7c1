"""Inserted modules. A gate is a child of its block, applied by a hook, so no layer or weight changes its name."""

import sys
from collections.abc import Sequence
from functools import cache
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.torch_utils import initialize_weights

from sweep.config.attentions import ATTENTIONS
from sweep.config.recipe import MIN_IMGSZ
from sweep.config.spec import Insert
from sweep.models import attention
from sweep.models.head import head_outputs
from sweep.planning.sources import Sources, UserModule

GATE = "ca_sweep_gate"


class FadeIn(nn.Module):
    """Starts a module whose insides are unknown as the identity, at the price of one parameter."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        self.share = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.share * (self.module(x.clone()) - x)  # a copy, which the module may overwrite


def make_gate(insert: Insert, channels: int, sources: Sources) -> nn.Module:
    identity = insert.start == "identity"
    if insert.module:
        user = sources.modules[insert.module]
        module = _load(user)(channels, **({user.ratio_argument: insert.ratio} if user.ratio_argument else {}))
        return FadeIn(module) if identity else module
    classes = ATTENTIONS[insert.attention].classes
    parts = [getattr(attention, name)(channels, insert.ratio, identity) for name in classes]
    return nn.Sequential(*parts) if len(parts) > 1 else parts[0]


@cache
def _load(user: UserModule) -> type[nn.Module]:
    module = sys.modules[f"user_{user.sha256}"] = ModuleType(f"user_{user.sha256}")
    module.__file__ = str(user.file)
    # Only the first run of a cohort executes this, so it must not use up that run's random numbers.
    with torch.random.fork_rng(devices=[]):
        exec(compile(user.source, user.file, "exec"), module.__dict__)
    return getattr(module, user.name)


def attach_gates(model: DetectionModel, insert: Insert, sources: Sources) -> None:
    for layer, channels in output_channels(model, insert.layers).items():
        gate = make_gate(insert, channels, sources)
        initialize_weights(gate)  # BatchNorm's eps and momentum, as in the rest of the model
        block = model.model[layer]
        if hasattr(block, GATE):
            gate = nn.Sequential(getattr(block, GATE), gate)
        else:
            block.register_forward_hook(_apply_gate)
        block.add_module(GATE, gate)


@torch.no_grad()
def output_channels(model: DetectionModel, layers: Sequence[int]) -> dict[int, int]:
    """From a dry pass, in eval mode, which leaves BatchNorm's statistics alone."""
    outputs: dict[nn.Module, Tensor] = {}
    blocks = {layer: model.model[layer] for layer in layers}
    hooks = [block.register_forward_hook(lambda b, _, output: outputs.update({b: output})) for block in blocks.values()]
    was_training = model.training
    head_outputs(model.eval(), torch.zeros(1, 3, MIN_IMGSZ, MIN_IMGSZ), torch.float32)
    model.train(was_training)
    for hook in hooks:
        hook.remove()
    return {layer: outputs[block].shape[1] for layer, block in blocks.items()}


def _apply_gate(block: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
    return getattr(block, GATE)(output)


def gates_of(model: DetectionModel) -> dict[int, nn.Module]:
    return {block.i: getattr(block, GATE) for block in model.model if hasattr(block, GATE)}
