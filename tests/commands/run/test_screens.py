"""What the terminal says of a run."""

import io
import re
from types import SimpleNamespace

import builders
import pytest
from driving import planned
from msgspec.structs import replace

from insights.catalogue import submissions
from insights.commands.measuring.progress import Progress
from insights.commands.run import matrix, neighbours
from insights.commands.run.judge import review
from insights.commands.run.view import document
from insights.core.result import HostLimit, Latency, Workload
from insights.render.terminal import console, draw
from insights.result_file import SavedSettings

IMAGENET = Workload(input=(3, 224, 224), classes=1000, parameters=1, flops_per_unit=10**10)


def shown(*results, **changes):
    text = io.StringIO()
    console(text).print(draw(document(review(builders.run(*results, **changes)))), width=80)
    assert "…" not in text.getvalue()
    return text.getvalue()


def test_the_score_comes_first_with_what_stands_behind_it():
    text = shown(builders.result(5000, eager_rate=4000.0, peak_memory_bytes=2**31))
    assert text.startswith("Score 50,000 on Test GPU") and re.search(r"─╮\n│ Score +│ 50,000 \+/- 0.08%", text)
    for words in (
        "5,000 images/s, 51.2 ms/step, 38.9 TFLOP/s",
        "2.0 GiB",
        "passed",
        "20% slower",
        "RTX 4090",
        "xiaoran",
    ):
        assert words in text


@pytest.mark.parametrize(("arithmetic", "present", "absent"), [("FP32", "V100S", "3090"), ("TF32", "3090", "V100S")])
def test_published_neighbours_have_the_same_arithmetic(arithmetic, present, absent):
    names = str(neighbours.among_published(builders.result(dtype=arithmetic, eager_rate=1400.0)).others)
    assert present in names and absent not in names


def test_no_tier_is_placed_among_anothers_scores():
    assert neighbours.among_published(builders.result(tier="peak")) is None
    assert neighbours.among_published(builders.result(eager_rate=100.0)).score == 1000
    for tier in ("base", "classic", "peak"):
        ours = {r.score for _, r in submissions.verified() if r.score and (r.tier, r.dtype) == (tier, "FP16")}
        scores = [score for _, score in neighbours.among_verified(builders.result(tier=tier)).others]
        assert scores and all(min(ours) <= score <= max(ours) for score in scores)


def test_a_suite_shows_shapes_gains_published_figures_and_a_mean():
    def case(speed, dtype, **changes):
        latency = Latency(median_ms=123.4, p99_ms=1234.5, batches=200)
        fields = {"model": "timm:resnet50", "mode": "infer", "workload": IMAGENET, "latency": latency}
        return builders.result(speed, dtype=dtype, peak_memory_bytes=2**35, **fields | changes)

    eager = {
        "settings": SavedSettings(arithmetic="FP16-PURE"),
        "host": HostLimit(limited=True, share=1.0),
    }
    results = case(10_000, "FP32"), case(40_000, "FP16-PURE", **eager)
    text = " ".join(shown(*results, suite="timm").split())
    for words in (
        "input 3x224x224",
        "4.00x",
        "40,000*",
        "RTX 5090: 5,742",
        "without warm-up",
        "20,000 images/s over 2",
    ):
        assert words in text
    failed = replace(results[1], status="failed", rate=None, error="Out of memory.")
    assert "No geometric mean" in shown(results[0], failed, suite="timm")


def test_a_sweep_names_the_smallest_batch_near_the_best():
    results = [builders.result(speed, batch=batch) for batch, speed in ((256, 1000), (32, 800), (64, 960), (128, 990))]
    assert [sweep.enough for sweep in matrix.sweeps(results)] == [64]


@pytest.mark.parametrize(("tier", "stated"), [("base", ["0.6"]), ("peak", ["1.6"]), ("classic", [])])
def test_a_score_says_how_far_separate_runs_differ_where_that_was_measured(tier, stated):
    text = " ".join(shown(builders.result(tier=tier)).replace("\u2502", "").split())
    assert re.findall(r"differ by up to (\S+)%", text) == stated


def test_peak_says_why_it_ran_the_stock_recipe():
    settings = replace(builders.result().settings, compiled=True, kernels_need="FP16")
    text = " ".join(shown(builders.result(tier="peak", settings=settings)).replace("\u2502", "").split())
    assert "Our own kernels did not run: they need FP16" in text


def test_a_name_stays_text():
    text = shown(builders.result(devices=(builders.device("[bold]Card[/x] :smile:\x1b[2J"),)))
    assert "[bold]Card[/x] :smile:" in text and "\x1b" not in text


def test_a_terminal_gets_live_progress_with_the_time_left_and_the_curve(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    with Progress(terminal) as progress:
        progress.begin(planned("resnet50"), 1, 1)
        progress.stage("Measuring", 75, at_most=True)
        progress.curves([builders.result(phase="sustained")])
    assert "at most 01:15 left" in terminal.getvalue() and "images/s" in terminal.getvalue()


def test_the_time_left_in_all_counts_the_long_phases_to_come(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    now, terminal = [0.0], io.StringIO()
    monkeypatch.setattr("insights.commands.measuring.progress.time", SimpleNamespace(monotonic=lambda: now[0]))
    terminal.isatty = lambda: True
    with Progress(terminal) as progress:
        progress.begin(planned("cnn", phase="cold"), 1, 2, 300)
        now[0] = 7.0
        progress.begin(planned("cnn", phase="sustained"), 2, 2, 300)
    assert "about 05:07 left in all" in terminal.getvalue()


def test_a_suite_has_a_mean_for_each_tier_and_none_across_them():
    results = builders.result(1000), builders.result(4000, tier="peak")
    assert review(builders.run(*results, suite="score")).geometric_mean is None
    text = shown(*results, suite="score")
    assert "in base: 1,000 images/s over 1 case" in text and "in peak: 4,000" in text


def test_a_table_tells_the_vendors_default_fp32_from_the_strict_one():
    default = builders.result(dtype="FP32", tier="classic", settings=SavedSettings(arithmetic="TF32-CONV"))
    assert shown(builders.result(dtype="FP32"), default).count("FP32+") == 2  # its row, and the legend


def test_the_time_of_a_step_counts_short_last_batches_as_steps():
    result = builders.result(5000)
    assert "25.6 ms/step" in shown(replace(result, check=replace(result.check, steps=200)))


def test_each_workloads_answer_comes_in_the_order_of_the_cases():
    cases = [builders.tokens("gpt2", "train", speed, batch=batch) for speed, batch in ((9000, 4), (8000, 2))]
    answers = re.findall(r"^(\w+): ([\d,]+) tokens/s", shown(*cases, builders.tokens("llama-1b", "decode", 500)), re.M)
    assert answers == [("Fastest", "9,000"), ("Measured", "500")]


def test_a_table_says_which_figures_had_no_float64_reference():
    ours = builders.result()
    foreign = builders.result(model="timm:vgg16", workload=IMAGENET, check=replace(ours.check, reference=None))
    assert "Every figure shown passed its check" in " ".join(shown(ours, builders.result(batch=8)).split())
    text = " ".join(shown(ours, foreign).split())
    assert "Every figure shown" not in text and "No float64 reference checked the arithmetic of timm:vgg16." in text
    assert "no float64 reference" in " ".join(shown(foreign).replace("\u2502", "").split())


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({}, "pass"),
        ({"plan": (planned("resnet50"),) * 2}, "unjudged"),
        ({"unread": ("A result of a later release.",)}, "unjudged"),
    ],
)
def test_a_run_passes_only_if_every_case_has_its_figure(changes, outcome):
    run = review(builders.run(**changes))
    assert (run.outcome, bool(run)) == (outcome, outcome == "pass")
    assert review(replace(run, results=(), plan=())).outcome == "unjudged"
    assert review(replace(run, results=(replace(run.results[0], status="failed", cause="check"),))).outcome == "fail"
