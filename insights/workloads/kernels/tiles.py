"""Tile sizes. They depend on channel counts alone, so that a new batch size compiles nothing."""

from dataclasses import dataclass, replace

import triton

from insights.workloads.kernels.launch import Limits


@dataclass(frozen=True)
class Tile:
    """A program's `m` x `n` outputs and its step `k` along a product's inner dimension."""

    m: int
    n: int
    k: int = 0
    warps: int = 4
    stages: int = 3
    waves: int = 1  # programs for each processor, in kernels whose programs loop over rows

    def options(self) -> dict[str, int]:
        sizes = {"BM": self.m, "BN": self.n} | ({"BK": self.k} if self.k else {})
        return sizes | {"num_warps": self.warps, "num_stages": self.stages}


def preferred(kernel: str, n: int, k: int) -> Tile:
    """From a sweep inside the FP16 step at batch 256 on an H100. Near ties share a tile, to compile less."""
    match kernel:
        case "moments" | "normalise" | "gradient_sums":
            return Tile(128, 64, waves=2)
        case "input_gradient":
            return Tile(128, 64, warps=16)
        case "normalise_gram":
            return Tile(64, 64, stages=5, waves=2)
        case "patches":
            return Tile(64, 32, waves=4)
        case "window":
            return Tile(128, 128, 64, stages=3 if n <= 256 else 5)
        case "window_strided":
            return Tile(128, 128, 64)
        case "window_outer" if n <= 64:
            return Tile(64, 64, 128, stages=4, waves=2)
        case "window_outer":
            return Tile(128, 128, 64, waves=2) if n <= 128 else Tile(128, 256, 64, warps=8, stages=4)
        case "expand_squeeze":
            return Tile(64, 64, stages=3 if n <= 256 else 2)
        case "squeeze_backward_outer":
            return Tile(64, 128, warps=8, stages=2, waves=2) if n <= 256 else Tile(64, 128, warps=8)
        case "subsample":
            return Tile(64, 64, waves=4)
        case "outer":
            return Tile(128, 128, 64, stages=4) if n * k >= 512 * 1024 else Tile(64, 128, 128, stages=4)
        case "project":
            return Tile(32, 64, 128, stages=4) if k <= 256 else Tile(64, 128, 64)
        case "feedback":
            return Tile(16, 32, 256) if n <= 256 else Tile(16, 64, 128, stages=4) if n <= 512 else Tile(64, 64, 64)
        case "squeeze":
            return Tile(128, 128, 64, warps=8)
        case "expand_backward" if n >= 512:
            return Tile(128, 128, 64, warps=8, stages=5)
        case "expand" | "expand_projected" | "squeeze_backward" if k <= 64:
            return Tile(128, 64, 64, stages=2)
        case "expand" | "squeeze_backward" if k <= 128:
            return Tile(128, 64, 64)
    return Tile(128, 128, 64)


def choose(kernel: str, limits: Limits, n: int, k: int = 0, m: int = 0) -> Tile:
    """The preferred tile, cut to divide the given dimensions and to fit in registers and shared memory."""
    tile = preferred(kernel, n, k or m)
    step = tile.k * 2 // limits.item_bytes
    tile = replace(tile, m=_dividing(tile.m, m), n=_dividing(tile.n, n), k=_dividing(step, k))
    if tile.k:
        # Smaller GPUs pass a product's operands through registers, so four warps would spill on a large tile.
        warps = 8 if limits.shared_bytes < 200_000 and tile.m * tile.n >= 128 * 128 else tile.warps
        tile = replace(tile, warps=min(warps, max(4, tile.n // 16)))
    registers = tile.m * tile.n // (32 * tile.warps) * limits.item_bytes // 4  # a thread's share of one loaded tile
    if registers > (64 if tile.k else 32):
        tile = replace(tile, m=tile.m // 2)
    item_bytes = 4 if kernel == "project" else limits.item_bytes  # it reads an FP32 Gram matrix
    while tile.stages * (tile.m + tile.n) * tile.k * item_bytes > limits.shared_bytes and tile.k > 16:
        tile = replace(tile, stages=tile.stages - 1) if tile.stages > 3 else replace(tile, k=tile.k // 2)
    return tile


def whole_rows(m: int, n: int) -> Tile:
    """For the kernels that hold whole rows of a weight matrix. One warp needs no barriers."""
    width = triton.next_power_of_2(n)
    return Tile(_dividing(max(1, 256 // width), m), width, warps=max(1, width // 512))


def _dividing(size: int, dimension: int) -> int:
    return min(size, dimension & -dimension) if dimension else size
