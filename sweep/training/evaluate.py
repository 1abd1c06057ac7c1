"""A model's detections and losses on held-out images."""

import math
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from ultralytics.utils.ops import scale_boxes

from sweep.base import machine
from sweep.data.dataset import Split
from sweep.models.head import decode, head_outputs
from sweep.store.records import COCO_DETECTIONS
from sweep.training.learner import Learner
from sweep.training.stream import Batch
from sweep.training.suppress import Rows, detections_in, found_on_device

MAX_THREADS = 8


@cache
def _threads() -> ThreadPoolExecutor:
    """They suppress one model's batch while a GPU computes the next."""
    return ThreadPoolExecutor(min(machine.cores(), MAX_THREADS))


class Evaluation:
    """Gathers the outputs of a learner's EMA, batch by batch."""

    def __init__(self, learner: Learner, split: Split, detection_limit: int) -> None:
        self._learner, self._split = learner, split
        recipe = learner.spec.recipe
        self._max_det = recipe.max_det if detection_limit == COCO_DETECTIONS else max(recipe.max_det, detection_limit)
        learner.ema.ema.set_head_attr(max_det=self._max_det, agnostic_nms=recipe.agnostic_nms)
        self._losses: list[Tensor] = []
        self._rows: list[NDArray[np.float64]] = []
        self._pending: Iterable[NDArray[np.float64]] = ()

    @torch.no_grad()
    def add(self, batch: Batch) -> None:
        learner, model = self._learner, self._learner.ema.ema
        learner.compute.seed(learner.spec.seed)
        outputs = head_outputs(model, batch.images, learner.precision)
        self._losses.append(learner.loss.parts(outputs, batch.targets))
        predictions = decode(model, outputs, learner.loss.strides)
        self._collect()
        found = found_on_device(predictions, learner.spec.recipe, end2end=model.end2end)
        finish = partial(self._in_original_pixels, batch.images.shape[2:])
        if learner.compute.is_cuda:
            self._pending = _threads().map(finish, batch.origins, found)
        else:
            self._rows += map(finish, batch.origins, found)

    def _in_original_pixels(self, shape: torch.Size, origin: tuple[int, Any], found: Rows) -> NDArray[np.float64]:
        (index, ratio_pad), recipe = origin, self._learner.spec.recipe
        rows = detections_in(found, recipe, self._max_det).astype(np.float64)
        boxes = scale_boxes(shape, rows[:, :4], self._split.sizes[index][::-1], ratio_pad)
        return np.column_stack([np.full(len(rows), index), boxes, rows[:, 4:]])

    def _collect(self) -> None:
        self._rows += self._pending
        self._pending = ()

    def losses(self) -> list[float | None]:
        return [loss if math.isfinite(loss) else None for loss in torch.stack(self._losses).mean(0).tolist()]

    def detections(self) -> NDArray[np.float64]:
        """Rows of image index, x1, y1, x2, y2, confidence, class, in the original images' pixels."""
        self._collect()
        return np.concatenate(self._rows)
