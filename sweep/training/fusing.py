"""Giving a model in training the fused kernels. Its weights, and what it computes, stay as they are."""

from functools import cache, partial

import torch
from torch import Tensor, nn
from ultralytics.nn.modules import Conv

from sweep.models.attention import CoordinateAttention
from sweep.models.user_modules import is_users


@cache
def can_fuse(device: str) -> bool:
    """Triton is not built for every system or GPU, and it needs a C compiler. Only a trial shows all of that."""
    try:
        from sweep.training.kernels.norm import normalise

        with torch.cuda.device(device):
            normalise(torch.ones(2, 8, 2, 2, device=device), nn.BatchNorm2d(8, device=device), silu=True).sum().item()
    except Exception:
        return False
    return True


def fuse(model: nn.Module) -> None:
    """Frozen BatchNorms, and a user's modules, keep their own arithmetic."""
    users = {part for module in model.modules() if is_users(module) for part in module.modules()}
    for module in model.modules():
        if isinstance(module, CoordinateAttention):
            module.forward = partial(_attend, module)  # type: ignore[method-assign]
        elif module in users:
            continue
        elif type(module).forward is Conv.forward and module.get_submodule("bn").training:
            module.forward = partial(_convolve, module)
        elif isinstance(module, nn.Upsample) and module.mode == "nearest":
            module.forward = partial(_upsample, module)  # type: ignore[method-assign]


def _convolve(module: Conv, x: Tensor) -> Tensor:
    from sweep.training.kernels.norm import normalise

    silu = type(module.act) is nn.SiLU
    y = normalise(module.conv(x), module.bn, silu=silu)
    return y if silu else module.act(y)


def _attend(module: CoordinateAttention, x: Tensor) -> Tensor:
    from sweep.training.kernels.strips import gated, means

    x, strips = means(x)
    return gated(x, torch.cat(module.gates(strips, x.shape[2]), 2))


def _upsample(module: nn.Upsample, x: Tensor) -> Tensor:
    """Autocast would make these copies in fp32, and the concatenation behind them too."""
    with torch.autocast(x.device.type, enabled=False):
        return nn.Upsample.forward(module, x)
