"""A model's detections and losses on held-out images."""

import math

import numpy as np
import torch
import torchvision  # noqa: F401  # Ultralytics takes its fast NMS only if it is already imported
from numpy.typing import NDArray
from torch import Tensor
from ultralytics.utils.nms import non_max_suppression
from ultralytics.utils.ops import scale_boxes

from sweep.data.dataset import Split
from sweep.records import COCO_DETECTIONS
from sweep.yolo.learner import Learner
from sweep.yolo.model import decode, head_outputs
from sweep.yolo.stream import Batch


class Evaluation:
    """Gathers the outputs of a learner's EMA, batch by batch."""

    def __init__(self, learner: Learner, split: Split, detection_limit: int) -> None:
        self._learner, self._split = learner, split
        recipe = learner.spec.train
        self._max_det = recipe.max_det if detection_limit == COCO_DETECTIONS else max(recipe.max_det, detection_limit)
        learner.ema.ema.set_head_attr(max_det=self._max_det, agnostic_nms=recipe.agnostic_nms)
        self._losses: list[Tensor] = []
        self._rows: list[NDArray[np.float64]] = []

    @torch.no_grad()
    def add(self, batch: Batch) -> None:
        learner, model, recipe = self._learner, self._learner.ema.ema, self._learner.spec.train
        learner.compute.seed(learner.spec.seed)
        outputs = head_outputs(model, batch.images, learner.precision)
        self._losses.append(torch.stack(list(learner.criterion(outputs, batch.targets)[1].values())))
        found = non_max_suppression(
            decode(model, outputs),
            recipe.conf,
            recipe.iou,
            agnostic=recipe.agnostic_nms,
            multi_label=True,
            max_det=self._max_det,
            end2end=model.end2end,
            max_time_img=math.inf,  # past the stock limit, a busy machine would lose detections
        )
        by_image = np.split(torch.cat(found).double().cpu().numpy(), np.cumsum([len(rows) for rows in found])[:-1])
        for (index, ratio_pad), rows in zip(batch.origins, by_image, strict=True):
            rows = rows[np.isfinite(rows).all(1)]
            boxes = scale_boxes(batch.images.shape[2:], rows[:, :4], self._split.sizes[index][::-1], ratio_pad)
            self._rows.append(np.column_stack([np.full(len(rows), index), boxes, rows[:, 4:]]))

    def losses(self) -> list[float | None]:
        return [loss if math.isfinite(loss) else None for loss in torch.stack(self._losses).mean(0).tolist()]

    def detections(self) -> NDArray[np.float64]:
        """Rows of image index, x1, y1, x2, y2, confidence, class, in the original images' pixels."""
        return np.concatenate(self._rows)
