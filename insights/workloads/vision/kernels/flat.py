"""A model's parameters in one buffer, so that the optimiser steps them all in one launch."""

import itertools

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from insights.workloads.kernels.launch import Launcher, wait
from insights.workloads.network.optimizers import ScalingSGD

_ALIGNMENT = 128  # in values
_BLOCK = 2048


class Flat:
    """Moves the parameters into `values`. Any buffer of that length has a part for each of them."""

    def __init__(self, model: nn.Module) -> None:
        self._starts: dict[Tensor, int] = {}
        end = 0
        for parameter in model.parameters():
            self._starts[parameter] = end
            end += triton.cdiv(parameter.numel(), _ALIGNMENT) * _ALIGNMENT
        self.values = parameter.new_zeros(triton.cdiv(end, _BLOCK) * _BLOCK)
        self.gradients = self.values.new_empty(0)  # a new buffer for each step
        for parameter in model.parameters():
            parameter.data = self.part(self.values, parameter).copy_(parameter.data)

    def part(self, buffer: Tensor, parameter: Tensor) -> Tensor:
        """With the parameter's own strides, so that autograd adopts a gradient instead of copying it."""
        return buffer.as_strided(parameter.shape, parameter.stride(), self._starts[parameter])

    def spans(self, layers: list[nn.Module]) -> list[slice]:
        """All of a buffer, cut where each layer but the first begins."""
        cuts = [self._starts[next(layer.parameters())] for layer in layers[1:]]
        return [slice(*ends) for ends in itertools.pairwise([0, *cuts, len(self.values)])]

    def holds(self, buffer: Tensor, parameter: Tensor, tensor: Tensor) -> bool:
        return tensor.data_ptr() == buffer.data_ptr() + self._starts[parameter] * buffer.itemsize

    def require_in_place(self) -> None:
        if not all(self.holds(self.values, parameter, parameter) for parameter in self._starts):
            raise RuntimeError("the model's parameters have moved since the fused kernels took them")


@triton.jit
def _search(gradients, scale, next_scale, backoff, BLOCK: tl.constexpr, EARLY: tl.constexpr):
    wait(EARLY)
    first = (tl.num_programs(0) - 1 - tl.program_id(0)).to(tl.int64) * BLOCK  # the update starts where this ends
    finite = tl.abs(tl.load(gradients + first + tl.arange(0, BLOCK))) < float("inf")
    if tl.min(finite.to(tl.int32), 0) == 0:
        tl.store(next_scale, tl.load(scale) * backoff)


@triton.jit
def _descend(
    values, gradients, velocities, scale, next_scale, rate, momentum, BLOCK: tl.constexpr, EARLY: tl.constexpr
):
    wait(EARLY)
    own = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    value, change, overflowed = tl.load(values + own), tl.load(gradients + own), False
    if scale is not None:
        change *= 1.0 / tl.load(scale)
        overflowed = tl.load(next_scale) != tl.load(scale)
    if velocities is not None:
        change += momentum * tl.load(velocities + own)
    if not overflowed:
        tl.store(values + own, value - rate * change)
        if velocities is not None:
            tl.store(velocities + own, change)


class FlatSGD(ScalingSGD):
    """SGD in one launch, after one that searches the gradients for an overflow."""

    def __init__(self, launch: Launcher, flat: Flat, weights: list[nn.Parameter], rate: float, momentum: float) -> None:
        super().__init__(weights, lr=rate, momentum=momentum)
        self._launch, self._flat = launch, flat
        self._one = flat.values.new_ones(())
        self._velocities = torch.zeros_like(flat.values) if momentum else None
        if self._velocities is not None:
            for weight in weights:
                self.state[weight]["momentum_buffer"] = flat.part(self._velocities, weight)

    @torch.no_grad()
    def descend(self, scaler: torch.amp.GradScaler | None) -> None:
        flat, group, gradients = self._flat, self.param_groups[0], self._flat.gradients
        # The classifier's gradients are autograd's own.
        if apart := [weight for weight in group["params"] if not flat.holds(gradients, weight, weight.grad)]:
            torch._foreach_copy_([flat.part(gradients, weight) for weight in apart], [weight.grad for weight in apart])
        grid, scale, next_scale = (len(gradients) // _BLOCK,), None, None
        if scaler:
            scale = scaler.scale(self._one)
            next_scale = scale.clone()
            self._launch(_search, grid, gradients, scale, next_scale, scaler.get_backoff_factor(), _BLOCK)
        args = (flat.values, gradients, self._velocities, scale, next_scale, group["lr"], group["momentum"], _BLOCK)
        self._launch(_descend, grid, *args)
        if scaler:
            scaler.update(next_scale)
