"""LoRA at a small size, and the faults that must cost it its figure."""

import pytest
import torch
from driving import outcome, perform
from msgspec.structs import replace
from torch.utils._python_dispatch import TorchDispatchMode

from backends import host
from backends.base import torch_at_least
from backends.quantised.matrix import DequantisedInt4
from insights import workloads
from insights.core.key import Key
from insights.workloads.language import memory
from insights.workloads.language import weights as seeded_weights
from insights.workloads.language.lora import loss, specs
from insights.workloads.language.lora.model import AdaptedLlama
from insights.workloads.language.model import Llama
from insights.workloads.language.shape import llama_shape
from insights.workloads.language.specs import LLAMA_8B
from insights.workloads.language.weights import SeededWeights

pytestmark = pytest.mark.slow

aten = torch.ops.aten
SMALL, LENGTH = llama_shape(3, 2, 501, head=16, width=128, hidden=400, tied=False), 60


@pytest.fixture(autouse=True)
def reduced(monkeypatch):
    monkeypatch.setitem(workloads.SPECS, ("llama-8b", 1), replace(LLAMA_8B, shape=SMALL))
    monkeypatch.setattr(host, "threads", lambda slots: 1)
    for name, logits in (("LOGITS_AT_ONCE", 2**14), ("WIDENED_AT_ONCE", 2**12), ("DEQUANTISED_AT_ONCE", 2**14)):
        monkeypatch.setattr(loss, name, logits)  # several pieces, and a short last one


def lora(**fields):
    return perform(**{"model": "llama-8b", "mode": "lora", "batch": 1, "length": LENGTH} | fields)


def refused(result):
    assert (result.cause, result.rate) == ("check", None), result.error
    return result.error


def test_llama_8b_trains_as_many_parameters_as_peft_reports():
    assert specs.trainable_parameters(LLAMA_8B.shape) == 41_943_040


@pytest.mark.parametrize("recompute", [False, True])
def test_the_loss_and_the_gradients_are_those_of_peft(recompute):
    peft, transformers = pytest.importorskip("peft"), pytest.importorskip("transformers")
    ours, base = AdaptedLlama(SMALL), Llama(SeededWeights(SMALL, torch.float32), torch.device("cpu"))
    weights = [base.words]
    for block in base.blocks:
        for name, rows in specs.adapted_rows(SMALL).items():
            weights += getattr(block, name).weight.split(rows)
        weights += [block.attention_gain, block.mlp_gain]
    sizes = {"hidden_size": 128, "intermediate_size": 200, "num_attention_heads": 8, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=501, num_hidden_layers=3, rms_norm_eps=1e-5, rope_theta=5e5, **sizes)
    theirs = transformers.LlamaForCausalLM(config)
    for target, source in zip(theirs.parameters(), [*weights, base.gain, base.head.weight], strict=True):
        target.data.copy_(source)
    theirs = peft.get_peft_model(theirs, peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear"))
    joined = (each for layer in ours.adapters for each in layer.values())
    adapters = [matrix for each in joined for pair in zip(each.downs, each.ups, strict=True) for matrix in pair]
    pairs = list(zip(adapters, (each for each in theirs.parameters() if each.requires_grad), strict=True))
    for source, target in pairs:
        target.data.copy_(source)

    ours.attach(base, LENGTH)
    ours.recompute, text = recompute, torch.randint(501, (2, LENGTH + 1))
    got, wanted = ours(text[:, :-1], text[:, 1:] >= 0, text[:, 1:])[1], theirs(text, labels=text).loss
    (got + wanted).backward()
    assert got.item() == pytest.approx(wanted.item(), rel=1e-5)
    assert all((a.grad - b.grad).norm() < 1e-4 * b.grad.norm() for a, b in pairs)


@pytest.mark.parametrize(
    "fields",
    [
        {"dtype": "FP32", "batch": 3},
        {"dtype": "BF16"},
        {"dtype": "FP16"},
        {"dtype": "FP16", "scaler": "off"},
        {"dtype": "BF16", "weights": "int4", "recompute": True},
        {"dtype": "FP16", "weights": "fp8"},
        {"optimizer": "sgd", "learning_rate": 1e-3, "momentum": 0.0},
        {"length": 8},
    ],
)
def test_it_trains_and_passes_its_check(fields):
    result = lora(**fields)
    assert result.ok, result.error
    assert result.workload.trainable_parameters == 3 * 16 * (2 * 256 + 2 * 160 + 3 * 328)
    assert all(block.count % (result.batch * result.workload.input[0]) == 0 for block in result.blocks)
    assert result.check.weights_moved and result.check.reference.gradients > 0


def test_a_shape_with_biases_and_normed_heads_passes(monkeypatch):
    shape = llama_shape(2, 1, 100, head=16, width=48, hidden=80, qkv_bias=True, qk_norm=True)
    monkeypatch.setitem(workloads.SPECS, ("llama-8b", 1), replace(LLAMA_8B, shape=shape))
    result = lora(weights="int4")
    assert result.ok, result.error


def test_activations_are_recomputed_only_where_memory_is_short_and_the_key_says_so(monkeypatch):
    ample = lora(batch=4)
    kept = memory.estimate(memory.Usage(SMALL, "lora", LENGTH, 4, "FP32", recompute=False))
    monkeypatch.setattr("backends.cpu.Cpu.free_memory", lambda self: int(0.95 * kept.total))
    short = lora(batch=4)
    assert short.ok, short.error
    assert Key.of(ample).differences(Key.of(short)) == {"recompute": (False, True)}


def test_a_batch_is_searched_for(monkeypatch):
    monkeypatch.setattr("insights.engine.worker.search.LARGEST", 2)
    assert lora(action="search", batch=None).batch in (1, 2)


def test_a_soak_repeats_its_answer():
    result = lora(phase="solo", seconds=0.5)
    assert result.ok and "repeats agreed" in result.check.repeats, result.error


class Faulty(TorchDispatchMode):
    def __init__(self, fault):
        super().__init__()
        self.fault = fault

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return self.fault(operator, args, lambda: operator(*args, **kwargs or {}))


@pytest.mark.parametrize("place", [0, 17, -1])
def test_an_adapter_that_the_optimiser_leaves_alone_withholds_the_figure(place):
    def freeze(operator, args, run):
        if operator.overloadpacket is not aten._fused_adamw_ or len(args[0]) == 1:
            return run()
        before = args[0][place].clone()
        run()
        args[0][place].copy_(before)

    with Faulty(freeze):
        assert "1 of the adapters' matrices did not move" in refused(lora())


@pytest.mark.parametrize("name", ["0.qkv.downs.1", "2.narrow.ups.0"])
@pytest.mark.parametrize("factor", [0.0, 0.7])
def test_an_adapter_whose_gradient_is_lost_or_too_small_withholds_the_figure(monkeypatch, name, factor):
    """Weight decay moves it all the same."""
    attach = AdaptedLlama.attach

    def spoil(self, *arguments):
        attach(self, *arguments)
        self.adapters.get_parameter(name).register_hook(lambda gradient: factor * gradient)

    monkeypatch.setattr(AdaptedLlama, "attach", spoil)
    assert "gradient" in refused(lora(dtype="BF16"))


def test_an_adapter_that_is_left_out_of_training_withholds_the_figure(monkeypatch):
    attach = AdaptedLlama.attach

    def spoil(self, *arguments):
        attach(self, *arguments)
        self.adapters[1].merge.requires_grad_(False)

    monkeypatch.setattr(AdaptedLlama, "attach", spoil)
    assert "2 of the adapters' matrices did not move" in refused(lora())


def test_attention_that_loses_the_gradient_of_late_keys_withholds_the_figure():
    def lose(operator, args, run):
        result = run()
        if "attention" in str(operator) and "backward" in str(operator):
            result[1][:, :, LENGTH // 2 :] = 0
        return result

    with Faulty(lose):
        assert "gradient" in refused(lora(dtype="BF16"))


@pytest.mark.parametrize("fault", ["halves", "scale"])
def test_wrong_codes_in_one_matrix_withhold_the_figure(monkeypatch, fault):
    build, built = DequantisedInt4.__init__, []

    def spoil(self, *arguments):
        build(self, *arguments)
        built.append(self)
        if len(built) == 8 and fault == "halves":
            self.packed.copy_(self.packed >> 4 | self.packed << 4)
        elif len(built) == 8:
            self.scales[37, 0] *= 2

    monkeypatch.setattr(DequantisedInt4, "__init__", spoil)
    assert "Wrong arithmetic" in refused(lora(dtype="BF16", weights="int4"))


@pytest.mark.parametrize("fields", [{}, {"weights": "int4", "recompute": True}])
def test_peak_compiles_the_layers_and_passes_the_same_check(monkeypatch, fields):
    compiled, compile_ = [], torch.compile

    def backend(graph, inputs):
        compiled.append(graph)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    torch._dynamo.reset()
    monkeypatch.setattr(torch, "compile", lambda layer, **_: compile_(layer, backend=backend, dynamic=False))
    if fields and not torch_at_least(2, 5):
        failure = outcome(model="llama-8b", mode="lora", batch=1, length=LENGTH, tier="peak", **fields)
        assert failure.optimisation == "compile" and "needs torch 2.5" in failure.error
        return
    result = lora(tier="peak", **fields)
    assert result.ok and result.settings.compiled and compiled, result.error


def test_twenty_sound_runs_of_other_weights_pass(monkeypatch):
    generator = seeded_weights._generator
    for seed in range(20):
        monkeypatch.setattr(seeded_weights, "_generator", lambda name, seed=seed: generator(f"{seed}{name}"))
        result = lora(dtype="BF16", length=24, weights="int4" if seed % 2 else None)
        assert result.ok, (seed, result.error)
