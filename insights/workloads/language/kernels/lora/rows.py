"""RMSNorm and rotary positions, forward and backward. A program takes one token."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from insights.workloads.kernels.launch import Launcher, release, wait

VALUES_A_WARP = 512


@triton.jit
def _norm(
    stream, branch, total, gain, out, eps, C: tl.constexpr, STRIDE: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr
):
    release(EARLY)
    wait(EARLY)
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BN)
    places, inside = row * C + columns, columns < C
    value = tl.load(stream + places, inside, 0.0, eviction_policy="evict_first").to(tl.float32)
    if branch is not None:
        value += tl.load(branch + places, inside, 0.0, eviction_policy="evict_first").to(tl.float32)
        held = value.to(total.dtype.element_ty)
        tl.store(total + places, held, inside, eviction_policy="evict_first")
        value = held.to(tl.float32)
    gains = tl.load(gain + columns, inside, 0.0).to(tl.float32)
    tl.store(out + row * STRIDE + columns, value * tl.rsqrt(tl.sum(value * value) / C + eps) * gains, inside)


@triton.jit
def _norm_backward(
    g, stream, gain, d_stream, factors, eps, C: tl.constexpr, STRIDE: tl.constexpr, ADD: tl.constexpr,
    BN: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    release(EARLY)
    wait(EARLY)
    row, columns = tl.program_id(0).to(tl.int64), tl.arange(0, BN)
    places, inside = row * C + columns, columns < C
    value = tl.load(stream + places, inside, 0.0, eviction_policy="evict_first").to(tl.float32)
    gradient = tl.load(g + places, inside, 0.0, eviction_policy="evict_first").to(tl.float32)
    later = tl.load(d_stream + row * STRIDE + columns, inside, 0.0).to(tl.float32) if ADD else 0.0
    gradient *= tl.load(gain + columns, inside, 0.0).to(tl.float32)
    rstd = tl.rsqrt(tl.sum(value * value) / C + eps)
    gradient = later + (gradient - value * (tl.sum(gradient * value) * rstd * rstd / C)) * rstd
    if factors is not None:
        gradient *= tl.load(factors + row)
    tl.store(d_stream + row * STRIDE + columns, gradient, inside)


@triton.jit
def _places(COUNT: tl.constexpr, HALF: tl.constexpr, BH: tl.constexpr, BD: tl.constexpr):
    """Of the first halves of a token's heads."""
    heads, pairs = tl.arange(0, BH)[:, None], tl.arange(0, BD)[None, :]
    return heads * (2 * HALF) + pairs, (heads < COUNT) & (pairs < HALF)


@triton.jit
def _halves(heads, places, inside, HALF: tl.constexpr):
    return tl.load(heads + places, inside, 0.0).to(tl.float32), tl.load(heads + HALF + places, inside, 0.0).to(
        tl.float32
    )


@triton.jit
def _angles(cosines, sines, position, HALF: tl.constexpr, BD: tl.constexpr):
    pairs, inside = _places(1, HALF, 1, BD)
    places = position.to(tl.int64) * (2 * HALF) + HALF + pairs
    return tl.load(cosines + places, inside, 0.0).to(tl.float32), tl.load(sines + places, inside, 0.0).to(tl.float32)


@triton.jit
def _turn_heads(
    raw, gain, out, cos, sin, eps, COUNT: tl.constexpr, HALF: tl.constexpr, BH: tl.constexpr, BD: tl.constexpr
):
    places, inside = _places(COUNT, HALF, BH, BD)
    a, b = _halves(raw, places, inside, HALF)
    if gain is not None:
        pairs, there = _places(1, HALF, 1, BD)
        gain_a, gain_b = _halves(gain, pairs, there, HALF)
        rstd = tl.rsqrt(tl.sum(a * a + b * b, 1, keep_dims=True) / (2 * HALF) + eps)
        a, b = a * rstd * gain_a, b * rstd * gain_b
    tl.store(out + places, a * cos - b * sin, inside)
    tl.store(out + HALF + places, b * cos + a * sin, inside)


@triton.jit
def _turn_heads_backward(
    g, raw, gain, out, cos, sin, eps, COUNT: tl.constexpr, HALF: tl.constexpr, BH: tl.constexpr, BD: tl.constexpr
):
    places, inside = _places(COUNT, HALF, BH, BD)
    d_a, d_b = _halves(g, places, inside, HALF)
    d_a, d_b = d_a * cos + d_b * sin, d_b * cos - d_a * sin
    if gain is not None:
        pairs, there = _places(1, HALF, 1, BD)
        gain_a, gain_b = _halves(gain, pairs, there, HALF)
        a, b = _halves(raw, places, inside, HALF)
        rstd = tl.rsqrt(tl.sum(a * a + b * b, 1, keep_dims=True) / (2 * HALF) + eps)
        d_a, d_b = d_a * gain_a, d_b * gain_b
        along = tl.sum(d_a * a + d_b * b, 1, keep_dims=True) * rstd * rstd / (2 * HALF)
        d_a, d_b = (d_a - a * along) * rstd, (d_b - b * along) * rstd
    tl.store(out + places, d_a, inside)
    tl.store(out + HALF + places, d_b, inside)


@triton.jit(do_not_specialize=["length"])
def _turn(
    qkv, out, query_gain, key_gain, cosines, sines, eps, length, STRIDE: tl.constexpr, Q: tl.constexpr,
    KV: tl.constexpr, HALF: tl.constexpr, BQ: tl.constexpr, BKV: tl.constexpr, BD: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    wait(EARLY)
    row, keys = tl.program_id(0).to(tl.int64), Q * 2 * HALF
    cos, sin = _angles(cosines, sines, tl.program_id(0) % length, HALF, BD)
    raw, own = qkv + row * ((Q + 2 * KV) * 2 * HALF), out + row * STRIDE
    _turn_heads(raw, query_gain, own, cos, sin, eps, Q, HALF, BQ, BD)
    _turn_heads(raw + keys, key_gain, own + keys, cos, sin, eps, KV, HALF, BKV, BD)


@triton.jit(do_not_specialize=["length"])
def _turn_backward(
    d_queries, d_keys, d_values, qkv, out, query_gain, key_gain, cosines, sines, eps, length, STRIDE: tl.constexpr,
    Q: tl.constexpr, KV: tl.constexpr, HALF: tl.constexpr, BQ: tl.constexpr, BKV: tl.constexpr, BD: tl.constexpr,
    EARLY: tl.constexpr,
):  # fmt: skip
    release(EARLY)
    wait(EARLY)
    row, keys, shared = tl.program_id(0).to(tl.int64), Q * 2 * HALF, KV * 2 * HALF
    cos, sin = _angles(cosines, sines, tl.program_id(0) % length, HALF, BD)
    raw, own, columns = qkv + row * (keys + 2 * shared), out + row * STRIDE, tl.arange(0, 2 * BKV * BD)
    values = tl.load(d_values + row * shared + columns, columns < shared)
    _turn_heads_backward(d_queries + row * keys, raw, query_gain, own, cos, sin, eps, Q, HALF, BQ, BD)
    _turn_heads_backward(d_keys + row * shared, raw + keys, key_gain, own + keys, cos, sin, eps, KV, HALF, BKV, BD)
    tl.store(own + keys + shared + columns, values, columns < shared)


def _whole_row(width: int) -> dict[str, int]:
    block = triton.next_power_of_2(width)
    return {"C": width, "BN": block, "num_warps": min(16, max(1, block // VALUES_A_WARP))}


def norm(launch: Launcher, stream: Tensor, branch: Tensor | None, gain: Tensor, epsilon: float, out: Tensor) -> Tensor:
    """Returns the stream plus the `branch`, which it overwrites. The norm of that goes to `out`'s first columns."""
    args = (stream, branch, branch, gain, out, epsilon)
    launch(_norm, (len(stream),), *args, STRIDE=out.stride(0), **_whole_row(len(gain)))
    return stream if branch is None else branch


def norm_backward(
    launch: Launcher, g: Tensor, stream: Tensor, gain: Tensor, epsilon: float, d_stream: Tensor,
    factors: Tensor | None = None, add: bool = True,
) -> None:  # fmt: skip
    """Adds to `d_stream`'s first columns, or sets them. Each token's are then multiplied by its one of `factors`."""
    args = (g, stream, gain, d_stream, factors, epsilon)
    launch(_norm_backward, (len(g),), *args, STRIDE=d_stream.stride(0), ADD=add, **_whole_row(len(gain)))


def _heads(shape: Any) -> dict[str, int]:
    sizes = {"Q": shape.heads, "KV": shape.kv_heads, "HALF": shape.head // 2}
    return sizes | dict(zip(("BQ", "BKV", "BD"), map(triton.next_power_of_2, sizes.values()), strict=True))


def turn(launch: Launcher, block: Any, qkv: Tensor, tables: list[Tensor]) -> Tensor:
    """The queries and the keys at their positions. In place, unless their norms' gradients will need `qkv`."""
    shape = block.shape
    out = launch.empty(len(qkv), (shape.heads + shape.kv_heads) * shape.head) if shape.qk_norm else qkv
    args = (qkv, out, block.query_gain, block.key_gain, *tables, shape.epsilon, len(tables[0]))
    launch(_turn, (len(qkv),), *args, STRIDE=out.stride(0), **_heads(shape))
    return out


def turn_backward(launch: Launcher, block: Any, parts: Any, qkv: Tensor, tables: list[Tensor], out: Tensor) -> None:
    """From the gradients of the queries, keys and values to that of `qkv`, in `out`'s first columns."""
    args = (qkv, out, block.query_gain, block.key_gain, *tables, block.shape.epsilon, len(tables[0]))
    gradients = (part.contiguous() for part in parts)
    launch(_turn_backward, (len(qkv),), *gradients, *args, STRIDE=out.stride(0), **_heads(block.shape))
