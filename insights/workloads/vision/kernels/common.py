"""Pieces that the ResNet kernels share: rounding and per-channel sums."""

import torch
import triton
import triton.language as tl

from insights.workloads.kernels.launch import Launcher

Size = tuple[int, int]  # an image's height and width

# Per-channel sums are FP64 arrays [COPIES, 2, channels] that programs add to atomically, so that no launch is needed
# to finish a reduction. The copies spread the contention.
COPIES = tl.constexpr(4)
# Either setting multiplies FP32 exactly, which lets the tests check the algebra to FP32 accuracy.
_TRUNCATING_PRODUCTS = tl.constexpr(not triton.knobs.runtime.interpret and triton.knobs.language.fp32_default != "ieee")


def new_sums(launch: Launcher, channels: int) -> torch.Tensor:
    return launch.zeros(COPIES.value, 2, channels, dtype=torch.float64)


@triton.jit
def operand(value, dtype: tl.constexpr):
    """Round FP32 to what a product reads. TF32 products truncate, which would bias them against the statistics."""
    if dtype == tl.float32 and _TRUNCATING_PRODUCTS:
        rounded = ((value.to(tl.int32, bitcast=True) + 0x1000) & -0x2000).to(tl.float32, bitcast=True)
        value = tl.where(value == value, rounded, value)
    return value.to(dtype)


@triton.jit
def relu(value):
    return tl.maximum(value, 0.0, propagate_nan=tl.PropagateNan.ALL)


@triton.jit
def add_sum(sums, slot, program, columns, channels, value):
    tl.atomic_add(sums + (program % COPIES * 2 + slot) * channels + columns, value.to(tl.float64), sem="relaxed")


@triton.jit
def read_sum(sums, slot, columns, channels):
    return tl.sum(tl.load(sums + (tl.arange(0, COPIES)[:, None] * 2 + slot) * channels + columns[None, :]), 0)


@triton.jit
def add_moments(sums, program, columns, channels, count, pivot, linear, square):
    """Add raw moments, given FP32 sums about a pivot near the mean: the cancellation is left to FP64."""
    pivot, linear = pivot.to(tl.float64), linear.to(tl.float64)
    total = linear + count * pivot
    add_sum(sums, 0, program, columns, channels, total)
    add_sum(sums, 1, program, columns, channels, square.to(tl.float64) + pivot * (linear + total))


@triton.jit
def add_tile_moments(sums, program, channels, N, tile, count):
    """Of the first `count` rows of a transposed tile."""
    inside = (tl.arange(0, tile.shape[1]) < count)[None, :]
    value = tl.where(inside, tile.to(tl.float32), 0.0)
    mean = tl.sum(value, 1) / count
    value = tl.where(inside, value - mean[:, None], 0.0)
    add_moments(sums, program, channels, N, count, mean, tl.sum(value, 1), tl.sum(value * value, 1))


@triton.jit
def track(means, variances, columns, mean, variance, count, momentum):
    """Update BatchNorm's running statistics."""
    unbiased = variance * (count / (count - 1.0))
    old_mean, old_variance = tl.load(means + columns), tl.load(variances + columns)
    tl.store(means + columns, old_mean * (1 - momentum) + mean * momentum)
    tl.store(variances + columns, old_variance * (1 - momentum) + unbiased * momentum)


@triton.jit
def write_table(table, columns, channels, mean, rstd, scale, shift):
    """What later kernels need of a BatchNorm, as FP32 [4, channels]."""
    tl.store(table + columns, mean)
    tl.store(table + channels + columns, rstd)
    tl.store(table + 2 * channels + columns, scale)
    tl.store(table + 3 * channels + columns, shift)


@triton.jit
def read_table(table, columns, channels):
    entry = table + columns
    return tl.load(entry), tl.load(entry + channels), tl.load(entry + 2 * channels), tl.load(entry + 3 * channels)
