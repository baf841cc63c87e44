"""A bottleneck's 1x1 convolutions as matrix products, with the work around them done before a tile is stored.

`squeeze` is a block's first convolution and `expand` its last. Tiles are held transposed, [channels, rows]: a thread
then owns few channels and many rows, which makes per-channel sums and constants cheap.
"""

import math
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from insights.worker.kernels.launch import Launcher

from . import tiles
from .common import add_moments, add_sum, new_sums, read_table, relu
from .fold import Feedback, Folded
from .norm import through_relu

_LARGEST_TILE = 256  # in rows; masks are padded to it


@triton.jit
def _place(M, N, BM: tl.constexpr, BN: tl.constexpr, BACKWARDS: tl.constexpr):
    """This program's tile. Neighbours share rows, so the activations come from memory once."""
    index = tl.program_id(0) // (N // BN)
    if BACKWARDS:
        index = tl.cdiv(M, BM) - 1 - index
    rows, channels = tl.arange(0, BM), tl.program_id(0) % (N // BN) * BN + tl.arange(0, BN)
    return index, index * BM, rows, channels, (rows < M - index * BM)[None, :]


@triton.jit
def _at(matrix, first, rows, channels, width):
    return matrix + tl.cast(first, tl.int64) * width + (rows[None, :] * width + channels[:, None])


@triton.jit
def _product(total, a, b, first, rows, channels, inside, N, K, BK: tl.constexpr, TRANSPOSED: tl.constexpr):
    """total + (a @ b)^T, where b is stored [N, K] if TRANSPOSED and else [K, N]. Rows outside read as zeros."""
    inner = tl.arange(0, BK)
    left = b + (channels[:, None] * K + inner[None, :] if TRANSPOSED else inner[None, :] * N + channels[:, None])
    right = _at(a, first, rows, inner, K)
    for k in range(0, K, BK):
        total = tl.dot(tl.load(left + (k if TRANSPOSED else k * N)), tl.load(right + k, inside, 0.0), total)
    return total


@triton.jit
def _bits_at(bits, first, channels, N, BM: tl.constexpr):
    """A ReLU's mask is bytes [M / 64, N, 8]: bit j of byte i stands for row 8j + i of the 64.

    The matrix units leave rows 8 apart in one thread, so packing needs no exchange between threads.
    """
    offsets = (tl.arange(0, BM // 64)[None, :, None] * N + channels[:, None, None]) * 8 + tl.arange(0, 8)[None, None, :]
    return bits + tl.cast(first // 64, tl.int64) * N * 8 + offsets


@triton.jit(do_not_specialize=["M"])
def _squeeze(x, weight, y, sums, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    index, first, rows, channels, inside = _place(M, N, BM, BN, True)
    total = _product(tl.zeros((BN, BM), tl.float32), x, weight, first, rows, channels, inside, N, K, BK, True)
    rounded = total.to(y.dtype.element_ty)
    tl.store(_at(y, first, rows, channels, N), rounded, inside)
    value, count = rounded.to(tl.float32), tl.minimum(BM, M - first)
    mean = tl.sum(value, 1) / count
    value = tl.where(inside, value - mean[:, None], 0.0)
    add_moments(sums, index, channels, N, count, mean, tl.sum(value, 1), tl.sum(value * value, 1))


@triton.jit(do_not_specialize=["M"])
def _expand(
    a, weight, table, x, x_weight, x_table, out, bits, M, N, K, X,
    PROJECT: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    _index, first, rows, channels, inside = _place(M, N, BM, BN, False)
    shift = tl.load(table + 3 * N + channels)
    if PROJECT:
        shift += tl.load(x_table + 3 * N + channels)
    else:
        residual = tl.load(_at(x, first, rows, channels, N), inside)  # early, so that it arrives during the product
    total = _product(tl.zeros((BN, BM), tl.float32), a, weight, first, rows, channels, inside, N, K, BK, True)
    if PROJECT:
        total = _product(total, x, x_weight, first, rows, channels, inside, N, X, BK, True)
    else:
        total += residual.to(tl.float32)
    total += shift[:, None]
    tl.store(_at(out, first, rows, channels, N), relu(total), inside)
    flags = tl.where(total <= 0, 0, (1 << (rows // 8 % 8))[None, :])
    packed = tl.sum(tl.reshape(flags, (BN, BM // 64, 8, 8)), 2)
    tl.store(_bits_at(bits, first, channels, N, BM), packed.to(tl.uint8))


@triton.jit(do_not_specialize=["M"])
def _expand_backward(
    g, weight, a, matrix, unit, offsets, out, y, table, sums, M, N, K,
    REDUCE: tl.constexpr, TRANSPOSED: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    index, first, rows, channels, inside = _place(M, N, BM, BN, False)
    factor, offset = tl.load(unit), tl.load(offsets + channels)
    if REDUCE:
        value = tl.load(_at(y, first, rows, channels, N), inside, 0.0)
        mean, _rstd, scale, bias = read_table(table, channels, N)
    total = _product(tl.zeros((BN, BM), tl.float32), a, matrix, first, rows, channels, inside, N, N, BK, True)
    total = tl.where(inside, total * factor + offset[:, None], 0.0)
    total = _product(total, g, weight, first, rows, channels, inside, N, K, BK, TRANSPOSED)
    rounded = total.to(out.dtype.element_ty)
    tl.store(_at(out, first, rows, channels, N), rounded, inside)
    if REDUCE:
        gradient, centred = through_relu(rounded, value, mean[:, None], scale[:, None], bias[:, None])
        add_sum(sums, 0, index, channels, N, tl.sum(gradient, 1))
        add_sum(sums, 1, index, channels, N, tl.sum(gradient * centred, 1))


@triton.jit(do_not_specialize=["M", "H", "W"])
def _squeeze_backward(
    g, weight, skip, bits, out, sums, M, N, K, H, W,
    STRIDE: tl.constexpr, MASK: tl.constexpr, TRANSPOSED: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr,
):  # fmt: skip
    index, first, rows, channels, inside = _place(M, N, BM, BN, False)
    if STRIDE == 1:
        residual = tl.load(_at(skip, first, rows, channels, N), inside, 0.0)
    else:
        line, w = (first + rows) // W, (first + rows) % W
        h = line % H
        source = (line // H * tl.cdiv(H, STRIDE) + h // STRIDE) * tl.cdiv(W, STRIDE) + w // STRIDE
        sampled = inside & ((h % STRIDE == 0) & (w % STRIDE == 0))[None, :]
        residual = tl.load(skip + source.to(tl.int64)[None, :] * N + channels[:, None], sampled, 0.0)
    if MASK:
        packed = tl.load(_bits_at(bits, first, channels, N, BM))
    total = _product(tl.zeros((BN, BM), tl.float32), g, weight, first, rows, channels, inside, N, K, BK, TRANSPOSED)
    total += residual.to(tl.float32)
    if MASK:
        flags = packed[:, :, None, :].to(tl.int32) & (1 << tl.arange(0, 8))[None, None, :, None]
        total = tl.where(tl.reshape(flags, (BN, BM)) != 0, total, 0.0)
    rounded = total.to(out.dtype.element_ty)
    tl.store(_at(out, first, rows, channels, N), rounded, inside)
    if MASK:
        add_sum(sums, 0, index, channels, N, tl.sum(rounded.to(tl.float32), 1))


def _tiled(launch: Launcher, kernel: Any, use: str, out: Tensor, inner: int, *args: object, **options: object) -> None:
    """`inner` is the inner dimension; where there are two, their common divisor."""
    rows, channels = out.shape
    tile = tiles.choose(use, launch.limits, channels, inner)
    launch(kernel, (triton.cdiv(rows, tile.m) * (channels // tile.n),), *args, **options, **tile.options())


def _for_backward(weight: Tensor) -> tuple[Tensor, bool]:
    """TF32 products are fast only along a contiguous inner dimension."""
    return (weight.t().contiguous(), True) if weight.dtype == torch.float32 else (weight, False)


def squeeze(launch: Launcher, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """x @ weight^T and its moments."""
    y, sums = launch.empty(len(x), len(weight)), new_sums(launch, len(weight))
    _tiled(launch, _squeeze, "squeeze", y, x.shape[1], x, weight, y, sums, *y.shape, x.shape[1])
    return y, sums


def expand(launch: Launcher, main: Folded, shortcut: Folded | Tensor) -> tuple[Tensor, Tensor]:
    """A block's output, relu(main + shortcut), and that ReLU's mask."""
    rows, (channels, inner) = len(main.inputs), main.scaled.shape
    out = launch.empty(rows, channels)
    bits = launch.empty(triton.cdiv(rows, _LARGEST_TILE), _LARGEST_TILE // 64, channels, 8, dtype=torch.uint8)
    project = isinstance(shortcut, Folded)
    x = (shortcut.inputs, shortcut.scaled, shortcut.table) if isinstance(shortcut, Folded) else (shortcut, None, None)
    args = (main.inputs, main.scaled, main.table, *x, out, bits, rows, channels, inner, x[0].shape[1])
    use = "expand_projected" if project else "expand"
    _tiled(launch, _expand, use, out, math.gcd(inner, x[0].shape[1]), *args, PROJECT=project)
    return out, bits


def expand_backward(
    launch: Launcher,
    g: Tensor,
    folded: Folded,
    feedback: Feedback,
    y: Tensor | None = None,
    table: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """The gradient of a folded convolution's input. If that is relu(norm(y)), also that BatchNorm's reduction."""
    out = torch.empty_like(folded.inputs)
    sums = None if y is None else new_sums(launch, out.shape[1])
    weight, transposed = _for_backward(folded.scaled)
    args = (g, weight, folded.inputs, *feedback, out, y, table, sums, *out.shape, g.shape[1])
    use, inner = "shortcut_backward" if y is None else "expand_backward", math.gcd(out.shape[1], g.shape[1])
    _tiled(launch, _expand_backward, use, out, inner, *args, REDUCE=y is not None, TRANSPOSED=transposed)
    return out, sums


def squeeze_backward(
    launch: Launcher, g: Tensor, weight: Tensor, skip: Tensor, size: tuple[int, int], stride: int, bits: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The gradient of a block's input: g @ weight, plus the shortcut's gradient `skip` at every `stride`-th pixel.

    Given the previous block's `bits`, it is taken through that block's ReLU and its columns are summed.
    """
    out, sums = launch.empty(len(g), weight.shape[1]), new_sums(launch, weight.shape[1])
    weight, transposed = _for_backward(weight)
    args = (g, weight, skip, bits, out, sums, *out.shape, g.shape[1], *size)
    options = {"STRIDE": stride, "MASK": bits is not None, "TRANSPOSED": transposed}
    _tiled(launch, _squeeze_backward, "squeeze_backward", out, g.shape[1], *args, **options)
    return out, sums
