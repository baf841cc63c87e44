"""The brief screen: what it keeps, its digits, and whether its advice works when it is followed."""

import shlex

import builders
import pytest
from driving import QUICK, ROOT
from msgspec.structs import replace

from insights import result_file
from insights.catalogue.published import DATA
from insights.cli import main
from insights.core import store
from insights.core.result import Block
from insights.core.text import figure

SUBMISSIONS = ROOT / "leaderboard" / "submissions"


@pytest.fixture
def show(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def show(run, *flags):
        store.write(tmp_path / "my run.json", run)
        assert main(["show", "my run.json", *flags]) == 0
        return capsys.readouterr().out

    return show


def words(screen):
    return " ".join(screen.replace("\u2502", "").split())


def advised(screen):
    (line,) = (line for line in screen.splitlines() if line.startswith("Next, "))
    return shlex.split(line.partition(": ")[2].removeprefix("python main.py").removeprefix("insights-bench"))


def test_details_are_behind_v_and_in_every_report(show, tmp_path):
    run = builders.run(builders.result(eager_rate=4000.0))
    brief, full, report = show(run), show(run, "-v"), show(run, "--format", "markdown")
    show(run, "-o", "report.txt")
    assert brief.startswith("Score 50,000") and "stock PyTorch" in brief and brief.count("This run") == 1
    for detail in ("logits", "Eager loop", "torch 2.11.0"):
        assert detail not in brief
        assert detail in full and detail in report and detail in (tmp_path / "report.txt").read_text("utf-8")


def test_no_warning_or_failure_is_behind_v(show):
    good = builders.result(blocks=builders.blocks(5000, wobble=0.05))
    unchecked = builders.result(batch=64, check=replace(good.check, reference=None))
    failed = replace(builders.result(batch=512), status="failed", rate=None, error="Out of memory.")
    screen = words(show(builders.run(good, unchecked, failed)))
    assert "is unsteady" in screen and "Out of memory." in screen and "No float64 reference" in screen
    assert "Next," not in screen


def test_prefill_and_decoding_are_explained(show):
    screen = show(builders.run(builders.tokens("llama-1b", "prefill", 9e4), builders.tokens("llama-1b", "decode", 500)))
    assert "reading the prompt" in screen and "one token at a time" in screen


def test_a_neighbour_that_ran_other_code_says_so(show):
    compiled = replace(builders.result().settings, compiled=True)
    screen = words(show(builders.run(builders.result(32_000, tier="peak", settings=compiled))))
    assert "NVIDIA H200, batch 256, our" in screen


def test_a_new_device_is_told_to_submit_and_that_works(show):
    command = advised(show(builders.run()))
    assert command == ["submit", "my run.json"] and main([*command, "--dry-run"]) == 0


def test_a_run_that_the_leaderboard_would_refuse_is_not_told_to_submit(show):
    assert advised(show(builders.run(builders.result(blocks=builders.blocks(5000, wobble=0.2)))))[0] == "compare"


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["amd*base*", "*h200-classic*", "*h200-gpt2-peak*", "*llama-1b-base*", "*3-peak*"])
def test_the_next_step_after_a_real_run_works(pattern, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    main(["show", min(SUBMISSIONS.glob(pattern))])
    assert main(advised(capsys.readouterr().out)) == 0
    assert "No ratio:" not in capsys.readouterr().out


CPU = builders.device("Test CPU", backend="cpu", vendor="Test", threads=8)


def timed(seconds, **changes):
    return builders.run(builders.result(blocks=tuple(Block(count=256, seconds=each) for each in seconds), **changes))


@pytest.mark.parametrize(
    ("seconds", "advice"),
    [
        ((25.0,), "run with --seconds 100"),
        ((1.2, 1.5) * 8, "run with --seconds 175"),
        ((0.194, 0.206) * 50, "run with --seconds 65"),
        ((22.0, 28.0, 27.0), None),
    ],
)
def test_more_seconds_are_advised_only_where_they_help(show, seconds, advice):
    screen = words(show(timed(seconds, model="cnn")))
    assert advice in screen if advice else "did not settle" in screen and "--seconds" not in screen


@pytest.mark.parametrize("device", [CPU, builders.device()])
@pytest.mark.parametrize(
    ("seconds", "advice"),
    [
        ((25.0,), "Run again without --seconds."),
        ((1.2, 1.5) * 8, "run again without --seconds."),
        ((1.1, 1.6) * 66, "run again with --seconds 440."),
        ((22.0, 28.0, 27.0), "and run again."),
    ],
)
def test_a_runs_warning_says_what_submit_will(show, capsys, device, seconds, advice):
    screen = words(show(timed(seconds, devices=(device,))))
    assert main(["submit", "my run.json", "--dry-run"]) == 1
    refusal = words(capsys.readouterr().out).partition("Rejected ")[2]
    assert refusal.endswith(advice) and refusal in screen


def test_a_cpu_that_is_steady_enough_to_submit_gets_no_warning(show):
    assert "Warning" not in show(timed((1.3, 1.4) * 8, devices=(CPU,)))
    assert main(["submit", "my run.json", "--dry-run"]) == 0


def test_health_does_not_advise_its_seconds_for_the_score_since_they_are_the_burn_ins(show):
    run = result_file.read(DATA / "health" / "h200-1.json")
    unsteady = [replace(each, settled=False, interval_percent=0.6) if each.score else each for each in run.results]
    screen = words(show(replace(run, results=tuple(unsteady))))
    assert "did not settle" in screen and "--seconds" not in screen


@pytest.mark.parametrize(
    ("value", "percent", "shown"),
    [(93277.0, 0.04, "93,277"), (67049.0, 4.9, "67,000"), (2619.66, 28, "2,600"), (8.67, 47, "8.7"), (99.7, 20, "100")],
)
def test_a_figure_has_the_digits_that_its_interval_deserves(value, percent, shown):
    assert figure(value, percent) == shown


def test_a_ratio_from_a_noisy_run_has_two_digits(show, capsys):
    show(builders.run(builders.result(blocks=builders.blocks(3.5625, wobble=0.35))))
    assert main(["compare", "my run.json", "h100"]) == 0
    screen = words(capsys.readouterr().out)
    assert "about 2,600 times as fast" in screen and "2,600x" in screen and "2,619" not in screen


@pytest.mark.slow
def test_a_run_with_seconds_says_where_its_time_went(command):
    done = command(*QUICK)
    assert done.status == 0 and "s starting PyTorch" in done.err and "on top of --seconds" in done.err
