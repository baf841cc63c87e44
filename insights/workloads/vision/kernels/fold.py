"""A 1x1 convolution and the BatchNorm after it, folded into one matrix, so that y = a W^T is never stored.

With m the mean of a's M rows, the statistics of y follow from the small matrix P = W a^T a / M:

    mean = W m        variance = rowsum((P - mean m^T) * W)        scale = gain * rstd

Backward, with g the gradient of the normalised output and G = g^T (a - m):

    d_bias = sum(g)   d_gain = rstd * rowsum(G * W)                slope = -scale * rstd * d_gain / M
    dW = scale * G + M * slope * (P - mean m^T)
    da = g (scale * W) + a (W^T diag(slope) W) - (scale * d_bias / M + slope * mean) W

`a` arrives less a pivot near its mean, which BatchNorm cannot see, so these differences cancel few digits.
"""

from typing import Any, NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from insights.workloads.kernels import tiles
from insights.workloads.kernels.launch import Launcher, at, wait

from .common import operand, read_sum, read_table, relu, track, write_table
from .norm import Centred
from .outer import outer

_SCAN = tl.constexpr(1024)


class Folded(NamedTuple):
    """norm(conv(a)) = inputs @ scaled^T + table[3]."""

    inputs: Tensor
    scaled: Tensor
    table: Tensor
    master: Tensor  # W in FP32
    weight: Tensor  # W in the compute type
    projected: Tensor  # P
    input_mean: Tensor  # m


class Feedback(NamedTuple):
    """What reaches the input's gradient through the statistics: inputs @ matrix * unit + offset."""

    matrix: Tensor
    unit: Tensor
    offset: Tensor


@triton.jit
def _largest(values, count, stride):
    """A positive bound on the magnitudes. Dividing by it keeps a matrix inside FP16's range."""
    bound = tl.full((_SCAN,), 1e-30, tl.float32)
    for first in range(0, count, _SCAN):
        index = first + tl.arange(0, _SCAN)
        bound = tl.maximum(bound, tl.abs(tl.load(values + index * stride, index < count, 0.0)))
    return tl.max(bound, 0)


@triton.jit(do_not_specialize=["M"])
def _project(
    gram,
    weight,
    sums,
    projected,
    input_mean,
    M,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    EARLY: tl.constexpr,
):
    wait(EARLY)
    inputs, outputs = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    dtype: tl.constexpr = weight.dtype.element_ty
    unit = _largest(gram, K, K + 1)
    inverse = 1.0 / unit
    total = tl.zeros((BM, BN), tl.float32)
    for first in range(0, K, BK):
        inner = first + tl.arange(0, BK)
        left = operand(tl.load(at(gram, 0, inputs, inner, K)) * inverse, dtype)
        right = operand(tl.load(weight + outputs[None, :] * K + inner[:, None]), dtype)
        total = tl.dot(left, right, total)
    tl.store(projected + outputs[None, :] * K + inputs[:, None], total * (unit / M))
    if tl.program_id(1) == 0:
        tl.store(input_mean + inputs, read_sum(sums, 0, inputs, K).to(tl.float32) / M)


@triton.jit(do_not_specialize=["M"])
def _fold(
    master, projected, input_mean, pivots, gains, biases, means, variances, scaled, table, momentum, eps, M, C, K,
    BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    wait(EARLY)
    outputs, inputs = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, BN)
    dtype: tl.constexpr = scaled.dtype.element_ty
    inside = (inputs < K)[None, :]
    exact = tl.load(at(master, 0, outputs, inputs, K), inside, 0.0)
    projection = tl.load(at(projected, 0, outputs, inputs, K), inside, 0.0)
    centre, pivot = tl.load(input_mean + inputs[None, :], inside, 0.0), tl.load(pivots + inputs[None, :], inside, 0.0)
    gain, bias = tl.load(gains + outputs), tl.load(biases + outputs)
    weight = operand(exact, dtype).to(tl.float32)
    mean = tl.sum(weight * centre, 1)
    variance = relu(tl.sum(weight * projection, 1) - mean * mean)
    rstd = tl.rsqrt(variance + eps)
    rounded = operand(exact * (gain * rstd)[:, None], dtype)
    tl.store(at(scaled, 0, outputs, inputs, K), rounded, inside)
    write_table(table, outputs, C, mean, rstd, gain * rstd, bias - tl.sum(rounded.to(tl.float32) * centre, 1))
    track(means, variances, outputs, mean + tl.sum(exact * pivot, 1), variance, M, momentum)


@triton.jit(do_not_specialize=["M"])
def _unfold(
    product, sums, master, projected, input_mean, table, d_gains, d_biases, terms, M, C, K,
    BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    wait(EARLY)
    outputs, inputs = tl.program_id(0) * BM + tl.arange(0, BM), tl.arange(0, BN)
    target, inside = at(product, 0, outputs, inputs, K), (inputs < K)[None, :]
    raw, exact = tl.load(target, inside, 0.0), tl.load(at(master, 0, outputs, inputs, K), inside, 0.0)
    projection = tl.load(at(projected, 0, outputs, inputs, K), inside, 0.0)
    centre = tl.load(input_mean + inputs[None, :], inside, 0.0)
    mean, rstd, scale, _shift = read_table(table, outputs, C)
    d_bias = read_sum(sums, 0, outputs, C).to(tl.float32)
    centred = raw - d_bias[:, None] * centre
    d_gain = tl.sum(centred * exact, 1) * rstd
    pull = -scale * rstd * d_gain
    tl.store(target, scale[:, None] * centred + pull[:, None] * (projection - mean[:, None] * centre), inside)
    tl.store(d_gains + outputs, d_gain)
    tl.store(d_biases + outputs, d_bias)
    tl.store(terms + outputs, pull / M)
    tl.store(terms + C + outputs, -(scale * d_bias + pull * mean) / M)


@triton.jit
def _feedback(
    weight,
    terms,
    matrix,
    units,
    offsets,
    C,
    K,
    BM: tl.constexpr,
    BN: tl.constexpr,
    BK: tl.constexpr,
    EARLY: tl.constexpr,
):
    wait(EARLY)
    rows, columns = tl.program_id(0) * BM + tl.arange(0, BM), tl.program_id(1) * BN + tl.arange(0, BN)
    dtype: tl.constexpr = weight.dtype.element_ty
    unit = _largest(terms, C, 1)
    inverse = 1.0 / unit
    total, offset = tl.zeros((BM, BN), tl.float32), tl.zeros((BM, BK), tl.float32)
    for first in range(0, C, BK):
        inner = first + tl.arange(0, BK)
        left = tl.load(weight + inner[None, :] * K + rows[:, None]).to(tl.float32)
        offset += left * tl.load(terms + C + inner[None, :])
        left = operand(left * (tl.load(terms + inner[None, :]) * inverse), dtype)
        total = tl.dot(left, tl.load(at(weight, 0, inner, columns, K)), total)
    tl.store(at(matrix, 0, rows, columns, K), operand(total, dtype))
    if tl.program_id(1) == 0:
        tl.store(offsets + rows, tl.sum(offset, 1))
        tl.store(units, unit, tl.program_id(0) == 0)


def forward(launch: Launcher, a: Centred, master: Tensor, weight: Tensor, norm: nn.BatchNorm2d) -> Folded:
    """Fold `norm` into the weights, and update its running statistics."""
    count, (outputs, inputs) = len(a.values), weight.shape
    gram = outer(launch, a.values, a.values) if a.gram is None else a.gram
    projected, input_mean = torch.empty_like(master), torch.empty_like(a.pivot)
    tile = tiles.choose("project", launch.limits, outputs, inputs, inputs)
    grid = (inputs // tile.m, outputs // tile.n)
    launch(_project, grid, gram, weight, a.sums, projected, input_mean, count, inputs, **tile.options())

    scaled, table = torch.empty_like(weight), launch.empty(4, outputs, dtype=torch.float32)
    state = (norm.weight, norm.bias, norm.running_mean, norm.running_var)
    args = (master, projected, input_mean, a.pivot, *state, scaled, table, norm.momentum, norm.eps)
    _over_weights(launch, _fold, weight, *args, count)
    return Folded(a.values, scaled, table, master, weight, projected, input_mean)


def backward(launch: Launcher, folded: Folded, product: Tensor, sums: Tensor, gradients: list[Tensor]) -> Tensor:
    """From g^T a and g's column sums: the weights' gradient, written over `product`, and the gain's and the bias's.

    Returns the terms that `feed_back` needs.
    """
    terms = launch.empty(2, len(product), dtype=torch.float32)
    args = (product, sums, folded.master, folded.projected, folded.input_mean, folded.table, *gradients, terms)
    _over_weights(launch, _unfold, folded.weight, *args, len(folded.inputs))
    return terms


def feed_back(launch: Launcher, folded: Folded, terms: Tensor) -> Feedback:
    outputs, inputs = folded.weight.shape
    unit = launch.empty(1, dtype=torch.float32)
    feedback = Feedback(launch.empty(inputs, inputs), unit, torch.empty_like(folded.input_mean))
    tile = tiles.choose("feedback", launch.limits, inputs, outputs, inputs)
    grid = (inputs // tile.m, inputs // tile.n)
    launch(_feedback, grid, folded.weight, terms, *feedback, outputs, inputs, **tile.options())
    return feedback


def _over_weights(launch: Launcher, kernel: Any, weight: Tensor, *args: object) -> None:
    tile = tiles.whole_rows(*weight.shape)
    launch(kernel, (len(weight) // tile.m,), *args, *weight.shape, **tile.options())
