"""One run's model, loss and update, and the step that Ultralytics' trainer would take with them."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from ultralytics.models.yolo.detect import DetectionTrainer

from sweep.base.errors import SweepError
from sweep.config.recipe import Recipe
from sweep.config.spec import RunSpec
from sweep.models.build import build_model, freeze
from sweep.models.head import head_outputs
from sweep.planning.sources import Sources
from sweep.store.records import LOSSES, Audit, SplitCounts
from sweep.training.device import Compute
from sweep.training.exactness import watching_exactness
from sweep.training.fusing import fuse
from sweep.training.graphs import Graphs, Lane, Recorder, Trial
from sweep.training.loss import DetectionLoss
from sweep.training.schedule import Schedule
from sweep.training.stream import MODEL, Batch, seed_for
from sweep.training.update import Updater, float_state

MAX_NON_FINITE_STEPS = 10


class Learner:
    """A step never waits for the device. With a `recorder`, full batches and updates run as CUDA graphs."""

    def __init__(
        self, spec: RunSpec, data: Audit, sources: Sources, compute: Compute, recorder: Recorder | None = None
    ) -> None:
        recipe, train = spec.recipe, data.splits["train"]
        self.spec, self.compute, self.precision = spec, compute, compute.precision(recipe)
        self.model = build_model(spec, data.names, sources)
        compute.place(self.model)
        freeze(self.model, recipe.freeze)
        self.loss = DetectionLoss(self.model, recipe, _class_weights(recipe, train))
        self.schedule = Schedule(self.model, recipe, train.images, len(data.names))
        self.updater = Updater(self.model, self.schedule, scaled=self.precision == torch.float16)
        self.ema = self.updater.ema
        if compute.profile.fused:  # the EMA, which is validated and shipped, is already a copy
            fuse(self.model)
        self.graphs = Graphs(recorder, exact=recipe.deterministic) if recorder else None
        self.why_inexact: str | None = None
        self._is_watched = not compute.is_cuda
        self._full_batch = min(recipe.batch, train.images)

        self.step = 0  # steps taken, counted over the whole run
        self._last_update = -1
        # On the device, so that logging never waits for it. The sums and the count are the current epoch's.
        self._tally = torch.zeros(len(LOSSES) + 2, device=compute.device)
        self._loss_sums, self._finite_steps, self._non_finite_streak = self._tally.split([len(LOSSES), 1, 1])

    def train_step(self, batch: Batch) -> None:
        if self._is_watched:
            return self._step(batch)
        with watching_exactness() as reasons:
            self._step(batch)
        self._is_watched, self.why_inexact = True, next(iter(reasons), None)
        if self.graphs and reasons:
            self.graphs.exact = False
        return None

    def _step(self, batch: Batch) -> None:
        self.loss.set_epoch(self.step // self.schedule.per_epoch)
        self._seed()
        if self.graphs and len(batch.images) == self._full_batch:
            # Tried unscaled, because the first loss scales overflow.
            trial = Trial(self._changed_by_accumulate, self._seed, self.updater.unscaled)
            self.graphs.run(len(batch.targets), partial(self._accumulate, self.graphs.recorder.stage(batch)), trial)
        else:
            self._accumulate(batch)
        if self.step - self._last_update >= self.schedule.accumulation(self.step):
            self.updater.set_rates(self.step)
            if self.graphs and self.graphs.is_weighed:
                self.graphs.run("update", self.updater.apply, Trial(self.updater.changed_by_apply))
            else:
                self.updater.apply()
            self._last_update = self.step
        self.step += 1

    def lane_for(self, batch: Batch) -> Lane | None:
        """Where the step on this batch can run beside other models', which it can if it is all replays."""
        if self.graphs and len(batch.images) == self._full_batch:
            return self.graphs.lane_for(len(batch.targets), "update")
        return None

    def _seed(self) -> None:
        """A user's module may draw random numbers, and must not get other ones in another cohort."""
        self.compute.seed(seed_for(self.spec.seed, MODEL, self.step))

    def _accumulate(self, batch: Batch) -> None:
        total, parts = self.loss(head_outputs(self.model, batch.images, self.precision), batch.targets)
        self.updater.accumulate(total)
        finite = parts.isfinite().all()
        self._loss_sums += parts.where(finite, 0)
        self._finite_steps += finite
        self._non_finite_streak.add_(1).mul_(~finite)

    def _changed_by_accumulate(self) -> list[Tensor]:
        return [self.updater.gradient, self._tally, *self.model.buffers()]

    def check_finite(self) -> None:
        """Waits for the device, so it is called now and then."""
        tensors = float_state(self.model)
        tensors += [] if self.updater.scaled else [self.updater.gradient]  # a scaled update skips an overflow
        sound = torch.stack(torch._foreach_norm(tensors)).isfinite().all()
        if not sound & (self._non_finite_streak < MAX_NON_FINITE_STEPS):
            epoch = (self.step - 1) // self.schedule.per_epoch + 1
            other = " or set amp: bf16" if self.precision == torch.float16 else ""
            raise SweepError(f"the loss or the weights became non-finite in epoch {epoch}. Lower lr0{other}.")

    def close_epoch(self) -> list[float | None]:
        """The epoch's mean losses."""
        sums, steps = self._loss_sums.tolist(), self._finite_steps.item()
        self._loss_sums.zero_()
        self._finite_steps.zero_()
        return [total / steps if steps else None for total in sums]

    def state(self) -> dict[str, Any]:
        """A copy of everything that the next step depends on, on the CPU."""
        state = self.updater.state() | {
            "step": self.step,
            "last_update": self._last_update,
            "model": dict(self.model.state_dict()),
            "tally": self._tally,
        }
        if self._last_update == self.step - 1:
            state["gradients"] = []
        copy = tree_map_only(Tensor, lambda tensor: tensor.to("cpu", copy=True, non_blocking=True), state)
        self.compute.synchronize()
        return copy

    def restore(self, state: dict[str, Any]) -> None:
        self.step, self._last_update = state["step"], state["last_update"]
        self.model.load_state_dict(state["model"])
        self.updater.restore(state)
        self._tally.copy_(state["tally"])


def _class_weights(recipe: Recipe, train: SplitCounts) -> Tensor | None:
    if not recipe.cls_pw:
        return None
    weights = DetectionTrainer.compute_class_weights(SimpleNamespace(args=recipe), np.array(train.by_class, np.float32))
    return torch.from_numpy(weights / weights.mean())
