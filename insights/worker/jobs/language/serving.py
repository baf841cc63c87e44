"""Prefill and greedy decoding with any causal language model."""

import gc
import statistics
from abc import ABC, abstractmethod
from collections.abc import Callable

import torch
from msgspec.structs import replace
from torch import Tensor

from insights.results.result import Result, Settings
from insights.worker import host_limit, model_cost, tuning
from insights.worker.context import Context
from insights.worker.failure import require_finite
from insights.worker.job import Job
from insights.worker.search import TRIAL_SECONDS
from insights.worker.step import DTYPES, capture
from insights.worker.timing import Work
from insights.workloads.transformer import GENERATED, Shape

FIRST_TOKENS, FIRST_TOKEN_SECONDS = 9, 2.0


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
        """Back to the end of the prompt."""


class Call:
    """One of a decoder's steps, replayed once it is captured."""

    def __init__(self, context: Context, work: Callable[[], Tensor]) -> None:
        self._backend, self.work = context.backend, work
        self.replay: Callable[[], None] | None = None
        self.logits = torch.zeros(())

    @torch.no_grad()
    def __call__(self) -> Tensor:
        if self.replay:
            self.replay()
        else:
            self.logits = self.work()
            self._backend.launch()
        return self.logits

    @torch.no_grad()
    def capture(self) -> int:
        self.replay, (self.logits,), unseen_bytes = capture(self._backend, lambda: [self.work()])
        return unseen_bytes


class Serving(Job):
    """The weights are in the case's precision."""

    def __init__(self, context: Context, shape: Shape, length: int) -> None:
        super().__init__(context)
        case, self.shape, self.length = context.case, shape, length
        self.dtype = DTYPES.get(case.dtype, torch.float32)
        self.workload = shape.workload(case.mode, length, case.batch or 1, case.dtype)
        fixed = model_cost.weight_bytes(shape.parameters, case)
        self.cost = model_cost.ModelCost(self.workload, fixed, shape.sequence_bytes(case, length))
        self.graph = context.replays
        self.compiles = "compile" not in case.without and not context.backend.traces
        self._decoded = 0

    @abstractmethod
    def make_decoder(self, batch: int) -> Decoder:
        """The weights are built on the first call."""

    def prepare(self) -> Settings:
        context, case = self.context, self.context.case
        model_cost.require_room(context, self.cost)
        self.start_reference()
        self._set_up(context.batch)
        context.stage("Running the first steps")
        if self.timed is self.decode:
            self.prefill()
        attention = model_cost.attention_kernel(self.timed)
        self.decoder.rewind()
        kernels, need = tuning.usable(context, self.kernels())
        if kernels:
            with tuning.trying(context, "kernels"):
                self.timed.work, attention = kernels(self.decoder), "our own"
                self.timed()
        if compiled := case.tier == "peak" and not kernels and self.compiles:
            self._compile()
        self._capture()
        return Settings(
            arithmetic=context.arithmetic,
            graph=self.graph,
            traced=context.backend.traces,
            compiled=compiled,
            kernels=kernels is not None,
            kernels_need=need,
            cast=case.dtype in ("FP16", "BF16"),
            attention=attention,
        )

    def start_reference(self) -> None:
        """There is room for the case."""

    def _set_up(self, batch: int) -> None:
        self.decoder = self.make_decoder(batch)
        self.prefill, self.decode = Call(self.context, self.decoder.prefill), Call(self.context, self.decoder.decode)
        self.timed = self.decode if self.context.case.mode == "decode" else self.prefill

    def _compile(self) -> None:
        context = self.context
        # Tuning turns the products of one token with a matrix into reductions, which read the weights faster.
        mode = "max-autotune-no-cudagraphs" if self.timed is self.decode and context.has_triton else None
        with tuning.trying(context, "compile"):
            self.timed.work = torch.compile(self.timed.work, mode=mode, dynamic=False)
            self.timed()

    def _capture(self) -> None:
        if self.graph:
            with tuning.trying(self.context, "graph"):
                self.replay_bytes = max(call.capture() for call in dict.fromkeys([self.prefill, self.timed]))
            self.prefill()
        self.decoder.rewind()
        self._decoded = 0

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
        self.prefill.replay = self.decode.replay = None
        return self.graph

    def extend(self, result: Result) -> Result:
        if self.timed is self.decode and not self.context.case.phase:
            self.context.stage("Timing the first token")
            times = self.context.timer.each(lambda: len(self.prefill()), FIRST_TOKEN_SECONDS, 1, FIRST_TOKENS)
            result = replace(result, first_token_ms=1000 * statistics.median(times))
        if host_limit.applies(self.context, result):
            self._capture()
            fixed_shapes = self.context.backend.traces or self.context.case.tier == "peak"
            found = host_limit.measure(self.context, result, self.step, None if fixed_shapes else self._work_at)
            result = replace(result, host=found)
        return result

    def _work_at(self, batch: int) -> Work | None:
        for name in ("decoder", "prefill", "decode", "timed"):  # their memory is needed
            vars(self).pop(name, None)
        gc.collect()
        self.context.backend.release_memory()
        if not model_cost.has_room(self.context, self.cost, batch):
            return None
        self._set_up(batch)
        self.prefill()
        self._capture()
        return self.step

    def rate_at(self, batch: int) -> float | str:
        self.context.stage(f"Trying batch {batch}")
        work = self._work_at(batch)
        return self.context.timer.rate(work, TRIAL_SECONDS) if work else model_cost.NOT_TRIED

    def out_of_memory(self) -> str:
        return model_cost.out_of_memory(self.context, self.cost)
