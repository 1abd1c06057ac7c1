"""The positions at which a head predicts."""

from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from ultralytics.utils.tal import make_anchors


@dataclass(frozen=True)
class Anchors:
    centres: Tensor  # (2, anchors): x and y, in cells of their own level
    strides: Tensor  # (1, anchors)
    extent: Tensor  # (4,): the image's width, height, width and height

    @classmethod
    def of(cls, features: list[Tensor], strides: tuple[float, ...]) -> "Anchors":
        return _anchors(tuple(tuple(level.shape[2:]) for level in features), strides, features[0].device)


@cache
def _anchors(shapes: tuple[tuple[int, ...], ...], strides: tuple[float, ...], device: torch.device) -> Anchors:
    """Made on the host and kept for good, since a recorded step holds their addresses."""
    centres, by_anchor = make_anchors([torch.empty(0, 0, *shape) for shape in shapes], strides)
    extent = torch.tensor(shapes[0][::-1] * 2) * float(strides[0])
    return Anchors(*(tensor.contiguous().to(device, non_blocking=True) for tensor in (centres.T, by_anchor.T, extent)))
