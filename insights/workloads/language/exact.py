"""The decoder in float64 on the host, a piece at a time, from the same weights and codes as the device has.

Rows are [tokens, any] and heads are [heads, tokens, head]. Every piece can be differentiated. With a bank of rows
behind each matrix, one layer of the 8B shape costs 27 MFLOP a token besides attention.
"""

import torch
from torch import Tensor

from insights.workloads.language import seeded
from insights.workloads.language.model import angles
from insights.workloads.language.weights import LARGEST_FP8, SeededWeights


def round_to_fp8(rows: Tensor, dtype: torch.dtype) -> Tensor:
    """What a product that rounds its inputs makes of these, once the device holds them in `dtype`."""
    held = rows.to(dtype).float()
    scales = held.abs().amax(1, keepdim=True).clamp_min(1e-12) * (1 / LARGEST_FP8)
    return (held / scales).to(torch.float8_e4m3fn).double() * scales.double()


class ExactPart:
    """The weights whose names start with `prefix`. `rounds_inputs` is that of the device's `Matrix`."""

    def __init__(self, weights: SeededWeights, prefix: str = "", *, rounds_inputs: bool = False) -> None:
        self.weights, self.shape, self.prefix, self.rounds_inputs = weights, weights.shape, prefix, rounds_inputs

    def vector(self, name: str, size: int) -> Tensor:
        return self.weights.vector(self.prefix + name, size).double()

    def norm(self, rows: Tensor, gain: str) -> Tensor:
        """It makes one copy of the rows, which are many in a check of LoRA."""
        squares = torch.linalg.vector_norm(rows, dim=-1, keepdim=True).square() / rows.shape[-1]
        return (rows * (squares + self.shape.epsilon).rsqrt()).mul_(self.vector(gain, rows.shape[-1]))

    def times(self, rows: Tensor, name: str) -> Tensor:
        """One linear layer, with its bias. Override it to add adapters."""
        rows = round_to_fp8(rows, self.weights.dtype) if self.rounds_inputs else rows
        outputs = self.weights.matrix(self.prefix + name).times(rows)
        has_bias = name == "qkv" and self.shape.qkv_bias
        return outputs + self.vector("qkv_bias", outputs.shape[1]) if has_bias else outputs


class ExactEnds(ExactPart):
    """What comes before the layers, and after them."""

    def embed(self, tokens: Tensor) -> Tensor:
        return self.weights.matrix("words").rows(tokens)

    def logits(self, stream: Tensor) -> Tensor:
        return self.times(self.norm(stream, "gain"), "head")


class ExactBlock(ExactPart):
    """One layer. Its methods give the `Stages` of the device's block, each from the one before."""

    def __init__(self, weights: SeededWeights, layer: int, *, rounds_inputs: bool = False) -> None:
        super().__init__(weights, f"blocks.{layer}.", rounds_inputs=rounds_inputs)

    def __call__(self, stream: Tensor, positions: Tensor, visible: Tensor) -> Tensor:
        """The whole layer. `visible` is the boolean [tokens, tokens] of which may attend to which."""
        mixed = seeded.attend(*self.heads(self.qkv(stream), positions), visible)
        middle = stream + self.times(mixed, "merge")
        return middle + self.times(self.hidden(middle), "narrow")

    def qkv(self, stream: Tensor) -> Tensor:
        return self.times(self.norm(stream, "attention_gain"), "qkv")

    def heads(self, qkv: Tensor, positions: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The queries and the keys, turned to their positions, and the values."""
        shape = self.shape
        heads = qkv.unflatten(1, (-1, shape.head)).transpose(0, 1)
        queries, keys, values = heads.split([shape.heads, shape.kv_heads, shape.kv_heads])
        if shape.qk_norm:
            queries, keys = self.norm(queries, "query_gain"), self.norm(keys, "key_gain")
        turns = angles(positions, shape)
        return turn(queries, turns), turn(keys, turns), values

    def hidden(self, middle: Tensor) -> Tensor:
        gate, gated = self.times(self.norm(middle, "mlp_gain"), "widen").chunk(2, 1)
        return gate * gate.sigmoid() * gated


def turn(heads: Tensor, turns: Tensor) -> Tensor:
    turned = torch.complex(*heads.chunk(2, -1)) * torch.polar(torch.ones_like(turns), turns)
    return torch.cat([turned.real, turned.imag], -1)
