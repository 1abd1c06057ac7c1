"""A step of each of Ultralytics' optimizers that can be recorded: its rates are tensors on the device.

Torch's Adam and its relatives can do that themselves. The others take their momentum only as a number, and warm-up
changes it at every step, so their arithmetic is here, on the stock optimizer's groups and state.
"""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.overrides import TorchFunctionMode
from ultralytics.optim.muon import muon_update

from sweep.training.device import has_native_bfloat16

Group = dict[str, Any]


def prepare(optimizer: Optimizer, device: torch.device) -> None:
    """Move the rates to the device, and make the whole state now, so that no step allocates any."""
    for group in optimizer.param_groups:
        group |= {rate: torch.zeros((), device=device) for rate in ("lr", "momentum") if rate in group}
        if "momentum" in group:
            names = ["momentum_buffer"]
            names += ["momentum_buffer_SGD"] if group.get("use_muon") else []
            names += ["square_avg"] if isinstance(optimizer, torch.optim.RMSprop) else []
            optimizer.state.update({p: {name: torch.zeros_like(p) for name in names} for p in _learning(group)})
        else:
            group["capturable"] = device.type == "cuda"
            group |= {"fused": True} if "fused" in group else {}
    if not optimizer.state:
        optimizer._warned_capturable_if_run_uncaptured = True  # eager steps are meant
        optimizer.step()  # at rate 0, and its traces are then wiped
        for state in optimizer.state.values():
            for name, tensor in state.items():
                tensor.fill_(1 if name == "mu_product" else 0)


@torch.no_grad()
def step(optimizer: Any) -> None:
    if "momentum" not in optimizer.param_groups[0]:
        optimizer.step()
        return
    for group in optimizer.param_groups:
        if parameters := _learning(group):
            _step_with_momentum(optimizer, group, parameters)


def _learning(group: Group) -> list[Any]:
    return [parameter for parameter in group["params"] if parameter.requires_grad]


def _step_with_momentum(optimizer: Any, group: Group, parameters: list[Any]) -> None:
    def state(name: str) -> list[Tensor]:
        return [optimizer.state[parameter][name] for parameter in parameters]

    def descend(direction: Any, rate: Tensor) -> None:
        torch._foreach_sub_(parameters, torch._foreach_mul(direction, rate))

    rate, momentum, velocity = group["lr"], group["momentum"], state("momentum_buffer")
    gradients: Any = [parameter.grad for parameter in parameters]
    if group.get("use_muon"):
        fresh = torch._foreach_mul(gradients, 1 - momentum)
        descend(_orthogonalised(_nesterov(velocity, fresh, momentum), scratch=fresh), rate * optimizer.muon)
        rate, velocity = rate * optimizer.sgd, state("momentum_buffer_SGD")
    if group["weight_decay"]:
        gradients = torch._foreach_add(gradients, parameters, alpha=group["weight_decay"])
    if isinstance(optimizer, torch.optim.RMSprop):
        torch._foreach_lerp_(state("square_avg"), torch._foreach_mul(gradients, gradients), 1 - group["alpha"])
        spread = torch._foreach_add(torch._foreach_sqrt(state("square_avg")), group["eps"])
        torch._foreach_mul_(velocity, momentum)
        torch._foreach_addcdiv_(velocity, gradients, spread)
        descend(velocity, rate)
    else:
        descend(_nesterov(velocity, gradients, momentum), rate)


def _nesterov(velocity: list[Tensor], gradients: Any, momentum: Tensor) -> list[Tensor]:
    """Advances the velocity, and returns the direction that looks one step ahead."""
    torch._foreach_mul_(velocity, momentum)
    torch._foreach_add_(velocity, gradients)
    ahead = list(torch._foreach_mul(velocity, momentum))
    torch._foreach_add_(ahead, gradients)
    return ahead


def _orthogonalised(directions: list[Tensor], scratch: Any) -> list[Tensor]:
    """With no momentum of its own, Muon's update does only this."""
    with nullcontext() if directions[0].is_cuda or has_native_bfloat16() else WidenedProducts():
        return muon_update(directions, scratch, beta=0.0, nesterov=False)


class WidenedProducts(TorchFunctionMode):
    """MuSGD multiplies bfloat16 matrices, which a processor without that type does a hundred times slower.

    Multiplying in fp32 and rounding afterwards is what the hardware for bfloat16 does too.
    """

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.matmul, Tensor.__matmul__, torch.baddbmm) and args[0].dtype == torch.bfloat16:
            return func(*(matrix.float() for matrix in args), **kwargs or {}).bfloat16()
        return func(*args, **kwargs or {})
