"""What `health` says of sound and unsound devices, and when its evidence is missing."""

import builders
import pytest
from checkups import GIB, RATES, card, changed, checked, failed, read, samples, timed
from driving import ROOT
from msgspec.structs import replace

import insights
from insights.catalogue.published import DATA
from insights.commands.health.judge import review
from insights.core import store
from insights.core.result import Check, Sample, Telemetry, Workload
from insights.engine.findings import BATCH_LOWERED, WRONG_REPLAY
from insights.workloads.hardware.findings import MEMORY_SHARED
from insights.workloads.hardware.specs import TESTS

UNLISTED = {"name": "NVIDIA Z9", "memory_bytes": 32 * GIB}
DERIVED = {"rated_gb_per_s": 3352.3, "rated_half_tflops": 1070.5, "rated_fp32_tflops": 66.9}
A100 = {"name": "NVIDIA A100-SXM4-80GB", "memory_bytes": 80 * GIB}
A100_RATES = RATES | {("products", "BF16"): 265e12, ("products", "FP16"): 260e12, ("products", "FP32"): 19e12}
A100_RATES |= {("bandwidth", "FP32"): 1770e9}
ADA = {"name": "NVIDIA RTX 6000 Ada Generation", "memory_bytes": 48 * GIB}
ADA_RATES = RATES | {("products", "BF16"): 150e12, ("products", "FP16"): 145e12, ("products", "FP32"): 30e12}
ADA_RATES |= {("bandwidth", "FP32"): 800e9}
COPIES = ("from-host", "to-host")
GEN4 = RATES | {(name, "FP32"): 26e9 for name in COPIES}
X8 = {"link_width": 8, "rates": GEN4}


def covering(results, size, **changes):
    return changed(results, "patterns", workload=Workload(version=1, input=(size,), parameters=0), **changes)


def unread_after_the_first(results):
    return [results[0], *(replace(each, telemetry=(Telemetry(samples=(Sample(at=0.0),)),)) for each in results[1:])]


def burning(*rates, **readings):
    return read(changed(card(), "burn-in", blocks=timed(*rates)), ["burn-in"], samples=samples(**readings))


CASES = {
    "a sound H100": (card(), "healthy", []),
    "a sound card with a rating and no peers": (card(1, A100, rates=A100_RATES), "healthy", []),
    "a sound card that only its driver rates": (card(1, UNLISTED, **DERIVED), "healthy", []),
    "no rating or peers, at a tenth of the speed": (card(0.1, UNLISTED, link_width=None), "unknown", ["no-reference"]),
    "no rating or peers, at full speed": (card(1, UNLISTED), "unknown", ["no-reference"]),
    "a rated card without peers, at half speed": (card(0.5, A100, rates=A100_RATES), "degraded", ["below-rating"]),
    "a derived rating, at half speed": (card(0.5, UNLISTED, **DERIVED), "degraded", ["below-rating"]),
    "a little behind its peers": (card(0.92), "degraded", ["behind-other-machines"]),
    "generation 1 of 5 during copies": (
        read(card(1, A100, rates=A100_RATES), COPIES, link_generation=1),
        "degraded",
        ["link-slow"],
    ),
    "the same in a virtual machine": (card(link_generation=1, max_link_width=None), "degraded", ["link-slow"]),
    "a link that idles outside copies": (read(card(), ["products", "burn-in"], link_generation=1), "healthy", []),
    "a burn-in that ends at a quarter": (burning(4e14, 2.5e14, 1e14), "degraded", ["burn-in-faded"]),
    "a burn-in at a quarter from its start": (burning(1e14, 1e14), "degraded", ["burn-in-slow"]),
    "a burn-in that waits for a slow host": (burning(2e14, 2e14, utilization_percent=40.0), "healthy", []),
    "generation 1 during one copy": (
        read(card(rates=RATES | {("to-host", "FP32"): 3.4e9}), ["to-host"], link_generation=1),
        "degraded",
        ["link-slow", "slower-host"],
    ),
    "a link that wakes after its reading": (read(card(), ["from-host"], link_generation=1), "healthy", []),
    "heat that costs nothing": (burning(4e14, 3.95e14, throttled_thermal=0.4), "healthy", ["mild-heat"]),
    "heat that costs a tenth": (burning(4e14, 3.6e14, throttled_thermal=0.4), "degraded", ["throttled-by-heat"]),
    "no readings after the first test": (unread_after_the_first(card()), "unknown", ["no-readings"]),
    "readings that end early": (read(card(), ["burn-in"], samples=samples(3)), "unknown", ["no-readings"]),
    "5,000,000 corrected errors": (card(corrected_errors=5_000_000), "degraded", ["memory-worn"]),
    "500 remapped rows": (card(remapped_rows=500), "degraded", ["memory-worn"]),
    "a few of both": (card(corrected_errors=3, remapped_rows=1), "healthy", ["memory-repaired"]),
    "an uncorrected error": (card(uncorrected_errors=1), "degraded", ["uncorrected-errors"]),
    "256 MiB of 32 GiB tested": (covering(card(1, UNLISTED, **DERIVED), 2**28), "unknown", ["memory-untested"]),
    "1 GiB of the host's memory": (covering(card(), GIB, codes=(MEMORY_SHARED(),)), "healthy", ["memory-shared"]),
    "x8 by design": (card(max_link_width=8, **X8), "healthy", ["slot-narrower", "slower-host"]),
    "x8 in a virtual machine": (card(max_link_width=None, **X8), "healthy", ["slot-narrower", "slower-host"]),
    "x8 in a slot of x16": (card(**X8), "degraded", ["link-narrow", "slower-host"]),
    "an H100 on a Gen4 host": (
        card(rates=GEN4, link_generation=4, max_link_generation=4),
        "healthy",
        ["slot-older", "slower-host"],
    ),
    "copies at 2 GB/s over a sound link": (
        card(rates=RATES | {("to-host", "FP32"): 2e9}),
        "degraded",
        ["below-rating", "slower-host"],
    ),
    "an RTX 6000 Ada at 1,000 MHz under its power cap": (
        card(1, ADA, rates=ADA_RATES, max_clock_mhz=3105.0, samples=samples(clock_mhz=1000.0)),
        "healthy",
        [],
    ),
    "another job on the card": (card(other_processes=1), "degraded", ["shared"]),
    "an NVLink down": (card(nvlinks_up=17), "degraded", ["nvlink-down"]),
    "NVLinks of unknown design": (card(nvlinks=None, nvlinks_up=12), "healthy", []),
    "a wrong answer": (failed(card(), "patterns", "check"), "faulty", ["wrong-answer"]),
    "a crash": (failed(card(), "patterns", "crash"), "unknown", ["test-failed"]),
    "a failed check in a result marked ok": (
        changed(card(), "bandwidth", check=Check(passed=False)),
        "faulty",
        ["wrong-answer"],
    ),
    "a wrong replay": (
        [
            builders.result(devices=card()[0].devices, batch=7, codes=(WRONG_REPLAY(optimisation="graph", error="x"),)),
            *card(),
        ],
        "degraded",
        ["wrong-replay"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_verdict_and_its_causes(name, tmp_path):
    results, verdict, codes = CASES[name]
    store.write(tmp_path / "a.json", checked(results))
    run = insights.load(tmp_path / "a.json")
    (found,) = run.health
    assert (found.verdict, list(dict.fromkeys(each.code for each in found.codes))) == (verdict, codes)
    assert run.ok == bool(run) == (verdict == "healthy") and review(run) == run
    assert run.outcome == {"healthy": "pass", "unknown": "unjudged"}.get(verdict, "fail")


@pytest.mark.parametrize("model", dict.fromkeys(model for model, _ in RATES))
def test_no_test_can_go_missing_or_unchecked(model):
    rest = [result for result in card() if result.model != model]
    assert checked(rest, planned=card()).health[0].verdict == "unknown"
    assert checked(changed(card(), model, check=None)).health[0].verdict == "unknown"
    assert checked(rest).ok == (not TESTS[model].essential)  # nor was it planned


@pytest.mark.parametrize("lacking", [["rated_gb_per_s"], ["rated_half_tflops", "rated_fp32_tflops"]])
def test_both_arithmetic_and_bandwidth_need_a_reference(lacking):
    assert checked(card(1, UNLISTED, **DERIVED | dict.fromkeys(lacking))).health[0].verdict == "unknown"


def test_a_file_without_readings_results_or_a_planned_device_does_not_pass():
    sound = checked(card())
    assert sound.ok
    assert not checked([replace(result, telemetry=()) for result in card()]).ok
    assert not review(replace(sound, results=())).ok
    assert not review(replace(sound, results=(), plan=())).ok
    assert not review(replace(sound, unread=("A result of a later release was left out.",))).ok
    assert not review(replace(sound, plan=(*sound.plan, replace(sound.plan[0], devices=(3,))))).ok


def test_a_slow_majority_of_twins_does_not_set_the_standard():
    cards = [card(0.88 if index < 5 else 1 + index / 1000, A100, index, A100_RATES) for index in range(8)]
    found = checked([result for each in cards for result in each]).health
    assert [each.verdict for each in found] == ["degraded"] * 5 + ["healthy"] * 3
    assert {finding.code for finding in found[0].codes} == {"behind-twins"}


def test_twins_that_scatter_are_held_to_their_median_and_not_to_the_fastest():
    speeds = (0.97, 0.99, 1.0, 1.0, 1.0, 1.01, 1.025, 1.03)
    assert checked([result for at, speed in enumerate(speeds) for result in card(speed, A100, at, A100_RATES)]).ok


def test_a_twin_in_a_smaller_slot_is_not_slow():
    assert checked(card() + card(index=1, max_link_width=8, **X8)).ok


def test_twins_alone_vouch_for_nothing():
    assert {each.verdict for each in checked(card(1, UNLISTED) + card(1, UNLISTED, 1)).health} == {"unknown"}


def test_the_runs_own_warnings_are_kept():
    score = builders.result(devices=card()[0].devices, batch=128, codes=(BATCH_LOWERED(batch=128),))
    (found,) = checked([score, *card()]).health
    assert found.verdict == "healthy" and found.findings[0].startswith("The score: The default batch did not fit")


@pytest.mark.parametrize("path", store.result_files(DATA / "health"), ids=lambda path: path.stem)
def test_every_speed_of_a_real_card_passes_and_nothing_is_held_against_it(path):
    (found,) = insights.load(path).health
    assert len(found.speeds) >= 8 and {speed.outcome for speed in found.speeds} == {"pass"}
    assert {finding.code for finding in found.codes if finding.severity != "note"} <= {"tests-absent"}


def test_a_cpu_that_an_earlier_release_called_healthy_lacks_only_a_reference():
    for found in insights.load(ROOT / "tests" / "fixtures" / "0.2-health.json").health:
        assert [each.code for each in found.codes if each.severity == "unjudged"] == ["no-reference"]


def test_a_file_of_speeds_alone_says_that_it_is_only_part_of_a_check():
    (found,) = insights.load(DATA / "health" / "h100-1.json").health
    assert found.verdict == "unknown"
    assert "only part of a health check" in found.findings[0] and "Memory test, Burn-in" in found.findings[0]
