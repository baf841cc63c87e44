"""The stem's max-pool, and the gradient of the average before the classifier.

The max-pool has 3x3 windows, two pixels apart. Each output keeps its choice in a byte, for the backward pass.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from insights.workloads.kernels.launch import Launcher, wait

from .common import add_sum, new_sums

ROWS, COLUMNS = 32, 64


@triton.jit
def _pixels(M, C, H, W, BM: tl.constexpr, BN: tl.constexpr):
    """This program's pixels, as rows of the matrix and as places in the images."""
    rows, columns = tl.program_id(0) * BM + tl.arange(0, BM)[:, None], tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    return rows.to(tl.int64) * C + columns, columns, rows // W // H, rows // W % H, rows % W, (rows < M) & (columns < C)


@triton.jit(do_not_specialize=["M", "H", "W"])
def _pool(x, out, choices, M, C, H, W, BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr):
    wait(EARLY)
    own, columns, image, h, w, inside = _pixels(M, C, tl.cdiv(H, 2), tl.cdiv(W, 2), BM, BN)
    best, choice = tl.full((BM, BN), -float("inf"), tl.float32), tl.zeros((BM, BN), tl.int32)
    for tap in tl.static_range(9):
        y, z = 2 * h + tap // 3 - 1, 2 * w + tap % 3 - 1
        there = inside & (y >= 0) & (y < H) & (z >= 0) & (z < W)
        value = tl.load(x + ((image * H + y) * W + z).to(tl.int64) * C + columns, there, -float("inf")).to(tl.float32)
        choice = tl.where(value > best, tap, choice)
        best = tl.maximum(best, value, propagate_nan=tl.PropagateNan.ALL)
    tl.store(out + own, best, inside)
    tl.store(choices + own, choice, inside)


@triton.jit(do_not_specialize=["M", "H", "W"])
def _unpool(g, out, choices, M, C, H, W, BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr):
    wait(EARLY)
    own, columns, image, h, w, inside = _pixels(M, C, H, W, BM, BN)
    total, height, width = tl.zeros((BM, BN), tl.float32), tl.cdiv(H, 2), tl.cdiv(W, 2)
    for window in tl.static_range(4):
        y, z = h // 2 + window // 2, w // 2 + window % 2
        down, across = h - 2 * y + 1, w - 2 * z + 1
        there = inside & (down >= 0) & (y < height) & (across >= 0) & (z < width)
        source = ((image * height + y) * width + z).to(tl.int64) * C + columns
        total += tl.where(tl.load(choices + source, there) == 3 * down + across, tl.load(g + source, there, 0.0), 0.0)
    tl.store(out + own, total, inside)


@triton.jit(do_not_specialize=["M", "H", "W"])
def _spread(g, x, out, sums, M, C, H, W, BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr):
    wait(EARLY)
    own, columns, image, _h, _w, inside = _pixels(M, C, H, W, BM, BN)
    share = tl.load(g + image * C + columns, inside, 0.0).to(tl.float32) / (H * W)
    share = tl.where(tl.load(x + own, inside, 0.0) <= 0, 0.0, share).to(out.dtype.element_ty)
    tl.store(out + own, share, inside)
    add_sum(sums, 0, tl.program_id(0), tl.program_id(1) * BN + tl.arange(0, BN), C, tl.sum(share.to(tl.float32), 0))


def forward(launch: Launcher, x: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor, tuple[int, int]]:
    """The pooled images, their choices and their size."""
    height, width = triton.cdiv(size[0], 2), triton.cdiv(size[1], 2)
    out = launch.empty(len(x) // (size[0] * size[1]) * height * width, x.shape[1])
    choices = torch.empty_like(out, dtype=torch.uint8)
    launch(_pool, _grid(out), x, out, choices, *out.shape, *size, ROWS, COLUMNS)
    return out, choices, (height, width)


def backward(launch: Launcher, g: Tensor, choices: Tensor, like: Tensor, size: tuple[int, int]) -> Tensor:
    out = torch.empty_like(like)
    launch(_unpool, _grid(out), g, out, choices, *out.shape, *size, ROWS, COLUMNS)
    return out


def spread(launch: Launcher, g: Tensor, x: Tensor, size: tuple[int, int]) -> tuple[Tensor, Tensor]:
    """From the gradient of each image's average of `x`: that before the ReLU which made `x`, and its column sums."""
    (rows, channels), out, sums = x.shape, torch.empty_like(x), new_sums(launch, x.shape[1])
    tall, wide = 4 * ROWS, min(COLUMNS, channels & -channels)
    grid = (triton.cdiv(rows, tall), channels // wide)
    launch(_spread, grid, g.contiguous(), x, out, sums, rows, channels, *size, tall, wide)
    return out, sums


def _grid(out: Tensor) -> tuple[int, int]:
    return triton.cdiv(len(out), ROWS), triton.cdiv(out.shape[1], COLUMNS)
