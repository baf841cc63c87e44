"""A frozen decoder with adapters, as the module that a training step runs."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from insights.workloads.language.linear import Linear
from insights.workloads.language.lora.adapters import AdaptedLinear, Adapters, layer_adapters
from insights.workloads.language.lora.loss import TokenLosses
from insights.workloads.language.model import Llama, attend_causally, rotary_tables
from insights.workloads.language.shape import Shape

SAMPLED = 24  # tokens of a sequence, roughly


def sampled(batch: int, length: int) -> tuple[slice, slice]:
    """The first and the last sequence, and tokens up to the last. An odd stride meets every place in a tile."""
    stride = length // SAMPLED | 1
    return slice(None, None, max(1, batch - 1)), slice((length - 1) % stride, None, stride)


@dataclass
class Trace:
    """What a step leaves on the device for the check. A graph's replay fills it anew."""

    streams: list[Tensor] = field(default_factory=list)  # before each layer, and after the last
    gradients: dict[int, Tensor] = field(default_factory=dict)  # of the `sampled` tokens, by place in `streams`
    losses: Tensor | None = None  # [batch, tokens]
    scale: Tensor | None = None  # of the loss, which is in those gradients too

    def mean(self, losses: Tensor, counted: Tensor) -> Tensor:
        """The step's loss, from each token's."""
        self.losses = losses.detach().view(counted.shape)
        if losses.requires_grad:
            losses.register_hook(self._note_scale)
        return (losses * counted.flatten()).sum() / counted.sum()

    def _note_scale(self, weights: Tensor) -> None:
        self.scale = weights.sum()


class AdaptedLlama(nn.Module):
    """Its parameters are the adapters alone, so that whatever copies or restores them leaves the frozen model be."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.adapters = nn.ModuleList(layer_adapters(shape) for _ in range(shape.layers))
        self.recompute = False
        self.trace = Trace()
        self.layers: list[Callable[..., Tensor]] = []
        self.frozen: dict[str, Linear] = {}  # by their names in `SeededWeights`

    def attach(self, base: Llama, length: int) -> None:
        """`base` is on the device, and gets the adapters."""
        self.frozen["head"] = base.head
        for layer, (block, adapters) in enumerate(zip(base.blocks, self.adapters, strict=True)):
            for name, each in adapters.named_children():
                assert isinstance(each, Adapters)
                self.frozen[f"blocks.{layer}.{name}"] = linear = getattr(block, name)
                setattr(block, name, AdaptedLinear(linear, each))
        self._base = (base,)  # a tuple, or its weights would count among this module's
        self.layers = list(base.blocks)
        self.tables = rotary_tables(base.shape, length, base.words.dtype, base.words.device)

    @property
    def base(self) -> Llama:
        return self._base[0]

    def compile_layers(self, compiler: Callable[[Any], Any]) -> None:
        """They share their code, so this takes about as long as compiling one."""
        self.layers = list(map(compiler, self.layers))

    def forward(self, tokens: Tensor, counted: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Some of the logits, and the loss.

        Only the tokens that are `counted` have a loss, and pass a gradient on between layers. That is all of them,
        except in the check, whose float64 can then be brief while the device runs the very same step.
        """
        base, length = self.base, tokens.shape[1]
        self.trace = trace = Trace()
        cosines, sines = (table[:length] for table in self.tables)
        stream = base.embed(tokens)
        trace.streams.append(stream)
        for layer in self.layers:
            run = functools.partial(layer, cosines=cosines, sines=sines, attend=attend_causally)
            if self.recompute:
                stream = checkpoint(run, stream, use_reentrant=False, preserve_rng_state=False)
            else:
                stream = run(stream)
            if stream.requires_grad:
                stream.register_hook(functools.partial(_pass_back, trace, len(trace.streams), counted))
            trace.streams.append(stream.detach())
        normed = base.blocks[0].norm(stream, base.gain).flatten(0, 1)
        losses, logits = TokenLosses.apply(normed, targets.flatten(), base.head)
        return logits, trace.mean(losses, counted)


def _pass_back(trace: Trace, place: int, counted: Tensor, gradient: Tensor) -> Tensor:
    trace.gradients[place] = gradient[sampled(*counted.shape)].clone()
    return gradient * counted[..., None]
