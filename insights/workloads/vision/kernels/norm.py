"""BatchNorm + ReLU on [rows, channels] matrices, forward and backward.

Each program keeps a strip of channels and strides over the rows. Kernels that follow one another walk in opposite
directions, so that each starts on what the last one left in the cache.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from insights.workloads.kernels import tiles
from insights.workloads.kernels.launch import Launcher, at, wait

from .common import (
    Size,
    add_moments,
    add_sum,
    new_sums,
    operand,
    read_sum,
    read_table,
    relu,
    track,
    write_table,
)


class Centred(NamedTuple):
    """Activations less a per-channel `pivot` near their mean, and the column sums of what is left."""

    values: Tensor
    pivot: Tensor
    sums: Tensor
    gram: Tensor | None = None  # values^T values, if the kernel that wrote them has made it


@triton.jit(do_not_specialize=["M"])
def _moments(y, sums, M, C, BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr):
    wait(EARLY)
    rows, columns = tl.arange(0, BM), tl.program_id(0) * BN + tl.arange(0, BN)
    pivot = tl.load(y + columns).to(tl.float32)
    linear, square = tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BN), tl.float32)
    count, last = 0, tl.cdiv(M, BM) - 1
    for tile in range(tl.program_id(1), last + 1, tl.num_programs(1)):
        first = (last - tile) * BM
        inside = (rows < M - first)[:, None]
        value = tl.load(at(y, first, rows, columns, C), inside).to(tl.float32)
        value = tl.where(inside, value - pivot[None, :], 0.0)
        linear += value
        square += value * value
        count += tl.minimum(BM, M - first)
    add_moments(sums, tl.program_id(1), columns, C, count, pivot, tl.sum(linear, 0), tl.sum(square, 0))


@triton.jit(do_not_specialize=["M"])
def _normalise(
    y, sums, gains, biases, means, variances, table, out, pivots, out_sums, gram, momentum, eps, M, C,
    CENTRE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    wait(EARLY)
    rows, columns = tl.arange(0, BM), tl.program_id(0) * BN + tl.arange(0, BN)
    share = 1.0 / tl.cast(M, tl.float64)
    exact_mean = read_sum(sums, 0, columns, C) * share
    variance = relu((read_sum(sums, 1, columns, C) * share - exact_mean * exact_mean).to(tl.float32))
    mean, rstd = exact_mean.to(tl.float32), tl.rsqrt(variance + eps)
    scale, bias = tl.load(gains + columns) * rstd, tl.load(biases + columns)
    pivot = relu(bias)  # the output at the input's mean
    if tl.program_id(1) == tl.num_programs(1) - 1:  # which has the fewest rows
        write_table(table, columns, C, mean, rstd, scale, bias)
        track(means, variances, columns, mean, variance, M, momentum)
        if CENTRE:
            tl.store(pivots + columns, pivot)
    total, product = tl.zeros((BM, BN), tl.float32), tl.zeros((BN, BN), tl.float32)
    for first in range(tl.program_id(1) * BM, M, tl.num_programs(1) * BM):
        inside = (rows < M - first)[:, None]
        value = tl.load(at(y, first, rows, columns, C), inside).to(tl.float32)
        value = relu((value - mean[None, :]) * scale[None, :] + bias[None, :])
        if CENTRE:
            value = operand(tl.where(inside, value - pivot[None, :], 0.0), out.dtype.element_ty)
            total += value.to(tl.float32)
        tl.store(at(out, first, rows, columns, C), value, inside)
        if gram is not None:
            product = tl.dot(value.T, value, product)
    if gram is not None:
        tl.atomic_add(at(gram, 0, columns, columns, C), product, sem="relaxed")
    if CENTRE:
        add_sum(out_sums, 0, tl.program_id(1), columns, C, tl.sum(total, 0))


@triton.jit(do_not_specialize=["M", "H", "W", "stride"])
def _subsample(x, out, pivots, out_sums, M, C, H, W, stride, BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr):
    wait(EARLY)
    rows, columns = tl.arange(0, BM), tl.program_id(0) * BN + tl.arange(0, BN)
    pivot = tl.sum(tl.load(at(x, 0, rows % M, columns, C)).to(tl.float32), 0) / BM
    if tl.program_id(1) == 0:
        tl.store(pivots + columns, pivot)
    height, width = tl.cdiv(H, stride), tl.cdiv(W, stride)
    total = tl.zeros((BM, BN), tl.float32)
    for first in range(tl.program_id(1) * BM, M, tl.num_programs(1) * BM):
        inside = (rows < M - first)[:, None]
        line = (first + rows) // width
        source = (line // height * H + line % height * stride) * W + (first + rows) % width * stride
        value = tl.load(x + source.to(tl.int64)[:, None] * C + columns[None, :], inside).to(tl.float32)
        value = operand(value - pivot[None, :], out.dtype.element_ty)
        total += tl.where(inside, value.to(tl.float32), 0.0)
        tl.store(at(out, first, rows, columns, C), value, inside)
    add_sum(out_sums, 0, tl.program_id(1), columns, C, tl.sum(total, 0))


@triton.jit
def _read_patches(images, rows, M, H, W, BN: tl.constexpr):
    """Each pixel's 3x3 window of 3 colours, and then zeros."""
    rows, columns = rows[:, None], tl.arange(0, BN)[None, :]
    down, across = columns // 9 - 1, columns // 3 % 3 - 1
    h, w = rows // W % H + down, rows % W + across
    there = (rows < M) & (columns < 27) & (h >= 0) & (h < H) & (w >= 0) & (w < W)
    return tl.load(images + rows.to(tl.int64) * 3 + ((down * W + across) * 3 + columns % 3), there, 0.0).to(tl.float32)


@triton.jit(do_not_specialize=["M", "H", "W"])
def _patches(images, out, pivots, out_sums, M, H, W, BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr):
    wait(EARLY)
    rows, columns = tl.arange(0, BM), tl.arange(0, BN)
    pivot = tl.sum(_read_patches(images, (rows.to(tl.int64) * M // BM).to(tl.int32), M, H, W, BN), 0) / BM
    if tl.program_id(1) == 0:
        tl.store(pivots + columns, pivot)
    total = tl.zeros((BM, BN), tl.float32)
    for first in range(tl.program_id(1) * BM, M, tl.num_programs(1) * BM):
        inside = (rows < M - first)[:, None]
        value = operand(_read_patches(images, first + rows, M, H, W, BN) - pivot[None, :], out.dtype.element_ty)
        total += tl.where(inside, value.to(tl.float32), 0.0)
        tl.store(at(out, first, rows, columns, BN), value, inside)
    add_sum(out_sums, 0, tl.program_id(1), columns, BN, tl.sum(total, 0))


@triton.jit
def through_relu(gradient, y, mean, scale, bias):
    """The gradient before the ReLU, whose mask is recomputed, and the input less its mean."""
    centred = y.to(tl.float32) - mean
    return tl.where(centred * scale + bias <= 0, 0.0, gradient.to(tl.float32)), centred


@triton.jit
def add_gradient_sums(sums, program, channels, N, g, y, mean, scale, bias):
    """BatchNorm's backward reduction over transposed tiles."""
    gradient, centred = through_relu(g, y, mean[:, None], scale[:, None], bias[:, None])
    plain, weighted = tl.sum(gradient, 1), tl.sum(gradient * centred, 1)  # both first, which frees the registers
    add_sum(sums, 0, program, channels, N, plain)
    add_sum(sums, 1, program, channels, N, weighted)


@triton.jit(do_not_specialize=["M"])
def _gradient_sums(g, y, table, sums, M, C, BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr):
    wait(EARLY)
    rows, columns = tl.arange(0, BM), tl.program_id(0) * BN + tl.arange(0, BN)
    mean, _rstd, scale, bias = read_table(table, columns, C)
    plain, weighted = tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BN), tl.float32)
    last = tl.cdiv(M, BM) - 1
    for tile in range(tl.program_id(1), last + 1, tl.num_programs(1)):
        first = (last - tile) * BM
        inside = (rows < M - first)[:, None]
        gradient = tl.load(at(g, first, rows, columns, C), inside, 0.0)
        value = tl.load(at(y, first, rows, columns, C), inside, 0.0)
        gradient, centred = through_relu(gradient, value, mean[None, :], scale[None, :], bias[None, :])
        plain += gradient
        weighted += gradient * centred
    add_sum(sums, 0, tl.program_id(1), columns, C, tl.sum(plain, 0))
    add_sum(sums, 1, tl.program_id(1), columns, C, tl.sum(weighted, 0))


@triton.jit(do_not_specialize=["M", "backwards"])
def _input_gradient(
    g, y, table, sums, d_gains, d_biases, M, C, backwards, BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr
):
    wait(EARLY)
    rows, columns = tl.arange(0, BM), tl.program_id(0) * BN + tl.arange(0, BN)
    mean, rstd, scale, bias = read_table(table, columns, C)
    d_bias = read_sum(sums, 0, columns, C).to(tl.float32)
    d_gain = read_sum(sums, 1, columns, C).to(tl.float32) * rstd
    if tl.program_id(1) == 0:
        tl.store(d_gains + columns, d_gain)
        tl.store(d_biases + columns, d_bias)
    offset, slope = d_bias / M, d_gain * rstd / M
    last = tl.cdiv(M, BM) - 1
    for tile in range(tl.program_id(1), last + 1, tl.num_programs(1)):
        first = (tile + backwards * (last - 2 * tile)) * BM
        inside = (rows < M - first)[:, None]
        target = at(g, first, rows, columns, C)
        gradient, value = tl.load(target, inside), tl.load(at(y, first, rows, columns, C), inside)
        gradient, centred = through_relu(gradient, value, mean[None, :], scale[None, :], bias[None, :])
        tl.store(target, (gradient - offset[None, :] - centred * slope[None, :]) * scale[None, :], inside)


def _over_rows(launch: Launcher, kernel: Any, matrix: Tensor, *args: object, use: str = "", **options: object) -> None:
    rows, channels = matrix.shape
    tile = tiles.choose(use or kernel.__name__.lstrip("_"), launch.limits, channels)
    strips = channels // tile.n
    programs = min(triton.cdiv(rows, tile.m), triton.cdiv(launch.limits.processors * tile.waves, strips))
    launch(kernel, (strips, programs), *args, **options, **tile.options())


def moments(launch: Launcher, y: Tensor) -> Tensor:
    """The column sums of `y` and of its square."""
    sums = new_sums(launch, y.shape[1])
    _over_rows(launch, _moments, y, y, sums, *y.shape)
    return sums


def normalise(launch: Launcher, y: Tensor, sums: Tensor, norm: nn.BatchNorm2d) -> tuple[Tensor, Tensor]:
    """relu(norm(y)) from the moments of `y`, and the table that the backward pass needs."""
    out = torch.empty_like(y)
    return out, _apply(launch, y, sums, norm, out, None, None, None)


def normalise_centred(launch: Launcher, y: Tensor, sums: Tensor, norm: nn.BatchNorm2d) -> tuple[Centred, Tensor]:
    out, channels = _blank(launch, *y.shape), y.shape[1]
    if launch.has_large_tiles and channels in (16, 32, 64):  # then a program has every channel
        out = out._replace(gram=launch.zeros(channels, channels, dtype=torch.float32))
    return out, _apply(launch, y, sums, norm, *out)


def _apply(launch: Launcher, y: Tensor, sums: Tensor, norm: nn.BatchNorm2d, *outputs: Tensor | None) -> Tensor:
    table = launch.empty(4, y.shape[1], dtype=torch.float32)
    state = (norm.weight, norm.bias, norm.running_mean, norm.running_var)
    args = (y, sums, *state, table, *outputs, norm.momentum, norm.eps, *y.shape)
    _over_rows(
        launch, _normalise, y, *args, use="" if outputs[-1] is None else "normalise_gram", CENTRE=outputs[1] is not None
    )
    return table


def _blank(launch: Launcher, rows: int, channels: int) -> Centred:
    return Centred(
        launch.empty(rows, channels), launch.empty(channels, dtype=torch.float32), new_sums(launch, channels)
    )


def subsample(launch: Launcher, x: Tensor, size: Size, stride: int) -> Centred:
    """The pixels that a strided 1x1 convolution reads from images of this height and width."""
    height, width = size
    rows = len(x) // (height * width) * triton.cdiv(height, stride) * triton.cdiv(width, stride)
    out = _blank(launch, rows, x.shape[1])
    _over_rows(launch, _subsample, out.values, x, *out[:3], *out.values.shape, height, width, stride)
    return out


def patches(launch: Launcher, pixels: Tensor, size: Size) -> Centred:
    """What a 3x3 convolution reads from colour images, as 27 of 32 columns. It is a 1x1 convolution of these."""
    out = _blank(launch, len(pixels), 32)
    _over_rows(launch, _patches, out.values, pixels, *out[:3], len(pixels), *size)
    return out


def backward(
    launch: Launcher, g: Tensor, y: Tensor, table: Tensor, gradients: list[Tensor], sums: Tensor | None = None
) -> None:
    """Turn `g` in place from the gradient of relu(norm(y)) into that of `y`. `gradients` get the gain's and the bias's.

    `sums` is the reduction, where the kernel that wrote `g` has made it already.
    """
    backwards = int(sums is not None)
    if sums is None:
        sums = new_sums(launch, y.shape[1])
        _over_rows(launch, _gradient_sums, y, g, y, table, sums, *y.shape)
    _over_rows(launch, _input_gradient, y, g, y, table, sums, *gradients, *y.shape, backwards)
