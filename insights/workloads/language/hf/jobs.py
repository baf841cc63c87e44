"""A Hugging Face causal language model, as the transformers library runs it, with random weights."""

import copy
import functools
import inspect
from typing import Any

import torch
from msgspec.structs import replace
from torch import Tensor, nn
from torch.func import functional_call

from insights.core.errors import UsageError
from insights.core.finding import Code
from insights.core.result import Check
from insights.core.text import plain
from insights.engine.privacy import scrub
from insights.engine.protocol import Finished, Task
from insights.engine.worker.check import compare
from insights.engine.worker.context import Context
from insights.engine.worker.failure import Failure, wrong
from insights.engine.worker.job import Observation
from insights.workloads.language.generation import Decoder, Generation
from insights.workloads.language.hf import counts, experts, sizes
from insights.workloads.language.hf.library import LibraryModel, on_slow_code
from insights.workloads.language.hf.specs import HubSpec, size_note
from insights.workloads.language.shape import GENERATED, Shape
from insights.workloads.language.training import LanguageNetwork, LanguageTraining, next_token_loss
from insights.workloads.network.network import Network

CHECKED_TOKENS = 3
CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")  # by model, and by release
SLOW_CODE = Code("slow-library-code", "warning", "The device can do better than this. transformers says: {warning}")
NO_STATIC_CACHE = Code(
    "no-static-cache", "warning", "Ran eagerly: this transformers gives the model no cache of a fixed size."
)


def _open(task: Task) -> tuple[LibraryModel, Shape, int]:
    """The model without weights, its shape, and the length of a prompt or of a sequence."""
    assert isinstance(task.spec, HubSpec)
    try:
        model = LibraryModel(task.spec.config)
        shape = counts.shape_of(model.text, model.empty)
        return model, shape, sizes.length_within(shape.context, task.case)
    except UsageError as error:
        raise Failure("error", str(error)) from None


def _validate(task: Task) -> Finished:
    assert isinstance(task.spec, HubSpec)
    model, _, _ = _open(task)
    if not task.spec.mode(task.case.mode).trains:
        _cache_keyword(model.empty)
    return Finished(digest=task.spec.config.digest)


def _open_with_findings(context: Context) -> tuple[LibraryModel, Shape, int]:
    on_slow_code(lambda warning: context.findings.append(SLOW_CODE(warning=plain(scrub(" ".join(warning.split()))))))
    model, shape, length = _open(context.task)
    context.findings += (size_note(shape, context.case), *model.notes)
    return model, shape, length


def _cache_keyword(model: Any) -> str:
    if keyword := next((name for name in CACHE_NAMES if name in inspect.signature(model.forward).parameters), None):
        return keyword
    raise Failure("error", "This model keeps no cache that Insights knows. Use --mode train.")


class WithLoss(nn.Module):
    """Autocast passes over the grouped products of experts, so their weights are cast here, once a step."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model, self._stacked = model, experts.stacked_weights(model)

    def forward(self, tokens: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        inputs, device = {"input_ids": tokens, "use_cache": False}, tokens.device.type
        if not (self._stacked and torch.is_autocast_enabled(device)):
            return next_token_loss(self.model(**inputs).logits, targets)
        dtype, weights = torch.get_autocast_dtype(device), dict(self.model.named_parameters())
        cast = {name: weights[name].to(dtype) for name in self._stacked}
        return next_token_loss(functional_call(self.model, cast, (), inputs, tie_weights=False).logits, targets)


class HfNetwork(LanguageNetwork):
    def __init__(self, source: LibraryModel, shape: Shape, length: int) -> None:
        super().__init__(WithLoss(source.empty), shape, length)
        self._source = source

    def place(self, device: torch.device) -> None:
        self.module = WithLoss(self._source.build(device, torch.float32))

    def condition(self) -> None:
        experts.fix_routing(self.module)


class HfTraining(LanguageTraining):
    validate = staticmethod(_validate)

    @classmethod
    def build(cls, task: Task) -> Network:
        return HfNetwork(*_open(task))

    def make_network(self) -> Network:
        return HfNetwork(*_open_with_findings(self.context))


class HfDecoder(Decoder):
    """With the cache that the model makes for itself, which grows."""

    def __init__(self, model: Any, batch: int, length: int, vocabulary: int, cache: Any = None) -> None:
        super().__init__(batch, length, vocabulary, model.device)
        self.model = model
        self.cache: Any = cache
        self._prompts: Any = None  # the cache after the prompt
        self._keyword = _cache_keyword(model)
        self._accepted = inspect.signature(model.forward).parameters
        self._position = length

    def forward(self, tokens: Tensor, **inputs: Tensor) -> Tensor:
        output = self.model(input_ids=tokens, use_cache=True, logits_to_keep=1, **{self._keyword: self.cache}, **inputs)
        self.cache = next(output[name] for name in CACHE_NAMES if name in output)
        logits: Tensor = output.logits[:, -1]
        self.token.copy_(logits.argmax(1, keepdim=True))
        return logits

    def prefill(self) -> Tensor:
        self.cache = self._prompts = None
        self._position = self.prompt.shape[1]
        return self.forward(self.prompt)

    def decode(self) -> Tensor:
        if self._prompts is None:
            self._prompts = copy.deepcopy(self.cache)
        if "cache_position" not in self._accepted:
            return self.forward(self.token)
        # In transformers 4, some models cannot tell a token's position from their cache.
        position = torch.full((1,), self._position, device=self.token.device)
        self._position += 1
        if "rope_deltas" in self._accepted:  # in 4.56, Qwen's models for images fail to make these for a batch
            return self.forward(self.token, cache_position=position, position_ids=position.expand_as(self.token))
        return self.forward(self.token, cache_position=position)

    def rewind(self) -> None:
        self._position = self.prompt.shape[1]
        if self._prompts is not None:
            self.cache = copy.deepcopy(self._prompts)


class StaticDecoder(HfDecoder):
    """With a cache of fixed size, as a graph and a compiler need."""

    def _hold(self, tokens: int) -> None:
        for layer in self.cache.layers:
            layer.cumulative_length.fill_(tokens)

    def prefill(self) -> Tensor:
        self._hold(0)
        return self.forward(self.prompt)

    def decode(self) -> Tensor:
        return self.forward(self.token)

    def rewind(self) -> None:
        self._hold(self.prompt.shape[1])


def _static_cache(model: Any, length: int) -> Any:
    """None where a part of it would count its tokens on the host."""
    import transformers

    if not getattr(model, "_can_compile_fullgraph", False):
        return None
    cache = transformers.StaticCache(config=model.config, max_cache_len=length + GENERATED)
    on_device = all(isinstance(getattr(layer, "cumulative_length", None), Tensor) for layer in cache.layers)
    return cache if on_device and not any(layer.is_sliding for layer in cache.layers) else None


class HfGeneration(Generation):
    validate = staticmethod(_validate)

    def __init__(self, context: Context) -> None:
        self._source, shape, length = _open_with_findings(context)
        super().__init__(context, shape, length)
        wanted = self.graph or context.tier.tuned or context.backend.traces
        self._static = wanted and _static_cache(self._source.empty, length) is not None
        if wanted and not self._static:
            self.graph = self.compiles = False
            context.findings.append(NO_STATIC_CACHE())

    @functools.cached_property
    def model(self) -> Any:
        return self._source.build(self.context.device, self.dtype).eval()

    def make_decoder(self, batch: int) -> Decoder:
        what = (self.model, batch, self.length, self.shape.vocabulary)
        return StaticDecoder(*what, _static_cache(self.model, self.length)) if self._static else HfDecoder(*what)

    def reference(self) -> None:
        """The model is not ours. `end` holds it to itself."""

    def reset(self) -> None:
        self._text = [self.decoder.prompt.clone()]

    def observe(self) -> Observation:
        seen = [self.prefill().to("cpu", copy=True)]
        for _ in range(CHECKED_TOKENS):
            self._text.append(self.decoder.token.clone())
            seen.append(self.decode().to("cpu", copy=True))
        return Observation(torch.stack(seen, 1)[-1].double())

    def end(self, steps: int) -> Check:
        """The last sequence's logits from the cache, against one eager pass over its whole text."""
        self.reset()
        with experts.fixed_routing(self.model), torch.no_grad():
            got = self.observe()
            whole = self.model(input_ids=torch.cat(self._text, 1)[-1:], use_cache=False).logits[0]
        errors = replace(compare(got, Observation(whole[-1 - CHECKED_TOKENS :].cpu().double())), worst_row=None)
        if not (problem := errors.excess(self.context.tolerances)):
            return Check(passed=True, steps=steps, replay=errors)
        if self.graph:
            raise Failure("error", f"its replay differs from one plain pass: {problem}", optimisation="graph")
        message = f"Decoding from the cache differs from one plain pass: {problem}. Try -dt FP32 to rule out rounding."
        raise wrong(message, replay=errors)
