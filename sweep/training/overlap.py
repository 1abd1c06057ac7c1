"""How well two boxes overlap, in each of the forms that `box_iou` names."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor
from ultralytics.utils.metrics import bbox_iou

# From a box and the one that it is measured against, as corners in the last axis, to a value that is 1 for a match.
# The other axes broadcast. It must not read the device or depend on values for its shapes: it runs in CUDA graphs.
Overlap = Callable[[Tensor, Tensor], Tensor]

EPS = 1e-7
SHAPE_POWER = 4  # SIoU's theta


def _stock(box: Tensor, other: Tensor, **form: bool) -> Tensor:
    return bbox_iou(box, other, xywh=False, **form).squeeze(-1)


complete_iou = partial(_stock, CIoU=True)


def _sides(box: Tensor, other: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Along x and y: the box's, the other's, and those of the least box around both."""
    around = box[..., 2:].maximum(other[..., 2:]) - box[..., :2].minimum(other[..., :2])
    return box[..., 2:] - box[..., :2], other[..., 2:] - other[..., :2], around


def efficient_iou(box: Tensor, other: Tensor) -> Tensor:
    """Zhang et al. (Neurocomputing 2022), without the focal weight."""
    own, wanted, around = _sides(box, other)
    return _stock(box, other, DIoU=True) - ((own - wanted).square() / (around.square() + EPS)).sum(-1)


def scylla_iou(box: Tensor, other: Tensor) -> Tensor:
    """Gevorgyan (2022). Its angle cost is sin(2 alpha), here as 2xy / (x² + y²), whose gradient is finite at 0."""
    own, wanted, around = _sides(box, other)
    offset = (other[..., :2] + other[..., 2:] - box[..., :2] - box[..., 2:]) / 2
    angle = 2 * (offset[..., :1] * offset[..., 1:]).abs() / (offset.square().sum(-1, keepdim=True) + EPS)
    distance = 1 - torch.exp((angle - 2) * (offset / (around + EPS)).square())
    shape = (1 - torch.exp(-(own - wanted).abs() / (own.maximum(wanted) + EPS))) ** SHAPE_POWER
    return _stock(box, other) - (distance + shape).sum(-1) / 2


OVERLAPS: dict[str, Overlap] = {
    "ciou": complete_iou,
    "giou": partial(_stock, GIoU=True),
    "diou": partial(_stock, DIoU=True),
    "eiou": efficient_iou,
    "siou": scylla_iou,
}
