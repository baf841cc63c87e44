"""The adapters' thin products, and SwiGLU, whose tiles are multiplied while they are in registers.

The forward pass adds nothing atomically, so a layer that is recomputed gives the same bits.
"""

import triton
import triton.language as tl

from insights.workloads.kernels.launch import at, release, wait
from insights.workloads.language.lora import specs

RANK, SCALE = tl.constexpr(specs.RANK), tl.constexpr(specs.ALPHA / specs.RANK)
_LOG2_E = tl.constexpr(1.4426950408889634)
_SIGMOID = tl.constexpr("ex2.approx.ftz.f32 $0, $1; add.f32 $0, $0, 1.0; rcp.approx.ftz.f32 $0, $0;")


@triton.jit
def _once(tile, dtype: tl.constexpr, PTX: tl.constexpr):
    """Rounds it. Triton would compute it anew in each layout that needs it, but cannot look through this move."""
    tile = tile.to(dtype)
    if PTX:
        tile = tl.inline_asm_elementwise("mov.b32 $0, $1;", "=r,r", [tile], tile.dtype, is_pure=False, pack=2)
    return tile


@triton.jit
def _sigmoid(x, PTX: tl.constexpr):
    """Triton's own spends most of its instructions on results below 1e-38."""
    if PTX:
        return tl.inline_asm_elementwise(_SIGMOID, "=f,f", [x * -_LOG2_E], tl.float32, is_pure=True, pack=1)
    else:
        return tl.sigmoid(x)


@triton.jit(do_not_specialize=["M"])
def project(
    x, downs, out, parts, M, K: tl.constexpr, R: tl.constexpr, X_STRIDE: tl.constexpr, STRIDE: tl.constexpr,
    GATED: tl.constexpr, SPAN: tl.constexpr, BR: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr,
    STAGES: tl.constexpr, PTX: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    """x @ downs.T over one `SPAN` of the columns. If `GATED`, x is SwiGLU of what is given. `out` gets a copy of x."""
    release(EARLY)
    wait(EARLY)
    spans: tl.constexpr = (K + SPAN - 1) // SPAN
    span, first = tl.program_id(0) % spans, tl.program_id(0) // spans * BM
    rows, ranks = tl.arange(0, BM), tl.arange(0, BR)
    there, total = (rows < M - first)[:, None], tl.zeros((BM, BR), tl.float32)
    for step in tl.range(0, SPAN, BN, num_stages=STAGES):
        columns = span * SPAN + step + tl.arange(0, BN)
        inside = there & (columns < K)[None, :]
        value = tl.load(at(x, first, rows, columns, X_STRIDE), inside, 0.0)
        if GATED:
            gate, gated = value.to(tl.float32), tl.load(at(x + K, first, rows, columns, X_STRIDE), inside, 0.0)
            value = _once(gate * _sigmoid(gate, PTX) * gated.to(tl.float32), value.dtype, PTX)
        if out is not None:
            tl.store(at(out, first, rows, columns, STRIDE), value, inside)
        down = tl.load(at(downs, 0, ranks, columns, STRIDE), (ranks < R)[:, None] & (columns < K)[None, :], 0.0)
        total = tl.dot(value, down.T, total)
    tl.store(at(parts, span.to(tl.int64) * M + first, rows, ranks, R), total, there & (ranks < R)[None, :])


@triton.jit(do_not_specialize=["M"])
def finish(
    parts, low, edge, M, R: tl.constexpr, STRIDE: tl.constexpr, PARTS: tl.constexpr, BN: tl.constexpr,
    EARLY: tl.constexpr,
):  # fmt: skip
    """The scaled sum of the parts, both by itself and as a large product's extra columns."""
    release(EARLY)
    wait(EARLY)
    places, count = tl.program_id(0).to(tl.int64) * BN + tl.arange(0, BN), M.to(tl.int64) * R
    total = tl.zeros((BN,), tl.float32)
    for part in tl.static_range(PARTS):
        total += tl.load(parts + part * count + places, places < count)
    tl.store(low + places, total * SCALE, places < count)
    tl.store(edge + places // R * STRIDE + places % R, total * SCALE, places < count)


@triton.jit
def _low(low, first, rows, there, R: tl.constexpr):
    return tl.load(at(low, first, rows, tl.arange(0, RANK), R), there, 0.0)


@triton.jit
def _up(ups, left, columns, own, STRIDE: tl.constexpr):
    return tl.load(at(ups, left, columns, tl.arange(0, RANK), STRIDE), own[:, None], 0.0)


@triton.jit
def _add(sums, first, rows, there, width, tile):
    tl.atomic_add(at(sums, first, rows, tl.arange(0, RANK), width), tile, there, sem="relaxed")


@triton.jit(do_not_specialize=["M"])
def up_backward(
    g, ups, low, d_low, d_ups, M, FIRST: tl.constexpr, LATER: tl.constexpr, R: tl.constexpr, G_STRIDE: tl.constexpr,
    STRIDE: tl.constexpr, SPAN: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, STAGES: tl.constexpr,
    EARLY: tl.constexpr,
):  # fmt: skip
    """Adds g @ ups to `d_low`, and g.T @ low to `d_ups`, for a strip of one adapter's columns and a `SPAN` of tokens.

    The first of the joined adapters has `FIRST` columns, and any other `LATER`.
    """
    release(EARLY)
    wait(EARLY)
    strips: tl.constexpr = (FIRST + BN - 1) // BN
    each: tl.constexpr = (LATER + BN - 1) // BN
    later = tl.program_id(0) - strips
    part = tl.where(later < 0, 0, 1 + later // each)
    end = FIRST + part * LATER
    left = tl.where(later < 0, tl.program_id(0) * BN, end - LATER + later % each * BN)
    rows, columns, start = tl.arange(0, BM), tl.arange(0, BN), tl.program_id(1) * SPAN
    own = columns < end - left
    up, total = _up(ups + part * RANK, left, columns, own, STRIDE), tl.zeros((BN, RANK), tl.float32)
    for first in tl.range(start, tl.minimum(start + SPAN, M), BM, num_stages=STAGES):
        there = (rows < M - first)[:, None]
        gradient = tl.load(at(g + left, first, rows, columns, G_STRIDE), there & own[None, :], 0.0)
        total = tl.dot(gradient.T, _low(low + part * RANK, first, rows, there, R), total)
        _add(d_low + part * RANK, first, rows, there, R, tl.dot(gradient, up))
    _add(d_ups, left, columns, own[:, None], RANK, total)


@triton.jit(do_not_specialize=["M"])
def down_backward(
    x, d_low, d_downs, M, K: tl.constexpr, R: tl.constexpr, X_STRIDE: tl.constexpr, SPAN: tl.constexpr,
    BR: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, STAGES: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    """Adds d_low.T @ x to `d_downs`, for a strip of columns and a `SPAN` of tokens."""
    release(EARLY)
    wait(EARLY)
    rows, ranks, columns = tl.arange(0, BM), tl.arange(0, BR), tl.program_id(0) * BN + tl.arange(0, BN)
    start, total = tl.program_id(1) * SPAN, tl.zeros((BN, BR), tl.float32)
    for first in tl.range(start, tl.minimum(start + SPAN, M), BM, num_stages=STAGES):
        there = (rows < M - first)[:, None]
        value = tl.load(at(x, first, rows, columns, X_STRIDE), there & (columns < K)[None, :], 0.0)
        total = tl.dot(value.T, tl.load(at(d_low, first, rows, ranks, R), there & (ranks < R)[None, :], 0.0), total)
    inside = (ranks < R)[:, None] & (columns < K)[None, :]
    tl.atomic_add(at(d_downs, 0, ranks, columns, K), total.T, inside, sem="relaxed")


@triton.jit(do_not_specialize=["M"])
def swiglu_backward(
    g, wide, ups, low, d_low, d_ups, next_d_low, next_d_down, M, N: tl.constexpr, WIDE_STRIDE: tl.constexpr,
    STRIDE: tl.constexpr, SPAN: tl.constexpr, BM: tl.constexpr, BN: tl.constexpr, STAGES: tl.constexpr,
    PTX: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    """Writes its gradient over SwiGLU's input `wide`.

    On the way it does `up_backward` for the two adapters before it, and `down_backward` for the one after it, whose
    input therefore need not be kept.
    """
    release(EARLY)
    wait(EARLY)
    left, start = tl.program_id(0) * BN, tl.program_id(1) * SPAN
    rows, columns = tl.arange(0, BM), tl.arange(0, BN)
    own = columns < N - left
    gate_up, gated_up = _up(ups, left, columns, own, STRIDE), _up(ups + RANK, N + left, columns, own, STRIDE)
    d_gate_up, d_gated_up = tl.zeros((BN, RANK), tl.float32), tl.zeros((BN, RANK), tl.float32)
    d_down = tl.zeros((BN, RANK), tl.float32)
    for first in tl.range(start, tl.minimum(start + SPAN, M), BM, num_stages=STAGES):
        there = (rows < M - first)[:, None]
        inside, gates = there & own[None, :], at(wide + left, first, rows, columns, WIDE_STRIDE)
        gate, gated = tl.load(gates, inside, 0.0).to(tl.float32), tl.load(gates + N, inside, 0.0).to(tl.float32)
        gradient = tl.load(at(g + left, first, rows, columns, N), inside, 0.0).to(tl.float32)
        opened = _sigmoid(gate, PTX)
        active = gate * opened
        d_gate = _once(gradient * gated * (opened + active - active * opened), gate_up.dtype, PTX)
        d_gated, hidden = _once(gradient * active, gate_up.dtype, PTX), _once(active * gated, gate_up.dtype, PTX)
        tl.store(gates, d_gate, inside)
        tl.store(gates + N, d_gated, inside)
        d_down = tl.dot(hidden.T, _low(next_d_low, first, rows, there, RANK), d_down)
        d_gate_up = tl.dot(d_gate.T, _low(low, first, rows, there, 2 * RANK), d_gate_up)
        d_gated_up = tl.dot(d_gated.T, _low(low + RANK, first, rows, there, 2 * RANK), d_gated_up)
        _add(d_low, first, rows, there, 2 * RANK, tl.dot(d_gate, gate_up))
        _add(d_low + RANK, first, rows, there, 2 * RANK, tl.dot(d_gated, gated_up))
    _add(d_ups, left, columns, own[:, None], RANK, d_gate_up)
    _add(d_ups, N + left, columns, own[:, None], RANK, d_gated_up)
    tl.atomic_add(at(next_d_down + left, 0, tl.arange(0, RANK), columns, N), d_down.T, own[None, :], sem="relaxed")
