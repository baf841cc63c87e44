"""Thermal verdicts, on made-up traces."""

import io
import random
import re
from functools import cache

import builders
import pytest
from msgspec.structs import replace

import insights
from backends.device import Device
from backends.sensors import Reading
from insights.catalogue import submissions
from insights.commands.measuring.conclusions import document, review
from insights.commands.thermal.options import ThermalOptions
from insights.commands.thermal.plan import ThermalPlanner
from insights.core import store
from insights.core.result import Check, Workload
from insights.engine.observer import Observer
from insights.engine.telemetry import Log
from insights.render.pages import page
from insights.render.terminal import console, draw
from insights.result_file import SavedCase, SavedSettings

COOL = {"temperature_c": 55, "power_w": 250, "clock_mhz": 1900, "utilization_percent": 99, "throttle": ()}
COOL |= {"power_limit_w": 300}
HOT = COOL | {"temperature_c": 88, "clock_mhz": 1500, "throttle": ("thermal", "power")}
CAPPED = COOL | {"power_w": 299, "clock_mhz": 1600, "throttle": ("power",)}
RTX = "NVIDIA GeForce RTX 4090"  # rated, and with no run on record


@pytest.fixture(autouse=True)
def on_record(monkeypatch):
    """One other machine with the test's card, at 1,000 images/s."""
    theirs = builders.run(builders.result(1000.5), machine=replace(builders.run().machine, cpu="Other"))
    monkeypatch.setattr(submissions, "verified", lambda: [(theirs, theirs.results[0])])


def telemetry(early, late, load=2.0, seconds=90):
    log = Log()
    for second in range(seconds):
        log.add(second, Reading(**(early if second < seconds / 3 else late)), load)
    return (log.summary(seconds),)


def card(index=0, cold=1000, end=1000, early=COOL, late=COOL, load=2.0, name="Test GPU 24GB"):
    devices = (builders.device(name, index, label=f"slot {index}"),)
    fading = builders.blocks(cold, 10, images=3 * cold) + builders.blocks(end, 20, images=3 * end)
    return [
        builders.result(cold, phase="cold", devices=devices, telemetry=telemetry(early, early, seconds=5)),
        builders.result(phase="sustained", devices=devices, blocks=fading, telemetry=telemetry(early, late, load)),
    ]


def hardware(model, rate, like):
    fields = {"mode": "test", "unit": "flop" if model == "products" else "bytes", "batch": 1, "devices": like.devices}
    fields |= {"workload": Workload(input=(8192,), parameters=0), "settings": SavedSettings(arithmetic="FP16")}
    return builders.result(model=model, blocks=builders.blocks(rate, images=int(rate / 10)), **fields)


def measured(*cards, tolerance=None):
    """With its plan, and with a simultaneous phase like the sustained one where there are several."""
    results = [result for each in cards for result in each]
    if cards[1:] and not any(result.phase == "simultaneous" for result in results):
        results += [replace(result, phase="simultaneous") for result in results if result.phase == "sustained"]
    plan = [SavedCase(model=r.model, mode=r.mode, phase=r.phase, devices=(r.devices[0].index,)) for r in results]
    numbered = (replace(result, case=number) for number, result in enumerate(results))
    return builders.run(*numbered, plan=tuple(plan), tolerance_percent=tolerance)


def verdicts(*cards, tolerance=None):
    return review(measured(*cards, tolerance=tolerance)).verdicts


def codes(verdict):
    return [finding.code for finding in verdict.codes]


def broken(result, cause):
    return replace(result, status="failed", rate=None, score=None, cause=cause, error="It ended.")


def screen(run):
    text = io.StringIO()
    console(text).print(draw(document(review(run))), width=160)
    return text.getvalue().splitlines()


@pytest.mark.parametrize(
    ("trace", "outcome", "cause", "cited"),
    [
        ({"end": 995}, "pass", "healthy", "55 C"),
        ({"end": 995, "late": CAPPED}, "pass", "healthy", "power throttling 100%"),
        ({"end": 1020}, "pass", "healthy", "2.0% ahead"),
        ({"end": 960, "late": CAPPED}, "pass", "power", "4.0% behind"),
        ({"end": 800, "late": HOT}, "fail", "heat", "88 C (cold 55)"),
        ({"end": 800, "late": HOT | {"throttle": None}}, "fail", "heat", "1500 MHz (cold 1900)"),
        ({"end": 880, "late": CAPPED}, "fail", "power", "299 W (cold 250, limit 300)"),
        ({"end": 880, "late": CAPPED | {"throttle": None}}, "fail", "power", "limit 300"),
        ({"end": 500, "late": COOL | {"throttle": ("hardware",)}}, "fail", "power", "power supply"),
        ({"end": 700, "late": COOL | {"utilization_percent": 70}, "load": 90.0}, "fail", "host", "90% of the CPU"),
        ({"end": 880, "late": CAPPED, "load": 90.0}, "fail", "power", "99% busy"),
        ({"end": 700}, "fail", "unknown", "No reading explains"),
        ({"end": 700, "late": COOL | {"processes": 2}}, "fail", "unknown", "Other processes used it"),
        ({"end": 700, "early": {}, "late": {}}, "fail", "unknown", "no temperature or power readings"),
        ({"end": 995, "late": COOL | {"uncorrected_errors": 2}}, "fail", "unknown", "could not be corrected"),
        ({"end": 995, "late": COOL | {"processes": 2}}, "unjudged", "unknown", "Other processes used it"),
        ({"end": 995, "late": COOL | {"remapped_rows": 500}}, "fail", "unknown", "failing memory"),
        ({"end": 1470}, "unjudged", "unknown", "held its cold phase back"),
    ],
)
def test_a_verdict_names_the_cause_and_cites_the_readings(tmp_path, trace, outcome, cause, cited):
    store.write(tmp_path / "a.json", review(measured(card(**trace))))
    run = insights.load(tmp_path / "a.json")
    (verdict,) = run.verdicts
    assert (run.outcome, verdict.outcome, verdict.cause, verdict.accepted) == (outcome, outcome, cause, None)
    assert cited in verdict.explanation and bool(run) == (outcome == "pass") and review(run) == run
    assert verdict.behind_cold_percent == pytest.approx(100 - trace.get("end", 1000) / 10, abs=0.1)


def test_a_tolerance_rejects_the_card_behind_its_twins_or_its_own_cold_speed():
    cards = card(0), card(1, cold=970, end=960), card(2, cold=1100, end=1000), card(3, end=985)
    found = verdicts(*cards, tolerance=2)
    assert [verdict.accepted for verdict in found] == [True, False, False, True]
    assert (codes(found[1])[0], codes(found[2])[0]) == ("behind-twin", "faded")
    assert found[1].behind_twins_percent == pytest.approx(4, abs=0.1)
    assert review(measured(*cards, tolerance=10)).ok


def node(speeds):
    """The cards that are behind their twins."""
    cards = [[replace(r, devices=(builders.device(index=i),)) for r in at(round(s))] for i, s in enumerate(speeds)]
    return [verdict.device.index for verdict in verdicts(*cards) if "behind-twin" in codes(verdict)]


@cache
def at(speed):
    return card(cold=speed, end=speed)


@pytest.mark.slow
def test_sound_cards_that_scatter_seldom_fail_their_node():
    chance = random.Random(0)
    assert sum(bool(node(chance.gauss(1000, 13) for _ in range(8))) for _ in range(300)) <= 2


@pytest.mark.parametrize(("cards", "slow"), [(2, 1), (3, 1), (8, 1), (8, 4), (8, 7)])
def test_slow_cards_are_behind_their_twins_however_many_they_are(cards, slow):
    assert node((935 if index < slow else 1000) + index for index in range(cards)) == list(range(slow))


@pytest.mark.parametrize("cards", [1, 4])
@pytest.mark.parametrize("tolerance", [None, 5, 100])
def test_cards_that_are_slow_from_the_start_fail_however_steady(cards, tolerance):
    run = measured(*(card(index, cold=500, end=500) for index in range(cards)), tolerance=tolerance)
    assert {(v.outcome, codes(v)[0]) for v in review(run).verdicts} == {("fail", "behind-other-machines")}
    assert "FAILED: it is slow from the start" in screen(run)[0]


@pytest.mark.parametrize(
    ("tests", "outcome"),
    [
        ({"products": 160e12, "bandwidth": 900e9}, "pass"),
        ({"products": 80e12, "bandwidth": 900e9}, "fail"),
        ({"products": 160e12, "bandwidth": 450e9}, "fail"),
        ({"bandwidth": 900e9}, "unjudged"),
        ({}, "unjudged"),
    ],
)
def test_a_card_that_nobody_has_submitted_is_held_to_its_rating(tests, outcome):
    results = card(name=RTX)
    run = measured(results + [hardware(model, rate, results[0]) for model, rate in tests.items()])
    assert review(run).outcome == outcome
    assert any("160 TFLOP/s" in line for line in screen(run)) == (tests.get("products") == 160e12)


def soak(run, **changes):
    return replace(run, results=(run.results[0], replace(run.results[1], **changes)))


@pytest.mark.parametrize("tolerance", [None, 5])
@pytest.mark.parametrize(
    "without",
    [
        pytest.param(lambda run: replace(run, results=()), id="any result"),
        pytest.param(lambda run: replace(run, results=run.results[:1]), id="the sustained phase"),
        pytest.param(lambda run: replace(run, results=run.results[:1], plan=()), id="that and the plan"),
        pytest.param(lambda run: replace(run, results=run.results[1:], plan=()), id="the cold phase"),
        pytest.param(lambda run: replace(run, plan=(*run.plan, replace(run.plan[0], devices=(1,)))), id="a card"),
        pytest.param(lambda run: replace(run, unread=("A later release's.",)), id="a readable result"),
        pytest.param(lambda run: soak(run, telemetry=()), id="sensors"),
        pytest.param(lambda run: soak(run, telemetry=telemetry(COOL, {})), id="late readings"),
        pytest.param(lambda run: soak(run, telemetry=telemetry(COOL, COOL, seconds=10)), id="late samples"),
        pytest.param(lambda run: soak(run, blocks=run.results[1].blocks[:3]), id="most blocks"),
        pytest.param(lambda run: soak(run, check=None), id="the check"),
        pytest.param(lambda run: soak(run, check=Check(passed=False)), id="a passed check"),
        pytest.param(lambda run: soak(run, status="failed", rate=None, cause="interrupted"), id="its end"),
        pytest.param(lambda run: soak(run, status="failed", rate=None, cause="stopped"), id="its neighbour"),
        pytest.param(lambda run: replace(run, results=measured(card(name="Rare")).results), id="a reference"),
    ],
)
def test_nothing_passes_without_its_evidence(without, tolerance):
    whole = measured(card(), tolerance=tolerance)
    assert review(whole).ok
    run = review(without(whole))
    assert run.outcome == "unjudged" and not run and False not in [verdict.accepted for verdict in run.verdicts]
    assert screen(run)[0].startswith("! ") and "could not be judged" in screen(run)[0]


def test_several_cards_need_their_simultaneous_phase():
    whole = measured(card(0), card(1))
    assert screen(whole)[0].strip() == "All 2 devices passed"
    found = review(replace(whole, results=whole.results[:4], plan=())).verdicts
    assert [codes(verdict)[0] for verdict in found] == ["phase-missing"] * 2


def test_a_fade_beside_its_neighbours_is_not_hidden_by_a_disturbed_cold_phase():
    cold, alone = card(end=1300)
    together = replace(alone, phase="simultaneous", blocks=builders.blocks(1000, 30))
    assert [(v.accepted, v.cause) for v in verdicts((cold, alone, together), tolerance=5)] == [(None, "unknown")]


def test_a_different_card_is_no_twin_and_nor_is_one_that_was_cut_short():
    assert [v.behind_twins_percent for v in verdicts(card(), card(1, cold=300, end=300, name="Small"))] == [None] * 2
    cold, alone = card(1, cold=1100, end=1100)
    assert [v.outcome for v in verdicts(card(), [cold, broken(alone, "interrupted")])] == ["pass", "unjudged"]


@pytest.mark.parametrize(("cause", "code"), [("crash", "case-failed"), ("check", "wrong-answer")])
def test_a_card_that_crashes_or_miscalculates_fails(cause, code):
    cold, alone = card()
    (verdict,) = verdicts((cold, broken(alone, cause)), tolerance=5)
    assert (verdict.accepted, verdict.cause, codes(verdict)[0]) == (False, "unknown", code)


def test_the_report_opens_with_the_worst_card_and_its_cause_and_draws_the_curves():
    odd = {2: {"late": {}}, 4: {"end": 900, "late": CAPPED}, 6: {"end": 700, "late": HOT}}
    run = measured(*(card(index, **odd.get(index, {})) for index in range(8)))
    heading = "Device 6 (slot 6, Test GPU 24GB) FAILED: slowed by heat (2 of 8 devices)"
    lines, html = screen(run), page(document(review(run)))
    assert lines[0].strip() == f"!! {heading}"
    assert "▁" in next(line for line in lines if "slot 6" in line and "55.0 to 88.0" in line)
    assert f"<title>{heading}</title>" in html and f'<h1 class="bad">{heading}</h1>' in html
    assert re.search(r"rotate\(-90\).*>Speed, images/s<", html) and ">seconds<" in html


def test_each_accelerator_takes_its_brief_tests_before_anything_is_heated():
    planner = ThermalPlanner(ThermalOptions(gpu=(1, 0), labels=("a", "b")))
    planner.prepare(None, None, Observer())
    gpus = [Device("cuda", index, RTX, "NVIDIA", 24 * 2**30, ("FP32", "FP16")) for index in range(2)]
    plan = planner.plan(builders.run(), gpus).plan
    steps = ("cold", "products", "bandwidth", "sustained", "simultaneous")
    expected = [(step, *place) for step in steps for place in ((1, "a"), (0, "b"))]
    assert [(case.phase or case.model, *case.devices, *case.labels) for case in plan] == expected
