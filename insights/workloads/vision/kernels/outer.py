"""left^T right over very many rows, in FP32: weight gradients of 1x1 convolutions, and Gram matrices."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from insights.workloads.kernels import tiles
from insights.workloads.kernels.launch import Launcher, at, wait
from insights.workloads.kernels.products import read, tiled


@triton.jit(do_not_specialize=["M"])
def _outer(left, right, out, M, P, Q, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EARLY: tl.constexpr):
    wait(EARLY)
    p, q, last = tl.program_id(0) * BM, tl.program_id(1) * BN, tl.cdiv(M, BK) - 1
    total = tl.zeros((BM, BN), tl.float32)
    for tile in range(tl.program_id(2), last + 1, tl.num_programs(2)):
        top = (last - tile) * BK
        total = tl.dot(read(left, top, p, M, P, BK, BM).T, read(right, top, q, M, Q, BK, BN), total)
    tl.atomic_add(at(out, p, tl.arange(0, BM), q + tl.arange(0, BN), Q), total, sem="relaxed")


def outer(launch: Launcher, left: Tensor, right: Tensor, out: Tensor | None = None) -> Tensor:
    """`out` must hold zeros."""
    if left.dtype == torch.float32:  # Triton's TF32 products are slow when the summed dimension is not contiguous
        return torch.mm(left.t(), right, out=out)
    (rows, height), width = left.shape, right.shape[1]
    if out is None:
        out = launch.zeros(height, width, dtype=torch.float32)
    tile = tiles.choose("outer", launch.limits, width, m=height)
    grid = (height // tile.m, width // tile.n)
    splits = min(launch.limits.processors * tile.waves // (grid[0] * grid[1]), triton.cdiv(rows, 4 * tile.k))
    operands = tiled(launch, left, tile.k, tile.m), tiled(launch, right, tile.k, tile.n)
    launch(_outer, (*grid, max(splits, 1)), *operands, out, rows, height, width, **tile.options())
    return out
