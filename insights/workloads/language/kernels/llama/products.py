"""Launches the products of a `Linear` with any kind of weights. benchmarks/tune_decoding.py times these constants."""

import math
import sys
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import triton
from torch import Tensor
from torch.nn import functional

from backends.quantised import LARGEST_PART
from backends.quantised.matrix import GROUP, Codes, DequantisedFp8, Layout, Matrix
from backends.quantised.stock import Fp8Product
from insights.workloads.kernels import gated
from insights.workloads.kernels.launch import Launcher
from insights.workloads.kernels.tiles import Tile
from insights.workloads.language.linear import Linear
from insights.workloads.language.model import Llama
from insights.workloads.language.weights import LARGEST_FP8

from . import rows, vector

# For one token: a program's rows and warps, by the kind of weights and the most columns. More rows share the work on
# the input, which saves power: FP8 decoding runs an H200 at its power limit.
VECTORS: dict[str | None, dict[int, tuple[int, int]]] = {
    None: {2048: (2, 4), 4096: (2, 4), 8192: (1, 4), 16384: (1, 8), 32768: (1, 16)},
    "fp8": {2048: (8, 4), 4096: (8, 4), 8192: (2, 4), 16384: (4, 8), 32768: (1, 8)},
    "int4": {2048: (16, 2), 4096: (16, 4), 8192: (8, 8), 16384: (4, 8), 32768: (4, 16)},
}
# For several: by the kind of weights and the most tokens. `m` counts tokens, and `n` the matrix's rows.
# "rounded" is FP8 times inputs in FP8. Beyond its most tokens a kind takes the library's product, which "fp8" lacks.
TILES: dict[str | None, dict[int, Tile]] = {
    None: {16: Tile(16, 64, 128, stages=4, waves=2)},
    "rounded": {16: Tile(16, 64, 256, stages=4, waves=2), 64: Tile(64, 64, 256, stages=3, waves=2)},
    "fp8": {16: Tile(16, 64, 256, stages=3, waves=4), sys.maxsize: Tile(64, 128, 128, warps=8, stages=4, waves=2)},
    "int4": {
        16: Tile(16, 64, 256, stages=3, waves=4),
        32: Tile(32, 128, 128, stages=3, waves=3),
        256: Tile(64, 128, 128, warps=8, stages=4, waves=2),
    },
}
MOST_SPANS = 8  # into which a product's columns are split, to give every processor work
# The library's product is a little faster, so ours with SwiGLU in it needs this many tokens, and few idle processors.
FEWEST_GATED, LEAST_BUSY = 1024, 0.9


class PackedInt4(Matrix):
    """A group is 32 words of 16 bits, and each word has a code from each quarter of the group.

    It is plain PyTorch until it is given a `launch`, so that a kernel that fails does so where that is expected.
    """

    layout = Layout({"r": 1, "g": 0, "w": GROUP // 4, "b": 2}, "bhw")
    launch: Launcher | None = None

    def __init__(self, codes: Codes, dtype: torch.dtype) -> None:
        super().__init__(codes, dtype)
        assert codes.offsets is not None
        low, high = codes.codes.view(self.rows, -1, 2, 2, GROUP // 4).unbind(3)
        self.packed = torch.add(low, high, alpha=16).transpose(2, 3).reshape(self.rows, -1)
        self.groups = torch.stack([codes.scales, codes.offsets - 8 * codes.scales], 2).to(dtype)  # and code 0's weight

    def dequantises(self, inputs: int) -> bool:
        """Fewer inputs go through `Products`, which unpacks the codes as it multiplies."""
        return self.launch is None or inputs > max(TILES["int4"])

    def dequantised(self, part: slice = slice(None)) -> Tensor:
        if self.launch is None:
            return self.layout.dequantise(self.packed, self.groups[..., 0], self.groups[..., 1], part)
        words, groups = self.packed[part].view(torch.int16), self.groups[part].view(torch.int32)
        out, count = self.launch.empty(len(words), self.columns), groups.numel()
        self.launch(rows.dequantise, (triton.cdiv(count, 64),), words, groups, out, count, 64, self.launch.takes_ptx)
        return out


class Fed(NamedTuple):
    """The inputs of a product. With `scales`, one for each token, they are in FP8."""

    values: Tensor
    scales: Tensor | None = None


@dataclass
class Products:
    """Tokens are rows. `rounding` is any of the model's matrices, if several tokens are rounded to FP8."""

    launch: Launcher
    epsilon: float = 0.0
    rounding: Fp8Product | None = None
    gating: frozenset[Linear] = frozenset()  # the matrices whose product has SwiGLU in it
    vectors: dict[str | None, dict[int, tuple[int, int]]] = field(default_factory=lambda: VECTORS)
    tiles: dict[str | None, dict[int, Tile]] = field(default_factory=lambda: TILES)

    @classmethod
    def for_model(cls, model: Llama, launch: Launcher, tokens: int) -> "Products":
        """For steps of so many tokens. The model's 4-bit matrices take our kernels from now on."""
        linears = [each for each in model.modules() if isinstance(each, Linear)]
        for linear in linears:
            if isinstance(linear.matrix, PackedInt4):
                linear.matrix.launch = launch
        head = model.head.matrix
        rounds = tokens > 1 and all(each.columns % 16 == 0 for each in linears)
        rounding = head if rounds and isinstance(head, Fp8Product) else None
        gating = frozenset(each.widen for each in model.blocks if _gates(launch, each.widen, tokens, bool(rounding)))
        return cls(launch, model.shape.epsilon, rounding, gating)

    def __call__(self, linear: Linear, x: Tensor) -> Tensor:
        """What `linear` gives, on the kernels that a step of so many tokens takes."""
        if len(x) == 1 and not self.rounding:
            return self.vector(linear, x)
        if linear in self.gating:
            return self._gated(linear, self.feed(x), None)
        return self.summed(self.parts(linear, self.feed(x)), linear.rows, linear.bias)

    def hidden(self, widen: Linear, fed: Fed) -> tuple[Tensor, Fed]:
        """For several tokens: SwiGLU of that product's two halves, and what the next product takes."""
        if widen not in self.gating:
            return self.finish(self.parts(widen, fed), widen.rows // 2, gated=True)
        hidden = self._gated(widen, fed, rows.swiglu)
        return hidden, self.feed(hidden)

    def _gated(self, widen: Linear, fed: Fed, gate: object) -> Tensor:
        matrix = widen.matrix
        if isinstance(matrix, Fp8Product):
            return gated.product(self.launch, fed.values, matrix.weights, gate, scales=(fed.scales, matrix.factors))
        return gated.product(self.launch, fed.values, widen.dequantised(), gate)

    def vector(
        self, linear: Linear, x: Tensor, gain: Tensor | None = None, residual: Tensor | None = None, gated: bool = False
    ) -> Tensor:
        """For one token: residual + linear(rms_norm(x, gain)). If `gated`, SwiGLU of that product's two halves."""
        matrix, options = linear.matrix, {}
        weights: tuple[Tensor | None, ...]
        if isinstance(matrix, PackedInt4):
            kind, kernel = "int4", vector.times_int4
            weights = matrix.packed.view(torch.int32), matrix.groups.view(torch.int32)
        elif isinstance(matrix, DequantisedFp8):
            kind, kernel, weights = "fp8", vector.times_fp8, (matrix.codes.view(torch.int32), matrix.scales)
            options["NATIVE"] = self._converts(matrix)
        else:
            kind, kernel, weights = None, vector.times, (linear.weight,)
        width = max(GROUP, triton.next_power_of_2(linear.columns))
        count, warps = next(choice for most, choice in self.vectors[kind].items() if width <= most)
        outputs, each = linear.rows // (1 + gated), max(1, count // (1 + gated))
        out = self.launch.empty(1, outputs)
        self.launch(
            kernel, (triton.cdiv(outputs, each),), *weights, linear.bias, x, gain, residual, out, self.epsilon,
            N=outputs, K=linear.columns, GATED=gated, BM=each * (1 + gated), BK=width, num_warps=warps, **options,
        )  # fmt: skip
        return out

    def parts(self, linear: Linear, fed: Fed) -> Tensor:
        """For several tokens: [parts, tokens, at least the outputs], whose sum is the product without its bias."""
        matrix, tokens = linear.matrix, len(fed.values)
        weights: tuple[Tensor | None, Tensor | None]
        if isinstance(matrix, PackedInt4):
            kind, weights = "int4", (matrix.packed.view(torch.int16), matrix.groups.view(torch.int32))
        elif isinstance(matrix, Fp8Product) and fed.scales is not None:
            kind, weights = "rounded", (matrix.weights, matrix.factors)
        elif isinstance(matrix, DequantisedFp8):
            codes = matrix.codes.view(torch.float8_e4m3fn) if self._converts(matrix) else matrix.codes
            kind, weights = "fp8", (codes, matrix.scales)
        else:
            kind, weights = None, (linear.weight, None)
        tile = next((tile for most, tile in self.tiles[kind].items() if tokens <= most), None)
        return self._multiply(matrix or linear, weights, fed, tile) if tile else _library_product(linear, fed)[None]

    def _multiply(
        self, matrix: Matrix | Linear, weights: tuple[Tensor | None, Tensor | None], fed: Fed, tile: Tile
    ) -> Tensor:
        launch, (tokens, columns) = self.launch, fed.values.shape
        step = GROUP if matrix.columns % tile.k else tile.k
        stage_bytes = step * (tile.n * (2 if isinstance(matrix, Linear) else 1) + tile.m * fed.values.itemsize)
        stages = min(tile.stages, launch.limits.shared_bytes // stage_bytes)
        steps, blocks = triton.cdiv(columns, step), (triton.cdiv(matrix.rows, tile.n), triton.cdiv(tokens, tile.m))
        wanted = min(MOST_SPANS, max(1, tile.waves * launch.limits.processors // (blocks[0] * blocks[1])))
        spans = max(count for count in range(1, wanted + 1) if steps % count == 0)
        out = launch.empty(spans, tokens, matrix.rows, dtype=torch.float32 if spans > 1 else None)
        launch(
            rows.multiply, (blocks[0], spans, blocks[1]), *weights, *fed, out, tokens, N=matrix.rows, K=columns,
            SPAN=steps // spans * step, PTX=launch.takes_ptx, **tile.options() | {"BK": step, "num_stages": stages},
        )  # fmt: skip
        return out

    def summed(self, parts: Tensor, width: int, bias: Tensor | None = None) -> Tensor:
        if bias is None and (len(parts), parts.shape[2]) == (1, width):
            return parts[0]
        return self.finish(parts, width, bias=bias, feeds=False)[0]

    def feed(self, x: Tensor) -> Fed:
        return self.finish(x[None], x.shape[1])[1] if self.rounding else Fed(x)

    def finish(
        self,
        parts: Tensor,
        width: int,
        *,
        bias: Tensor | None = None,
        residual: Tensor | None = None,
        gated: bool = False,
        gain: Tensor | None = None,
        feeds: bool = True,
    ) -> tuple[Tensor, Fed]:
        """A product's `width` outputs, and what the next product takes: those, or their RMSNorm with `gain`."""
        launch, tokens, rounding = self.launch, parts.shape[1], self.rounding if feeds else None
        is_done = parts.shape == (1, tokens, width) and parts.is_contiguous() and bias is None and residual is None
        out, fed, scales, worth = parts[0] if is_done else launch.empty(tokens, width), None, None, 0.0
        if rounding:
            fed, scales = launch.empty(tokens, width, dtype=rounding.kind), launch.empty(tokens, 1, dtype=torch.float32)
            worth = rounding.worth / LARGEST_FP8
        elif gain is not None:
            fed = launch.empty(tokens, width)
        block = 1024 if fed is None else triton.next_power_of_2(width)
        launch(
            rows.finish, (tokens, triton.cdiv(width, block)), parts, bias, residual, None if is_done else out, gain,
            fed, scales, self.epsilon, worth, *parts.stride()[:2], N=width, PARTS=len(parts), GATED=gated, BN=block,
            NATIVE=rounding is not None and self._converts(rounding), num_warps=min(16, max(1, block // 256)),
        )  # fmt: skip
        return out, Fed(out if fed is None else fed, scales)

    def _converts(self, matrix: DequantisedFp8) -> bool:
        """Whether PTX has E4M3 on this GPU. It has where the library multiplies in it."""
        return self.launch.takes_ptx and isinstance(matrix, Fp8Product)


def _gates(launch: Launcher, widen: Linear, tokens: int, rounds: bool) -> bool:
    """Whether its product with so many tokens can have SwiGLU in it, and gains by that."""
    if isinstance(widen.matrix, PackedInt4):
        is_ready = widen.rows * widen.matrix.columns <= LARGEST_PART
    else:
        is_ready = widen.matrix is None or rounds
    waves = gated.tiles(tokens, widen.rows) / launch.limits.processors
    gains = tokens >= FEWEST_GATED and waves >= LEAST_BUSY * math.ceil(waves)
    return is_ready and gains and gated.fits(launch, widen.rows, widen.columns)


def _library_product(linear: Linear, fed: Fed) -> Tensor:
    if linear.weight is not None:
        return functional.linear(fed.values, linear.weight)
    if isinstance(linear.matrix, Fp8Product) and fed.scales is not None:
        return linear.matrix.product(fed.values, fed.scales)
    return linear.product(fed.values)
