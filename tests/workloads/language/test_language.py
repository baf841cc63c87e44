"""Our two language models at reduced sizes, and the faults that must cost them their figure."""

import math
from types import SimpleNamespace

import pytest
import torch
from driving import outcome, perform, planned
from msgspec.structs import replace
from standins import faithful, replaying

from backends import host
from insights import workloads
from insights.engine.worker.context import Context
from insights.workloads.language import seeded
from insights.workloads.language.decoder import LlamaDecoder
from insights.workloads.language.gpt2 import Gpt2
from insights.workloads.language.model import Llama
from insights.workloads.language.shape import gpt2_shape, llama_shape
from insights.workloads.language.specs import GPT2, LLAMA_1B, LLAMA_8B
from insights.workloads.language.weights import SeededWeights, WholeWeights
from insights.workloads.network import optimizers

SMALL_GPT2, SMALL_LLAMA = gpt2_shape(layers=2, heads=2, vocabulary=512, context=32), llama_shape(2, 1, 512)
TRAIN = {"model": "gpt2", "batch": 3}
DECODE = {"model": "llama-1b", "mode": "decode", "batch": 1}


@pytest.fixture(autouse=True)
def reduced(monkeypatch):
    monkeypatch.setitem(workloads.SPECS, ("gpt2", 1), replace(GPT2, shape=SMALL_GPT2, length=32))
    monkeypatch.setitem(workloads.SPECS, ("llama-1b", 1), replace(LLAMA_1B, shape=SMALL_LLAMA))


def refused(result):
    assert (result.cause, result.rate) == ("check", None)
    return result.error


def shaken(model):
    """With no gain at 1 and no bias at 0, so that leaving one out shows."""
    seeded.materialise(model, torch.device("cpu"), torch.float32)
    torch.manual_seed(0)
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return model


def test_gpt2_has_the_published_size():
    with torch.device("meta"):
        assert sum(weight.numel() for weight in Gpt2(GPT2.shape).parameters()) == GPT2.shape.parameters == 124_475_904


@pytest.mark.parametrize(("spec", "size"), [(LLAMA_1B, 1_235_814_400), (LLAMA_8B, 8_030_261_248)])
def test_llama_has_the_published_size(spec, size):
    model = Llama(SeededWeights(spec.shape, torch.bfloat16), torch.device("meta"))
    assert sum(weight.numel() for weight in model.parameters()) == spec.shape.parameters == size


def test_the_weights_of_llama_1b_are_still_those_of_version_one():
    model = Llama(WholeWeights(SMALL_LLAMA, torch.bfloat16), torch.device("cpu"))
    block = model.blocks[1]
    for name, weight in {"words": model.words, "blocks.1.widen": block.widen.weight, "gain": model.gain}.items():
        assert torch.equal(weight, seeded.weight(name, weight.shape, torch.bfloat16))
    assert model.head.weight is model.words


def test_gpt2_gives_the_logits_of_transformers():
    transformers = pytest.importorskip("transformers")
    ours = shaken(Gpt2(SMALL_GPT2))
    theirs = transformers.GPT2LMHeadModel(
        transformers.GPT2Config(vocab_size=512, n_positions=32, n_embd=128, n_layer=2, n_head=2)
    ).eval()
    for (name, target), source in zip(theirs.named_parameters(), ours.parameters(), strict=True):
        target.data.copy_(source.T if source.dim() == 2 and ".h." in name else source)
    tokens = torch.randint(512, (2, 32))
    assert torch.allclose(ours.logits(tokens), theirs(tokens).logits, atol=2e-5)


@torch.no_grad()
def test_llama_gives_the_logits_and_the_greedy_tokens_of_transformers():
    transformers = pytest.importorskip("transformers")
    shape = llama_shape(2, 2, 512)
    ours = Llama(SeededWeights(shape, torch.float32), torch.device("cpu"))
    sizes = {"hidden_size": 512, "intermediate_size": 2048, "num_attention_heads": 8, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(
        vocab_size=512, num_hidden_layers=2, rms_norm_eps=1e-5, rope_theta=500_000.0, tie_word_embeddings=True, **sizes
    )
    theirs, weights = transformers.LlamaForCausalLM(config).eval(), [ours.words]
    for block in ours.blocks:
        weights += [*block.qkv.weight.split([512, 128, 128]), block.merge.weight]
        weights += [*block.widen.weight.chunk(2), block.narrow.weight]
        weights += [block.attention_gain, block.mlp_gain]
    for target, source in zip(theirs.parameters(), [*weights, ours.gain], strict=True):
        target.copy_(source)
    decoder = LlamaDecoder(ours, 2, 20)
    text, logits = decoder.prompt, decoder.prefill()
    for _ in range(5):
        wanted = theirs(text).logits[:, -1]
        assert torch.allclose(logits, wanted, atol=1e-4) and torch.equal(decoder.token[:, 0], wanted.argmax(1))
        text, logits = torch.cat([text, decoder.token], 1), decoder.decode()


def test_the_operations_are_what_torch_counts_less_the_masked_half_of_attention():
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.utils.flop_counter import FlopCounterMode

    model, tokens = shaken(Gpt2(SMALL_GPT2)), torch.randint(512, (1, 32))
    with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
        model(tokens, tokens)[1].backward()
    assert counter.get_total_flops() / 32 - 6 * 2 * 128 * 32 == SMALL_GPT2.workload("train", 32).flops_per_unit
    assert LLAMA_1B.workload(planned("llama-1b", "decode", dtype="BF16")).bytes_per_unit == pytest.approx(
        2.49e9, rel=0.002
    )


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["FP32", "FP16", "BF16", "FP16-PURE", "BF16-PURE"])
def test_gpt2_trains_and_passes_its_check_in_each_precision(dtype):
    result = perform(**TRAIN, dtype=dtype)
    assert result.ok, result.error
    assert (result.unit, result.score, result.workload.version, result.check.batch) == ("tokens", None, 1, 3)
    assert all(block.count % 96 == 0 for block in result.blocks) and result.check.reference.update is not None
    assert (result.settings.optimizer, result.settings.attention) == ("adamw", "flash")


@pytest.mark.slow
@pytest.mark.parametrize("fields", [{}, {"mode": "prefill", "batch": 3, "dtype": "BF16"}, {"batch": 17, "length": 16}])
def test_llama_serves_and_passes_its_check(fields):
    result = perform(**DECODE | fields)
    assert result.ok, result.error
    decodes = result.mode == "decode"
    assert all(block.count % (result.batch * (1 if decodes else 512)) == 0 for block in result.blocks)
    assert bool(result.first_token_ms) == bool(result.gigabytes_per_s) == decodes
    assert result.workload.version == (None if "length" in fields else 1)


@pytest.mark.slow
@pytest.mark.parametrize("fields", [TRAIN, DECODE | {"length": 16}])
def test_both_replay_a_graph_and_give_a_wrong_one_up(monkeypatch, fields):
    replaying(monkeypatch, faithful)
    assert perform(**fields).settings.graph
    replaying(monkeypatch, lambda work, outputs: (faithful(work, outputs), outputs[0].mul_(1.5)))
    assert outcome(**fields).optimisation == "graph"


def test_a_skipped_weight_decay_gets_no_figure(monkeypatch):
    make = optimizers.make

    def forgetful(*what, **how):
        optimizer = make(*what, **how)
        optimizer.param_groups[0]["weight_decay"] = 0.0 if len(what[1]) > 1 else 0.1
        return optimizer

    monkeypatch.setattr(optimizers, "make", forgetful)
    assert "optimiser's update is off" in refused(perform(**TRAIN, dtype="BF16"))


@pytest.mark.slow
def test_attention_that_sees_the_future_gets_no_figure(monkeypatch):
    attend = torch.nn.functional.scaled_dot_product_attention

    def peeking(queries, keys, values, mask=None, is_causal=False):
        ahead = torch.ones(queries.shape[2], keys.shape[2], dtype=torch.bool).tril(1)
        return attend(queries, keys, values, ahead if is_causal else mask)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", peeking)
    assert "off by" in refused(perform(**TRAIN, dtype="BF16"))
    assert "off by" in refused(perform(**DECODE | {"mode": "prefill", "dtype": "BF16"}))


def test_a_batch_whose_rows_are_mixed_up_gets_no_figure(monkeypatch):
    embed = Gpt2.embed
    monkeypatch.setattr(Gpt2, "embed", lambda self, tokens: embed(self, tokens.roll(1, 0)))
    assert "off by" in refused(perform(**TRAIN, dtype="BF16"))


@pytest.mark.slow
def test_one_stale_cache_entry_gets_no_figure(monkeypatch):
    remember = LlamaDecoder.remember

    def forgetful(self, layer, positions, *entries):
        if not (layer == 1 and positions[0] == 600):
            remember(self, layer, positions, *entries)

    monkeypatch.setattr(LlamaDecoder, "remember", forgetful)
    assert "logits are off" in refused(perform(**DECODE, dtype="BF16"))


@pytest.mark.slow
@pytest.mark.parametrize("error", [1, -1])
def test_a_mask_that_is_off_by_one_gets_no_figure(monkeypatch, error):
    def mask(self):
        return torch.where(self.slots <= self.position + error, 0.0, -math.inf).bfloat16().view(1, 1, 1, -1)

    monkeypatch.setattr(LlamaDecoder, "mask", mask)
    assert "logits are off" in refused(perform(**DECODE, dtype="BF16"))


@pytest.mark.parametrize(("dtype", "fix"), [("FP16", "Try -dt BF16 or FP32"), ("FP32", "Suspect the model")])
def test_logits_that_are_not_finite_get_no_figure(monkeypatch, dtype, fix):
    monkeypatch.setattr(LlamaDecoder, "decode", lambda self: torch.full((1, 512), math.nan))
    assert refused(perform(**DECODE, dtype=dtype)).startswith(f"The logits are not finite (NaN or infinite). {fix}")


@pytest.mark.slow
def test_a_position_that_does_not_advance_gets_no_figure(monkeypatch):
    decode = LlamaDecoder.decode
    monkeypatch.setattr(LlamaDecoder, "decode", lambda self: (decode(self), self.position.sub_(1))[0])
    assert "logits are off" in refused(perform(**DECODE, dtype="BF16"))


@pytest.mark.parametrize(("fields", "spec"), [(TRAIN, GPT2), (DECODE, LLAMA_1B)])
def test_weights_that_cannot_fit_are_never_built(monkeypatch, fields, spec):
    monkeypatch.setitem(workloads.SPECS, (spec.name, 1), spec)
    monkeypatch.setattr(host, "free_memory", lambda: 2**30)
    monkeypatch.setattr(seeded, "weight", None)
    failed = outcome(**fields)
    assert (failed.cause, failed.fits) == ("memory", 0) and "does not fit" in failed.error


def test_running_out_beside_much_free_memory_points_to_a_limit(monkeypatch):
    def refused(*_):
        raise MemoryError

    monkeypatch.setattr(seeded, "weight", refused)
    assert "a limit on this process's memory" in outcome(**DECODE).error


def test_a_small_device_is_told_the_batch_that_fits(monkeypatch):
    monkeypatch.setitem(workloads.SPECS, ("gpt2", 1), GPT2)
    monkeypatch.setattr(host, "free_memory", lambda: 5 * 2**30)
    assert outcome(**TRAIN | {"batch": 16, "dtype": "BF16"}).fits == 2


@pytest.mark.slow
@pytest.mark.parametrize("fields", [TRAIN, DECODE | {"length": 16}])
def test_the_batch_search_starts_at_one_sequence(monkeypatch, fields):
    monkeypatch.setattr("insights.engine.worker.search.LARGEST", 2)
    assert [trial.batch for trial in perform(action="search", **fields | {"batch": None}).trials] == [1, 2]


@pytest.mark.slow
def test_any_model_trains_with_either_optimiser():
    adamw, sgd = perform(optimizer="adamw", learning_rate=3e-4), perform(**TRAIN | {"optimizer": "sgd"})
    assert adamw.check.reference.update < 1e-3 and sgd.ok
    assert adamw.workload.version is None and sgd.workload.version is None


@pytest.mark.slow
@pytest.mark.parametrize("fields", [TRAIN, DECODE | {"length": 16}])
def test_peak_is_compiled_and_held_to_the_same_check(monkeypatch, fields):
    monkeypatch.setattr(torch, "compile", lambda work, **_: work)
    assert perform(**fields, tier="peak").settings.compiled

    def scaled(output):
        return (1.1 * output[0], output[1]) if isinstance(output, tuple) else 1.1 * output

    monkeypatch.setattr(torch, "compile", lambda work, **_: lambda *inputs: scaled(work(*inputs)))
    assert "logits are off" in refused(perform(**fields, tier="peak"))


@pytest.mark.slow
def test_decoding_is_compiled_before_any_graph_holds_memory_and_its_first_token_is_timed_after_the_check(monkeypatch):
    stages = []
    replaying(monkeypatch, faithful)
    monkeypatch.setattr(torch, "compile", lambda work, **_: work)
    monkeypatch.setattr(Context, "stage", lambda self, name, *_, **__: stages.append(name.split()[0]))
    assert perform(**DECODE, length=16, tier="peak").ok
    wanted = ["Compiling", "Capturing", "Capturing", "Checking", "Timing"]
    assert [stage for stage in stages if stage in wanted] == wanted


@pytest.mark.slow
def test_a_long_prompt_before_decoding_is_not_captured_and_its_memory_still_counts(monkeypatch):
    stages = []
    replaying(monkeypatch, faithful)
    monkeypatch.setattr("insights.workloads.language.generation.LONG_PREFILL", 0)
    monkeypatch.setattr(Context, "stage", lambda self, name, *_, **__: stages.append(name.split()[0]))
    held = SimpleNamespace(peak=100)

    def prefill(self, read=LlamaDecoder.prefill):
        held.peak = 700
        return read(self)

    monkeypatch.setattr(LlamaDecoder, "prefill", prefill)
    monkeypatch.setattr("backends.cpu.Cpu.peak_memory", lambda self: held.peak)
    monkeypatch.setattr("backends.cpu.Cpu.reset_peak_memory", lambda self: setattr(held, "peak", 100))
    result = perform(**DECODE, length=16)
    assert result.ok and result.settings.graph and result.first_token_ms
    assert (stages.count("Capturing"), result.peak_memory_bytes) == (1, 700)
