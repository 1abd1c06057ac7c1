"""Coordinate Attention's work on full-size tensors: the means of rows and columns, and the product with their gates.

Strips are (images, channels, height + width, 1), with the rows first. All tensors are channels-last.
"""

# mypy: disable-error-code="no-untyped-def"
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from sweep.training.kernels.norm import Layout, channels_of, rows_of

_for_any_size = triton.jit(do_not_specialize=["height", "width", "rows", "vectors"])


@_for_any_size
def _sum_strips(
    x, dy, gates, out, height, width, rows, vectors,
    VECTOR: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """Each strip's mean or, with `dy`, the gradient of its gate."""
    channel, real, strip = channels_of(vectors, VECTOR, WIDTH)
    image, line = (strip // (height + width)).to(tl.int64), strip % (height + width)
    is_row = line < height
    start = image * height * width + tl.where(is_row, line * width, line - height)
    step, length = tl.where(is_row, 1, width), tl.where(is_row, width, height)
    crossing = image * (height + width) + tl.where(is_row, height, 0)
    total = tl.zeros((HEIGHT, WIDTH), tl.float32)
    for first in range(0, length, HEIGHT):
        along = first + tl.arange(0, HEIGHT)[:, None]
        at, there = (start + along * step) * (vectors * VECTOR) + channel, real & (along < length)
        value = tl.load(x + at, there, 0).to(tl.float32)
        if dy is None:
            total += value / length
        else:
            gate = tl.load(gates + (crossing + along) * (vectors * VECTOR) + channel, there, 0)
            total += value * tl.load(dy + at, there, 0) * gate
    tl.store(out + strip.to(tl.int64) * (vectors * VECTOR) + channel, tl.sum(total, 0)[None, :], real)


@_for_any_size
def _spread_strips(
    x, strips, out, GATING: tl.constexpr, height, width, rows, vectors,
    VECTOR: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    """`x` times the gates of its row and column, or else plus the gradients of their means."""
    channel, real, tile = channels_of(vectors, VECTOR, WIDTH)
    row = rows_of(tile, HEIGHT)
    at, there = row * (vectors * VECTOR) + channel, real & (row < rows)
    line, column = row.to(tl.int32) // width, row.to(tl.int32) % width
    first = line // height * (height + width)
    by_row = tl.load(strips + (first + line % height) * (vectors * VECTOR) + channel, there).to(tl.float32)
    by_column = tl.load(strips + (first + height + column) * (vectors * VECTOR) + channel, there).to(tl.float32)
    value = tl.load(x + at, there).to(tl.float32)
    value = value * by_row * by_column if GATING else value + by_row * (1 / width) + by_column * (1 / height)
    tl.store(out + at, value, there)


def _packed(tensor: Tensor) -> Tensor:
    return tensor.contiguous(memory_format=torch.channels_last)


def _summed(x: Tensor, dy: Tensor | None = None, gates: Tensor | None = None) -> Tensor:
    (images, channels, height, width), cut = x.shape, Layout(x, tile=2048)
    out = x.new_empty(images, height + width, 1, channels).permute(0, 3, 1, 2)
    _sum_strips[(cut.across * images * (height + width),)](x, dy, gates, out, height, width, *cut.sizes)
    return out


def _spread(x: Tensor, strips: Tensor, *, gating: bool) -> Tensor:
    out, cut = torch.empty_like(x), Layout(x, tile=2048)
    _spread_strips[cut.mapping](x, strips, out, gating, *x.shape[2:], *cut.sizes)
    return out


class _Means(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> tuple[Tensor, Tensor]:
        return x.view_as(x), _summed(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Tensor:
        return _spread(*map(_packed, gradients), gating=False)


class _Gated(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, gates: Tensor) -> Tensor:
        ctx.save_for_backward(x, gates)
        return _spread(x, gates, gating=True)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, Tensor]:
        (x, gates), dy = ctx.saved_tensors, _packed(*gradients)
        return _spread(dy, gates, gating=True), _summed(x, dy, gates)


def means(x: Tensor) -> tuple[Tensor, Tensor]:
    """`x` again, and its strips. Go on with that `x`, so that its two gradients are added in one pass."""
    return _Means.apply(_packed(x))


def gated(x: Tensor, gates: Tensor) -> Tensor:
    return _Gated.apply(x, _packed(gates))
