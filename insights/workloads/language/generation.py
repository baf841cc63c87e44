"""Prefill and greedy decoding with any causal language model."""

import dataclasses
import gc
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor

from backends.base import Backend
from insights.core.result import Result, Settings
from insights.engine.worker import tuning
from insights.engine.worker.context import Context
from insights.engine.worker.failure import require_finite
from insights.engine.worker.job import Job
from insights.engine.worker.memory import require_room
from insights.engine.worker.timing import Work
from insights.workloads.language import memory
from insights.workloads.language.shape import GENERATED, Shape
from insights.workloads.network.cost import attention_kernel
from insights.workloads.network.step import DTYPES

FIRST_TOKENS, FIRST_TOKEN_SECONDS = 9, 2.0
LONG_PREFILL = 2e14  # operations, beyond which launching costs nothing and capturing would only take seconds


class Decoder(ABC):
    """A model with a batch of prompts and their cache. Both steps return logits, and leave their choice in `token`."""

    def __init__(self, batch: int, length: int, vocabulary: int, device: torch.device) -> None:
        self.prompt = torch.randint(vocabulary, (batch, length), generator=torch.Generator().manual_seed(0)).to(device)
        self.token = self.prompt[:, :1].clone()

    @abstractmethod
    def prefill(self) -> Tensor: ...

    @abstractmethod
    def decode(self) -> Tensor: ...

    @abstractmethod
    def rewind(self) -> None:
        """Forget the generated tokens, so that decoding starts again after the prompt."""


class Call:
    """One of a decoder's steps, as `tuning.apply` needs it. It is replayed once it is captured."""

    def __init__(self, context: Context, decoder: Decoder, work: Callable[[], Tensor]) -> None:
        self._backend, self._decoder, self.work = context.backend, decoder, work
        self.graph: tuning.Graph[Tensor] | None = None
        self.logits = torch.zeros(())

    @torch.no_grad()
    def __call__(self) -> Tensor:
        if self.graph:
            self.logits = self.graph()
        else:
            self.logits = self.work()
            self._backend.launch()
        return self.logits

    def run_example(self) -> None:
        self()
        self._decoder.rewind()

    def use_kernels(self, kernels: tuning.Kernels) -> None:
        self.work = kernels(self)

    def compile(self, compiler: Callable[[Any], Any]) -> None:
        self.work = compiler(self.work)

    @torch.no_grad()
    def capture(self, backend: Backend) -> None:
        self.graph = tuning.Graph(backend, self.work)


class Generation(Job):
    """The job of prefill or of decoding. It casts the weights to the case's precision, and uses no autocast."""

    def __init__(self, context: Context, shape: Shape, length: int) -> None:
        super().__init__(context)
        case, self.shape, self.length = context.case, shape, length
        self.dtype = DTYPES.get(case.dtype, torch.float32)
        usage = memory.Usage.of(case, shape, length, context.info)
        self.workload = shape.workload(case.mode, length, usage.batch, case.dtype, usage.weights, usage.generated)
        self.memory = memory.need(usage, context.free_share)
        self.graph, self.compiles = context.replays, True
        self._decoded = 0

    @abstractmethod
    def make_decoder(self, batch: int) -> Decoder:
        """The weights are built on the first call."""

    def prepare(self) -> Settings:
        context, case = self.context, self.context.case
        assert self.memory
        require_room(context, self.memory)
        self.start_reference()
        self._set_up(context.batch)
        context.stage("Running the first steps")
        if self.timed is self.decode:
            self.prefill()
        attention = attention_kernel(self.timed)
        self.decoder.rewind()
        recipe = tuning.choose(context, self.kernels())
        # Tuning turns the products of one token with a matrix into reductions, which read the weights faster.
        mode = "max-autotune-no-cudagraphs" if self.timed is self.decode and context.has_triton else None
        compiled = recipe.compiled and self.compiles
        recipe = dataclasses.replace(recipe, graph=self.graph, compiled=compiled, compile_mode=mode, autotune=False)
        self._tune(recipe)
        cast = case.dtype in ("FP16", "BF16")
        return recipe.settings(context, cast=cast, attention="our own" if recipe.kernels else attention)

    def start_reference(self) -> None:
        """Called after the memory check, to start the reference."""

    def _set_up(self, batch: int) -> None:
        self.decoder = decoder = self.make_decoder(batch)
        self.prefill, self.decode = (Call(self.context, decoder, work) for work in (decoder.prefill, decoder.decode))
        self.timed = self.decode if self.context.case.mode == "decode" else self.prefill

    def _tune(self, recipe: tuning.Recipe) -> None:
        """Graphs come last, since they keep their memory and compiling needs room too."""
        tuning.apply(self.context, dataclasses.replace(recipe, graph=False), self.timed)
        if self.timed is not self.prefill:  # in decoding, prefill gives the time to the first token
            tuning.apply(self.context, tuning.Recipe(kernels=recipe.kernels), self.prefill)
        if recipe.graph:
            is_long = self.context.case.mode == "decode" and self._prompt_operations > LONG_PREFILL
            calls = dict.fromkeys((self.timed,) if is_long else (self.prefill, self.timed))
            for call in calls:
                tuning.apply(self.context, tuning.Recipe(graph=True), call)
            self.prefill()
            hidden = (call.graph.hidden_bytes for call in calls if call.graph)
            self.replay_bytes = max(tuning.freed_bytes(self.context.backend), *hidden)
        self.decoder.rewind()
        self._decoded = 0

    @property
    def _prompt_operations(self) -> int:
        return 2 * self.shape.parameters * self.decoder.prompt.numel()

    def step(self) -> int:
        if self._decoded == GENERATED:
            self.decoder.rewind()
            self._decoded = 0
        self._decoded += self.timed is self.decode
        self.timed()
        return len(self.decoder.token) * self.workload.units_per_sample

    def inspect(self) -> bool:
        require_finite(self.timed.logits[:8], "The logits are", self.context.case.dtype)
        return True

    def known_step(self) -> list[Tensor]:
        self.prefill()
        self._decoded = 0
        if self.timed is self.decode:
            self.step()
        return [self.timed.logits]

    def stop_replaying(self) -> bool:
        self.prefill.graph = self.decode.graph = None
        return self.graph

    def after_check(self, result: Result) -> Result:
        if self.timed is not self.decode or self.context.case.phase:
            return result
        self.context.stage("Timing the first token")
        seconds = self.context.side_seconds(FIRST_TOKEN_SECONDS)
        times = self.context.timer.each(lambda: len(self.prefill()), seconds, 1, FIRST_TOKENS)
        return replace(result, first_token_ms=1000 * statistics.median(times))

    def host_probe(self, fixed_shapes: bool) -> Work:
        self.decoder.rewind()
        self._decoded = 0
        return self.step

    def work_at(self, batch: int, *, waits: bool = True) -> Work:
        for name in ("decoder", "prefill", "decode", "timed"):  # their memory is needed
            vars(self).pop(name, None)
        gc.collect()
        self.context.backend.release_memory()
        self._set_up(batch)
        self.prefill()
        self._tune(tuning.Recipe(graph=self.graph))
        return self.step
