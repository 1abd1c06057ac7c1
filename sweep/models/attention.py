"""The built-in attentions. Each takes channels, a ratio and `identity`, and keeps its input's shape.

With `identity`, a module starts as the identity: its last convolutions are zero and each sigmoid is doubled.
Pooling is `mean()` throughout: adaptive pooling has no deterministic backward pass on CUDA, and exports badly.
"""

import torch
from torch import Tensor, nn


def _open_at_start(identity: bool, *convolutions: nn.Conv2d) -> float:
    """Returns the factor for the sigmoid behind each of these convolutions."""
    if identity:
        for convolution in convolutions:
            for parameter in convolution.parameters():
                nn.init.zeros_(parameter)
    return 2.0 if identity else 1.0


def _bottleneck(channels: int, ratio: int) -> tuple[nn.Sequential, nn.Conv2d]:
    middle = max(channels // ratio, 1)
    return nn.Sequential(nn.Conv2d(channels, middle, 1), nn.ReLU()), nn.Conv2d(middle, channels, 1)


class CoordinateAttention(nn.Module):
    least_middle = 1
    activation: type[nn.Module] = nn.ReLU

    def __init__(self, channels: int, ratio: int, identity: bool) -> None:
        super().__init__()
        middle = max(channels // ratio, self.least_middle)
        self.reduce = nn.Conv2d(channels, middle, 1)
        self.norm = nn.BatchNorm2d(middle)
        self.act = self.activation()
        self.rows = nn.Conv2d(middle, channels, 1)
        self.columns = nn.Conv2d(middle, channels, 1)
        self.gain = _open_at_start(identity, self.rows, self.columns) ** 2

    def forward(self, x: Tensor) -> Tensor:
        # Full-size tensors are handled with their axes in memory order. On channels-last input, the gradients of
        # the means and products are otherwise made channels-first, which doubles the module's time on a CPU.
        last = isinstance(x, Tensor) and x.stride(1) == 1  # while it is traced, x is no tensor

        def as_stored(tensor: Tensor) -> Tensor:
            return tensor.permute(0, 2, 3, 1) if last else tensor

        def as_nchw(tensor: Tensor) -> Tensor:
            return tensor.permute(0, 3, 1, 2) if last else tensor

        height, stored = x.shape[2], as_stored(x)
        by_row, by_column = (as_nchw(stored.mean(axis, keepdim=True)) for axis in ((2, 1) if last else (3, 2)))
        strips = self.act(self.norm(self.reduce(torch.cat([by_row, by_column.transpose(2, 3)], 2))))
        rows = self.rows(strips[:, :, :height]).sigmoid() * self.gain
        columns = self.columns(strips[:, :, height:]).sigmoid().transpose(2, 3)
        return as_nchw(stored * as_stored(rows) * as_stored(columns))


class PaperCoordinateAttention(CoordinateAttention):
    """As in Hou, Zhou and Feng (CVPR 2021)."""

    least_middle = 8
    activation = nn.Hardswish


class SqueezeExcitation(nn.Module):
    def __init__(self, channels: int, ratio: int, identity: bool) -> None:
        super().__init__()
        self.reduce, self.expand = _bottleneck(channels, ratio)
        self.gain = _open_at_start(identity, self.expand)

    def forward(self, x: Tensor) -> Tensor:
        return x * (self.expand(self.reduce(x.mean((2, 3), keepdim=True))).sigmoid() * self.gain)


class CBAM(nn.Module):
    """As in Woo et al. (ECCV 2018). Ultralytics' module of this name has no ratio and no channel maximum."""

    def __init__(self, channels: int, ratio: int, identity: bool) -> None:
        super().__init__()
        self.reduce, self.expand = _bottleneck(channels, ratio)
        self.spatial = nn.Conv2d(2, 1, 7, padding=3, bias=False)
        self.gain = _open_at_start(identity, self.expand, self.spatial)

    def forward(self, x: Tensor) -> Tensor:
        mean, peak = x.mean((2, 3), keepdim=True), x.amax((2, 3), keepdim=True)
        x = x * ((self.expand(self.reduce(mean)) + self.expand(self.reduce(peak))).sigmoid() * self.gain)
        maps = torch.cat([x.mean(1, keepdim=True), x.amax(1, keepdim=True)], 1)
        return x * (self.spatial(maps).sigmoid() * self.gain)
