"""The feed-forward layer's first product with GEGLU, so that its twice as wide output is never stored."""

import triton
import triton.language as tl
from torch import Tensor, nn
from triton.tools.tensor_descriptor import TensorDescriptor

from insights.workloads.diffusion.kernels.tokens import gelu
from insights.workloads.kernels.launch import Launcher, wait
from insights.workloads.kernels.tiles import Tile

TILE = Tile(128, 128, 64, warps=8, stages=3)
GROUP = 8  # tiles down that programs take before they move across, to share both operands in the cache


@triton.jit
def _gated(
    x, weight, bias, out, M, N, K, GROUP: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, BK: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    """`weight` is [2, N, K], and one copy fetches a tile of both halves. It pads with zeros beyond every edge."""
    wait(EARLY)
    down, across = tl.cdiv(M, BM), tl.cdiv(N, BN)
    later = tl.program_id(0) - tl.num_programs(0)  # counted apart, so that the next tile's copies can start early
    for tile in tl.range(tl.program_id(0), down * across, tl.num_programs(0), flatten=True):
        row, column = tl.swizzle2d(tile // across, tile % across, down, across, GROUP)
        total = tl.zeros((BM, 2 * BN), tl.float32)
        for k in range(0, K, BK):
            total = tl.dot(x.load([row * BM, k]), weight.load([0, column * BN, k]).reshape(2 * BN, BK).T, total)
        later += tl.num_programs(0)
        row, column = tl.swizzle2d(later // across, later % across, down, across, GROUP)
        columns = column * BN + tl.arange(0, BN)
        value, gate = total.reshape(BM, 2, BN).permute(0, 2, 1).split()
        value += tl.load(bias + columns, columns < N, 0.0).to(tl.float32)[None, :]
        gate += tl.load(bias + N + columns, columns < N, 0.0).to(tl.float32)[None, :]
        out.store([row * BM, column * BN], (value * gelu(gate)).to(out.dtype))


def fits(launch: Launcher, widen: nn.Linear) -> bool:
    """The copy engine takes rows of whole 16 bytes."""
    return launch.has_large_tiles and widen.in_features % 8 == 0 and widen.out_features % 16 == 0


def product(launch: Launcher, widen: nn.Linear, x: Tensor) -> Tensor:
    """The first half of `widen(x)` times the GELU of its second."""
    out, (m, n, k) = launch.empty(len(x), widen.out_features // 2), (TILE.m, TILE.n, TILE.k)
    programs = min(triton.cdiv(len(out), m) * triton.cdiv(out.shape[1], n), launch.limits.processors)
    copied = TensorDescriptor.from_tensor
    args = copied(x, [m, k]), copied(widen.weight.unflatten(0, (2, -1)), [2, n, k]), widen.bias, copied(out, [m, n])
    launch(_gated, (programs,), *args, *out.shape, x.shape[1], GROUP=GROUP, **TILE.options())
    return out
