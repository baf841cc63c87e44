"""A LoRA step from its tokens to its loss, forward and backward, as a sequence of launches."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from insights.workloads.kernels.fused import Fused
from insights.workloads.language.kernels.gpt2.layers import loss
from insights.workloads.language.linear import Linear
from insights.workloads.language.lora.model import AdaptedLlama, Trace, sampled
from insights.workloads.language.lora.sizes import LOGITS_AT_ONCE, piece
from insights.workloads.language.lora.specs import RANK
from insights.workloads.language.training import kept

from . import rows, weights
from .matrices import Extended, Head, stored_size

ASIDE = False


class Layer(NamedTuple):
    block: Any
    qkv: Extended
    merge: Extended
    widen: Extended
    narrow: Extended


class FusedLora(Fused):
    """`attend` takes queries, keys and values as [batch, heads, tokens, head], the last two with fewer heads."""

    def __init__(self, model: AdaptedLlama, attend: Any, early: bool) -> None:
        base = model.base
        super().__init__(model, base.words.dtype, early)
        launch, self._attend, self._shape = self.launch, attend, base.shape
        sizes = [stored_size(getattr(base.blocks[0], name)) for name in base.shape.matrices]
        scratch = launch.empty(max(map(math.prod, sizes))) if base.head.matrix else None
        self._head, self._layers = Head(launch, base.head, scratch), []
        for block in base.blocks:
            matrices = (Extended(launch, getattr(block, name), scratch) for name in base.shape.matrices)
            self._layers.append(Layer(block, *matrices))
            if launch.overlap:  # the old weights' blocks are just too small to be used again
                torch.get_device_module(launch.device).empty_cache()
        self._matrices = {matrix.linear: matrix for layer in self._layers for matrix in layer[1:]}
        self._table = None if base.head.matrix else torch.cat([each.table for each in self._matrices.values()])
        self._longest = max(*self._shape.matrices["qkv"], self._shape.hidden // 2)

    def forward(self, tokens: Tensor, counted: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        trained = [each for each in self.model.parameters() if each.requires_grad]
        losses = self.differentiable(trained, tokens, counted, targets)
        return self._kept, self.model.trace.mean(losses, counted)

    def multiply(self, linear: Linear, x: Tensor) -> Tensor:
        """What a frozen matrix gives in a step, for the check."""
        return self._head.times(x) if linear is self._head.linear else self._matrices[linear].probe(x)

    def forward_pass(self, *inputs: Tensor) -> Tensor:
        model, launch, (tokens, counted, targets) = self.model, self.launch, inputs
        model.trace = trace = Trace()
        self._size, self._tables = tokens.shape, [table[: tokens.shape[1]] for table in model.tables]
        if self._table is not None:
            weights.cast(launch, self._table, self._longest)
        stream, branch = model.base.embed(tokens).flatten(0, 1), None
        for layer in self._layers:
            saved, hidden = self._layer(layer, stream, branch)
            stream, branch = saved["middle"], layer.narrow.times(hidden)
            trace.streams.append(saved["before"].unflatten(0, self._size))
            self._saved.append(None if model.recompute else saved)
            del saved, hidden
        normed = torch.empty_like(stream)
        stream = rows.norm(launch, stream, branch, model.base.gain, self._shape.epsilon, normed)
        trace.streams.append(stream.unflatten(0, self._size))
        self._saved.append((normed, counted))
        return self._losses(normed, targets.flatten())

    def _layer(self, layer: Layer, stream: Tensor, branch: Tensor | None) -> tuple[dict[str, Any], Tensor]:
        """Up to its last product. Returns what its backward pass needs, and that product's inputs."""
        launch, (block, qkv, merge, widen, narrow), tokens = self.launch, layer, len(stream)
        saved: dict[str, Any] = {"first": qkv.inputs(tokens), "second": widen.inputs(tokens)}
        saved["before"] = rows.norm(launch, stream, branch, block.attention_gain, self._shape.epsilon, saved["first"])
        qkv.unpack()
        saved["qkv_low"] = qkv.project(saved["first"])
        saved["qkv"] = qkv.times(saved["first"])
        saved["mixed"], saved["heads"] = self._attention(block, saved["qkv"])
        merge.unpack()
        saved["merge_low"] = merge.project(x := merge.inputs(tokens), saved["mixed"].detach())
        branch = merge.times(x)
        saved["middle"] = rows.norm(
            launch, saved["before"], branch, block.mlp_gain, self._shape.epsilon, saved["second"]
        )
        widen.unpack()
        saved["widen_low"], saved["wide"] = widen.project(saved["second"]), widen.outputs(tokens)
        widen.times(saved["second"], saved["wide"][:, : widen.rows])
        narrow.unpack()
        saved["narrow_low"] = narrow.project(x := narrow.inputs(tokens), saved["wide"], gated=True)
        return saved, x

    def _attention(self, block: Any, qkv: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Autograd stops at the queries, keys and values, since joining their gradients is our work."""
        shape = self._shape
        turned = rows.turn(self.launch, block, qkv, self._tables).view(*self._size, -1, shape.head)
        plain, edge = qkv.view(*self._size, -1, shape.head), shape.heads + shape.kv_heads
        heads = [turned[:, :, : shape.heads], turned[:, :, shape.heads : edge], plain[:, :, edge:]]
        heads = [each.detach().requires_grad_() for each in heads]
        with torch.enable_grad():
            return self._attend(*(each.transpose(1, 2) for each in heads)).flatten(0, 1).contiguous(), heads

    def _losses(self, normed: Tensor, targets: Tensor) -> Tensor:
        """Each token's. The head's inputs are overwritten with its gradient."""
        tokens, losses, shown = piece(LOGITS_AT_ONCE, self._shape.vocabulary), [], []
        for x, wanted in zip(normed.split(tokens), targets.split(tokens), strict=True):
            logits = self._head.times(x)
            shown.append(kept(logits).clone())
            losses.append(loss(self.launch, logits, wanted))
            self._head.through(logits, x)
            del logits  # or two pieces would be held at once
        self._kept = torch.cat(shown)
        return torch.cat(losses)

    def backward_pass(self, g: Tensor) -> dict[Tensor, Tensor]:
        launch, trace, epsilon = self.launch, self.model.trace, self._shape.epsilon
        d_normed, counted = self._saved.pop()
        streams, passes_on = [each.flatten(0, 1) for each in trace.streams], counted.flatten().float()
        d_stream = self._layers[0].narrow.outputs(len(g))
        rows.norm_backward(
            launch, d_normed, streams[-1], self.model.base.gain, epsilon, d_stream, g.contiguous(), False
        )
        del d_normed
        gradients = self._zero_gradients()
        self._pending: list[Any] = []
        for place, layer in reversed(list(enumerate(self._layers))):
            seen = d_stream.unflatten(0, self._size)[..., : self._shape.width]
            trace.gradients[place + 1] = seen[sampled(*self._size)].clone()
            saved = self._saved.pop() or self._layer(layer, streams[place], None)[0]
            self._feed_forward_backward(layer, saved, d_stream)
            d_qkv = self._attention_backward(layer, saved, d_stream)
            if place:  # nothing is trained before the first
                gain = layer.block.attention_gain
                rows.norm_backward(launch, layer.qkv.through(d_qkv), streams[place], gain, epsilon, d_stream, passes_on)
            del saved, d_qkv
            while self._pending:
                self._pending.pop().result()
        self._d_downs, self._d_ups = {}, {}
        return gradients

    def _down_backward(self, matrix: Extended, x: Tensor, d_low: Tensor) -> None:
        if ASIDE:
            self._pending.append(self.launch.aside(matrix.down_backward, x, d_low, self._d_downs[matrix]))
        else:
            matrix.down_backward(x, d_low, self._d_downs[matrix])

    def _feed_forward_backward(self, layer: Layer, saved: dict[str, Any], d_stream: Tensor) -> None:
        widen, narrow, wide = layer.widen, layer.narrow, saved.pop("wide")
        narrow.unpack()
        d_low = narrow.up_backward(d_stream, saved["narrow_low"], self._d_ups[narrow])
        g = narrow.through(d_stream)
        widen.unpack()
        d_low = widen.swiglu_backward(g, wide, saved["widen_low"], self._d_ups[widen], d_low, self._d_downs[narrow])
        del g
        self._down_backward(widen, saved.pop("second"), d_low)
        gain, epsilon = layer.block.mlp_gain, self._shape.epsilon
        rows.norm_backward(self.launch, widen.through(wide), saved.pop("middle"), gain, epsilon, d_stream)

    def _attention_backward(self, layer: Layer, saved: dict[str, Any], d_stream: Tensor) -> Tensor:
        """Up to its last product, whose operand it returns."""
        qkv, merge, mixed = layer.qkv, layer.merge, saved["mixed"]
        merge.unpack()
        self._down_backward(merge, mixed.detach(), merge.up_backward(d_stream, saved["merge_low"], self._d_ups[merge]))
        parts, g = torch.autograd.grad(mixed, saved["heads"], merge.through(d_stream)), qkv.outputs(len(mixed))
        rows.turn_backward(self.launch, layer.block, parts, saved["qkv"], self._tables, g)
        qkv.unpack()
        self._down_backward(qkv, saved["first"], qkv.up_backward(g, saved["qkv_low"], self._d_ups[qkv]))
        return g

    def _zero_gradients(self) -> dict[Tensor, Tensor]:
        """Cut from one block. Those of joined adapters are also kept as one matrix, for the kernels."""
        matrices, gradients = self._matrices.values(), {}
        sizes = [size for each in matrices for size in (each.rank * each.columns, each.rows * RANK)]
        pieces = iter(torch.zeros(sum(sizes), dtype=torch.float32, device=self.launch.device).split(sizes))
        self._d_downs, self._d_ups = {}, {}
        for matrix in matrices:
            downs, ups = matrix.adapters.downs, matrix.adapters.ups
            self._d_downs[matrix], self._d_ups[matrix] = next(pieces).view(matrix.rank, -1), next(pieces).view(-1, RANK)
            gradients.update(zip(downs, self._d_downs[matrix].split(RANK), strict=True))
            gradients.update(zip(ups, self._d_ups[matrix].split([len(up) for up in ups]), strict=True))
        return gradients
