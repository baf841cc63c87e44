"""The frozen matrices as the library's products read them, and the launches of their adapters' kernels."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import torch
import triton
from torch import Tensor

from insights.workloads.kernels.launch import Launcher
from insights.workloads.language.linear import Linear
from insights.workloads.language.lora.adapters import AdaptedLinear
from insights.workloads.language.lora.sizes import extended_size, padded
from insights.workloads.language.lora.specs import RANK

from . import thin, weights

FINISHED_AT_ONCE = 256
TENSOR_MEMORY = range(100, 120)  # for these NVIDIA architectures, Triton cannot pipeline a loop with our PTX in it


class Strip(NamedTuple):
    """A program's tile of tokens and columns, and how far it walks with that: along the columns only in `project`."""

    tokens: int
    columns: int
    span: int
    warps: int = 4
    stages: int = 3


# From a sweep at the sizes of Llama 3.1 8B on an H100.
STRIPS = {
    "project": Strip(64, 128, 1024, stages=4),
    "swiglu": Strip(64, 64, 512),
    "up_backward": Strip(64, 128, 256, stages=4),
    "down_backward": Strip(128, 64, 1024, stages=5),
    "swiglu_backward": Strip(64, 64, 256),
}
SMALL_STRIP, AMPLE_SHARED_BYTES = Strip(32, 64, 512, stages=2), 160_000


def stored_size(layer: AdaptedLinear) -> tuple[int, int]:
    return extended_size(layer.linear.rows, layer.linear.columns, len(layer.adapters.ups))


class Extended:
    """A matrix with its adapters along two edges. Its inputs and its outputs' gradients have room for `low`.

    Weights in 16 bits move here for good. Quantised ones are unpacked into the `scratch` that all of them share.
    """

    def __init__(self, launch: Launcher, layer: AdaptedLinear, scratch: Tensor | None) -> None:
        self.launch, self.linear, self.adapters = launch, layer.linear, layer.adapters
        self.rows, self.columns, size = layer.linear.rows, layer.linear.columns, stored_size(layer)
        self.rank, self.stride, self.longest = size[0] - self.rows, size[1], max(self.rows, self.columns)
        self._ptx = launch.takes_ptx and triton.runtime.driver.active.get_current_target().arch not in TENSOR_MEMORY
        self.whole = launch.empty(*size) if scratch is None else scratch[: math.prod(size)].view(size)
        self.frozen = self.whole[: self.rows, : self.columns]
        self.downs, self.ups = self.whole[self.rows :, : self.columns], self.whole[: self.rows, self.columns :]
        self.table = torch.tensor(weights.entries(self.adapters, self.downs, self.ups), device=launch.device)
        if self.linear.weight is not None:
            self.linear.weight.data = self.frozen.copy_(self.linear.weight)

    def unpack(self) -> None:
        """Before each use. It lasts until another matrix is unpacked."""
        if self.linear.matrix:
            weights.dequantise(self.launch, self.linear, self.frozen)
            weights.cast(self.launch, self.table, self.longest)

    def sum_gradients_in(self, zeros: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """Returns each of the adapters' matrices with its gradient, which the backward kernels will add to."""
        downs, ups, edge = self.adapters.downs, self.adapters.ups, self.rank * self.columns
        self.d_downs, self.d_ups = zeros[:edge].view(self.rank, -1), zeros[edge:].view(-1, RANK)
        gradients = *self.d_downs.split(RANK), *self.d_ups.split([len(up) for up in ups])
        return zip((*downs, *ups), gradients, strict=True)

    def inputs(self, tokens: int) -> Tensor:
        return self.launch.empty(tokens, self.stride)

    def outputs(self, tokens: int) -> Tensor:
        return self.launch.empty(tokens, padded(self.rows + self.rank))

    def times(self, x: Tensor, out: Tensor | None = None) -> Tensor:
        inner, bias = self.columns + self.rank, self.linear.bias
        operands = x[:, :inner], self.whole[: self.rows, :inner].T
        return torch.mm(*operands, out=out) if bias is None else torch.addmm(bias, *operands, out=out)

    def through(self, g: Tensor) -> Tensor:
        """From the gradient of its outputs to that of its inputs."""
        return g[:, : len(self.whole)] @ self.whole[:, : self.columns]

    def probe(self, x: Tensor) -> Tensor:
        """The timed product, with nothing from the adapters."""
        self.unpack()
        return self.times(torch.nn.functional.pad(x, (0, self.stride - self.columns)))

    def project(self, x: Tensor, source: Tensor | None = None, gated: bool = False) -> Tensor:
        """Returns `low`, and puts it beside the inputs `x`. Those can first be made of a `source`, or of its SwiGLU."""
        strip, options = self._strip("swiglu" if gated else "project")
        spans, read = triton.cdiv(self.columns, strip.span), x if source is None else source
        parts = self.launch.empty(spans, len(x), self.rank, dtype=torch.float32)
        self.launch(
            thin.project, (spans * triton.cdiv(len(x), strip.tokens),), read, self.downs,
            None if source is None else x, parts, len(x), K=self.columns, R=self.rank, X_STRIDE=read.stride(0),
            STRIDE=self.stride, GATED=gated, PTX=self._ptx, BR=triton.next_power_of_2(self.rank), **options,
        )  # fmt: skip
        return self._finish(parts, x[:, self.columns :])

    def up_backward(self, g: Tensor, low: Tensor) -> Tensor:
        """Returns `d_low`, and puts it beside the outputs' gradient `g`."""
        (strip, options), sizes = self._strip("up_backward"), [len(up) for up in self.adapters.ups]
        d_low = self.launch.zeros(1, *low.shape, dtype=torch.float32)
        grid = sum(triton.cdiv(size, strip.columns) for size in sizes), triton.cdiv(len(g), strip.span)
        self.launch(
            thin.up_backward, grid, g, self.ups, low, d_low, self.d_ups, len(g), FIRST=sizes[0], LATER=sizes[-1],
            R=self.rank, G_STRIDE=g.stride(0), STRIDE=self.stride, **options,
        )  # fmt: skip
        return self._finish(d_low, g[:, self.rows :])

    def swiglu_backward(self, g: Tensor, wide: Tensor, low: Tensor, after: "Extended", its_d_low: Tensor) -> Tensor:
        """`up_backward` from the gradient `g` of SwiGLU's outputs, and `down_backward` of the matrix `after` it."""
        strip, options = self._strip("swiglu_backward")
        d_low = self.launch.zeros(1, *low.shape, dtype=torch.float32)
        grid = triton.cdiv(self.rows // 2, strip.columns), triton.cdiv(len(g), strip.span)
        self.launch(
            thin.swiglu_backward, grid, g, wide, self.ups, low, d_low, self.d_ups, its_d_low, after.d_downs, len(g),
            N=self.rows // 2, WIDE_STRIDE=wide.stride(0), STRIDE=self.stride, PTX=self._ptx, **options,
        )  # fmt: skip
        return self._finish(d_low, wide[:, self.rows :])

    def down_backward(self, x: Tensor, d_low: Tensor) -> None:
        strip, options = self._strip("down_backward")
        grid = triton.cdiv(self.columns, strip.columns), triton.cdiv(len(x), strip.span)
        self.launch(
            thin.down_backward, grid, x, d_low, self.d_downs, len(x), K=self.columns, R=self.rank, X_STRIDE=x.stride(0),
            BR=triton.next_power_of_2(self.rank), **options,
        )  # fmt: skip

    def _strip(self, use: str) -> tuple[Strip, dict[str, int]]:
        strip = STRIPS[use] if self.launch.limits.shared_bytes >= AMPLE_SHARED_BYTES else SMALL_STRIP
        return strip, dict(zip(("BM", "BN", "SPAN", "num_warps", "STAGES"), strip, strict=True))

    def _finish(self, parts: Tensor, edge: Tensor) -> Tensor:
        low = self.launch.empty(*parts.shape[1:])
        self.launch(
            thin.finish, (triton.cdiv(low.numel(), FINISHED_AT_ONCE),), parts, low, edge, len(low), R=self.rank,
            STRIDE=edge.stride(0), PARTS=len(parts), BN=FINISHED_AT_ONCE,
        )  # fmt: skip
        return low


class Head:
    """It has no adapter. If it is quantised, it passes through the `scratch` in parts."""

    def __init__(self, launch: Launcher, linear: Linear, scratch: Tensor | None) -> None:
        self.launch, self.linear, self._scratch = launch, linear, scratch

    def times(self, x: Tensor) -> Tensor:
        logits = self.launch.empty(len(x), self.linear.rows)
        for part, matrix in self._parts():
            torch.mm(x, matrix.T, out=logits[:, part])
        return logits

    def through(self, g: Tensor, out: Tensor) -> None:
        for part, matrix in self._parts():
            out.addmm_(g[:, part], matrix, beta=1 if part.start else 0)

    def _parts(self) -> Iterator[tuple[slice, Tensor]]:
        linear = self.linear
        if self._scratch is None:
            yield slice(None), linear.dequantised()
            return
        step = len(self._scratch) // linear.columns // RANK * RANK
        for top in range(0, linear.rows, step):
            count = min(step, linear.rows - top)
            matrix = self._scratch[: count * linear.columns].view(count, -1)
            weights.dequantise(self.launch, linear, matrix, top)
            yield slice(top, top + count), matrix
