"""LoRA on our kernels against PyTorch's own layers in float64."""

import pytest
import torch
from interpreting import BF16, DEVICE, EARLY, error, peak
from msgspec.structs import replace

from backends.quantised.choice import DEQUANTISED
from insights.workloads.language.lora.adapters import layer_adapters
from insights.workloads.language.lora.model import AdaptedLlama
from insights.workloads.language.model import Llama, attend_grouped
from insights.workloads.language.shape import llama_shape
from insights.workloads.language.specs import LLAMA_8B
from insights.workloads.language.weights import SeededWeights

pytestmark = pytest.mark.slow

KERNELS = "insights.workloads.language.kernels.lora"
ODD = llama_shape(2, 1, 601, heads=7, head=24, width=150, hidden=2 * 141, tied=False)
QWEN = llama_shape(2, 2, 601, heads=6, head=16, width=72, hidden=2 * 136, qkv_bias=True, qk_norm=True)
SMALL = replace(LLAMA_8B, shape=llama_shape(1, 1, 100, head=16, width=64, hidden=96))
LORA = {"model": "llama-8b", "mode": "lora", "batch": 1, "length": 16}


def in_float64(shape, dtype, kind, length):
    weights, model = SeededWeights(shape, dtype, kind), AdaptedLlama(shape).double()
    model.attach(Llama(weights, torch.device("cpu"), DEQUANTISED.get(kind)).double(), length)
    for name, linear in model.frozen.items():
        exact = weights.matrix(name).rows(torch.arange(linear.rows))
        linear.weight, linear.matrix = torch.nn.Parameter(exact, requires_grad=False), None
    return model


def step_errors(shape, dtype, kind=None, recompute=False, size=(2, 19), scale=1024.0):
    """Of the logits, the loss and the worst gradient, in a second step with other adapters."""
    from insights.workloads.language.kernels.lora import matrices, passes

    torch.manual_seed(0)
    model, reference = AdaptedLlama(shape).to(DEVICE), in_float64(shape, dtype, kind, size[1])
    model.attach(Llama(SeededWeights(shape, dtype, kind), DEVICE, DEQUANTISED.get(kind)), size[1])
    model.recompute = recompute
    fused = passes.FusedLora(model, attend_grouped, EARLY)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(passes, "LOGITS_AT_ONCE", 32 * shape.vocabulary)
        if DEVICE.type == "cpu":  # several tiles and spans, at a size that the interpreter can take
            patch.setattr(matrices, "STRIPS", dict.fromkeys(matrices.STRIPS, matrices.Strip(16, 64, 32)))
            matrices.STRIPS["project"] = matrices.STRIPS["swiglu"] = matrices.Strip(32, 64, 128)
        for batch, length in (1, 2), size:
            for ours, theirs in zip(model.parameters(), reference.parameters(), strict=True):
                theirs.data.copy_(ours.data.normal_(0, 0.05))
            tokens, targets = torch.randint(shape.vocabulary, (2, batch, length))
            inputs = tokens, torch.arange(batch * length).view(batch, length) % 5 != 3, targets
            model.zero_grad()
            logits, loss = fused(*(each.to(DEVICE) for each in inputs))
            (loss * scale).backward()
    wanted = reference(*inputs)
    (wanted[1] * scale).backward()
    gradients = [error(a.grad, b.grad) for a, b in zip(model.parameters(), reference.parameters(), strict=True)]
    return error(logits, wanted[0]), error(loss, wanted[1]), torch.tensor(gradients).max().item()


def one_wrong_weight(launch, linear, out, top=0):
    out.copy_(linear.dequantised()[top : top + len(out)])[-1, 0] += 0.02


def one_frozen(shape):
    adapters = layer_adapters(shape)
    adapters.merge.requires_grad_(False)
    return adapters


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float16, 5e-3), BF16])
def test_a_step_matches_pytorch_at_odd_sizes_while_the_adapters_change(in_triton, dtype, tolerance):
    errors = in_triton(step_errors, ODD, dtype)
    assert all(value < tolerance for value in errors), errors


@pytest.mark.parametrize(("shape", "kind", "recompute"), [(QWEN, "int4", True), (ODD, "fp8", False)])
def test_so_it_does_with_quantised_weights_and_with_what_qwen_adds(in_triton, shape, kind, recompute):
    errors = in_triton(step_errors, shape, torch.float16, kind, recompute, (1, 5))
    assert all(value < 5e-3 for value in errors), errors


def test_an_overflow_reaches_the_gradients_for_the_scaler_to_see(in_triton):
    logits, _, gradients = in_triton(step_errors, SMALL.shape, torch.float16, size=(1, 2), scale=1e9)
    assert logits < 5e-3 and not gradients < float("inf")


def test_peak_runs_on_the_kernels_and_passes_the_check(in_triton):
    result = in_triton(peak, SMALL, **LORA)
    assert result.ok, result.error
    assert result.settings.kernels and not result.settings.compiled and result.check.reference.gradients < 3e-3


def test_one_wrong_weight_from_a_kernel_gets_no_figure(in_triton):
    result = in_triton(peak, SMALL, [(f"{KERNELS}.weights.dequantise", one_wrong_weight)], **LORA, weights="int4")
    assert (result.cause, result.rate) == ("check", None) and "Wrong arithmetic" in result.error


def test_a_frozen_adapter_gets_no_figure(in_triton):
    result = in_triton(peak, SMALL, [("insights.workloads.language.lora.model.layer_adapters", one_frozen)], **LORA)
    assert (result.cause, result.rate) == ("check", None) and "2 of the adapters' matrices did not move" in result.error


def test_another_precision_gets_the_stock_recipe_and_says_so(in_triton):
    settings = in_triton(peak, SMALL, **LORA, dtype="FP32").settings
    assert (settings.kernels, settings.compiled, settings.kernels_need) == (False, True, "FP16 or BF16")
