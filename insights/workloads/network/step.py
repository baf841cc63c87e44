"""The one step that every tier, model and mode runs."""

import math
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from backends.base import Backend
from insights.engine.worker.context import Context
from insights.engine.worker.failure import Failure
from insights.engine.worker.tuning import Graph
from insights.workloads.network import optimizers
from insights.workloads.network.network import Batch, Network

DTYPES = {"FP16": torch.float16, "BF16": torch.bfloat16, "FP16-PURE": torch.float16, "BF16-PURE": torch.bfloat16}
LOSS_SCALE = 1024.0  # torch's 65536 overflows now and then on the score workload, which skips timed steps
LOWEST_SCALE = 2.0**-8


class Step:
    """Inference, or training once `learn` was called. It reads nothing back from the device."""

    def __init__(self, network: Network, module: nn.Module, device: torch.device, autocast: torch.dtype | None):
        self.network, self.module, self.device, self._reduced = network, module, device, autocast
        self.autocast = None if network.casts_itself else autocast
        self.launch: Callable[[], None] = lambda: None  # tells a device that traces where a step ends
        self.weights: list[nn.Parameter] = []  # those that it trains
        self.optimizer: torch.optim.Optimizer | None = None
        self.scaler: torch.amp.GradScaler | None = None
        self.loss_factor: Tensor | None = None  # 1 while it is timed. See `observe`
        self.logits = self.loss = torch.zeros(())  # of the latest step
        self.static: Batch | None = None  # what a captured step reads
        self.replay_bytes = 0
        self._compiled: dict[int, Any] = {}  # by batch size
        self._replayed: list[Any] | None = None  # the latest step's gradients, if it was a replay

    def learn(self, optimizer: torch.optim.Optimizer, scaler: torch.amp.GradScaler | None) -> None:
        self.optimizer, self.scaler, self.weights = optimizer, scaler, optimizer.param_groups[0]["params"]
        if not scaler and torch.float16 in (self._reduced, self.weights[0].dtype):
            self.loss_factor = torch.ones(()).to(self.device)

    def __call__(self, batch: Batch) -> int:
        """Returns the number of units."""
        if self.static and len(batch.target) == len(self.static.target):
            for static, tensor in zip(self.static.tensors, batch.tensors, strict=True):
                static.copy_(tensor)
            self.logits, self.loss, *self._replayed = self._graph()
        else:
            self._replayed = None
            self.logits, self.loss = self._run(batch)
            self.launch()
        return batch.count

    def gradients(self) -> list[Tensor | None]:
        """Of the latest step. After an eager step on a short batch, `.grad` is no longer what a replay fills."""
        gradients = self._replayed or [weight.grad for weight in self.weights]
        if self.scaler and isinstance(self.optimizer, optimizers.ScalingSGD):
            scale = self.scaler.get_scale()
            return [None if gradient is None else gradient / scale for gradient in gradients]
        return gradients

    @torch.no_grad()
    def restore(self, saved: Iterable[Tensor]) -> None:
        """The model's parameters and buffers, in place, since a graph holds their addresses."""
        module = self.network.module
        for tensor, kept in zip((*module.parameters(), *module.buffers()), saved, strict=True):
            tensor.copy_(kept)
        for state in self.optimizer.state.values() if self.optimizer else ():
            for value in state.values():
                if value is not None:
                    value.zero_()
        self.launch()

    def _run(self, batch: Batch) -> tuple[Tensor, Tensor]:
        optimizer = self.optimizer
        if optimizer:
            optimizer.zero_grad()
        module = self._compiled.get(len(batch.target), self.module)
        with torch.set_grad_enabled(optimizer is not None), self.precision():
            logits, loss = self.network.forward(module, batch, with_loss=optimizer is not None)
        if loss is None:
            return logits, self.loss
        assert optimizer
        if self.loss_factor is None:
            _descend(loss, optimizer, self.scaler)
        else:
            _descend(loss * self.loss_factor, optimizer, None, LOSS_SCALE if self.network.small_gradients else None)
        return logits.detach(), loss.detach()

    def precision(self) -> AbstractContextManager[object]:
        return torch.autocast(self.device.type, self.autocast) if self.autocast else nullcontext()

    def require_autocast(self) -> None:
        """Outside CUDA, torch only warns about a type that it cannot autocast, and runs FP32."""
        with self.precision():
            if self.autocast and not torch.is_autocast_enabled(self.device.type):
                raise Failure("error", f"This torch cannot autocast to {self.autocast} here. Use -dt FP32.")

    def compile(self, compiler: Callable[[Any], Any], example: Batch) -> None:
        """For batches of this size alone: an epoch's short last one would compile again, on the clock."""
        self._compiled[len(example.target)] = self.network.compiled(self.module, compiler)

    def capture(self, backend: Backend, example: Batch) -> None:
        """From now on, batches of this size replay one graph of the whole step."""
        static = example.map(Tensor.clone)

        def step() -> list[Any]:
            return [*self._run(static), *(weight.grad for weight in self.weights)]

        self._graph = Graph(backend, step)
        self.static, self.replay_bytes = static, self._graph.hidden_bytes

    def stop_replaying(self) -> bool:
        """Run eagerly from now on. Returns whether the step was being replayed."""
        did, self.static = self.static is not None, None
        return did

    def skipped(self) -> int:
        """The optimiser steps skipped so far: each halved the loss scale. This waits for the device."""
        scale = self.scaler.get_scale() if self.scaler else None
        if scale is None:
            return 0
        if scale < LOWEST_SCALE:
            message = "The loss scaler skips every step: the gradients are not finite at any scale."
            raise Failure("check", f"{message} Try -dt BF16 or FP32.")
        return round(math.log2(LOSS_SCALE / scale))


def _descend(
    loss: Tensor,
    optimizer: torch.optim.Optimizer,
    scaler: torch.amp.GradScaler | None,
    fixed_scale: float | None = None,
) -> None:
    if scaler:
        scaler.scale(loss).backward()
        if isinstance(optimizer, optimizers.ScalingSGD):
            optimizer.descend(scaler)
        else:
            scaler.step(optimizer)
            scaler.update()
        return
    (loss * fixed_scale if fixed_scale else loss).backward()
    if fixed_scale:
        weights = optimizer.param_groups[0]["params"]
        torch._foreach_div_([weight.grad for weight in weights if weight.grad is not None], fixed_scale)
    optimizer.step()


def can_fuse(context: Context, name: str, dtype: torch.dtype, scaled: bool) -> bool:
    """Whether the fused optimiser, which spares GradScaler its read-back, steps and skips correctly on this device."""
    backend = context.backend
    if not backend.has_fused(name):
        return False
    size = 67  # enough for vector code, which torch 2.4 gets wrong for half precision on a CPU
    weight = nn.Parameter(torch.ones(size, dtype=dtype).to(context.device))
    try:
        optimizer = optimizers.make(name, [weight], 0.25, 0.0, fused=True)
        scaler = backend.scaler(init_scale=LOSS_SCALE) if scaled else None
        for slope in (math.inf, 1.0) if scaler else (1.0,):
            optimizer.zero_grad()
            _descend((weight * slope).sum(), optimizer, scaler)
        # The check reads the gradients, so they must be left unscaled.
        wanted = float(optimizers.first_step(optimizer, torch.ones(()), torch.ones(())))
        unscaled = weight.grad is not None and weight.grad.tolist() == [1.0] * size
        return unscaled and all(abs(value - wanted) < 0.005 for value in weight.tolist())
    except (RuntimeError, TypeError, AssertionError):
        return False
