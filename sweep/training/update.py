"""From gradients to new weights: loss scaling, clipping, the optimizer and the EMA, with no read on the host."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor, nn
from ultralytics.utils.torch_utils import ModelEMA

from sweep.training import first_edition, optimizers
from sweep.training.schedule import Schedule

MAX_GRADIENT_NORM = 10.0
# As torch's GradScaler: halve the scale at an overflow, and double it after this many updates without one.
FIRST_SCALE, GROWTH_UPDATES = 2.0**16, 2000
ALIGNMENT = 16  # floats: vectorised kernels want each gradient to start on a boundary


class Updater:
    def __init__(self, model: nn.Module, schedule: Schedule, *, scaled: bool) -> None:
        """`scaled` is for fp16, in which small gradients would vanish."""
        self.ema, self.scaled, self._schedule = ModelEMA(model), scaled, schedule
        if schedule.recipe.edition == 1:
            self.ema.decay = first_edition.ema_decay
        self.parameters: list[Any] = [parameter for parameter in model.parameters() if parameter.requires_grad]
        device = self.parameters[0].device
        starts = [0, *accumulate(-(-parameter.numel() // ALIGNMENT) * ALIGNMENT for parameter in self.parameters)]
        self.gradient = torch.zeros(starts[-1], device=device)  # every parameter's `grad` is a view of it
        for parameter, start in zip(self.parameters, starts, strict=False):
            parameter.grad = self.gradient.as_strided(parameter.shape, parameter.stride(), start)
        self.gradients = [parameter.grad for parameter in self.parameters]

        self._optimizer = schedule.optimizer
        optimizers.prepare(self._optimizer, device)
        self._moments = [tensor for state in self._optimizer.state.values() for tensor in state.values()]
        self._weights, self._averages = float_state(model), float_state(self.ema.ema)
        self._ema_rate = torch.zeros((), device=device)
        self._scale = torch.full((), FIRST_SCALE if scaled else 1.0, device=device)
        self._sound_updates = torch.zeros((), dtype=torch.int32, device=device)

    def accumulate(self, loss: Tensor) -> None:
        # A user's module may have a parameter that it never uses.
        found = torch.autograd.grad(loss * self._scale, self.parameters, materialize_grads=True)
        torch._foreach_add_(self.gradients, found)

    def set_rates(self, step: int) -> None:
        """The host's part of an update."""
        for group in self._optimizer.param_groups:
            group["lr"].fill_(self._schedule.group_rate(group, step))
            if "momentum" in group:
                group["momentum"].fill_(self._schedule.momentum(step))
        self.ema.updates += 1
        self._ema_rate.fill_(1 - self.ema.decay(self.ema.updates))

    @torch.no_grad()
    def apply(self) -> None:
        """The device's part."""
        with self._skipping_overflow():
            torch.nn.utils.clip_grad_norm_(self.parameters, MAX_GRADIENT_NORM)
            optimizers.step(self._optimizer)
        self.gradient.zero_()
        ahead = torch._foreach_sub(self._weights, self._averages)
        torch._foreach_mul_(ahead, self._ema_rate)
        torch._foreach_add_(self._averages, ahead)

    @contextmanager
    def _skipping_overflow(self) -> Iterator[None]:
        """Unscale the gradients. If any has overflowed, the device undoes the step: asking first would be a wait."""
        if not self.scaled:
            yield
            return
        overflow = ~self.gradient.isfinite().all()
        self.gradient.div_(self._scale).masked_fill_(overflow, 0)
        changing, undo = [*self.parameters, *self._moments], overflow.float()
        before = torch._foreach_mul(changing, undo)
        yield
        torch._foreach_mul_(changing, 1 - undo)
        torch._foreach_add_(changing, before)
        torch._amp_update_scale_(self._scale, self._sound_updates, undo, 2.0, 0.5, GROWTH_UPDATES)

    @contextmanager
    def unscaled(self) -> Iterator[None]:
        scale = self._scale.clone()
        self._scale.fill_(1)
        try:
            yield
        finally:
            self._scale.copy_(scale)

    def changed_by_apply(self) -> list[Tensor]:
        return [self.gradient, *self._weights, *self._averages, *self._moments, self._scale, self._sound_updates]

    def state(self) -> dict[str, Any]:
        scaler = {"scale": self._scale.item(), "_growth_tracker": self._sound_updates.item()} if self.scaled else {}
        return {
            "ema": dict(self.ema.ema.state_dict()),
            "ema_updates": self.ema.updates,
            "optimizer": self._optimizer.state_dict()["state"],
            "scaler": scaler,
            "gradients": self.gradients,
        }

    def restore(self, state: dict[str, Any]) -> None:
        """In place, so that each tensor keeps this device's memory layout."""
        self.ema.ema.load_state_dict(state["ema"])
        self.ema.updates = state["ema_updates"]
        for index, moments in self._optimizer.state_dict()["state"].items():
            for name in moments.keys() & state["optimizer"].get(index, {}).keys():
                moments[name].copy_(state["optimizer"][index][name])
        if self.scaled and state["scaler"]:
            self._scale.fill_(state["scaler"]["scale"])
            self._sound_updates.fill_(state["scaler"].get("_growth_tracker", 0))
        # Saved gradients carry the saved loss scale, and another kind of device may use none.
        rescale = self._scale.item() / state["scaler"].get("scale", 1.0)
        for gradient, saved in zip(self.gradients, state["gradients"], strict=False):
            gradient.copy_(saved * rescale)


def float_state(model: nn.Module) -> list[Tensor]:
    return [tensor for tensor in model.state_dict().values() if tensor.is_floating_point()]
