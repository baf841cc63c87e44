"""Prefill and decoding with our decoder, on a cache of fixed size."""

import functools
import math
from dataclasses import dataclass

import torch
from torch import Tensor

from insights.workloads.language.generation import Decoder
from insights.workloads.language.linear import Linear, Multiply
from insights.workloads.language.model import Llama, Stages, attend_causally, attend_to_cache, rotary_tables
from insights.workloads.language.shape import GENERATED

SAMPLED = 8  # of a step's tokens, that the check looks at in each layer
MOST_HELD = 64  # tokens of a step, up to which its stages are simply kept alive. Beyond, the sampled ones are copied


def sampled(tokens: int, later_layers: int) -> slice:
    """Of a step's tokens, over all its sequences. They differ by layer, and the last layer has the last token."""
    stride = math.ceil(tokens / SAMPLED)
    return slice((tokens - 1 - later_layers * 7919) % stride, None, stride)


@dataclass
class Trace:
    """What a step leaves on the device for the check. A graph's replay fills it anew."""

    layers: list[Stages]  # whole, or already cut down to the `sampled` tokens
    last: Tensor  # the stream of each sequence's last token, after all layers
    unrounded: bool = False  # its products took their inputs as they were, even if the matrices' own would round them

    def sample(self, layer: int) -> Stages:
        """The `sampled` tokens, each [tokens, any]."""
        stages = self.layers[layer]
        return stages if stages.before.dim() == 2 else _sample(stages, len(self.layers) - 1 - layer)


class LlamaDecoder(Decoder):
    user: Tensor | None = None  # the one sequence whose prompt a prefill reads, if it does not read them all

    def __init__(
        self, model: Llama, batch: int, length: int, *, traces: bool = False, generated: int = GENERATED
    ) -> None:
        shape, device, dtype = model.shape, model.words.device, model.words.dtype
        super().__init__(batch, length, shape.vocabulary, device)
        self.model, self.length, self.traces = model, length, traces
        self.slots = torch.arange(length + generated).to(device)
        self.position = self.slots[length : length + 1].clone()
        self.last_position = length + generated  # where `position` stops
        self.cosines, self.sines = rotary_tables(shape, length + generated, dtype, device)
        size = (batch, shape.kv_heads, length + generated, shape.head)
        self.keys = [torch.zeros(size, dtype=dtype, device=device) for _ in model.blocks]
        self.values = [torch.zeros(size, dtype=dtype, device=device) for _ in model.blocks]
        self.prefilled: Trace | None = None
        self.decoded: Trace | None = None
        # As `decode` and `prefill` do, for the check. Our kernels put their own here.
        self.multiply: Multiply = Linear.__call__
        self.multiply_prompts: Multiply = Linear.__call__

    def prefill(self) -> Tensor:
        logits, trace = self._forward(self.prompts(), self.slots[: self.length], None)
        self.begin_answers(logits, trace)
        return logits

    def prompts(self) -> Tensor:
        """Those that a prefill reads."""
        return self.prompt

    def begin_answers(self, logits: Tensor, trace: Trace | None) -> None:
        self.prefilled = trace
        self.token.copy_(logits.argmax(1, keepdim=True))
        self.rewind()

    def decode(self) -> Tensor:
        logits, self.decoded = self._forward(self.token, self.position, self.mask())
        self.token.copy_(logits.argmax(1, keepdim=True))
        self.position.add_(1)
        return logits

    def mask(self) -> Tensor:
        return self.model.mask((self.slots <= self.position)[None])

    def rewind(self) -> None:
        self.position.fill_(self.length)

    def _forward(self, tokens: Tensor, positions: Tensor, mask: Tensor | None) -> tuple[Tensor, Trace | None]:
        stream, kept = self.model.embed(tokens), []
        cosines, sines = self.cosines[positions], self.sines[positions]
        for layer, block in enumerate(self.model.blocks):
            stages = block.stages(stream, cosines, sines, functools.partial(self._attend, layer, positions, mask))
            if self.traces:
                kept.append(self.keep(layer, stages))
            stream = stages.after
            del stages  # or two layers' activations would be held at once
        last = stream[:, -1].clone() if self.traces and mask is None else stream[:, -1]  # a view would hold it all
        logits = self.model.logits(last)
        return logits, Trace(kept, last) if self.traces else None

    def keep(self, layer: int, stages: Stages) -> Stages:
        """What a trace holds of them."""
        is_small = stages.before.shape[:2].numel() <= MOST_HELD
        return stages if is_small else _copied(_sample(stages, len(self.model.blocks) - 1 - layer))

    def _attend(
        self, layer: int, positions: Tensor, mask: Tensor | None, queries: Tensor, keys: Tensor, values: Tensor
    ) -> Tensor:
        self.remember(layer, positions, keys, values)
        if mask is None:
            return attend_causally(queries, keys, values)
        return attend_to_cache(queries, self.keys[layer], self.values[layer], mask)

    def remember(self, layer: int, positions: Tensor, keys: Tensor, values: Tensor) -> None:
        self.keys[layer][:, :, positions] = keys
        self.values[layer][:, :, positions] = values


def _sample(stages: Stages, later_layers: int) -> Stages:
    tokens = stages.before.shape[0] * stages.before.shape[1]
    return Stages(*(each.flatten(0, 1)[sampled(tokens, later_layers)] for each in stages))


def _copied(stages: Stages) -> Stages:
    """In one launch, so that the whole activations can be freed."""
    return Stages(*torch.cat(stages, 1).split([each.shape[1] for each in stages], 1))
