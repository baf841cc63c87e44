"""GPT-2 from its tokens to its loss, forward and backward, as a sequence of launches."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from insights.worker.jobs.language.training import kept
from insights.worker.kernels.fused import Fused

from . import layers


class FusedGpt2(Fused):
    def forward(self, tokens: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        loss = self.differentiable(list(self.model.parameters()), tokens, targets)
        return self._kept, loss

    def forward_pass(self, *inputs: Tensor) -> Tensor:
        model, (tokens, targets) = self.model, inputs
        masters = [model.words, *(p for m in model.modules() if isinstance(m, nn.Linear) for p in m.parameters())]
        self._weights = dict(zip(masters, self.launch.cast(masters), strict=True))
        stream, branch = model.embed(tokens).flatten(0, 1), None
        for block in model.blocks:
            stream, normed = self._norm(block.attention_norm, stream, branch)
            mixed = self._attend(self._linear(block.qkv, normed).view(*tokens.shape, 3, block.heads, -1))
            stream, normed = self._norm(block.mlp_norm, stream, self._linear(block.merge, mixed))
            self._saved.append(wide := self._linear(block.widen, normed))
            branch = self._linear(block.narrow, functional.gelu(wide, approximate="tanh"))
        _, final = self._norm(model.norm, stream, branch)
        logits = functional.linear(final, self._weights[model.words])
        self._kept = kept(logits).clone()
        self._saved.append((tokens, final, logits))
        return layers.loss(self.launch, logits, targets.flatten()).mean()

    def backward_pass(self, g: Tensor) -> dict[Tensor, Tensor]:
        model, (tokens, final, d_logits) = self.model, self._saved.pop()
        share = g / len(final)  # applied to the narrow side of each product, which spares a pass over the logits
        d_words = torch.mm(d_logits.T, final * share, out_dtype=torch.float32)
        g, d_stream = (d_logits @ self._weights[model.words]).mul_(share), torch.zeros_like(final, dtype=torch.float32)
        self._gradients: dict[Tensor, Tensor] = {}
        branch = self._norm_backward(model.norm, g, d_stream)
        for block in reversed(model.blocks):
            self._keep(block.narrow, *branch)
            wide = layers.narrow_backward(self.launch, branch[0], self._weights[block.narrow.weight], self._saved.pop())
            g = self._linear_backward(block.widen, *wide)
            g = self._linear_backward(block.merge, *self._norm_backward(block.mlp_norm, g, d_stream))
            g = self._linear_backward(block.qkv, *layers.gather(self.launch, self._attend_backward(g)))
            branch = self._norm_backward(block.attention_norm, g, d_stream)
        gradients, self._gradients, self._weights = self._gradients, {}, {}
        gradients[model.words] = d_words.index_add_(0, tokens.flatten(), d_stream)
        unused = len(model.positions) - tokens.shape[1]
        gradients[model.positions] = functional.pad(d_stream.view(*tokens.shape, -1).sum(0), (0, 0, 0, unused))
        return gradients

    def _norm(self, layer: Any, stream: Tensor, branch: Tensor | None) -> tuple[Tensor, Tensor]:
        stream, normed = layers.norm(self.launch, layer, stream, branch)
        self._saved.append(stream)
        return stream, normed

    def _norm_backward(self, layer: Any, g: Tensor, d_stream: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient of the branch that was added before it, and its sums."""
        sums = layers.norm_backward(self.launch, layer, self._saved.pop(), g, d_stream)
        self._gradients |= {layer.weight: sums[0], layer.bias: sums[1]}
        return g, sums[2]

    def _linear(self, layer: Any, x: Tensor) -> Tensor:
        self._saved.append(x)
        return functional.linear(x, self._weights[layer.weight], self._weights[layer.bias])

    def _keep(self, layer: Any, g: Tensor, sums: Tensor) -> None:
        self._gradients |= {layer.weight: torch.mm(g.T, self._saved.pop(), out_dtype=torch.float32), layer.bias: sums}

    def _linear_backward(self, layer: Any, g: Tensor, sums: Tensor) -> Tensor:
        self._keep(layer, g, sums)
        return g @ self._weights[layer.weight]

    def _attend(self, qkv: Tensor) -> Tensor:
        """From [batch, tokens, 3, heads, head]. Autograd stops at the three parts, since joining them is our work."""
        parts = [part.detach().requires_grad_() for part in qkv.unbind(2)]
        with torch.enable_grad():
            queries, keys, values = (part.transpose(1, 2) for part in parts)
            mixed = functional.scaled_dot_product_attention(queries, keys, values, is_causal=True)
            mixed = mixed.transpose(1, 2).flatten(2).flatten(0, 1)
        self._saved.append((mixed, parts))
        return mixed.detach()

    def _attend_backward(self, g: Tensor) -> list[Tensor]:
        mixed, parts = self._saved.pop()
        return [part.reshape(g.shape) for part in torch.autograd.grad(mixed, parts, g)]
