"""The device memory that a language model needs. Runs, --dry-run and estimates all ask here. Free of torch.

    estimate(Usage(shape, "decode", length=512, batch=1, dtype="BF16", weights="int4")).total

A mode is one function in `MODES`. All are linear in the batch. The driver's own memory is left out.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from backends.device import Device
from backends.quantised import LARGEST_PART, SMALL_PART
from insights.core.case import Case, value_bytes
from insights.core.memory import MemoryNeed
from insights.core.spec import PEAK
from insights.core.text import memory
from insights.workloads.language.lora import sizes as lora
from insights.workloads.language.shape import GENERATED, Shape


@dataclass(frozen=True)
class Usage:
    """One way to use a model."""

    shape: Shape
    mode: str
    length: int  # of a prompt, or of a sequence in training
    batch: int = 1  # sequences at once
    dtype: str = "BF16"
    weights: str | None = None
    generated: int = GENERATED  # tokens after each prompt
    fused_attention: bool = True  # as `Device.fused_attention`
    recompute: bool = True  # LoRA's activations. A run does so only where memory is short, so this is its least
    tuned: bool = False  # in the peak tier

    @classmethod
    def of(cls, case: Case, shape: Shape, length: int, device: Device) -> "Usage":
        chosen = (case.batch or 1, case.dtype, getattr(case, "weights", None))
        generated = getattr(case, "new_tokens", None) or GENERATED
        return cls(shape, case.mode, length, *chosen, generated, device.fused_attention, tuned=case.tier == PEAK.name)

    @property
    def value_bytes(self) -> int:
        return value_bytes(self.dtype)


@dataclass(frozen=True)
class Memory:
    """In bytes."""

    weights: int
    cache: int  # of keys and values
    rest: int  # activations and scratch space, and in training the gradients and the optimiser's state

    @property
    def total(self) -> int:
        return self.weights + self.cache + self.rest


def estimate(usage: Usage) -> Memory:
    return MODES[usage.mode](usage)


def need(usage: Usage, free: int | None) -> MemoryNeed:
    """For a job. If it does not fit in that many free bytes, its advice names the weights that do."""
    fixed, one = (estimate(replace(usage, batch=batch)).total for batch in (0, 1))
    found = MemoryNeed(fixed, one - fixed)
    if free is None or found.fits(usage.batch, free) or not usage.shape.is_decoder or usage.mode == "train":
        return found
    # 4 bits come first: more devices have a product for them.
    smaller = need(replace(usage, weights="int4"), None)
    if usage.weights != "int4" and smaller.fits(usage.batch, free):
        return replace(found, advice=f"--weights int4, which needs {memory(smaller.at(usage.batch))}")
    return found


def weight_bytes(usage: Usage) -> int:
    return usage.shape.weight_bytes(usage.weights, usage.dtype)


def cache_bytes(usage: Usage) -> int:
    return usage.batch * (usage.length + usage.generated) * usage.shape.cached * usage.value_bytes


def dequantising_bytes(usage: Usage) -> int:
    """For one dequantised matrix, and its unpacked codes."""
    if not usage.weights:
        return 0
    shape = usage.shape
    sizes = (shape.vocabulary * shape.width, *map(math.prod, shape.matrices.values()))
    return max(size if size <= LARGEST_PART else SMALL_PART for size in sizes) * (usage.value_bytes + 2)


def prompt_bytes(usage: Usage) -> int:
    """The activations of one prompt in one layer, which is all that a pass without gradients holds."""
    shape, length = usage.shape, usage.length
    scores = 0 if usage.fused_attention else 2 * 4 * shape.heads * length**2  # and their softmax, both in FP32
    return usage.value_bytes * length * (6 * shape.width + 2 * shape.hidden) + scores


def _generation(usage: Usage) -> Memory:
    """Decoding starts with a prefill of the whole batch, so the two need the same."""
    each = prompt_bytes(usage) + 2 * usage.value_bytes * usage.shape.vocabulary
    return Memory(weight_bytes(usage), cache_bytes(usage), dequantising_bytes(usage) + usage.batch * each)


def _serving(usage: Usage) -> Memory:
    """The batch is the users. Each has a cache, but their prompts are read one at a time."""
    shape = usage.shape
    kept = shape.layers * (6 * shape.width + shape.hidden // 2)  # a token's stages, for the check
    copied = 0 if usage.fused_attention else 4 * (usage.length + usage.generated) * shape.cached // shape.layers
    each = usage.value_bytes * (kept + 2 * shape.vocabulary) + copied  # unfused attention widens a layer's cache
    rest = dequantising_bytes(usage) + prompt_bytes(usage) + usage.batch * each
    return Memory(weight_bytes(usage), cache_bytes(usage), rest)


def training_bytes(usage: Usage) -> int:
    """What one sequence keeps for the backward pass."""
    shape, size, length = usage.shape, usage.value_bytes, usage.length
    scores = 0 if usage.fused_attention else size * (shape.layers + 2) * shape.heads * length**2
    return (
        length * (size * shape.layers * (10 * shape.width + 2 * shape.hidden) + (8 + size) * shape.vocabulary) + scores
    )


def _training(usage: Usage) -> Memory:
    """Of every weight, with AdamW. Under autocast the weights are FP32, beside their reduced copies."""
    mixed = usage.dtype in ("FP16", "BF16")
    weights = usage.shape.parameters * (4 if mixed else usage.value_bytes)
    return Memory(weights, 0, 3 * weights + mixed * weights // 2 + usage.batch * training_bytes(usage))


def _lora(usage: Usage) -> Memory:
    shape, chosen = usage.shape, {"recompute": usage.recompute, "fused_attention": usage.fused_attention}
    head_part = min(shape.vocabulary * shape.width, LARGEST_PART) if usage.weights else 0
    fixed, each = lora.step_bytes(shape, usage.length, usage.value_bytes, head_part=head_part, **chosen)
    if usage.tuned and usage.value_bytes == 2 and not usage.weights:
        fixed += usage.value_bytes * lora.edges(shape)
    return Memory(weight_bytes(usage), 0, fixed + usage.batch * each)


MODES: dict[str, Callable[[Usage], Memory]] = {
    "prefill": _generation,
    "decode": _generation,
    "serve": _serving,
    "train": _training,
    "lora": _lora,
}
