"""The check of a LoRA step. Rounding compounds with depth, so each layer is held to float64 by itself.

The device takes the step that was timed, with gradients for a few tokens only. From the device's own input to a layer
and the gradient of its output, float64 gives those tokens' output, the gradient of their input, and the whole gradient
of every adapter. Only the keys and the values are needed for all tokens.
"""

import math
from collections.abc import Iterator, Sequence

import torch
from torch import Tensor, nn

from insights.core.result import Errors
from insights.engine.worker.check import relative
from insights.workloads.language import seeded
from insights.workloads.language.exact import ExactBlock, ExactEnds, turn
from insights.workloads.language.layer_check import product_error, worst_row
from insights.workloads.language.linear import Linear
from insights.workloads.language.lora.model import AdaptedLlama, sampled
from insights.workloads.language.lora.sizes import LOGITS_AT_ONCE, piece
from insights.workloads.language.lora.specs import ALPHA, RANK, adapted_rows
from insights.workloads.language.model import angles
from insights.workloads.language.training import kept
from insights.workloads.language.weights import SeededWeights
from insights.workloads.network import optimizers
from insights.workloads.network.network import Batch
from insights.workloads.network.observe import take_step
from insights.workloads.network.step import Step

FLOOR = 0.01  # of a layer's typical gradient. One that should be smaller still is mostly rounding


def _exact(tensor: Tensor) -> Tensor:
    return tensor.detach().cpu().double()


class ExactAdaptedBlock(ExactBlock):
    """`adapters` has one layer's parameters by their names, such as "qkv.downs.0"."""

    def __init__(self, weights: SeededWeights, layer: int, adapters: dict[str, Tensor]) -> None:
        super().__init__(weights, layer)
        self.adapters = adapters

    def _added(self, rows: Tensor, name: str, part: int) -> Tensor:
        low = ALPHA / RANK * (rows @ self.adapters[f"{name}.downs.{part}"].T)
        return low @ self.adapters[f"{name}.ups.{part}"].T

    def times(self, rows: Tensor, name: str) -> Tensor:
        added = [self._added(rows, name, part) for part in range(len(adapted_rows(self.shape)[name]))]
        return super().times(rows, name) + torch.cat(added, 1)

    def for_tokens(self, stream: Tensor, rows: Tensor, positions: Tensor, turns: Tensor) -> Tensor:
        """The output for some `rows` of one sequence's `stream`, as a function of those rows and of the adapters."""
        queries, *own = self.heads(self.qkv(rows), positions)
        others = self._keys_and_values(stream, turns)
        keys, values = (whole.index_copy(1, positions, part) for whole, part in zip(others, own, strict=True))
        visible = torch.arange(len(stream)) <= positions[:, None]
        groups = zip(queries.chunk(len(keys)), keys.split(1), values.split(1), strict=True)  # a quicker backward pass
        middle = rows + self.times(torch.cat([seeded.attend(*group, visible) for group in groups], 1), "merge")
        return middle + self.times(self.hidden(middle), "narrow")

    def _keys_and_values(self, stream: Tensor, turns: Tensor) -> tuple[Tensor, Tensor]:
        shape, normed, matrix = (
            self.shape,
            self.norm(stream, "attention_gain"),
            self.weights.matrix(self.prefix + "qkv"),
        )
        queries, *sizes = adapted_rows(shape)["qkv"]
        frozen = matrix.bank.times(normed)[:, matrix.order[queries:]]
        if shape.qkv_bias:
            frozen += self.vector("qkv_bias", len(matrix.order))[queries:]
        keys, values = (
            (each + self._added(normed, "qkv", part)).unflatten(1, (-1, shape.head)).transpose(0, 1)
            for part, each in enumerate(frozen.split(sizes, 1), 1)
        )
        return turn(self.norm(keys, "key_gain") if shape.qk_norm else keys, turns), values


class StepCheck:
    def __init__(self, weights: SeededWeights, model: AdaptedLlama, start: Sequence[Tensor]) -> None:
        """`start` has the adapters' first values, on the host."""
        self._weights, self._model, self._start = weights, model, start

    def __call__(self, step: Step, batch: int, length: int) -> Errors:
        text = torch.randint(
            self._weights.shape.vocabulary, (batch, length + 1), generator=torch.Generator().manual_seed(1)
        )
        self._chosen = chosen = sampled(batch, length)
        self._positions, self._turns = (
            torch.arange(length)[chosen[1]],
            angles(torch.arange(length), self._weights.shape),
        )
        counted = torch.zeros(batch, length, dtype=torch.bool)
        counted[chosen] = True
        fed = Batch((text[:, :-1].contiguous(), counted), text[:, 1:].contiguous(), counted.numel())
        step.restore(self._start)
        take_step(step, fed.map(lambda tensor: tensor.to(step.device)), lambda: step.restore(self._start), 0)

        trace = self._model.trace
        assert trace.scale is not None
        self._scale = float(trace.scale.cpu()) or math.nan  # the adapters' gradients are unscaled already
        self._layers: list[float] = []
        logits, rows = self._ends(step, text)
        given = dict(zip(map(id, step.weights), step.gradients(), strict=True))
        start = dict(zip(map(id, self._model.parameters()), self._start, strict=True))
        differences, sizes, tensors, updates = [], [], [], []
        for layer, adapters in enumerate(self._model.adapters):
            wanted = self._layer(layer, {name: start[id(each)] for name, each in adapters.named_parameters()})
            norms = [float(each.norm()) for each in wanted]
            floor = FLOOR * math.hypot(*norms) / math.sqrt(len(norms))
            for weight, right, size in zip(adapters.parameters(), wanted, norms, strict=True):
                gradient = given.get(id(weight))
                got = torch.zeros_like(right) if gradient is None else _exact(gradient)
                differences.append(float((got - right).norm()))
                tensors.append(relative(differences[-1], max(size, floor)) if got.any() else 1.0)
                updates.append(_update_error(step, start[id(weight)], got, weight))
            sizes += norms
        return Errors(
            logits=logits,
            gradients=relative(math.hypot(*differences), math.hypot(*sizes)),
            worst_tensor=max(tensors),
            worst_row=rows,
            worst_layer=max(self._layers),
            worst_element=self._products(length, step),
            update=max(updates),
        )

    @torch.no_grad()
    def _products(self, length: int, step: Step) -> float:
        """One wrong scale among a matrix's thousands is lost in a layer's error, so each output is held to a bound."""
        head = min(length, piece(LOGITS_AT_ONCE, self._weights.shape.vocabulary))
        multiply = getattr(step.module, "multiply", Linear.__call__)  # our kernels have their own
        return max(
            product_error(self._weights, name, each, head if name == "head" else length, step.device, multiply)
            for name, each in self._model.frozen.items()
        )

    def _rows(self, tensor: Tensor) -> Tensor:
        """The sampled tokens of [batch, tokens, any]."""
        return _exact(tensor[self._chosen]).flatten(0, 1)

    def _gradient(self, place: int) -> Tensor:
        """Of the sampled tokens. One that the backward pass never reached counts as zero."""
        trace = self._model.trace
        if place not in trace.gradients:
            return torch.zeros_like(self._rows(trace.streams[place]))
        return _exact(trace.gradients[place]).flatten(0, 1) / self._scale

    def _ends(self, step: Step, text: Tensor) -> tuple[float, float]:
        """The embedding, the head and the loss. Returns the logits' error, and that of their worst row."""
        ends, trace = ExactEnds(self._weights), self._model.trace
        tokens, targets = text[:, :-1], text[:, 1:]
        last = self._rows(trace.streams[-1]).requires_grad_()
        logits = ends.logits(last)
        losses = nn.functional.cross_entropy(logits, targets[self._chosen].flatten(), reduction="none")
        (gradient,) = torch.autograd.grad(losses.mean(), last)
        assert trace.losses is not None
        self._layers += [
            worst_row(self._rows(trace.streams[0]), ends.embed(tokens[self._chosen].flatten())),
            worst_row(self._rows(trace.losses)[None], losses.detach()[None]),
            worst_row(self._gradient(len(trace.streams) - 1), gradient),
        ]
        got, wanted = self._rows(step.logits.unflatten(0, tokens.shape)), kept(logits.detach())
        return relative(float((got - wanted).norm()), float(wanted.norm())), worst_row(got, wanted)

    def _layer(self, layer: int, start: dict[str, Tensor]) -> list[Tensor]:
        """Notes the errors of its output and of its input's gradient. Returns its adapters' right gradients."""
        trace, positions = self._model.trace, self._positions
        adapters = {name: each.double().requires_grad_() for name, each in start.items()}
        block, outgoing = ExactAdaptedBlock(self._weights, layer, adapters), self._gradient(layer + 1)
        before, after = self._rows(trace.streams[layer]).requires_grad_(), self._rows(trace.streams[layer + 1])
        outputs = []
        streams = map(_exact, trace.streams[layer][self._chosen[0]])
        for stream, rows, gradient in zip(
            streams, *(each.split(len(positions)) for each in (before, outgoing)), strict=True
        ):
            output = block.for_tokens(stream, rows, positions, self._turns)
            output.backward(gradient)
            outputs.append(output.detach())
        self._layers += self._change(before.detach(), after, torch.cat(outputs))
        if layer:  # nothing is trained before the first
            assert before.grad is not None
            self._layers += self._change(outgoing, self._gradient(layer), before.grad)
        return [torch.zeros_like(each) if each.grad is None else each.grad for each in adapters.values()]

    def _change(self, before: Tensor, got: Tensor, wanted: Tensor) -> Iterator[float]:
        """Of what the layer adds. Deep in the model, rounding the two sums would hide that."""
        rounding = torch.finfo(self._weights.dtype).eps / 2
        yield worst_row(got - before, wanted - before, rounding * (before.abs() + got.abs()))


def _update_error(step: Step, old: Tensor, gradient: Tensor, new: Tensor) -> float:
    """Against the optimiser's first step from the device's own gradient."""
    assert step.optimizer
    wanted = optimizers.first_step(step.optimizer, old.double(), gradient).to(old.dtype).double()
    return relative(float((_exact(new) - wanted).norm()), float((wanted - old).norm()))
