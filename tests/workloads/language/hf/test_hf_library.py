"""The models that stay on transformers."""

import logging

import pytest
import torch
from hf_configs import EXPERTS, LLAMA, MISTRAL, OLMO, SMALL
from standins import faithful, replaying
from torch.utils._python_dispatch import TorchDispatchMode

from insights.workloads.language.hf import experts, jobs
from insights.workloads.language.hf.library import LibraryModel

transformers = pytest.importorskip("transformers")
pytestmark = pytest.mark.slow

SHORT = {"max_position_embeddings": 160}
OPT = {"model_type": "opt", "hidden_size": 32, "word_embed_proj_dim": 8, "ffn_dim": 48, "num_hidden_layers": 2}
OPT |= {"num_attention_heads": 4, "vocab_size": 1000} | SHORT
MAMBA = {"model_type": "mamba2", "hidden_size": 16, "num_hidden_layers": 1, "vocab_size": 99, "num_heads": 4}
MAMBA |= {"head_dim": 8, "n_groups": 1, "state_size": 8, "chunk_size": 8}
GEMMA4 = LLAMA | {"model_type": "gemma4_text", "layer_types": ["sliding_attention", "full_attention"]}
GEMMA4 |= {"sliding_window": 16, "head_dim": 8, "global_head_dim": 16, "hidden_size_per_layer_input": 0}


def needs(kind):
    if kind not in transformers.CONFIG_MAPPING:
        pytest.skip(f"this transformers lacks {kind}")


def codes(result):
    return {finding.code: finding for finding in result.codes}


@pytest.mark.parametrize("config", [OLMO, EXPERTS], ids=["dense", "experts"])
@pytest.mark.parametrize("mode", ["train", "prefill", "decode"])
def test_a_configuration_trains_and_generates_within_its_context(measured, config, mode):
    result = measured(config, mode)
    assert result.ok, result.error
    assert result.workload.input == ((160,) if mode == "train" else (32,)) and result.workload.version is None
    assert (result.tflops is None) == (config is EXPERTS) and result.settings.library == "transformers"
    assert mode == "train" or result.check.replay.logits < 1e-5
    parameters = result.workload.parameters
    assert codes(result)["model-size"].values == {"layers": 2, "parameters": parameters, "weight_bytes": 4 * parameters}


def test_decoding_replays_a_graph_over_a_cache_of_fixed_size(measured, monkeypatch):
    if not hasattr(transformers.cache_utils.StaticLayer(max_cache_len=8), "cumulative_length"):
        pytest.skip("this transformers counts the cache's tokens on the host")
    replays = []
    replaying(monkeypatch, lambda work, outputs: (replays.append(None), faithful(work, outputs)))
    result = measured(OLMO, seconds=1.5)
    assert result.ok, result.error
    assert result.settings.graph and not result.warnings and len(replays) >= result.check.steps
    assert result.workload.flops_per_unit == 2 * (2 * (3072 + 6144) + 99 * 32 + 2 * 2 * 32 * (32 + 64))


def test_a_window_shorter_than_the_text_decodes_eagerly_and_says_why(measured, monkeypatch):
    replaying(monkeypatch, faithful)
    result = measured(MISTRAL | {"sliding_window": 16})
    assert result.ok and not result.settings.graph and result.tflops is None, result.error
    assert "no-static-cache" in codes(result) and "window of 16" in codes(result)["on-transformers"].message


def test_a_head_narrower_than_the_model_is_counted_as_it_is(measured):
    work = measured(OPT, batch=1).workload
    weights = 2 * (4 * 32 * 32 + 2 * 32 * 48) + 2 * 8 * 32 + 1000 * 8  # the layers, two projections, the head
    assert work.flops_per_unit == 2 * (weights + 2 * 2 * 32 * 96)
    assert work.bytes_per_unit == 4 * (weights + 2 * 2 * 32 * 96)


def test_the_cache_is_counted_whatever_a_model_calls_its_heads(measured):
    work = measured(
        {"model_type": "gpt_bigcode", "n_embd": 32, "n_layer": 2, "n_head": 4, "vocab_size": 99}, length=32, batch=1
    ).workload
    weights = 2 * (32 * (32 + 2 * 8) + 32 * 32 + 2 * 32 * 128) + 99 * 32
    assert work.bytes_per_unit == 4 * (weights + 2 * 2 * 8 * 96)


def test_layers_of_several_widths_get_speeds_and_no_counts(measured):
    needs("gemma4_text")
    result = measured(GEMMA4)
    assert result.ok and result.tflops is None and result.gigabytes_per_s is None, result.error


@pytest.mark.parametrize(
    "infinity", [{"__float__": "Infinity"}, float("inf")], ids=["transformers 5", "transformers 4"]
)
def test_an_infinite_limit_is_read_and_slow_code_is_passed_on(measured, infinity):
    logging.Logger.warning_once.cache_clear()
    result = measured(MAMBA | {"time_step_limit": [0.0, infinity]}, "prefill", length=16)
    assert result.ok, result.error
    slow = [each for each in result.codes if each.code == "slow-library-code"]
    assert 1 <= len(slow) <= 2 and all(each.message in result.warnings for each in slow)


@pytest.mark.parametrize("kind", ["gemma3", "qwen2_5_vl"])
def test_a_model_that_also_takes_images_runs_its_text_model_alone(measured, kind):
    needs(f"{kind}_text")
    text = LLAMA | {"model_type": f"{kind}_text", "head_dim": 8, "tie_word_embeddings": False}
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    if kind == "qwen2_5_vl":
        text |= {"rope_scaling": {"rope_type": "default", "mrope_section": [2, 1, 1]}}
        vision = {"hidden_size": 16, "intermediate_size": 16, "depth": 1, "num_heads": 2, "out_hidden_size": 32}
    parts = {"text_config": text, "vision_config": vision}
    result = measured({"model_type": kind, "vision_start_token_id": 151652} | parts)  # transformers 4.56 has no default
    assert result.ok and "text-model" in codes(result), result.error
    vectors = 2 * (4 * 32 + 2 * 8) if kind == "gemma3" else 2 * (2 * 32 + 64)
    assert result.workload.parameters == 2 * (3072 + 6144) + 2 * 99 * 32 + 32 + vectors


def test_rounding_that_flips_the_routing_does_not_fail_the_check(measured, monkeypatch):
    build, routers, decode = LibraryModel.build, experts.routers, jobs.HfDecoder.decode

    def with_near_ties(self, device, dtype):
        model = build(self, device, dtype)
        for weight in routers(model):
            weight.detach().copy_(weight[:1] + 0.01 * weight)
        return model

    def rounds_otherwise(self):
        """As a GPU's kernels for one token do. A CPU's may give the very bits of a longer pass."""
        for layer in self.cache.layers:
            layer.values.mul_(1 + 2**-8 * torch.randn(layer.values.shape))
        return decode(self)

    monkeypatch.setattr(LibraryModel, "build", with_near_ties)
    monkeypatch.setattr(jobs.HfDecoder, "decode", rounds_otherwise)
    deep = EXPERTS | {"num_hidden_layers": 32, "num_local_experts": 8, "initializer_range": 0.1}
    assert measured(deep, dtype="BF16", batch=1).check.passed
    monkeypatch.setattr(experts, "routers", lambda model: [])
    assert measured(deep, dtype="BF16", batch=1).cause == "check"


def test_the_check_of_experts_still_sees_a_wrong_cache_and_restores_the_routers(measured, monkeypatch):
    models, decode = [], jobs.HfDecoder.decode

    def forgetful(self):
        models.append(self.model)
        self.cache.layers[0].values.mul_(-1)
        return decode(self)

    monkeypatch.setattr(jobs.HfDecoder, "decode", forgetful)
    result = measured(EXPERTS, dtype="BF16")
    assert not result.ok and result.cause == "check"
    assert [bool(weight.any()) for weight in experts.routers(models[0])] == [True, True]


@pytest.mark.parametrize(("dtype", "wanted"), [("BF16", torch.bfloat16), ("FP32", torch.float32)])
def test_experts_train_in_the_precision_on_the_label(measured, monkeypatch, dtype, wanted):
    seen, step = set(), jobs.HfTraining.step

    class Products(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, arguments=(), keywords=None):
            if "mm" in operator.__name__ and 64 in {size % 64 or 64 for size in arguments[1].shape[-2:]}:
                seen.add(arguments[1].dtype)
            return operator(*arguments, **keywords or {})

    def watched(self):
        with Products():
            count = step(self)
        assert all(weight.grad is not None for weight in self.model.network.module.parameters())
        return count

    monkeypatch.setattr(jobs.HfTraining, "step", watched)
    result = measured(EXPERTS, "train", dtype=dtype, length=9)
    assert result.ok and seen == {wanted}, result.error


@pytest.mark.parametrize(
    ("config", "fields", "words"),
    [
        (SMALL | {"model_type": "bert"}, {}, "not a causal one"),
        ({"model_type": "t5"}, {}, "not a causal one"),
        ({"model_type": "clip", "text_config": {}}, {}, "not a causal one"),
        ({"model_type": "mine", "auto_map": {"AutoConfig": "code.Config"}}, {}, "remote code is never run"),
        ({"model_type": "gpt2", "n_embd": 32, "n_head": 4, "vocab_size": 99, "layers": 2}, {}, "lacks n_layer."),
        ({key: value for key, value in OPT.items() if key != "ffn_dim"}, {}, "lacks ffn_dim."),
        (OLMO, {"length": 161, "mode": "train"}, "--seq-len at most 160"),
        (OLMO, {"length": 33}, "--seq-len at most 32"),
        (OLMO | {"hidden_size": "wide"}, {}, "gives no model"),
    ],
)
def test_a_configuration_that_cannot_run_gets_one_line_with_the_fix(measured, config, fields, words):
    error = measured(config, action="build", **fields).error
    assert words in error and "\n" not in error


def test_only_these_models_need_transformers(measured, monkeypatch):
    monkeypatch.setattr("insights.workloads.language.hf.library.find_spec", lambda name: None)
    assert ".[hf]" in measured(OLMO, action="build").error
    assert measured(LLAMA).ok


def test_a_transformers_that_is_too_new_for_this_torch_is_not_taken_for_a_bad_file(measured, monkeypatch):
    monkeypatch.setattr("transformers.is_torch_available", lambda: False)
    assert "needs a newer torch" in measured(OLMO, action="build").error
