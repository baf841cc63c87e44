"""One decoder layer, forward and backward, on [tokens, channels] matrices."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from insights.workloads.kernels.launch import Launcher
from insights.workloads.language.model import Attend

from . import rows
from .matrices import Extended


class Attended(NamedTuple):
    """What attention keeps for the backward pass."""

    normed: Tensor
    qkv_low: Tensor
    qkv: Tensor
    heads: list[Tensor]  # where autograd stops, since joining their gradients is our work
    mixed: Tensor
    merge_low: Tensor


class Widened(NamedTuple):
    """What the feed-forward layer keeps."""

    stream: Tensor
    normed: Tensor
    widen_low: Tensor
    wide: Tensor
    narrow_low: Tensor


class Layer:
    """A branch is added to the stream by the norm after it. `tables` are the rotary ones, for a sequence's length."""

    def __init__(self, launch: Launcher, block: Any, attend: Attend, scratch: Tensor | None) -> None:
        self.launch, self.block, self._attend, self._epsilon = launch, block, attend, block.shape.epsilon
        self.matrices = [Extended(launch, getattr(block, name), scratch) for name in block.shape.matrices]
        self.qkv, self.merge, self.widen, self.narrow = self.matrices

    def forward(
        self, stream: Tensor, branch: Tensor | None, tables: list[Tensor], saved: list[Any]
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Returns its input stream, its middle one, and the inputs of its last product. That is left to the caller."""
        normed = self.qkv.inputs(len(stream))
        before = rows.norm(self.launch, stream, branch, self.block.attention_gain, self._epsilon, normed)
        branch = self._attention(normed, tables, saved)
        normed = self.widen.inputs(len(stream))
        middle = rows.norm(self.launch, before, branch, self.block.mlp_gain, self._epsilon, normed)
        self.widen.unpack()
        low, wide = self.widen.project(normed), self.widen.outputs(len(stream))
        self.widen.times(normed, out=wide[:, : self.widen.rows])
        self.narrow.unpack()
        hidden = self.narrow.inputs(len(stream))
        saved.append(Widened(middle, normed, low, wide, self.narrow.project(hidden, wide, gated=True)))
        return before, middle, hidden

    def _attention(self, normed: Tensor, tables: list[Tensor], saved: list[Any]) -> Tensor:
        shape, sequences = self.block.shape, (-1, len(tables[0]))
        self.qkv.unpack()
        low, qkv = self.qkv.project(normed), self.qkv.times(normed)
        turned, edge = rows.turn(self.launch, self.block, qkv, tables), (shape.heads + shape.kv_heads) * shape.head
        parts = *turned[:, :edge].split(shape.heads * shape.head, 1), qkv[:, edge:]
        heads = [
            part.unflatten(1, (-1, shape.head)).unflatten(0, sequences).detach().requires_grad_() for part in parts
        ]
        with torch.enable_grad():
            mixed = self._attend(*(each.transpose(1, 2) for each in heads)).flatten(0, 1).contiguous()
        self.merge.unpack()
        inputs = self.merge.inputs(len(normed))
        saved.append(Attended(normed, low, qkv, heads, mixed, self.merge.project(inputs, mixed.detach())))
        return self.merge.times(inputs)

    def feed_forward_backward(self, saved: Widened, d_stream: Tensor) -> None:
        """Adds to the stream's gradient."""
        self.narrow.unpack()
        d_low, g = self.narrow.up_backward(d_stream, saved.narrow_low), self.narrow.through(d_stream)
        self.widen.unpack()
        d_low = self.widen.swiglu_backward(g, saved.wide, saved.widen_low, self.narrow, d_low)
        del g
        self.widen.down_backward(saved.normed, d_low)
        g = self.widen.through(saved.wide)
        rows.norm_backward(self.launch, g, saved.stream, self.block.mlp_gain, self._epsilon, d_stream)

    def attention_backward(self, saved: Attended, tables: list[Tensor], d_stream: Tensor) -> Tensor:
        """Returns the gradient of `qkv`'s outputs."""
        self.merge.unpack()
        self.merge.down_backward(saved.mixed.detach(), self.merge.up_backward(d_stream, saved.merge_low))
        parts = torch.autograd.grad(saved.mixed, saved.heads, self.merge.through(d_stream))
        g = self.qkv.outputs(len(d_stream))
        rows.turn_backward(self.launch, self.block, parts, saved.qkv, tables, g)
        self.qkv.unpack()
        self.qkv.down_backward(saved.normed, self.qkv.up_backward(g, saved.qkv_low))
        return g

    def input_backward(self, d_qkv: Tensor, before: Tensor, d_stream: Tensor, factors: Tensor) -> None:
        gain = self.block.attention_gain
        rows.norm_backward(self.launch, self.qkv.through(d_qkv), before, gain, self._epsilon, d_stream, factors)
