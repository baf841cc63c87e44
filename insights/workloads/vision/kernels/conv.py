"""A bottleneck's 1x1 convolutions as matrix products, with the work around them done before a tile is stored.

`squeeze` is a block's first convolution and `expand` its last.
"""

import math

import torch
import triton
import triton.language as tl
from torch import Tensor

from insights.workloads.kernels.launch import Launcher, wait
from insights.workloads.kernels.products import Tiling, multiply, place, read, write

from .common import Size, add_sum, add_tile_moments, new_sums, read_table, relu
from .fold import Feedback, Folded
from .norm import add_gradient_sums

_LARGEST_TILE = 256  # in rows; masks are padded to it


@triton.jit
def bits_at(bits, first, channels, N, BM: tl.constexpr):
    """A ReLU's mask is bytes [M / 64, N, 8]: bit j of byte i stands for row 8j + i of the 64.

    The matrix units leave rows 8 apart in one thread, so packing needs no exchange between threads.
    """
    offsets = (tl.arange(0, BM // 64)[None, :, None] * N + channels[:, None, None]) * 8 + tl.arange(0, 8)[None, None, :]
    return bits + tl.cast(first // 64, tl.int64) * N * 8 + offsets


@triton.jit
def write_relu(out, bits, top, left, M, N, total):
    """Write a transposed tile's ReLU and its mask. Returns the ReLU as it was rounded."""
    BN: tl.constexpr = total.shape[0]
    BM: tl.constexpr = total.shape[1]
    rounded = write(out, top, left, M, N, relu(total))
    flags = tl.where(total <= 0, 0, (1 << (tl.arange(0, BM) // 8 % 8))[None, :])
    packed = tl.sum(tl.reshape(flags, (BN, BM // 64, 8, 8)), 2)
    tl.store(bits_at(bits, top, left + tl.arange(0, BN), N, BM), packed.to(tl.uint8))
    return rounded


@triton.jit
def masked(total, packed):
    flags = packed[:, :, None, :].to(tl.int32) & (1 << tl.arange(0, 8))[None, None, :, None]
    return tl.where(tl.reshape(flags, total.shape) != 0, total, 0.0)


@triton.jit
def read_skip(skip, top, left, M, N, H, W, STRIDE: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr):
    """A transposed tile of the shortcut's gradient, which reaches every STRIDE-th pixel."""
    if STRIDE == 1:
        tile = read(skip, top, left, M, N, BM, BN).T
    else:
        rows, channels = top + tl.arange(0, BM), left + tl.arange(0, BN)
        line, w = rows // W, rows % W
        h = line % H
        source = (line // H * tl.cdiv(H, STRIDE) + h // STRIDE) * tl.cdiv(W, STRIDE) + w // STRIDE
        sampled = (rows < M) & (h % STRIDE == 0) & (w % STRIDE == 0)
        tile = tl.load(skip + source.to(tl.int64)[None, :] * N + channels[:, None], sampled[None, :], 0.0)
    return tile


@triton.jit(do_not_specialize=["M"])
def _squeeze(x, weight, y, sums, M, N, K, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EARLY: tl.constexpr):
    wait(EARLY)
    index, top, left, channels, _inside = place(M, N, BM, BN, True)
    total = multiply(tl.zeros((BN, BM), tl.float32), x, weight, top, left, M, N, K, BK, True)
    add_tile_moments(sums, index, channels, N, write(y, top, left, M, N, total), tl.minimum(BM, M - top))


@triton.jit(do_not_specialize=["M"])
def _expand(
    a, weight, table, x, x_weight, x_table, out, bits, M, N, K, X,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    wait(EARLY)
    _index, top, left, channels, _inside = place(M, N, BM, BN, False)
    shift = tl.load(table + 3 * N + channels)
    if x_table is not None:
        shift += tl.load(x_table + 3 * N + channels)
    elif x is not None:
        residual = read(x, top, left, M, N, BM, BN).T  # early and by plain loads, so that it arrives during the product
    total = multiply(tl.zeros((BN, BM), tl.float32), a, weight, top, left, M, N, K, BK, True)
    if x_table is not None:
        total = multiply(total, x, x_weight, top, left, M, N, X, BK, True)
    elif x is not None:
        total += residual.to(tl.float32)
    write_relu(out, bits, top, left, M, N, total + shift[:, None])


@triton.jit(do_not_specialize=["M"])
def _expand_backward(
    g, weight, a, matrix, unit, offsets, out, y, table, sums, M, N, K,
    TRANSPOSED: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    wait(EARLY)
    index, top, left, channels, inside = place(M, N, BM, BN, False)
    factor, offset = tl.load(unit), tl.load(offsets + channels)
    if y is not None:
        mean, _rstd, scale, bias = read_table(table, channels, N)
    total = multiply(tl.zeros((BN, BM), tl.float32), a, matrix, top, left, M, N, N, BK, True)
    total = tl.where(inside, total * factor + offset[:, None], 0.0)
    total = multiply(total, g, weight, top, left, M, N, K, BK, TRANSPOSED)
    rounded = write(out, top, left, M, N, total)
    if y is not None:
        add_gradient_sums(sums, index, channels, N, rounded, read(y, top, left, M, N, BM, BN).T, mean, scale, bias)


@triton.jit(do_not_specialize=["M", "H", "W"])
def _squeeze_backward(
    g, weight, skip, bits, out, sums, M, N, K, H, W, STRIDE: tl.constexpr,
    TRANSPOSED: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    wait(EARLY)
    index, top, left, channels, _inside = place(M, N, BM, BN, False)
    residual = read_skip(skip, top, left, M, N, H, W, STRIDE, BM, BN)
    if bits is not None:
        packed = tl.load(bits_at(bits, top, channels, N, BM))
    total = multiply(tl.zeros((BN, BM), tl.float32), g, weight, top, left, M, N, K, BK, TRANSPOSED)
    total += residual.to(tl.float32)
    if bits is not None:
        total = masked(total, packed)
    rounded = write(out, top, left, M, N, total)
    if bits is not None:
        add_sum(sums, 0, index, channels, N, tl.sum(rounded.to(tl.float32), 1))


def _for_backward(weight: Tensor) -> tuple[Tensor, bool]:
    """TF32 products are fast only along a contiguous inner dimension."""
    return (weight.t().contiguous(), True) if weight.dtype == torch.float32 else (weight, False)


def new_bits(launch: Launcher, rows: int, channels: int) -> Tensor:
    return launch.empty(triton.cdiv(rows, _LARGEST_TILE), _LARGEST_TILE // 64, channels, 8, dtype=torch.uint8)


def squeeze(launch: Launcher, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
    """x @ weight^T and its moments."""
    y, sums = launch.empty(len(x), len(weight)), new_sums(launch, len(weight))
    product = Tiling(launch, "squeeze", y, x.shape[1])
    product(_squeeze, *product.operands(x, weight), product.out, sums, *y.shape, x.shape[1])
    return y, sums


def expand(launch: Launcher, main: Folded, shortcut: Folded | Tensor | None) -> tuple[Tensor, Tensor]:
    """A block's output, relu(main + shortcut), and that ReLU's mask."""
    rows, (channels, inner) = len(main.inputs), main.scaled.shape
    out, bits = launch.empty(rows, channels), new_bits(launch, rows, channels)
    if isinstance(shortcut, Folded):
        width = shortcut.inputs.shape[1]
        product = Tiling(launch, "expand_projected", out, math.gcd(inner, width))
        x: tuple[object, ...] = (*product.operands(shortcut.inputs, shortcut.scaled), shortcut.table)
    else:
        product, width, x = Tiling(launch, "expand", out, inner), channels, (shortcut, None, None)
    args = (*product.operands(main.inputs, main.scaled), main.table, *x, product.out, bits)
    product(_expand, *args, rows, channels, inner, width)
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
    use = "shortcut_backward" if y is None else "expand_backward"
    product = Tiling(launch, use, out, math.gcd(out.shape[1], g.shape[1]))
    reduction = (None, None, None) if y is None else (product.like_out(y), table, new_sums(launch, out.shape[1]))
    weight, transposed = _for_backward(folded.scaled)
    args = (*product.operands(g, weight, transposed), *product.operands(folded.inputs, feedback.matrix), *feedback[1:])
    product(_expand_backward, *args, product.out, *reduction, *out.shape, g.shape[1], TRANSPOSED=transposed)
    return out, reduction[2]


def squeeze_backward(
    launch: Launcher, g: Tensor, weight: Tensor, skip: Tensor, size: Size, stride: int, bits: Tensor | None
) -> tuple[Tensor, Tensor]:
    """The gradient of a block's input: g @ weight, plus the shortcut's gradient `skip` at every `stride`-th pixel.

    Given the previous block's `bits`, it is taken through that block's ReLU and its columns are summed.
    """
    out, sums = launch.empty(len(g), weight.shape[1]), new_sums(launch, weight.shape[1])
    product, (weight, transposed) = Tiling(launch, "squeeze_backward", out, g.shape[1]), _for_backward(weight)
    args = (*product.operands(g, weight, transposed), skip, bits)
    options = {"STRIDE": stride, "TRANSPOSED": transposed}
    product(_squeeze_backward, *args, product.out, sums, *out.shape, g.shape[1], *size, **options)
    return out, sums
