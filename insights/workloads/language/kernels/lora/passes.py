"""A LoRA step from its tokens to its loss, forward and backward, as a sequence of launches."""

import math

import torch
from torch import Tensor

from insights.workloads.kernels.fused import Fused
from insights.workloads.language.kernels.gpt2.layers import loss
from insights.workloads.language.linear import Linear
from insights.workloads.language.lora.model import AdaptedLlama, Trace, sampled
from insights.workloads.language.lora.sizes import LOGITS_AT_ONCE, piece
from insights.workloads.language.model import Attend
from insights.workloads.language.training import kept

from . import rows, weights
from .layer import Layer
from .matrices import Head, stored_size


class FusedLora(Fused):
    """It stands in for `model`, and fills its trace."""

    def __init__(self, model: AdaptedLlama, attend: Attend, early: bool) -> None:
        base = model.base
        super().__init__(model, base.words.dtype, early)
        launch, self._shape = self.launch, base.shape
        sizes = [stored_size(getattr(base.blocks[0], name)) for name in base.shape.matrices]
        scratch = launch.empty(max(map(math.prod, sizes))) if base.head.matrix else None
        self._head, self._layers = Head(launch, base.head, scratch), []
        for block in base.blocks:
            self._layers.append(Layer(launch, block, attend, scratch))
            if launch.overlap and scratch is None:  # the old weights' blocks are just too small to be used again
                torch.get_device_module(launch.device).empty_cache()
        self._matrices = {matrix.linear: matrix for layer in self._layers for matrix in layer.matrices}
        self._table = torch.cat([each.table for each in self._matrices.values()]) if scratch is None else None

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
        if self._table is not None:
            weights.cast(launch, self._table, max(each.longest for each in self._layers[0].matrices))
        tables = [table[: tokens.shape[1]] for table in model.tables]
        stream, branch = model.base.embed(tokens).flatten(0, 1), None
        for layer in self._layers:
            before, stream, branch = layer.forward(stream, branch, tables, [] if model.recompute else self._saved)
            branch = layer.narrow.times(branch)
            trace.streams.append(before.unflatten(0, tokens.shape))
        normed = torch.empty_like(stream)
        stream = rows.norm(launch, stream, branch, model.base.gain, self._shape.epsilon, normed)
        trace.streams.append(stream.unflatten(0, tokens.shape))
        self._saved.append((normed, counted, tables))
        return self._losses(normed, targets.flatten())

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
        model, saved, shape = self.model, self._saved, self._shape
        d_normed, counted, tables = saved.pop()
        streams, passes_on = [each.flatten(0, 1) for each in model.trace.streams], counted.flatten().float()
        d_stream, shares = self._layers[0].narrow.outputs(len(g)), g.contiguous()
        rows.norm_backward(self.launch, d_normed, streams[-1], model.base.gain, shape.epsilon, d_stream, shares, False)
        del d_normed
        gradients, watched = self._zero_gradients(), d_stream[:, : shape.width].unflatten(0, counted.shape)
        for place, layer in reversed(list(enumerate(self._layers))):
            model.trace.gradients[place + 1] = watched[sampled(*counted.shape)].clone()
            if model.recompute:
                layer.forward(streams[place], None, tables, saved)
            layer.feed_forward_backward(saved.pop(), d_stream)
            d_qkv = layer.attention_backward(saved.pop(), tables, d_stream)
            if place:  # nothing is trained before the first
                layer.input_backward(d_qkv, streams[place], d_stream, passes_on)
            del d_qkv
        for matrix in self._matrices.values():
            del matrix.d_downs, matrix.d_ups  # or the next step would hold two steps' gradients
        return gradients

    def _zero_gradients(self) -> dict[Tensor, Tensor]:
        """Cut from one block, which takes one launch to clear."""
        matrices = self._matrices.values()
        sizes = [sum(map(torch.numel, each.adapters.parameters())) for each in matrices]
        blocks = torch.zeros(sum(sizes), dtype=torch.float32, device=self.launch.device).split(sizes)
        return dict(pair for each, block in zip(matrices, blocks, strict=True) for pair in each.sum_gradients_in(block))
