"""Ultralytics' optimizer and schedule, with the rates of any step as a function of its number."""

import math
from collections.abc import Callable
from contextlib import nullcontext
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from ultralytics.engine.trainer import BaseTrainer

from sweep.recipe import NAMED_OPTIMIZER_DEFAULTS, Recipe
from sweep.yolo.device import has_native_bfloat16


class Schedule:
    def __init__(self, model: nn.Module, recipe: Recipe, images: int, classes: int) -> None:
        self.per_epoch = recipe.steps_per_epoch(images)
        self.steps = self.per_epoch * recipe.epochs
        self._recipe = recipe
        accumulate = max(round(recipe.nbs / recipe.batch), 1)
        self._accumulate = min(accumulate, self.steps)

        # The stock trainer's methods need only these few of its attributes.
        args = SimpleNamespace(**recipe.model_dump() | NAMED_OPTIMIZER_DEFAULTS)
        stock = SimpleNamespace(args=args, data={"nc": classes}, epochs=recipe.epochs)
        decay = recipe.weight_decay * recipe.batch * accumulate / recipe.nbs
        if recipe.optimizer == "auto":
            updates = math.ceil(images / max(recipe.batch, recipe.nbs)) * recipe.epochs
            chosen = BaseTrainer.build_optimizer(stock, model, "auto", iterations=updates).param_groups[0]
            auto_momentum = chosen.get("momentum") or chosen["betas"][0]
        # What the user sets always takes effect, where stock `auto` would override it.
        vars(args).update(recipe.model_dump(include=set(NAMED_OPTIMIZER_DEFAULTS), exclude_none=True))
        momentum = recipe.momentum or auto_momentum
        self.optimizer = BaseTrainer.build_optimizer(stock, model, args.optimizer, args.lr0, momentum, decay)
        stock.optimizer = self.optimizer
        BaseTrainer._setup_scheduler(stock)
        self.name, self.lr0 = args.optimizer, args.lr0
        self._args, self._factor = args, stock.lf
        self._warmup = BaseTrainer._get_warmup_iterations(stock, self.per_epoch)

        on_cpu = not next(model.parameters()).is_cuda
        if on_cpu and self.name in ("Adam", "AdamW"):
            for group in self.optimizer.param_groups:
                group["fused"] = True
        self.arithmetic = (
            WidenedProducts if on_cpu and self.name == "MuSGD" and not has_native_bfloat16() else nullcontext
        )

    def accumulation(self, step: int) -> int:
        """How many batches make one update."""
        return max(round(self._warmed(step, 1, self._accumulate)), 1)

    def rate(self, step: int) -> float:
        return self._warmed(step, 0, self.lr0 * self._factor(step // self.per_epoch))

    def set_rates(self, step: int) -> None:
        factor = self._factor(step // self.per_epoch)
        for group in self.optimizer.param_groups:
            start = self._args.warmup_bias_lr if group["param_group"] == "bias" else 0
            group["lr"] = self._warmed(step, start, group["initial_lr"] * factor)
            if self._warmup and "momentum" in group:
                group["momentum"] = self._warmed(step, self._recipe.warmup_momentum, self._args.momentum)

    def _warmed(self, step: int, start: float, end: float) -> float:
        return float(np.interp(step, [0, self._warmup], [start, end])) if step < self._warmup else end


class WidenedProducts(TorchFunctionMode):
    """MuSGD multiplies bfloat16 matrices, which a processor without that type does a hundred times slower.

    Multiplying in fp32 and rounding afterwards is what the hardware for bfloat16 does too.
    """

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in (Tensor.matmul, Tensor.__matmul__, torch.baddbmm) and args[0].dtype == torch.bfloat16:
            return func(*(matrix.float() for matrix in args), **kwargs or {}).bfloat16()
        return func(*args, **kwargs or {})
