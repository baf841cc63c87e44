"""The job of prefill or decoding on our decoder."""

import dataclasses
import functools
from collections.abc import Callable

from msgspec.structs import replace
from torch import Tensor

from insights.core.result import Errors, Settings
from insights.engine import protocol
from insights.engine.worker.context import Context
from insights.engine.worker.job import Observation
from insights.engine.worker.tuning import Kernels, choose
from insights.workloads.language import layer_check, source
from insights.workloads.language.decoder import LlamaDecoder
from insights.workloads.language.generation import Call, Decoder, Generation
from insights.workloads.language.model import Llama
from insights.workloads.language.shape import GENERATED
from insights.workloads.language.specs import NO_PRODUCT, LanguageParameters, LanguageSpec
from insights.workloads.language.weights import SeededWeights, WholeWeights
from insights.workloads.language.whole_check import WholeReference, poison

FUSED_HEADS, WIDEST_FUSED = (16, 32, 64, 128, 256), 32_768  # a program of our kernels holds a whole head or row
# Beyond this many parameters a CPU takes seconds for a token, so its check decodes only a few.
MOST_QUICK_ON_HOST, FEW_TOKENS = 2 * 10**9, 8


class LlamaGeneration(Generation):
    decoder: LlamaDecoder
    parameters: LanguageParameters

    def __init__(self, context: Context) -> None:
        super().__init__(context, *source.shape_and_length(context.task))
        assert isinstance(context.spec, LanguageSpec)
        self._spec = context.spec
        self._is_whole = context.spec.whole_weights and not self.parameters.weights
        kind = WholeWeights if self._is_whole else SeededWeights
        self.weights = kind(self.shape, self.dtype, self.parameters.weights)
        self._decodes = context.case.mode == "decode"
        self._whole: WholeReference | None = None

    @functools.cached_property
    def model(self) -> Llama:
        if self.parameters.weights == "int4" and choose(self.context, self.kernels()).kernels:
            from insights.workloads.language.kernels.llama.products import PackedInt4

            return Llama.for_case(self.context, self.weights, PackedInt4)
        return Llama.for_case(self.context, self.weights)

    @property
    def _tokens(self) -> int:
        """Of the timed step."""
        return self.context.batch * (1 if self._decodes else self.length)

    def make_decoder(self, batch: int) -> Decoder:
        return LlamaDecoder(self.model, batch, self.length, traces=not self._is_whole)

    def kernels(self) -> Kernels | str:
        if self.dtype.itemsize != 2:
            return "FP16 or BF16"
        if self.shape.head not in FUSED_HEADS:
            return f"heads whose width is a power of two from {FUSED_HEADS[0]} to {FUSED_HEADS[-1]}"
        if max(columns for _, columns in self.shape.matrices.values()) > WIDEST_FUSED:
            return f"layers at most {WIDEST_FUSED:,} wide"
        return self._fuse

    def _fuse(self, call: Call) -> Callable[[], Tensor]:
        from insights.workloads.language.kernels.llama.decode import FusedDecoding
        from insights.workloads.language.kernels.llama.prefill import FusedPrefill

        fused = FusedPrefill if call is self.prefill else FusedDecoding
        return fused(self.decoder, early=self.context.info.dependent_launch)

    def start_reference(self) -> None:
        if self._is_whole:
            decoded = GENERATED if self._decodes else 1
            self._whole = WholeReference(self.weights, self.context.batch, self.length, decoded)
            self._whole.start_early(self.context)

    def prepare(self) -> Settings:
        context, settings = self.context, super().prepare()
        if self._whole:
            self._whole.wait()  # it would compete with a timed step for the host
        if matrix := self.model.head.matrix:
            is_read_as_stored = settings.kernels and self.parameters.weights == "fp8"
            dequantised = not is_read_as_stored and matrix.dequantises(self._tokens)
            self.parameters = dataclasses.replace(self.parameters, dequantised=dequantised)
            if dequantised and matrix.dequantises(1):
                context.findings.append(NO_PRODUCT(weights=self.parameters.weights, dtype=context.case.dtype))
        limit = self._spec.layer_limit(context.arithmetic, rounds_inputs=layer_check.rounds_inputs(self.model))
        context.tolerances = replace(context.tolerances, worst_layer=limit)
        return settings

    def check_in_parts(self) -> Errors | None:
        if self._is_whole:
            return None
        context, is_slow = self.context, self.context.info.is_host and self.shape.parameters > MOST_QUICK_ON_HOST
        decoded = (FEW_TOKENS if is_slow else GENERATED) if self._decodes else 0
        errors = layer_check.check_steps(self.weights, self.decoder, self.prefill, self.decode, decoded)
        context.stage("Checking every matrix", protocol.FIRST_STEP * (4 if is_slow else 1))
        multiply = self.decoder.multiply if self._decodes else self.decoder.multiply_prompts
        worst = layer_check.check_products(self.weights, self.model, self._tokens, context.batch, multiply)
        return replace(errors, worst_element=worst)

    def reference(self) -> Observation | None:
        return self._whole.result() if self._whole else None

    def reset(self) -> None:
        poison(self.decoder)

    def observe(self) -> Observation:
        assert self._whole
        return self._whole.observe(self.decoder, self.prefill, self.decode)
