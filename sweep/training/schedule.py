"""Ultralytics' optimizer and schedule, with the rates of any step as a function of its number."""

import math
from types import SimpleNamespace
from typing import Any

import numpy as np
from torch import nn
from ultralytics.engine.trainer import BaseTrainer

from sweep.config.recipe import NAMED_OPTIMIZER_DEFAULTS, Recipe

FEWEST_UPDATES = 400  # for which a short run accumulates less


class Schedule:
    def __init__(self, model: nn.Module, recipe: Recipe, images: int, classes: int) -> None:
        self.per_epoch = recipe.steps_per_epoch(images)
        self.steps = self.per_epoch * recipe.epochs
        self.recipe = recipe
        accumulate = max(round(recipe.nbs / recipe.batch), 1)
        if recipe.edition == 1:
            self._accumulate, for_rate = min(accumulate, self.steps), accumulate
        else:
            self._accumulate = for_rate = min(accumulate, max(self.steps // FEWEST_UPDATES, 1))

        # The stock trainer's methods need only these few of its attributes.
        args = SimpleNamespace(**recipe.model_dump() | NAMED_OPTIMIZER_DEFAULTS, quantize=None)
        stock = SimpleNamespace(
            args=args, data={"nc": classes}, epochs=recipe.epochs, batch_size=recipe.batch, accumulate=for_rate
        )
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
        self._momentum = args.momentum if self._warmup else momentum  # as in stock, warm-up ignores `auto`'s choice

    def accumulation(self, step: int) -> int:
        """How many batches make one update."""
        return max(round(self._warmed(step, 1, self._accumulate)), 1)

    def rate(self, step: int) -> float:
        return self._warmed(step, 0, self.lr0 * self._factor(step // self.per_epoch))

    def group_rate(self, group: dict[str, Any], step: int) -> float:
        start = self._args.warmup_bias_lr if group["param_group"] == "bias" else 0
        return self._warmed(step, start, group["initial_lr"] * self._factor(step // self.per_epoch))

    def momentum(self, step: int) -> float:
        return self._warmed(step, self.recipe.warmup_momentum, self._momentum)

    def _warmed(self, step: int, start: float, end: float) -> float:
        return float(np.interp(step, [0, self._warmup], [start, end])) if step < self._warmup else end
