"""What lies between GPT-2's matrix products, on [tokens, channels] matrices. Each reads and writes a tensor once.

A kernel that writes a product's output gradient also sums its columns, which are the gradient of that product's bias.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor, nn

from insights.worker.kernels.launch import Launcher, at

Pair = tuple[Tensor, Tensor]

# Waves are the programs for each processor, where they loop over the rows. All of them fit on an H100 at once.
NORM_WAVES = 5
STRIP_ROWS, STRIP_COLUMNS, STRIP_WAVES = 16, 128, 8
LOSS_COLUMNS, LOSS_WARPS = 16_384, 8


@triton.jit
def _standardised(value, inside, C, eps):
    centred = tl.where(inside, value - tl.sum(value) / C, 0.0)
    rstd = tl.rsqrt(tl.sum(centred * centred) / C + eps)
    return centred * rstd, rstd


@triton.jit
def _norm(stream, branch, total, gain, bias, out, eps, C, BN: tl.constexpr):
    columns = tl.arange(0, BN)
    row, inside = tl.program_id(0).to(tl.int64) * C + columns, columns < C
    value = tl.load(stream + row, inside, 0.0)
    scale, shift = tl.load(gain + columns, inside), tl.load(bias + columns, inside)
    if branch is not None:
        value += tl.load(branch + row, inside, 0.0).to(tl.float32)
        tl.store(total + row, value, inside)
    value, _rstd = _standardised(value, inside, C, eps)
    tl.store(out + row, value * scale + shift, inside)


@triton.jit
def _norm_backward(g, stream, gain, d_stream, out, sums, eps, M, C, BN: tl.constexpr):
    columns = tl.arange(0, BN)
    inside = columns < C
    scale = tl.load(gain + columns, inside, 0.0)
    d_gain, d_bias, total = tl.zeros((BN,), tl.float32), tl.zeros((BN,), tl.float32), tl.zeros((BN,), tl.float32)
    for index in range(tl.program_id(0), M, tl.num_programs(0)):
        row = tl.cast(index, tl.int64) * C + columns
        gradient, later = tl.load(g + row, inside, 0.0).to(tl.float32), tl.load(d_stream + row, inside, 0.0)
        value, rstd = _standardised(tl.load(stream + row, inside, 0.0), inside, C, eps)
        d_gain += gradient * value
        d_bias += gradient
        gradient *= scale
        gradient = later + (gradient - (tl.sum(gradient) + value * tl.sum(gradient * value)) / C) * rstd
        total += gradient
        tl.store(d_stream + row, gradient, inside)
        tl.store(out + row, gradient, inside)
    tl.atomic_add(sums + columns, d_gain, inside, sem="relaxed")
    tl.atomic_add(sums + C + columns, d_bias, inside, sem="relaxed")
    tl.atomic_add(sums + 2 * C + columns, total, inside, sem="relaxed")


@triton.jit
def _gather(g, wide, out, sums, M, C, stride, BM: tl.constexpr, BN: tl.constexpr):
    rows, columns = tl.arange(0, BM), tl.program_id(0) * BN + tl.arange(0, BN)
    total = tl.zeros((BM, BN), tl.float32)
    for first in range(tl.program_id(1) * BM, M, tl.num_programs(1) * BM):
        inside = (rows < M - first)[:, None] & (columns < C)[None, :]
        gradient = tl.load(at(g, first, rows, columns, C), inside, 0.0).to(tl.float32)
        if wide is not None:  # GELU's tanh form is x sigmoid(a x + b x^3)
            x = tl.load(at(wide, first, rows, columns, C), inside, 0.0).to(tl.float32)
            gate = tl.sigmoid(x * (1.5957691216 + 0.0713548163 * x * x))
            gradient *= gate + gate * (1 - gate) * x * (1.5957691216 + 3 * 0.0713548163 * x * x)
        total += gradient
        tl.store(at(out, first, rows, columns, stride), gradient, inside)
    tl.atomic_add(sums + columns, tl.sum(total, 0), columns < C, sem="relaxed")


@triton.jit
def _loss(logits, targets, losses, V, BN: tl.constexpr):
    row, target = logits + tl.program_id(0).to(tl.int64) * V, tl.load(targets + tl.program_id(0)).to(tl.int32)
    chosen, top, total = tl.load(row + target).to(tl.float32), -float("inf"), 0.0
    for first in range(0, V, BN):
        columns = first + tl.arange(0, BN)
        value = tl.load(row + columns, columns < V, -float("inf")).to(tl.float32)
        higher = tl.maximum(top, tl.max(value, 0))
        top, total = higher, total * tl.exp(top - higher) + tl.sum(tl.exp(value - higher), 0)
    log_total = top + tl.log(total)
    tl.store(losses + tl.program_id(0), log_total - chosen)
    for left in range(tl.cdiv(V, BN), 0, -1):  # backwards, to start on what is surest to be in the cache
        columns = (left - 1) * BN + tl.arange(0, BN)
        share = tl.exp(tl.load(row + columns, columns < V, 0.0).to(tl.float32) - log_total)
        tl.store(row + columns, tl.where(columns == target, share - 1, share), columns < V)


def norm(launch: Launcher, layer: nn.LayerNorm, stream: Tensor, branch: Tensor | None) -> Pair:
    """The FP32 stream with the branch added, and its norm in the compute type."""
    total, out = stream if branch is None else torch.empty_like(stream), launch.empty(*stream.shape)
    args = (stream, branch, total, layer.weight, layer.bias, out, layer.eps, out.shape[1])
    launch(_norm, (len(stream),), *args, BN=triton.next_power_of_2(out.shape[1]))
    return total, out


def norm_backward(launch: Launcher, layer: nn.LayerNorm, stream: Tensor, g: Tensor, d_stream: Tensor) -> Pair:
    """Adds to `d_stream`. Returns that in the compute type; and the gain's and the bias's gradients and its sums."""
    out, sums = torch.empty_like(g), launch.zeros(3, g.shape[1], dtype=torch.float32)
    programs = min(len(g), launch.limits.processors * NORM_WAVES)
    args = (g, stream, layer.weight, d_stream, out, sums, layer.eps, *g.shape)
    launch(_norm_backward, (programs,), *args, BN=triton.next_power_of_2(g.shape[1]))
    return out, sums


def gather(launch: Launcher, parts: list[Tensor], wide: Tensor | None = None) -> Pair:
    """Gradients side by side, and their sums. Given GELU's input `wide`, they are taken back through it."""
    rows, width = parts[0].shape
    out, sums = launch.empty(rows, len(parts) * width), launch.zeros(len(parts) * width, dtype=torch.float32)
    strips = triton.cdiv(width, STRIP_COLUMNS)
    grid = strips, min(triton.cdiv(rows, STRIP_ROWS), max(1, launch.limits.processors * STRIP_WAVES // strips))
    for part, place, own in zip(parts, out.split(width, 1), sums.split(width), strict=True):
        args = (part.contiguous(), wide, place, own, rows, width, len(sums))
        launch(_gather, grid, *args, BM=STRIP_ROWS, BN=STRIP_COLUMNS)
    return out, sums


def loss(launch: Launcher, logits: Tensor, targets: Tensor) -> Tensor:
    """Each token's cross-entropy. The logits are overwritten with its gradient."""
    losses = launch.empty(len(logits), dtype=torch.float32)
    args = (logits, targets.contiguous(), losses, logits.shape[1])
    launch(_loss, (len(logits),), *args, BN=LOSS_COLUMNS, num_warps=LOSS_WARPS)
    return losses
