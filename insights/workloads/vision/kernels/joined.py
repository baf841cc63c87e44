"""Two products in one kernel where two blocks meet, so that the wide tensor between them is not read back.

Only narrow blocks gain: their products are bound by memory, and a whole inner dimension fits in a tile.
"""

import triton
import triton.language as tl
from torch import Tensor

from insights.workloads.kernels import tiles
from insights.workloads.kernels.launch import Launcher, at, wait
from insights.workloads.kernels.products import read, tiled, write

from .common import Size, add_sum, add_tile_moments, new_sums
from .conv import bits_at, masked, new_bits, read_skip, write_relu
from .fold import Folded


@triton.jit(do_not_specialize=["M"])
def _expand_squeeze(
    a, weight, table, x, x_weight, x_table, out, bits, next_weight, y, sums, M, N, STAGES: tl.constexpr,
    K: tl.constexpr, X: tl.constexpr, Q: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    wait(EARLY)
    top = tl.program_id(0) * BM
    inputs = read(a, top, 0, M, K, BM, K).T
    if x_table is not None:
        x_inputs = read(x, top, 0, M, X, BM, X).T
    squeezed = tl.zeros((Q, BM), tl.float32)
    for left in tl.range(0, N, BN, num_stages=STAGES):  # given so, they cover the residual too
        channels = left + tl.arange(0, BN)
        shift = tl.load(table + 3 * N + channels)
        total = tl.dot(read(weight, left, 0, N, K, BN, K), inputs)
        if x_table is not None:
            shift += tl.load(x_table + 3 * N + channels)
            total = tl.dot(read(x_weight, left, 0, N, X, BN, X), x_inputs, total)
        else:
            total += read(x, top, left, M, N, BM, BN).T.to(tl.float32)
        rounded = write_relu(out, bits, top, left, M, N, total + shift[:, None])
        squeezed = tl.dot(read(next_weight, 0, left, Q, N, Q, BN), rounded, squeezed)
    rounded_y = write(y, top, 0, M, Q, squeezed)
    add_tile_moments(sums, tl.program_id(0), tl.arange(0, Q), Q, rounded_y, tl.minimum(BM, M - top))


@triton.jit(do_not_specialize=["M", "H", "W"])
def _squeeze_backward_outer(
    g, weight, skip, bits, out, sums, a, product, M, N, H, W, STRIDE: tl.constexpr, STAGES: tl.constexpr,
    K: tl.constexpr, Q: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    wait(EARLY)
    left = tl.program_id(0) * BN
    channels, weights = left + tl.arange(0, BN), read(weight, 0, left, K, N, K, BN).T
    multiplied, summed = tl.zeros((BN, Q), tl.float32), tl.zeros((BN,), tl.float32)
    for top in tl.range(tl.program_id(1) * BM, M, tl.num_programs(1) * BM, num_stages=STAGES):
        residual = read_skip(skip, top, left, M, N, H, W, STRIDE, BM, BN)
        packed = tl.load(bits_at(bits, top, channels, N, BM))
        total = tl.dot(weights, read(g, top, 0, M, K, BM, K).T) + residual.to(tl.float32)
        rounded = write(out, top, left, M, N, masked(total, packed))
        summed += tl.sum(rounded.to(tl.float32), 1)
        multiplied = tl.dot(rounded, read(a, top, 0, M, Q, BM, Q), multiplied)
    add_sum(sums, 0, tl.program_id(1), channels, N, summed)
    tl.atomic_add(at(product, left, tl.arange(0, BN), tl.arange(0, Q), Q), multiplied, sem="relaxed")


def suits(launch: Launcher, *widths: int) -> bool:
    """Whether these kernels take products with such narrow sides."""
    return launch.has_large_tiles and all(width in (16, 32, 64, 128) for width in widths)


def expand_squeeze(
    launch: Launcher, main: Folded, shortcut: Folded | Tensor, weight: Tensor
) -> tuple[Tensor, Tensor, tuple[Tensor, Tensor]]:
    """`conv.expand`, and `conv.squeeze` of its output by the next block's `weight`."""
    rows, (channels, inner), narrow = len(main.inputs), main.scaled.shape, len(weight)
    out, bits = launch.empty(rows, channels), new_bits(launch, rows, channels)
    y, sums = launch.empty(rows, narrow), new_sums(launch, narrow)
    tile = tiles.choose("expand_squeeze", launch.limits, channels, narrow)

    def operands(folded: Folded) -> tuple[object, ...]:
        width = folded.inputs.shape[1]
        return tiled(launch, folded.inputs, tile.m, width), tiled(launch, folded.scaled, tile.n, width), folded.table

    if isinstance(shortcut, Folded):
        x, width = operands(shortcut), shortcut.inputs.shape[1]
    else:
        x, width = (tiled(launch, shortcut, tile.m, tile.n), None, None), 0
    squeeze = tiled(launch, weight, narrow, tile.n), tiled(launch, y, tile.m, narrow), sums
    args = (*operands(main), *x, tiled(launch, out, tile.m, tile.n), bits, *squeeze, rows, channels)
    options = {"STAGES": tile.stages, "K": inner, "X": width, "Q": narrow, **tile.options()}
    launch(_expand_squeeze, (triton.cdiv(rows, tile.m),), *args, **options)
    return out, bits, (y, sums)


def squeeze_backward_outer(
    launch: Launcher,
    g: Tensor,
    weight: Tensor,
    skip: Tensor,
    size: Size,
    stride: int,
    bits: Tensor,
    a: Tensor,
    product: Tensor,
) -> tuple[Tensor, Tensor]:
    """`conv.squeeze_backward`, which also adds its output's `outer` with the previous block's `a` to `product`."""
    rows, (inner, channels), narrow = len(g), weight.shape, a.shape[1]
    out, sums = launch.empty(rows, channels), new_sums(launch, channels)
    tile = tiles.choose("squeeze_backward_outer", launch.limits, channels, inner)
    strips = channels // tile.n
    programs = min(triton.cdiv(rows, tile.m), max(1, launch.limits.processors * tile.waves // strips))
    operands = tiled(launch, g, tile.m, inner), tiled(launch, weight, inner, tile.n)
    residual = tiled(launch, skip, tile.m, tile.n) if stride == 1 else skip
    args = (*operands, residual, bits, tiled(launch, out, tile.m, tile.n), sums, tiled(launch, a, tile.m, narrow))
    options = {"STRIDE": stride, "STAGES": tile.stages, "K": inner, "Q": narrow, **tile.options()}
    launch(_squeeze_backward_outer, (strips, programs), *args, product, rows, channels, *size, **options)
    return out, sums
