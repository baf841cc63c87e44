"""Serving on a small shape: its answers, its figures, and the faults that must cost it those figures."""

import builders
import pytest
import torch
from driving import ROOT, outcome, perform
from msgspec.structs import replace
from standins import replaying
from torch.nn import functional

from insights import workloads
from insights.cli import main
from insights.core import store
from insights.engine.worker import timing
from insights.workloads.language import weights as seeded_weights
from insights.workloads.language.decoder import LlamaDecoder
from insights.workloads.language.model import Llama
from insights.workloads.language.serve.decoder import ServingDecoder
from insights.workloads.language.serve.loop import ClosedLoop
from insights.workloads.language.serve.specs import TARGET, USUAL
from insights.workloads.language.shape import llama_shape
from insights.workloads.language.specs import LLAMA_8B
from insights.workloads.language.weights import SeededWeights

pytestmark = pytest.mark.slow

SMALL = llama_shape(2, 1, 512, tied=False)


@pytest.fixture(autouse=True)
def reduced(monkeypatch):
    monkeypatch.setitem(workloads.SPECS, ("llama-8b", 1), replace(LLAMA_8B, shape=SMALL))


def case(users=3, **fields):
    sizes = {"batch": users, "concurrency": users, "length": 24, "new_tokens": 6, "latency_target": (1e6, 1e6)}
    return {"model": "llama-8b", "mode": "serve"} | sizes | fields


class Recorded:
    """Gives each request a prompt of its own, and keeps its logits."""

    def __init__(self, decoder):
        self.decoder, self.requests, self.current = decoder, [], {}

    def admit(self, user):
        self.decoder.prompt[user] = prompt = torch.randint(512, self.decoder.prompt.shape[1:])
        self.decoder.user.fill_(user)
        self.current[user] = [self.decoder.prefill()[0]]
        self.requests.append((prompt, self.current[user]))

    def advance(self):
        logits = self.decoder.decode()
        for user, seen in self.current.items():
            seen.append(logits[user])


@torch.no_grad()
@pytest.mark.parametrize(("users", "new_tokens", "other"), [(1, 3, {}), (3, 7, {"qk_norm": True}), (5, 2, {})])
def test_each_requests_logits_are_those_of_that_request_alone(users, new_tokens, other):
    torch.manual_seed(0)
    model = Llama(SeededWeights(llama_shape(2, 2, 512, **other), torch.float32), torch.device("cpu"))
    server = Recorded(ServingDecoder(model, users, 12, new_tokens))
    loop = ClosedLoop(server, users, new_tokens, lambda: 0.0)
    for _ in range(3 * new_tokens):
        loop.step()
    assert len(server.requests) == 3 * users
    for prompt, served in server.requests:
        alone = LlamaDecoder(model, 1, 12)
        alone.prompt[0] = prompt
        for place, logits in enumerate(served[:new_tokens]):
            assert torch.allclose(logits, (alone.decode() if place else alone.prefill())[0], atol=1e-5)


@pytest.mark.parametrize(
    ("dtype", "users", "weights"), [("FP32", 1, None), ("BF16", 3, "int4"), ("BF16", 2, "fp8"), ("FP16", 2, None)]
)
def test_it_serves_and_passes_its_check(dtype, users, weights):
    result = perform(**case(users, dtype=dtype, weights=weights))
    assert result.ok, result.error
    serving = result.serving
    assert (serving.concurrency, serving.within_target) == (users, True) and serving.requests >= 4 * users
    assert all(block.count % users == 0 for block in result.blocks) and result.check.reference.worst_layer
    assert result.workload.version is None and result.first_token_ms is None


@pytest.fixture
def scripted(monkeypatch):
    """A clock on which a prompt takes 30 ms and a token 10."""
    seconds = [0.0]

    def taking(step, ms):
        def timed(self):
            seconds[0] += ms / 1000
            return step(self)

        monkeypatch.setattr(ServingDecoder, step.__name__, timed)

    taking(ServingDecoder.prefill, 30)
    taking(ServingDecoder.decode, 10)
    monkeypatch.setattr(timing.Timer.__init__, "__defaults__", (None, lambda: seconds[0]))
    return seconds


@pytest.mark.parametrize(
    ("seconds", "target", "requests", "within"),
    [(20, (71, 36), range(100, 106), True), (1, (71, 36), range(32, 38), True), (1, (71, 35), range(25, 32), False)],
)
def test_the_figures_on_a_scripted_clock(scripted, seconds, target, requests, within):
    """Eight users and eight tokens, so every step has a prompt. A new one waits for the one before, and for a token."""
    result = perform(**case(8, new_tokens=8, seconds=seconds, latency_target=target))
    serving = result.serving
    assert result.rate == pytest.approx(8 / 0.04) and result.interval_percent == pytest.approx(0, abs=1e-6)
    assert (serving.ttft_ms.p50, serving.ttft_ms.p99) == pytest.approx((70, 70))
    assert (serving.tpot_ms.p50, serving.tpot_ms.p99) == pytest.approx(((320 - 70) / 7,) * 2)
    assert serving.requests in requests and serving.within_target is within


def test_a_run_of_the_usual_work_passes_validate(scripted, monkeypatch, tmp_path, capsys):
    monkeypatch.setitem(USUAL, "length", 24)
    monkeypatch.setitem(USUAL, "new_tokens", 6)
    result = perform(**case(2, dtype="BF16", seconds=2.5, latency_target=TARGET))
    store.write(file := tmp_path / "run.json", builders.run(replace(result, started=None, ended=None)))
    assert result.workload.version == 1 and main(["validate", file]) == 0, capsys.readouterr().out


def test_a_suspension_is_in_no_requests_time(scripted, monkeypatch):
    step, calls = ClosedLoop.step, iter(range(10**6))

    def suspended(loop):
        if next(calls) == 40:
            timing.note_resumption()
            loop.seconds += 60
        return step(loop)

    monkeypatch.setattr(ClosedLoop, "step", suspended)
    result = perform(**case(2, new_tokens=4, seconds=2))
    assert "suspended" in [finding.code for finding in result.codes]
    assert result.serving.requests >= 8 and max(result.serving.last_token_ms) == pytest.approx(100)


def misreading(monkeypatch, victim, layers, parts=(0, 1)):
    """In torch's attention, one user gets the keys or the values of the next."""
    attend, calls = functional.scaled_dot_product_attention, iter(range(10**9))

    def faulty(queries, keys, values, mask=None, **options):
        caches = [keys, values]
        if mask is not None and next(calls) % SMALL.layers in layers:
            for part in parts:
                caches[part] = caches[part].clone()
                caches[part][victim] = caches[part][(victim + 1) % len(keys)]
        return attend(queries, *caches, mask, **options)

    monkeypatch.setattr(functional, "scaled_dot_product_attention", faulty)


@pytest.mark.parametrize(
    ("users", "victim", "layers", "parts"),
    [
        (2, 0, (0, 1), (0, 1)),
        (3, 2, (1,), (0,)),
        (3, 1, (0,), (1,)),
        *((40, victim, (1,), (0, 1)) for victim in (5, 31)),
    ],
)
def test_a_request_that_reads_its_neighbours_cache_withholds_the_figure(monkeypatch, users, victim, layers, parts):
    misreading(monkeypatch, victim, layers, parts)
    result = perform(**case(users, dtype="BF16", latency_target=(1e-3, 1e-3)))
    assert (result.cause, result.rate, result.serving) == ("check", None, None)


def test_a_mask_that_all_users_share_withholds_the_figure(monkeypatch):
    attend = functional.scaled_dot_product_attention
    shared = lambda q, k, v, mask=None, **options: attend(q, k, v, mask if mask is None else mask[-1:], **options)  # noqa: E731
    monkeypatch.setattr(functional, "scaled_dot_product_attention", shared)
    assert perform(**case(dtype="BF16")).cause == "check"


def test_a_prompt_that_spills_into_another_cache_withholds_the_figure(monkeypatch):
    remember = ServingDecoder.remember

    def spilling(self, layer, positions, keys, values):
        remember(self, layer, positions, keys, values)
        if positions.dim() == 1:
            self.values[layer][int(self.user) - 1, :, positions] = values[0]

    monkeypatch.setattr(ServingDecoder, "remember", spilling)
    assert "depend on another's cache" in perform(**case(dtype="BF16")).error


def test_a_replay_that_does_nothing_is_blamed_on_the_graph(monkeypatch):
    replaying(monkeypatch, lambda work, outputs: None)
    assert outcome(**case()).wrong_replay


def test_the_compiled_recipe_takes_both_steps_whole(monkeypatch):
    compiled, original = [], torch.compile

    def whole(work, **_):
        compiled.append(work.__name__)
        return original(work, backend="aot_eager", fullgraph=True, dynamic=False)

    monkeypatch.setattr(torch, "compile", whole)
    result = perform(**case(tier="peak"))
    assert result.ok and result.settings.compiled and compiled == ["prefill", "decode"], result.error


@pytest.mark.skipif(
    not hasattr(torch.utils.backend_registration, "_setup_privateuseone_for_python_backend"),
    reason="this torch cannot simulate a device in Python",
)
@pytest.mark.parametrize("more", [("--weights", "none,int4,fp8"), ("--no-graph",)])
def test_it_serves_on_the_simulated_device(warm, more):
    sizes = ("--seq-len", "16", "--new-tokens", "4", "--concurrency", "2", "--latency-target", "1e6,1e6")
    plugin = {"PYTHONPATH": str(ROOT / "tests" / "simulated"), "CUDA_VISIBLE_DEVICES": ""}
    done = warm("-H", "-mt", "llama-8b", "--mode", "serve", "--seconds", "0.1", "--json", *sizes, *more, **plugin)
    assert done.status == 0, done.out + done.err
    for result in done.results:
        assert result["settings"]["graph"] is ("--no-graph" not in more) and result["serving"]["within_target"]


def test_twenty_sound_runs_of_other_weights_pass(monkeypatch):
    generator = seeded_weights._generator
    monkeypatch.setattr("insights.workloads.language.serve.record.TAIL_REQUESTS", 3)
    for seed in range(20):
        monkeypatch.setattr(seeded_weights, "_generator", lambda name, seed=seed: generator(f"{seed}{name}"))
        result = perform(**case(2, length=8, new_tokens=3), dtype="BF16", weights=(None, "int4", "fp8")[seed % 3])
        assert result.ok, (seed, result.error)
