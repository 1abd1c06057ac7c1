"""BatchNorm and the SiLU behind it as one operation.

Apart, they pass over a tensor 15 times in a step and keep two copies of it. Together they pass 8 times and keep one.
A channels-last tensor is read as a table with a row for each position.
"""

# mypy: disable-error-code="no-untyped-def"
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

TILE = 4096  # elements that a program holds at a time
PARTS = 512  # partial sums of a channel, at most
FINISHED_TOGETHER = 8  # channels
_for_any_size = triton.jit(do_not_specialize=["rows", "vectors", "pitch", "parts", "silu"])


@triton.jit
def channels_of(vectors, VECTOR: tl.constexpr, WIDTH: tl.constexpr):
    channel = tl.program_id(0) % tl.cdiv(vectors * VECTOR, WIDTH) * WIDTH + tl.arange(0, WIDTH)[None, :]
    return channel, channel < vectors * VECTOR, tl.program_id(0) // tl.cdiv(vectors * VECTOR, WIDTH)


@triton.jit
def rows_of(tile, HEIGHT: tl.constexpr):
    return tile.to(tl.int64) * HEIGHT + tl.arange(0, HEIGHT)[:, None]


@triton.jit
def _store_sums(sums, first, second, part, channel, channels):
    tl.store(sums + 2 * part * channels + channel, tl.sum(first, 0)[None, :], channel < channels)
    tl.store(sums + (2 * part + 1) * channels + channel, tl.sum(second, 0)[None, :], channel < channels)


@triton.jit
def _totals(sums, parts, channels, PARTS: tl.constexpr, WIDTH: tl.constexpr):
    channel, part = tl.program_id(0) * WIDTH + tl.arange(0, WIDTH), tl.arange(0, PARTS)[:, None]
    at, there = sums + 2 * part * channels + channel[None, :], (part < parts) & (channel[None, :] < channels)
    return channel, tl.sum(tl.load(at, there, 0), 0), tl.sum(tl.load(at + channels, there, 0), 0)


@triton.jit
def _through_silu(gradient, before, silu):
    if silu:
        gate = tl.sigmoid(before)
        gradient *= gate * (1 + before * (1 - gate))
    return gradient


@_for_any_size
def _sum_inputs(x, sums, parts, rows, vectors, VECTOR: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr):
    """Of the distances from the first row and their squares: plain squares would lose the variance to a large mean."""
    channel, real, part = channels_of(vectors, VECTOR, WIDTH)
    origin = tl.load(x + channel, real, 0).to(tl.float32)
    first, second = tl.zeros((HEIGHT, WIDTH), tl.float32), tl.zeros((HEIGHT, WIDTH), tl.float32)
    for tile in range(part, tl.cdiv(rows, HEIGHT), parts):
        row = rows_of(tile + 0 * part, HEIGHT)
        there = real & (row < rows)
        value = tl.where(there, tl.load(x + row * (vectors * VECTOR) + channel, there, 0).to(tl.float32) - origin, 0)
        first += value
        second += value * value
    _store_sums(sums, first, second, part, channel, vectors * VECTOR)


@triton.jit(do_not_specialize=["parts", "rows", "channels"])
def _finish_statistics(
    x, sums, statistics, means, variances, batches, momentum, eps, parts, rows, channels,
    PARTS: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    channel, first, second = _totals(sums, parts, channels, PARTS, WIDTH)
    real, offset = channel < channels, first / rows
    mean, variance = tl.load(x + channel, real).to(tl.float32) + offset, second / rows - offset * offset
    variance = tl.where(variance < 0, 0, variance)
    tl.store(statistics + channel, mean, real)
    tl.store(statistics + channels + channel, 1 / tl.sqrt(variance + eps), real)
    tl.store(means + channel, (1 - momentum) * tl.load(means + channel, real) + momentum * mean, real)
    unbiased = variance * rows / (rows - 1)
    tl.store(variances + channel, (1 - momentum) * tl.load(variances + channel, real) + momentum * unbiased, real)
    if tl.program_id(0) == 0:
        tl.store(batches, tl.load(batches) + 1)


@_for_any_size
def _normalise(
    x, y, statistics, weight, bias, silu, rows, vectors,
    VECTOR: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    channel, real, tile = channels_of(vectors, VECTOR, WIDTH)
    row = rows_of(tl.cdiv(rows, HEIGHT) - 1 - tile, HEIGHT)  # from the end, which the sums have left in the cache
    at, there = row * (vectors * VECTOR) + channel, real & (row < rows)
    mean, scale = tl.load(statistics + channel, real), tl.load(statistics + vectors * VECTOR + channel, real)
    value = (tl.load(x + at, there).to(tl.float32) - mean) * (scale * tl.load(weight + channel, real))
    value += tl.load(bias + channel, real)
    if silu:
        value *= tl.sigmoid(value)
    tl.store(y + at, value, there)


@_for_any_size
def _sum_gradients(
    x, dy, pitch, sums, statistics, weight, bias, silu, parts, rows, vectors,
    VECTOR: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    channel, real, part = channels_of(vectors, VECTOR, WIDTH)
    mean, scale = tl.load(statistics + channel, real), tl.load(statistics + vectors * VECTOR + channel, real)
    gain, shift = tl.load(weight + channel, real), tl.load(bias + channel, real)
    first, second = tl.zeros((HEIGHT, WIDTH), tl.float32), tl.zeros((HEIGHT, WIDTH), tl.float32)
    for tile in range(part, tl.cdiv(rows, HEIGHT), parts):
        row = rows_of(tile + 0 * part, HEIGHT)
        there = real & (row < rows)
        normal = (tl.load(x + row * (vectors * VECTOR) + channel, there, 0).to(tl.float32) - mean) * scale
        gradient = tl.load(dy + row * (pitch * VECTOR) + channel, there, 0).to(tl.float32)
        gradient = _through_silu(gradient, normal * gain + shift, silu)
        first += gradient
        second += gradient * normal
    _store_sums(sums, first, second, part, channel, vectors * VECTOR)


@triton.jit(do_not_specialize=["parts", "channels"])
def _finish_gradients(sums, dweight, dbias, parts, channels, PARTS: tl.constexpr, WIDTH: tl.constexpr):
    channel, first, second = _totals(sums, parts, channels, PARTS, WIDTH)
    tl.store(dbias + channel, first, channel < channels)
    tl.store(dweight + channel, second, channel < channels)


@_for_any_size
def _pass_back(
    x, dy, pitch, dx, statistics, weight, bias, dweight, dbias, silu, rows, vectors,
    VECTOR: tl.constexpr, HEIGHT: tl.constexpr, WIDTH: tl.constexpr,
):  # fmt: skip
    channel, real, tile = channels_of(vectors, VECTOR, WIDTH)
    row = rows_of(tl.cdiv(rows, HEIGHT) - 1 - tile, HEIGHT)
    at, there = row * (vectors * VECTOR) + channel, real & (row < rows)
    mean, scale = tl.load(statistics + channel, real), tl.load(statistics + vectors * VECTOR + channel, real)
    normal, gain = (tl.load(x + at, there).to(tl.float32) - mean) * scale, tl.load(weight + channel, real)
    gradient = tl.load(dy + row * (pitch * VECTOR) + channel, there).to(tl.float32)
    gradient = _through_silu(gradient, normal * gain + tl.load(bias + channel, real), silu)
    gradient -= tl.load(dbias + channel, real) / rows + normal * (tl.load(dweight + channel, real) / rows)
    tl.store(dx + at, gradient * (scale * gain), there)


class Layout:
    """How a tensor is cut into tiles, each for one program."""

    def __init__(self, x: Tensor, tile: int = TILE) -> None:
        self.channels = x.shape[1]
        self.rows, self.vector = x.numel() // self.channels, 1 if self.channels % 8 else 8
        width = min(triton.next_power_of_2(self.channels), 128)
        self.across, down = triton.cdiv(self.channels, width), triton.cdiv(self.rows, tile // width)
        self.parts = min(down, max(PARTS // self.across, 1))
        self.summing, self.mapping = (self.across * self.parts,), (self.across * down,)
        self.finishing = (triton.cdiv(self.channels, FINISHED_TOGETHER),)
        self.sizes = self.rows, self.channels // self.vector, self.vector, tile // width, width

    def new_sums(self, x: Tensor) -> Tensor:
        return x.new_empty((self.parts, 2, self.channels), dtype=torch.float32)

    def as_table(self, tensor: Tensor) -> tuple[Tensor, int]:
        """The tensor and the vectors from one row to the next. A slice of a concatenation is read where it is."""
        _, _, height, width = tensor.shape
        pitch = tensor.stride(3)
        if pitch % self.vector == 0 and tensor.stride() == (height * width * pitch, 1, width * pitch, pitch):
            return tensor, pitch // self.vector
        return tensor.contiguous(memory_format=torch.channels_last), self.channels // self.vector


class _Normalise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, norm: nn.BatchNorm2d, silu: int) -> Tensor:
        x, cut = x.contiguous(memory_format=torch.channels_last), Layout(x)
        y, sums, statistics = torch.empty_like(x), cut.new_sums(x), weight.new_empty(2, cut.channels)
        _sum_inputs[cut.summing](x, sums, cut.parts, *cut.sizes, num_warps=8)
        running = norm.running_mean, norm.running_var, norm.num_batches_tracked, norm.momentum, norm.eps
        counts = cut.parts, cut.rows, cut.channels
        _finish_statistics[cut.finishing](x, sums, statistics, *running, *counts, PARTS, FINISHED_TOGETHER)
        _normalise[cut.mapping](x, y, statistics, weight, bias, silu, *cut.sizes)
        ctx.save_for_backward(x, statistics, weight, bias)
        ctx.silu = silu
        return y

    @staticmethod
    def backward(ctx: Any, dy: Tensor) -> tuple[Tensor | None, ...]:
        x, *given = ctx.saved_tensors
        cut = Layout(x)
        table, sums, dx = cut.as_table(dy), cut.new_sums(x), torch.empty_like(x)
        learned = torch.empty_like(given[1]), torch.empty_like(given[2])
        _sum_gradients[cut.summing](x, *table, sums, *given, ctx.silu, cut.parts, *cut.sizes, num_warps=8)
        _finish_gradients[cut.finishing](sums, *learned, cut.parts, cut.channels, PARTS, FINISHED_TOGETHER)
        _pass_back[cut.mapping](x, *table, dx, *given, *learned, ctx.silu, *cut.sizes)
        return dx, *learned, None, None


def normalise(x: Tensor, norm: nn.BatchNorm2d, *, silu: bool) -> Tensor:
    """What `norm` gives in training, and then SiLU if asked for."""
    return _Normalise.apply(x, norm.weight, norm.bias, norm, int(silu))
