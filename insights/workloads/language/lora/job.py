"""The job of fine-tuning our decoder with LoRA."""

import dataclasses
from collections.abc import Callable
from typing import Any

import torch
from msgspec.structs import replace
from torch import nn

from backends.base import torch_at_least
from backends.quantised.choice import DEQUANTISED
from insights.core.memory import MemoryNeed
from insights.core.result import Check, Errors, Settings
from insights.engine.protocol import Task
from insights.engine.worker.context import Context
from insights.engine.worker.failure import Failure
from insights.engine.worker.timing import Work
from insights.engine.worker.tuning import Kernels, Recipe
from insights.workloads.language import memory, source
from insights.workloads.language.lora import specs
from insights.workloads.language.lora.check import StepCheck
from insights.workloads.language.lora.model import AdaptedLlama
from insights.workloads.language.model import Attend, Llama, attend_causally, attend_grouped
from insights.workloads.language.specs import LanguageParameters
from insights.workloads.language.training import LanguageNetwork
from insights.workloads.language.weights import SeededWeights
from insights.workloads.network import tuned
from insights.workloads.network.cost import ModelCost, attention_kernel
from insights.workloads.network.job import NetworkJob
from insights.workloads.network.network import Batch, Network
from insights.workloads.network.observe import snapshot
from insights.workloads.network.step import DTYPES, Step

WIDEST_FUSED = 16_384  # a program of our kernels holds a token's whole stream, or all its queries


class LoraNetwork(LanguageNetwork):
    module: AdaptedLlama
    casts_itself = True

    def noise(self, sequences: int, device: torch.device, length: int | None = None) -> Batch:
        batch = super().noise(sequences, device, length)
        return dataclasses.replace(batch, inputs=(*batch.inputs, torch.ones_like(batch.target, dtype=torch.bool)))

    def compiled(self, module: nn.Module, compiler: Callable[[Any], Any]) -> Any:
        if self.module.recompute and not torch_at_least(2, 5):
            raise Failure("error", "compiling layers that recompute needs torch 2.5 or later", optimisation="compile")
        self.module.compile_layers(compiler)
        return module


class Lora(NetworkJob):
    parameters: LanguageParameters

    def __init__(self, context: Context) -> None:
        self._shape, self._length = source.shape_and_length(context.task)
        super().__init__(context)
        self._weights = SeededWeights(
            self._shape, DTYPES.get(context.case.dtype, torch.float32), self.parameters.weights
        )
        assert isinstance(self.model.network, LoraNetwork)
        self._module = self.model.network.module
        self._check = StepCheck(self._weights, self._module, snapshot(self._module))

    @classmethod
    def build(cls, task: Task) -> Network:
        shape, length = source.shape_and_length(task)
        return LoraNetwork(AdaptedLlama(shape), shape, length)

    def _need(self, recompute: bool) -> MemoryNeed:
        context = self.context
        usage = memory.Usage.of(context.case, self._shape, self._length, context.info)
        return memory.need(dataclasses.replace(usage, recompute=recompute), context.free_share)

    def cost(self, network: Network) -> ModelCost:
        """Its memory is the least with which it can run."""
        return ModelCost(specs.workload(self._shape, self._length), self._need(recompute=True))

    def _recomputes(self, batch: int) -> bool:
        free = self.context.free_share
        is_short = free is not None and not self._need(recompute=False).fits(batch, free)
        return is_short or bool(LanguageParameters.of(self.context.case).recompute)

    def prepare(self) -> Settings:
        context = self.context
        self._module.recompute = recompute = self._recomputes(context.batch)
        self.parameters = dataclasses.replace(
            self.parameters, recompute=recompute, dequantised=True if self._weights.kind else None
        )
        if not recompute:
            self.memory = dataclasses.replace(self._need(recompute=False), advice="--recompute")
        return replace(super().prepare(), attention=self._attention)

    def placed(self) -> None:
        if self._module.layers:
            return
        # The vendors' quantised products are for few rows, or round their inputs, and none has a gradient.
        kind = DEQUANTISED[self._weights.kind] if self._weights.kind else None
        self._module.attach(Llama.for_case(self.context, self._weights, kind), self._length)
        self._attention = self._attention_kernel(attend_causally)

    def _attention_kernel(self, attend: Attend) -> str:
        shape, like = self._shape, self._module.base.words
        queries, keys = (
            like.new_zeros(1, self._length, count, shape.head, requires_grad=True).transpose(1, 2)
            for count in (shape.heads, shape.kv_heads)
        )
        return attention_kernel(lambda: attend(queries, keys, keys))

    def kernels(self) -> Kernels | str:
        if self._weights.dtype.itemsize != 2:
            return "FP16 or BF16"
        if max(self._shape.matrices["merge"]) > WIDEST_FUSED:
            return f"a model at most {WIDEST_FUSED:,} wide"
        return self._fuse

    def _fuse(self, module: AdaptedLlama) -> nn.Module:
        from insights.workloads.language.kernels.lora.passes import FusedLora

        attend: Attend = attend_causally
        if "not fused" not in (grouped := self._attention_kernel(attend_grouped)):
            attend, self._attention = attend_grouped, grouped
        return FusedLora(module, attend, self.context.info.dependent_launch)

    def tune(self, recipe: Recipe) -> tuple[Step, Errors | None]:
        """Not compared with the eager step, since that would compound all layers' rounding. The check sees this one."""
        self.context.stage("Running the first steps")
        return tuned.build(self.model, recipe), None

    def end(self, steps: int) -> Check:
        check = super().end(steps)
        still = sum(now == before for now, before in zip(self._fingerprint(), self._weights_before, strict=True))
        if still := still + len(list(self._module.parameters())) - len(self._step.weights):
            message = (
                f"{still} of the adapters' matrices did not move, so they were not trained. Suspect the optimiser."
            )
            raise Failure("check", message, check=replace(check, passed=False, weights_moved=False))
        return check

    def check_in_parts(self) -> Errors:
        return self._check(self._step, self.context.batch, self._length)

    def work_at(self, batch: int, *, waits: bool = True) -> Work:
        self.model.place()
        self.placed()
        self._module.recompute = self._recomputes(batch)
        return super().work_at(batch, waits=waits)
