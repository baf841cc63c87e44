"""LoRA's estimate of memory, against a count of the tensors that are alive in a step of the real shapes."""

import weakref

import pytest
import torch
from torch.nn import functional
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from backends.base import torch_at_least
from backends.quantised.choice import DEQUANTISED
from insights.workloads.language import memory
from insights.workloads.language.lora.model import AdaptedLlama
from insights.workloads.language.model import Llama, attend_grouped
from insights.workloads.language.specs import LLAMA_1B, LLAMA_8B
from insights.workloads.language.weights import SeededWeights

aten, META, GIB = torch.ops.aten, torch.device("meta"), 2**30


@pytest.fixture(autouse=True)
def recent_torch(monkeypatch, attention_in_fp32):
    """The estimate is for a fused norm. And torch 2.4 can neither recompute nor run CUDA's attention without data."""
    monkeypatch.setattr("insights.workloads.language.model.NORMS_IN_FP32", True)
    if not torch_at_least(2, 5):
        monkeypatch.setattr(torch, "meta", torch.cpu, raising=False)
        on_cpu = aten._scaled_dot_product_flash_attention_for_cpu
        monkeypatch.setattr(aten, "_scaled_dot_product_flash_attention", on_cpu)


class Counting(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.alive, self.now, self.peak = set(), 0, 0

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        result = operator(*args, **kwargs or {})
        for storage in (each.untyped_storage() for each in tree_leaves(result) if getattr(each, "is_meta", False)):
            if id(storage) not in self.alive:
                self.alive.add(id(storage))
                self.now += storage.nbytes()
                weakref.finalize(storage, self.release, id(storage), storage.nbytes())
        self.peak = max(self.peak, self.now)
        return result

    def release(self, key, size):
        self.alive.remove(key)
        self.now -= size


class FusedNorm(torch.autograd.Function):
    """As on CUDA, it keeps its input alone."""

    @staticmethod
    def forward(context, values, *_):
        context.save_for_backward(values)
        return torch.empty_like(values)

    @staticmethod
    def backward(context, gradient):
        return torch.empty_like(*context.saved_tensors), None, None, None


def flash(queries, keys, values, is_causal, enable_gqa=False):
    return aten._scaled_dot_product_flash_attention(queries, keys, values, 0.0, is_causal)[0]


def on_kernels(model, monkeypatch):
    """It launches nothing."""
    pytest.importorskip("triton", "3.4")
    from insights.workloads.kernels.launch import Launcher
    from insights.workloads.language.kernels.lora.passes import FusedLora

    def set_up(self, device, dtype, early):
        on_cpu(self, torch.device("cpu"), dtype, early)
        self.device, self.takes_ptx = device, False

    on_cpu = Launcher.__init__
    monkeypatch.setattr(Launcher, "__init__", set_up)
    monkeypatch.setattr(Launcher, "__call__", lambda *_, **__: None)
    fused = FusedLora(model, attend_grouped, early=False)
    return lambda *inputs: fused.backward_pass(fused.forward_pass(*inputs))


def counted_peak(usage, monkeypatch, kernels=False):
    """Without data, and with the operators that CUDA would choose."""
    monkeypatch.setattr(functional, "rms_norm", FusedNorm.apply)
    if usage.fused_attention:
        monkeypatch.setattr(functional, "scaled_dot_product_attention", flash)
    with Counting() as counting:
        with META:
            model = AdaptedLlama(usage.shape)
        weights = SeededWeights(usage.shape, torch.bfloat16, usage.weights)
        model.attach(Llama(weights, META, DEQUANTISED.get(usage.weights)), usage.length)
        model.recompute = usage.recompute
        step = on_kernels(model, monkeypatch) if kernels else lambda *inputs: model(*inputs)[1].backward()
        moments = [torch.empty_like(each) for each in model.parameters() for _ in range(2)]
        tokens = torch.empty(usage.batch, usage.length, dtype=torch.int64, device=META)
        step(tokens, tokens.bool(), tokens)
    del moments
    return counting.peak


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "fields"),
    [
        (LLAMA_8B, {"recompute": False}),
        (LLAMA_8B, {"recompute": True}),
        (LLAMA_8B, {"recompute": True, "weights": "int4"}),
        (LLAMA_1B, {"recompute": False, "weights": "fp8", "batch": 4}),
        (LLAMA_1B, {"recompute": True, "weights": "int4"}),
        (LLAMA_1B, {"recompute": True, "batch": 16}),
        (LLAMA_1B, {"recompute": False, "fused_attention": False}),
        (LLAMA_1B, {"recompute": True, "fused_attention": False}),
    ],
)
def test_the_estimate_is_within_a_tenth_of_what_a_step_holds(monkeypatch, spec, fields):
    usage = memory.Usage(spec.shape, "lora", 2048, **fields)
    assert memory.estimate(usage).total == pytest.approx(counted_peak(usage, monkeypatch), rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("spec", "length", "fields"),
    [
        (LLAMA_8B, 2048, {}),
        (LLAMA_8B, 128, {"recompute": False}),
        (LLAMA_8B, 512, {"weights": "int4"}),
        (LLAMA_1B, 2048, {"batch": 16}),
    ],
)
def test_peak_holds_no_more_than_its_estimate(monkeypatch, spec, length, fields):
    usage = memory.Usage(spec.shape, "lora", length, tuned=True, **fields)
    assert counted_peak(usage, monkeypatch, kernels=True) <= memory.estimate(usage).total


@pytest.mark.parametrize(("weights", "free"), [("int4", 11), (None, 23)])
def test_llama_8b_fits_a_small_card(weights, free):
    assert memory.need(memory.Usage(LLAMA_8B.shape, "lora", 2048, weights=weights), None).fits(1, free * GIB)
