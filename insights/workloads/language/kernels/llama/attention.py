"""A new token's attention: its rotary position, its entry in the cache, and what it reads from there.

Each program takes one part of the cache, and gives a head's mean of the values there, and the logarithm of that part's
weight in the whole. The first part also takes the token itself. `join` weighs the parts together.
"""

from dataclasses import dataclass

import torch
import triton
import triton.language as tl
from torch import Tensor

from insights.workloads.kernels.launch import Launcher, at, release, wait

HELD = 16384  # numbers of the keys that a program of `attend` holds
MOST_PARTS = 64


@dataclass(frozen=True)
class Sweep:
    """How `attend_grouped` goes through the cache."""

    step: int  # numbers of the keys at a time
    warps: int
    stages: int
    waves: int  # programs for each processor, if the cache is long enough


SWEEP = Sweep(8192, warps=4, stages=3, waves=16)
_NOTHING = tl.constexpr(-1e30)  # not minus infinity, which would make a part beyond the position NaN


@triton.jit
def turn_factors(cosines, sines, gain, columns, HEAD: tl.constexpr):
    """The factors of a head's own numbers and of its swapped ones, with the gains of its norm."""
    own, other = tl.load(cosines + columns).to(tl.float32), tl.load(sines + columns).to(tl.float32)
    if gain is not None:
        own *= tl.load(gain + columns).to(tl.float32)
        other *= tl.load(gain + (columns + HEAD // 2) % HEAD).to(tl.float32)
    return own, other


@triton.jit
def turned(heads, columns, turn, eps, NORM: tl.constexpr, HEAD: tl.constexpr):
    plain = tl.load(heads + columns).to(tl.float32)
    value = plain * turn[0] + tl.load(heads + (columns + HEAD // 2) % HEAD).to(tl.float32) * turn[1]
    if NORM:
        value *= tl.rsqrt(tl.sum(plain * plain, 1, keep_dims=True) / HEAD + eps)
    return value


@triton.jit
def attend(
    qkv, keys, values, cosines, sines, query_gain, key_gain, position, parts, logs, eps, length,
    GROUP: tl.constexpr, HEAD: tl.constexpr, BM: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    """For one sequence, where waiting costs more than reading: one head loads its whole part before it waits."""
    release(EARLY)
    head, heads, part, now = tl.program_id(0), tl.num_programs(0), tl.program_id(1), tl.load(position).to(tl.int32)
    slots, columns = part * BM + tl.arange(0, BM)[:, None], tl.arange(0, HEAD)[None, :]
    cache = head // GROUP * length * HEAD + columns
    old_keys = tl.load(keys + cache + slots * HEAD, slots < now, 0.0)
    old_values = tl.load(values + cache + slots * HEAD, slots < now, 0.0)
    query_turn = turn_factors(cosines + now * HEAD, sines + now * HEAD, query_gain, columns, HEAD)
    key_turn = turn_factors(cosines + now * HEAD, sines + now * HEAD, key_gain, columns, HEAD)
    wait(EARLY)
    own = qkv + (heads + head // GROUP) * HEAD
    query = turned(qkv + head * HEAD, columns, query_turn, eps, query_gain is not None, HEAD)
    key = turned(own, columns, key_turn, eps, key_gain is not None, HEAD)
    value = tl.load(own + heads // GROUP * HEAD + columns)
    scores = tl.where(slots < now, tl.sum(old_keys.to(tl.float32) * query, 1)[:, None] * HEAD**-0.5, _NOTHING)
    own_score = tl.where(part == 0, tl.sum(key * query) * HEAD**-0.5, _NOTHING)
    top, place = tl.maximum(tl.max(scores), own_score), head * tl.num_programs(1) + part
    shares, own_share = tl.exp(scores - top), tl.exp(own_score - top)
    total = tl.sum(shares) + own_share
    mixed = tl.sum(shares * old_values.to(tl.float32), 0)[None, :] + own_share * value.to(tl.float32)
    tl.store(parts + place * HEAD + columns, mixed / total)
    tl.store(logs + place, top + tl.log(total))
    if (part == 0) & (head % GROUP == 0):
        tl.store(keys + cache + now * HEAD, key)
        tl.store(values + cache + now * HEAD, value)


@triton.jit(do_not_specialize=["length"])
def attend_grouped(
    qkv, keys, values, cosines, sines, query_gain, key_gain, position, parts, logs, eps, length,
    KV_HEADS: tl.constexpr, GROUP: tl.constexpr, HEAD: tl.constexpr, OWN_POSITIONS: tl.constexpr,
    BM: tl.constexpr, BN: tl.constexpr, EARLY: tl.constexpr,
):  # fmt: skip
    """All the queries that share a head of keys, on tensor cores. The parts share out the sequence's own length."""
    release(EARLY)
    pair, part, count = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    sequence, shared = pair // KV_HEADS, pair % KV_HEADS
    now = tl.load(position + sequence * OWN_POSITIONS).to(tl.int32)
    members, columns = tl.arange(0, BM), tl.arange(0, HEAD)[None, :]
    query_turn = turn_factors(cosines + now * HEAD, sines + now * HEAD, query_gain, columns, HEAD)
    key_turn = turn_factors(cosines + now * HEAD, sines + now * HEAD, key_gain, columns, HEAD)
    keys, values = keys + pair * length * HEAD, values + pair * length * HEAD
    token = qkv + sequence * (GROUP + 2) * KV_HEADS * HEAD
    wait(EARLY)
    heads = token + (shared * GROUP + tl.minimum(members, GROUP - 1))[:, None] * HEAD
    queries = turned(heads, columns, query_turn, eps, query_gain is not None, HEAD)
    own = token + (KV_HEADS * GROUP + shared) * HEAD
    key, value = (
        turned(own, columns, key_turn, eps, key_gain is not None, HEAD),
        tl.load(own + KV_HEADS * HEAD + columns),
    )
    if part == 0:
        tl.store(keys + now * HEAD + columns, key)
        tl.store(values + now * HEAD + columns, value)
    top = tl.where(part == 0, tl.sum(queries * key, 1) * HEAD**-0.5, _NOTHING)
    total, mixed = tl.full((BM,), 1.0, tl.float32), tl.broadcast_to(value.to(tl.float32), BM, HEAD)
    rounded, steps = queries.to(value.dtype), tl.cdiv(now, BN)
    for step in range(part * steps // count, (part + 1) * steps // count):
        slots = step * BN + tl.arange(0, BN)
        places, there = slots[:, None] * HEAD + columns, slots < now
        scores = tl.dot(rounded, tl.load(keys + places, there[:, None], 0.0).T)
        scores = tl.where(there[None, :], scores * HEAD**-0.5, _NOTHING)
        higher = tl.maximum(top, tl.max(scores, 1))
        shares, fade = tl.exp(scores - higher[:, None]), tl.exp(top - higher)
        top, total = higher, total * fade + tl.sum(shares, 1)
        mixed = tl.dot(shares.to(value.dtype), tl.load(values + places, there[:, None], 0.0), mixed * fade[:, None])
    place = (pair * GROUP + members) * count + part
    tl.store(parts + place[:, None] * HEAD + columns, mixed / total[:, None], (members < GROUP)[:, None])
    tl.store(logs + place, top + tl.log(total), members < GROUP)


@triton.jit
def join(parts, logs, out, count, HEAD: tl.constexpr, BM: tl.constexpr, EARLY: tl.constexpr):
    release(EARLY)
    wait(EARLY)
    first, rows, columns = tl.program_id(0) * count, tl.arange(0, BM), tl.arange(0, HEAD)
    means = tl.load(at(parts, first, rows, columns, HEAD), (rows < count)[:, None], 0.0)
    weights = tl.load(logs + first + rows, rows < count, -float("inf"))
    shares = tl.exp(weights - tl.max(weights))
    tl.store(out + tl.program_id(0) * HEAD + columns, tl.sum(shares[:, None] * means, 0) / tl.sum(shares))


@dataclass
class Attention:
    """For every layer of one decoder. `position` has one number for all sequences, or one for each."""

    launch: Launcher
    cosines: Tensor
    sines: Tensor
    position: Tensor
    epsilon: float
    held: int = HELD
    sweep: Sweep = SWEEP

    def __call__(self, qkv: Tensor, keys: Tensor, values: Tensor, gains: tuple[Tensor | None, Tensor | None]) -> Tensor:
        """From [batch, all heads] to [batch, the queries' heads]. `gains` are of the queries' norm and the keys'."""
        launch, (batch, kv_heads, length, head) = self.launch, keys.shape
        heads, slots = qkv.shape[1] // head - 2 * kv_heads, min(256, self.held // head)
        is_short = batch == 1 and length <= MOST_PARTS * slots
        if is_short:
            count = triton.cdiv(length, slots)
        else:
            # Two tiles of keys and values for each stage must fit in shared memory.
            room = launch.limits.shared_bytes // (2 * self.sweep.stages * keys.itemsize)
            slots = min(128, self.sweep.step // head, triton.next_power_of_2(room // head + 1) // 2)
            wanted = triton.cdiv(self.sweep.waves * launch.limits.processors, batch * kv_heads)
            count = min(wanted, triton.cdiv(length, 2 * slots), MOST_PARTS)
        parts, logs = (launch.empty(batch * heads, count, width, dtype=torch.float32) for width in (head, 1))
        args = (qkv, keys, values, self.cosines, self.sines, *gains, self.position, parts, logs, self.epsilon, length)
        group = heads // kv_heads
        if is_short:
            # With no more threads than a head has numbers, Triton passes the whole part through shared memory.
            launch(attend, (heads, count), *args, GROUP=group, HEAD=head, BM=slots, num_warps=max(4, head // 16))
        else:
            launch(
                attend_grouped, (batch * kv_heads, count), *args, KV_HEADS=kv_heads, GROUP=group, HEAD=head,
                OWN_POSITIONS=int(len(self.position) > 1), BM=max(16, triton.next_power_of_2(group)), BN=slots,
                num_warps=self.sweep.warps, num_stages=self.sweep.stages,
            )  # fmt: skip
        out, rows = launch.empty(batch, heads * head), triton.next_power_of_2(count)
        warps = max(1, rows * head // 2048)
        launch(join, (batch * heads,), parts, logs, out, count, HEAD=head, BM=rows, num_warps=warps)
        return out
