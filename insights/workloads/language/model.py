"""A dense decoder in plain PyTorch: Llama, Mistral, Qwen2 and Qwen3. It holds no cache and no positions.

    weights = SeededWeights(shape, dtype, "int4")
    model = Llama.for_case(context, weights)
    cosines, sines = rotary_tables(shape, length, dtype, device)
    stream = model.embed(tokens)
    for block in model.blocks:
        stream = block(stream, cosines, sines, attend_causally)
    logits = model.logits(stream[:, -1])

A stream is [batch, tokens, width], and heads are [batch, heads, tokens, head]. A caller with a cache passes its own
`attend`. One that trains adapters puts a module of its own in the place of a block's `Linear`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from backends.base import torch_at_least
from backends.quantised.matrix import Matrix
from insights.engine.worker.context import Context
from insights.workloads.language.linear import Linear, frozen, place
from insights.workloads.language.shape import Shape
from insights.workloads.language.weights import SeededWeights

Attend = Callable[[Tensor, Tensor, Tensor], Tensor]  # from queries, keys and values to [batch, tokens, heads x head]
# Earlier releases round RMSNorm's steps to 16 bits. In 2.4, that overflows in FP16 and fails the check in BF16.
NORMS_IN_FP32 = torch_at_least(2, 7)


def rms_norm(values: Tensor, gain: Tensor, epsilon: float) -> Tensor:
    """Computed in FP32, and rounded once."""
    if NORMS_IN_FP32 or values.dtype.itemsize > 2:
        return functional.rms_norm(values, list(gain.shape), gain, epsilon)
    return functional.rms_norm(values.float(), list(gain.shape), gain.float(), epsilon).to(values.dtype)


def angles(positions: Tensor, shape: Shape) -> Tensor:
    """[positions, head / 2] in float64, on the host."""
    return positions.double()[:, None] * torch.tensor(shape.frequencies(), dtype=torch.float64, device="cpu")


def rotary_tables(shape: Shape, length: int, dtype: torch.dtype, device: torch.device) -> tuple[Tensor, Tensor]:
    """Cosines and sines as a block takes them, [length, head].

    Index them by position. Where each sequence has a position of its own, make that [batch, 1, tokens, head].
    """
    turns = angles(torch.arange(length, device="cpu"), shape)
    cosines, sines = torch.cat([turns.cos(), turns.cos()], 1), torch.cat([-turns.sin(), turns.sin()], 1)
    return cosines.to(dtype).to(device), sines.to(dtype).to(device)


def attend_causally(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    keys, values = (each.repeat_interleave(queries.shape[1] // each.shape[1], 1) for each in (keys, values))
    return functional.scaled_dot_product_attention(queries, keys, values, is_causal=True).transpose(1, 2).flatten(2)


def attend_grouped(queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
    """As `attend_causally`, without a copy of the keys and values for each query. Not every fused kernel can."""
    mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True, enable_gqa=True)
    return mixed.transpose(1, 2).flatten(2)


def attend_to_cache(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor) -> Tensor:
    """For one token a sequence, with `Llama.mask`. Heads that share keys are passed as a sequence, to spare copies."""
    groups = queries.reshape(len(queries), keys.shape[1], -1, keys.shape[-1])
    return functional.scaled_dot_product_attention(groups, keys, values, mask).reshape(len(queries), 1, -1)


class Stages(NamedTuple):
    """What one layer computed on its way, each [batch, tokens, any]."""

    before: Tensor  # the stream
    qkv: Tensor
    mixed: Tensor  # by attention
    middle: Tensor  # the stream
    hidden: Tensor
    after: Tensor  # the stream


class _Builder:
    """Puts one weight at a time on the device, so that neither it nor the host ever holds a second model."""

    def __init__(self, weights: SeededWeights, device: torch.device, kind: type[Matrix] | None) -> None:
        self.weights, self.device, self.kind = weights, device, kind

    def vector(self, name: str, size: int) -> nn.Parameter:
        return frozen(self.weights.vector(name, size).to(self.device))

    def linear(self, name: str, *, has_bias: bool = False) -> Linear:
        rows, columns = self.weights.size(name)
        stored = place(self.weights.matrix(name), self.device, self.weights.dtype, self.kind)
        return Linear(rows, columns, stored, self.vector(f"{name}_bias", rows) if has_bias else None)


class LlamaBlock(nn.Module):
    def __init__(self, shape: Shape, build: _Builder, name: str) -> None:
        super().__init__()
        self.shape = shape
        self.attention_gain = build.vector(f"{name}.attention_gain", shape.width)
        self.mlp_gain = build.vector(f"{name}.mlp_gain", shape.width)
        self.query_gain = build.vector(f"{name}.query_gain", shape.head) if shape.qk_norm else None
        self.key_gain = build.vector(f"{name}.key_gain", shape.head) if shape.qk_norm else None
        self.qkv = build.linear(f"{name}.qkv", has_bias=shape.qkv_bias)
        self.merge = build.linear(f"{name}.merge")
        self.widen = build.linear(f"{name}.widen")
        self.narrow = build.linear(f"{name}.narrow")

    def forward(self, stream: Tensor, cosines: Tensor, sines: Tensor, attend: Attend) -> Tensor:
        return self.stages(stream, cosines, sines, attend).after

    def stages(self, stream: Tensor, cosines: Tensor, sines: Tensor, attend: Attend) -> Stages:
        qkv = self.qkv(self.norm(stream, self.attention_gain))
        mixed = attend(*self.heads(qkv, cosines, sines))
        middle = stream + self.merge(mixed)
        hidden = swiglu(self.widen(self.norm(middle, self.mlp_gain)))
        return Stages(stream, qkv, mixed, middle, hidden, middle + self.narrow(hidden))

    def norm(self, values: Tensor, gain: Tensor) -> Tensor:
        return rms_norm(values, gain, self.shape.epsilon)

    def heads(self, qkv: Tensor, cosines: Tensor, sines: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The queries and the keys, turned to their positions, and the values."""
        shape = self.shape
        heads, counts = qkv.unflatten(2, (-1, shape.head)).transpose(1, 2), [shape.heads, shape.kv_heads]
        plain, values = heads.split([sum(counts), shape.kv_heads], 1)
        if self.query_gain is not None and self.key_gain is not None:
            queries, keys = plain.split(counts, 1)
            plain = torch.cat([self.norm(queries, self.query_gain), self.norm(keys, self.key_gain)], 1)
        swapped = torch.cat(plain.chunk(2, -1)[::-1], -1)
        queries, keys = torch.addcmul(plain * cosines, swapped, sines).split(counts, 1)
        return queries, keys, values


def swiglu(wide: Tensor) -> Tensor:
    gate, gated = wide.chunk(2, -1)
    return functional.silu(gate) * gated


class Llama(nn.Module):
    """`kind` is how the device stores quantised matrices. None of its parameters requires a gradient."""

    def __init__(
        self,
        weights: SeededWeights,
        device: torch.device,
        kind: type[Matrix] | None = None,
        *,
        adds_masks: bool = False,
    ) -> None:
        super().__init__()
        build, shape = _Builder(weights, device, kind), weights.shape
        self.shape, self._adds_masks = shape, adds_masks
        self.head = build.linear("head")  # first, since packing it takes the most room
        words = self.head.weight if shape.tied and not weights.kind else build.linear("words").weight
        assert words is not None
        self.words, self.gain = words, build.vector("gain", shape.width)
        self.blocks = [LlamaBlock(shape, build, f"blocks.{layer}") for layer in range(shape.layers)]
        self._registered = nn.ModuleList(self.blocks)  # a plain list keeps the blocks' type

    @classmethod
    def for_case(cls, context: Context, weights: SeededWeights, kind: type[Matrix] | None = None) -> "Llama":
        """With the best product that the device has, unless a `kind` is given, such as `DEQUANTISED[weights.kind]`."""
        backend = context.backend
        if weights.kind and not kind:
            kind = backend.quantised(weights.kind, context.info, context.device, weights.dtype)
        model = cls(weights, context.device, kind, adds_masks=backend.adds_masks)
        backend.release_memory()
        return model

    def embed(self, tokens: Tensor) -> Tensor:
        return functional.embedding(tokens, self.words)

    def logits(self, stream: Tensor) -> Tensor:
        logits: Tensor = self.head(rms_norm(stream, self.gain, self.shape.epsilon))
        return logits

    def mask(self, visible: Tensor) -> Tensor:
        """For all layers of one step, from the boolean [batch or 1, slots] of the cache's entries that count."""
        visible = visible[:, None, None]
        return torch.where(visible, 0.0, -math.inf).to(self.words.dtype) if self._adds_masks else visible
