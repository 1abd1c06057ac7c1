"""Inserted modules. A gate is a child of its block, applied by a hook, so no layer or weight changes its name."""

from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.nn.tasks import DetectionModel
from ultralytics.utils.torch_utils import initialize_weights

from sweep.config.attentions import chain
from sweep.config.changes import Insert
from sweep.models import attention
from sweep.models.probing import probe
from sweep.models.user_modules import make_module
from sweep.planning.sources import Sources

GATE = "ca_sweep_gate"


class FadeIn(nn.Module):
    """Starts a module that has no last layer to zero as the identity, at the price of one parameter."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        self.share = nn.Parameter(torch.zeros(1))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.share * (self.module(x.clone()) - x)  # a copy, which the module may overwrite


def make_gate(insert: Insert, channels: int, sources: Sources) -> nn.Module:
    identity = insert.start == "identity"
    if insert.module:
        words = {"channels": channels, "out_channels": channels, "ratio": insert.ratio}
        parts = [make_module(sources.modules[insert.module], words)]
    else:
        classes = (getattr(attention, part.class_name) for part in chain(insert.attention))
        parts = [made(channels, insert.ratio, identity) for made in classes]
    parts = [FadeIn(part) if identity and not isinstance(part, attention.OpensItself) else part for part in parts]
    return nn.Sequential(*parts) if len(parts) > 1 else parts[0]


def attach_gates(model: DetectionModel, insert: Insert, sources: Sources) -> None:
    blocks = [model.model[layer] for layer in insert.layers]
    passages = probe(model, blocks)
    for block in blocks:
        gate = make_gate(insert, passages[block].result.shape[1], sources)
        initialize_weights(gate)  # BatchNorm's eps and momentum, as in the rest of the model
        attach_gate(block, gate)


def attach_gate(block: nn.Module, gate: nn.Module) -> None:
    if hasattr(block, GATE):
        gate = nn.Sequential(getattr(block, GATE), gate)
    elif type(block) is not nn.Sequential:  # a repeated layer calls each of its children itself
        block.register_forward_hook(_apply_gate)
    block.add_module(GATE, gate)


def _apply_gate(block: nn.Module, _inputs: Any, output: Tensor) -> Tensor:
    return getattr(block, GATE)(output)


def gates_of(model: DetectionModel) -> dict[int, nn.Module]:
    return {block.i: getattr(block, GATE) for block in model.model if hasattr(block, GATE)}
