"""left^T right over very many rows, in FP32: weight gradients of 1x1 convolutions, and Gram matrices."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from insights.worker.kernels.launch import Launcher, at

from . import tiles


@triton.jit(do_not_specialize=["M"])
def _outer(left, right, out, M, P, Q, BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr):
    ps, qs = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    rows, last = tl.arange(0, BK), tl.cdiv(M, BK) - 1
    total = tl.zeros((BM, BN), tl.float32)
    for tile in range(tl.program_id(2), last + 1, tl.num_programs(2)):
        first = (last - tile) * BK
        inside = (rows < M - first)[:, None]
        a = tl.load(at(left, first, rows, ps, P), inside, 0.0)
        total = tl.dot(tl.trans(a), tl.load(at(right, first, rows, qs, Q), inside, 0.0), total)
    tl.atomic_add(at(out, 0, ps, qs, Q), total, sem="relaxed")


def outer(launch: Launcher, left: Tensor, right: Tensor) -> Tensor:
    if left.dtype == torch.float32:  # Triton's TF32 products are slow when the summed dimension is not contiguous
        return left.t() @ right
    (rows, height), width = left.shape, right.shape[1]
    out = launch.zeros(height, width, dtype=torch.float32)
    tile = tiles.choose("outer", launch.limits, width, m=height)
    grid = (height // tile.m, width // tile.n)
    splits = min(launch.limits.processors * tile.waves // (grid[0] * grid[1]), triton.cdiv(rows, 4 * tile.k))
    launch(_outer, (*grid, max(splits, 1)), left, right, out, rows, height, width, **tile.options())
    return out
