"""How well two boxes overlap."""

from collections.abc import Callable

from torch import Tensor
from ultralytics.utils.metrics import bbox_iou

# From a box and the one that it is measured against, as corners in the last axis, to a value that is 1 for a match.
# The other axes broadcast. It must not read the device or depend on values for its shapes: it runs in CUDA graphs.
Overlap = Callable[[Tensor, Tensor], Tensor]


def complete_iou(box: Tensor, other: Tensor) -> Tensor:
    return bbox_iou(box, other, xywh=False, CIoU=True).squeeze(-1)
