"""One run's model, optimizer and EMA, and the step that Ultralytics' trainer would take with them."""

from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only
from ultralytics.models.yolo.detect import DetectionTrainer
from ultralytics.utils.torch_utils import ModelEMA

from sweep.errors import SweepError, describe
from sweep.records import LOSSES, Audit
from sweep.sources import Sources
from sweep.spec import RunSpec
from sweep.yolo.device import Compute
from sweep.yolo.graphs import RecordedPass, Recorder
from sweep.yolo.model import Outputs, build_model, freeze, head_outputs
from sweep.yolo.schedule import Schedule
from sweep.yolo.stream import MODEL, Batch, seed_for

MAX_GRADIENT_NORM = 10.0
MAX_NON_FINITE_STEPS = 10


class Learner:
    def __init__(self, spec: RunSpec, data: Audit, sources: Sources, compute: Compute) -> None:
        recipe, train = spec.train, data.splits["train"]
        self.spec, self.compute, self.precision = spec, compute, compute.precision(recipe)
        self.model = build_model(spec, data.names, sources)
        compute.place(self.model)
        freeze(self.model, recipe.freeze)
        self.model.args = SimpleNamespace(**recipe.model_dump())
        if recipe.cls_pw:
            counts = np.array(train.by_class, np.float32)
            weights = DetectionTrainer.compute_class_weights(SimpleNamespace(args=recipe), counts)
            self.model.class_weights = torch.from_numpy(weights / weights.mean())
        self.criterion = self.model.init_criterion()
        self.ema = ModelEMA(self.model)
        self.schedule = Schedule(self.model, recipe, train.images, len(data.names))
        self.scaler = torch.amp.GradScaler(compute.device.type, enabled=self.precision == torch.float16)
        self._parameters = [parameter for parameter in self.model.parameters() if parameter.requires_grad]
        self._gradients = [torch.zeros_like(parameter) for parameter in self._parameters]
        for parameter, gradient in zip(self._parameters, self._gradients, strict=True):
            parameter.grad = gradient
        self._forward = partial(head_outputs, self.model, precision=self.precision)
        self.recorded: RecordedPass | None = None

        self.step = 0  # steps taken, counted over the whole run
        self._last_update = -1
        # On the device, so that logging never waits for it: the epoch's summed losses and finite steps, and how
        # many steps in a row have not been finite.
        self._tally = torch.zeros(len(LOSSES) + 2, device=compute.device)

    def train_step(self, batch: Batch) -> None:
        losses = self._accumulate(batch)
        finite = losses.isfinite().all()
        self._tally[:-2] += losses.where(finite, 0)
        self._tally[-2] += finite
        self._tally[-1] = (self._tally[-1] + 1) * ~finite
        if self.step - self._last_update >= self.schedule.accumulation(self.step):
            self._update()
        self.step += 1
        if self.step % self.schedule.per_epoch == 0:
            self._advance_loss(1)

    def _accumulate(self, batch: Batch) -> Tensor:
        # A user's module may draw random numbers, and must not get other ones in another cohort.
        self.compute.seed(seed_for(self.spec.seed, MODEL, self.step))
        if self.recorded and self.recorded.shape == batch.images.shape:
            return self.recorded.run(batch.images, partial(self._loss, batch))
        total, parts = self._loss(batch, self._forward(batch.images))
        total.backward()
        return parts

    def _loss(self, batch: Batch, outputs: Outputs) -> tuple[Tensor, Tensor]:
        loss, parts = self.criterion(outputs, batch.targets)
        return self.scaler.scale(loss.sum()), torch.stack(list(parts.values()))

    def _update(self) -> None:
        optimizer = self.schedule.optimizer
        self.schedule.set_rates(self.step)
        self.scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        with self.schedule.arithmetic():
            self.scaler.step(optimizer)
        self.scaler.update()
        torch._foreach_zero_(self._gradients)
        self.ema.update(self.model)
        self._last_update = self.step

    def _advance_loss(self, epochs: int) -> None:
        """YOLO26's loss shifts its weight from one head to the other as the epochs pass."""
        for _ in range(epochs if hasattr(self.criterion, "update") else 0):
            self.criterion.update()

    def record(self, batch: Batch, recorder: Recorder) -> str | None:
        """Use a recorded pass if it gives the eager one's result on this batch. Otherwise returns why not.

        Under `deterministic` the two must agree to the bit, so which of them ran never shows in a result.
        """
        state = [*self._gradients, *self.model.buffers()]
        before = [tensor.clone() for tensor in state]

        def restore() -> None:
            for tensor, saved in zip(state, before, strict=True):
                tensor.copy_(saved)

        def outcome() -> list[Tensor]:
            restore()
            return [self._accumulate(batch), *(tensor.clone() for tensor in state)]

        scaler, reason = self.scaler, None
        # Unscaled, because the scaler's first guesses overflow, and infinities would agree with anything.
        self.scaler = torch.amp.GradScaler(enabled=False)
        try:
            eager = outcome()
            self.recorded = RecordedPass(
                self._forward, self._parameters, batch.images, partial(self._loss, batch), recorder
            )
            tolerance = 0 if self.spec.train.deterministic else 0.01
            difference = torch.stack([(a - b).float().norm() for a, b in zip(eager, outcome(), strict=True)]).norm()
            if not difference <= tolerance * torch.stack([a.norm() for a in eager if a.is_floating_point()]).norm():
                reason = "the recorded pass differs from the eager one"
        except RuntimeError as error:
            reason = describe(error)
        finally:
            self.scaler = scaler
            restore()
        if reason:
            self.recorded = None
        return reason

    def check_finite(self) -> None:
        """Waits for the device, so it is called now and then."""
        tensors = [tensor for tensor in self.model.state_dict().values() if tensor.is_floating_point()]
        tensors += [] if self.scaler.is_enabled() else self._gradients  # a scaler skips an update that overflows
        if self._tally[-1] >= MAX_NON_FINITE_STEPS or not torch.stack(torch._foreach_norm(tensors)).isfinite().all():
            epoch = (self.step - 1) // self.schedule.per_epoch + 1
            other = " or set amp: bf16" if self.precision == torch.float16 else ""
            raise SweepError(f"the loss or the weights became non-finite in epoch {epoch}. Lower lr0{other}.")

    def close_epoch(self) -> list[float | None]:
        """The epoch's mean losses."""
        *sums, steps, _ = self._tally.tolist()
        self._tally[:-1] = 0
        return [total / steps if steps else None for total in sums]

    def state(self) -> dict[str, Any]:
        """A copy of everything that the next step depends on, on the CPU."""
        state = {
            "step": self.step,
            "last_update": self._last_update,
            "model": dict(self.model.state_dict()),
            "ema": dict(self.ema.ema.state_dict()),
            "ema_updates": self.ema.updates,
            "optimizer": self.schedule.optimizer.state_dict()["state"],
            "scaler": self.scaler.state_dict(),
            "gradients": self._gradients if self._last_update < self.step - 1 else [],
            "tally": self._tally,
        }
        copy = tree_map_only(Tensor, lambda tensor: tensor.to("cpu", copy=True, non_blocking=True), state)
        self.compute.synchronize()
        return copy

    def restore(self, state: dict[str, Any]) -> None:
        self.step, self._last_update, self.ema.updates = state["step"], state["last_update"], state["ema_updates"]
        self.model.load_state_dict(state["model"])
        self.ema.ema.load_state_dict(state["ema"])
        self._tally.copy_(state["tally"])
        self._advance_loss(self.step // self.schedule.per_epoch)
        optimizer = self.schedule.optimizer
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state["optimizer"]})
        for parameter, moments in optimizer.state.items():  # fused kernels need this device's memory layout
            moments.update({k: torch.empty_like(parameter).copy_(v) for k, v in moments.items() if v.ndim == 4})
        if state["scaler"] and self.scaler.is_enabled():
            self.scaler.load_state_dict(state["scaler"])
        # Saved gradients carry the saved loss scale, and another kind of device may use none.
        rescale = self.scaler.get_scale() / state["scaler"].get("scale", 1.0)
        for gradient, saved in zip(self._gradients, state["gradients"], strict=False):
            gradient.copy_(saved * rescale)
