"""The built-in attentions. Each takes channels, a ratio and `identity`, and keeps its input's shape.

Pooling is `mean()` throughout: adaptive pooling has no deterministic backward pass on CUDA, and exports badly.
"""

import math

import torch
from torch import Tensor, nn


class OpensItself(nn.Module):
    """With `identity`, its last convolutions are zero and each sigmoid is doubled. Other modules are faded in."""


def _open_at_start(identity: bool, *convolutions: nn.Module) -> float:
    """Returns the factor for the sigmoid behind each of these convolutions."""
    if identity:
        for convolution in convolutions:
            for parameter in convolution.parameters():
                nn.init.zeros_(parameter)
    return 2.0 if identity else 1.0


def _bottleneck(channels: int, ratio: int) -> tuple[nn.Sequential, nn.Conv2d]:
    middle = max(channels // ratio, 1)
    return nn.Sequential(nn.Conv2d(channels, middle, 1), nn.ReLU()), nn.Conv2d(middle, channels, 1)


class CoordinateAttention(OpensItself):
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
        rows, columns = self.gates(torch.cat([by_row, by_column.transpose(2, 3)], 2), height)
        return as_nchw(stored * as_stored(rows) * as_stored(columns.transpose(2, 3)))

    def gates(self, means: Tensor, height: int) -> tuple[Tensor, Tensor]:
        """For the rows and for the columns, from their means, which stand in that order along the third axis."""
        strips = self.act(self.norm(self.reduce(means)))
        return self.rows(strips[:, :, :height]).sigmoid() * self.gain, self.columns(strips[:, :, height:]).sigmoid()


class PaperCoordinateAttention(CoordinateAttention):
    """As in Hou, Zhou and Feng (CVPR 2021)."""

    least_middle = 8
    activation = nn.Hardswish


class SqueezeExcitation(OpensItself):
    def __init__(self, channels: int, ratio: int, identity: bool) -> None:
        super().__init__()
        self.reduce, self.expand = _bottleneck(channels, ratio)
        self.gain = _open_at_start(identity, self.expand)

    def forward(self, x: Tensor) -> Tensor:
        return x * (self.expand(self.reduce(x.mean((2, 3), keepdim=True))).sigmoid() * self.gain)


class CBAM(OpensItself):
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


class EfficientChannelAttention(OpensItself):
    """As in Wang et al. (CVPR 2020): a channel's gate comes from the means of the channels beside it."""

    def __init__(self, channels: int, _ratio: int | None, identity: bool) -> None:
        super().__init__()
        kernel = int((math.log2(channels) + 1) / 2) | 1  # the paper's gamma is 2 and its b is 1
        self.across = nn.Conv1d(1, 1, kernel, padding=kernel // 2, bias=False)
        self.gain = _open_at_start(identity, self.across)

    def forward(self, x: Tensor) -> Tensor:
        return x * (self.across(x.mean((2, 3))[:, None]).sigmoid() * self.gain)[:, 0, :, None, None]


class EfficientMultiScaleAttention(nn.Module):
    """As in Ouyang et al. (ICASSP 2023). In each group of channels, a 1x1 and a 3x3 branch weigh each other's maps."""

    def __init__(self, channels: int, _ratio: int | None, _identity: bool) -> None:
        super().__init__()
        self.width = width = channels // math.gcd(channels, 8)
        self.strips = nn.Conv2d(width, width, 1)
        self.norm = nn.GroupNorm(width, width)
        self.local = nn.Conv2d(width, width, 3, padding=1)

    def forward(self, x: Tensor) -> Tensor:
        groups = x.reshape(-1, self.width, x.shape[2], x.shape[3])
        rows, columns = (self.strips(groups.mean(axis, keepdim=True)).sigmoid() for axis in (3, 2))
        wide, local = self.norm(groups * rows * columns), self.local(groups)
        wide_shares, local_shares = (branch.mean((2, 3), keepdim=True).softmax(1) for branch in (wide, local))
        by_position = (wide_shares * local + local_shares * wide).sum(1, keepdim=True)
        return (groups * by_position.sigmoid()).reshape(x.shape)


class SimAM(nn.Module):
    """As in Yang et al. (ICML 2021): a value's gate grows with its distance from its channel's mean."""

    def __init__(self, _channels: int, _ratio: int | None, _identity: bool) -> None:
        super().__init__()

    def forward(self, x: Tensor) -> Tensor:
        squares = (x.float() - x.mean((2, 3), keepdim=True)).square()  # their sum would overflow in fp16
        variance = squares.sum((2, 3), keepdim=True) / (x.shape[2] * x.shape[3] - 1)
        return x * (squares / (4 * (variance + 1e-4)) + 0.5).sigmoid().type_as(x)
