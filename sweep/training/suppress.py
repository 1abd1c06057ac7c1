"""From a head's predictions to detections, as Ultralytics' non-maximum suppression gives them.

The device picks a whole batch's candidates, and hands them over in one transfer. The host then suppresses them, image
by image: one suppression over a batch would take time and memory in the square of its candidates.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torchvision.ops import nms
from ultralytics.utils.ops import xywh2xyxy

from sweep.config.recipe import Recipe

MAX_CANDIDATES = 30_000  # in an image
CLASS_OFFSET = 7680  # pixels by which each class's boxes are set apart, so that they suppress only each other

Rows = NDArray[np.float32]  # x1, y1, x2, y2, confidence, class


def found_on_device(predictions: Tensor, recipe: Recipe, *, end2end: bool) -> Rows:
    """For each image of a batch, what `detections_in` takes."""
    return (predictions if end2end else candidates(predictions, recipe.conf)).cpu().numpy()


def detections_in(rows: Rows, recipe: Recipe, max_det: int) -> Rows:
    rows = suppress(rows, recipe, max_det) if recipe.nms else rows[rows[:, 4] > recipe.conf]
    return rows[np.isfinite(rows).all(1)]


def candidates(predictions: Tensor, conf: float) -> Tensor:
    """For each image, the rows of its most confident pairs of anchor and class, in the order of the anchors.

    `predictions` is (images, 4 + classes, anchors). All images get as many rows, and the spare ones have confidence 0.
    """
    classes, scores = predictions.shape[1] - 4, predictions[:, 4:].mT.flatten(1)
    passes = scores > conf
    scores = scores.where(passes, 0)
    chosen = scores.topk(min(int(passes.sum(1).max()), MAX_CANDIDATES), sorted=False).indices.sort().values
    boxes = xywh2xyxy(predictions[:, :4].mT).gather(1, (chosen // classes)[..., None].expand(-1, -1, 4))
    return torch.cat([boxes, scores.gather(1, chosen)[..., None], (chosen % classes)[..., None].float()], 2)


def suppress(rows: Rows, recipe: Recipe, max_det: int) -> Rows:
    """One image's detections, the most confident first."""
    rows = rows[rows[:, 4] > recipe.conf]
    rows = rows[np.argsort(-rows[:, 4], kind="stable")]
    boxes = torch.from_numpy(rows[:, :4] + rows[:, 5:] * (0 if recipe.agnostic_nms else CLASS_OFFSET))
    # A box is suppressed only by more confident ones, so the first rows often settle all that is kept.
    count = 2 * max_det
    while True:
        kept = nms(boxes[:count], torch.from_numpy(rows[:count, 4]), recipe.iou).numpy()
        if len(kept) >= max_det or count >= len(rows):
            return rows[kept[:max_det]]
        count *= 3
