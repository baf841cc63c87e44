"""`--tolerance` passes only on whole evidence from both sides."""

import json
from pathlib import Path

import pytest
from builders import blocks, device, result, run
from msgspec.structs import replace

import insights
from insights.cli import main
from insights.core import store
from insights.core.result import BatchTrial, Telemetry
from insights.engine.findings import WRONG_REPLAY
from insights.result_file import SavedCase

HALF, FULL, BRAIN = result(1000), result(500, dtype="FP32"), result(900, dtype="BF16")
PLAN = tuple(SavedCase(model="resnet50", mode="train", dtype=each.dtype) for each in (HALF, FULL, BRAIN))
WHOLE = run(HALF, FULL, BRAIN, plan=PLAN)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def judge(capsys):
    """The outcome and the codes behind it, on which Python, the JSON, the screen and the exit status must agree."""

    def invoke(*sides, tolerance=5, **options):
        names = [side if isinstance(side, str) else saved(f"{number}.json", side) for number, side in enumerate(sides)]
        flags = [f"--{name}={value}" for name, value in (options | {"tolerance": tolerance}).items()]
        comparison = insights.compare(*names, tolerance=tolerance, **options)
        status = main(["compare", *names, *flags, "--json"])
        document = json.loads(capsys.readouterr().out)
        assert main(["compare", *names, *flags]) == status
        heading = {"pass": "Within", "fail": "OUTSIDE", "unjudged": "UNJUDGED"}[comparison.outcome]
        assert heading in capsys.readouterr().out.splitlines()[0]
        passed = comparison.outcome == "pass"
        assert passed == comparison.ok == bool(comparison) == document["ok"] == (status == 0)
        reasons = [each for each in document["codes"] if each["severity"] in ("degraded", "unjudged")]
        assert document["regressions"] == [each["message"] for each in reasons]
        return document["outcome"], sorted({each["code"] for each in reasons})

    return invoke


def saved(name, content):
    store.write_bytes(Path(name), store.dumps(content))
    return name


def failed(good):
    return replace(good, status="failed", cause="memory", rate=None, score=None, workload=None, settings=None)


def first_is(changed):
    return replace(WHOLE, results=(changed, FULL, BRAIN))


def with_a_later_releases_result():
    document = json.loads(store.dumps(run(HALF, FULL, BRAIN, HALF)))
    document["results"][3]["tier"] = "future"
    return document


@pytest.mark.parametrize(("speed", "verdict"), [(950, ("pass", [])), (1300, ("pass", [])), (940, ("fail", ["slower"]))])
def test_each_case_counts_whatever_the_mean(judge, speed, verdict):
    assert judge(WHOLE, run(result(speed), result(900, dtype="FP32"), BRAIN)) == verdict


def test_a_loss_is_named_with_its_figure():
    comparison = insights.compare(run(HALF), run(result(940)), tolerance=5)
    assert comparison.codes[0].values["percent"] == pytest.approx(6)
    assert "6.0% slower on resnet50 train FP16 base at batch 256" in comparison.regressions[0]


def test_without_a_tolerance_nothing_is_judged():
    comparison = insights.compare(WHOLE, run(result(10)))
    assert comparison and (comparison.outcome, comparison.regressions) == (None, None)


def test_a_tolerance_needs_two_sides():
    assert main(["compare", saved("a.json", WHOLE), "--tolerance", "5"]) == 2


LACKING = {
    "unfinished": (replace(WHOLE, plan=PLAN + PLAN[:1]), "unfinished"),
    "unread": (with_a_later_releases_result(), "unread"),
    "no check": (first_is(replace(HALF, check=None)), "unchecked"),
    "a failed check": (first_is(replace(HALF, check=replace(HALF.check, passed=False))), "unchecked"),
    "one block": (first_is(result(blocks=blocks(1000, count=1))), "noise-unknown"),
    "noisy": (first_is(result(blocks=blocks(1000, wobble=0.2))), "noisy"),
    "half the batch": (first_is(result(1000, batch=128)), "other-batch"),
    "a wrong replay": (first_is(HALF.with_codes([WRONG_REPLAY(optimisation="graph", error="off")])), "unsound"),
}


@pytest.mark.parametrize("case", LACKING)
def test_weak_evidence_on_either_side_is_unjudged(judge, case):
    weak, code = LACKING[case]
    assert judge(weak, WHOLE) == judge(WHOLE, weak) == ("unjudged", [code])


@pytest.mark.parametrize(
    ("partial", "as_baseline", "as_later"),
    [
        (run(HALF, plan=PLAN), ["case-unmatched", "unfinished"], ["case-missing", "unfinished"]),
        (run(HALF), ["case-unmatched"], ["case-missing"]),
        (first_is(failed(HALF)), ["baseline-failed"], ["case-failed"]),
        (run(*map(failed, WHOLE.results)), ["baseline-failed", "no-baseline"], ["case-failed"]),
    ],
    ids=["killed after one case", "fewer cases", "one failed", "all failed"],
)
def test_a_case_that_only_one_side_has_never_passes(judge, partial, as_baseline, as_later):
    assert judge(partial, WHOLE) == ("unjudged", as_baseline)
    assert judge(WHOLE, partial) == ("fail", as_later)


@pytest.mark.parametrize("partial", [run(HALF, plan=PLAN), first_is(failed(HALF))], ids=["killed", "failed"])
def test_the_same_gap_on_both_sides_does_not_pass(judge, partial):
    assert judge(partial, partial)[0] != "pass"


def test_only_narrows_the_verdict_to_the_cases_that_both_have(judge):
    assert judge(first_is(failed(HALF)), run(FULL), only="FP32") == ("pass", [])


def test_a_baseline_that_shared_its_card_is_no_standard(judge):
    busy = run(result(600, telemetry=(Telemetry(other_processes=1),)))
    assert judge(busy, run(result(700))) == ("unjudged", ["unsound"])


@pytest.mark.parametrize(
    ("speed", "wobble", "tolerance", "outcome"),
    [(1400, 0.1, 5, "pass"), (920, 0.1, 5, "unjudged"), (600, 0.1, 5, "fail"), (1000, 0.03, 1, "unjudged")],
)
def test_noise_blocks_a_verdict_only_where_it_reaches_across_the_limit(judge, speed, wobble, tolerance, outcome):
    assert judge(run(HALF), run(result(blocks=blocks(speed, wobble=wobble))), tolerance=tolerance)[0] == outcome


@pytest.mark.parametrize(("speed", "outcome"), [(1000, "pass"), (980, "fail")])
def test_steady_peak_runs_are_judged_at_a_tolerance_below_their_least_noise(judge, speed, outcome):
    sides = (run(result(tier="peak", blocks=blocks(each, wobble=0.0001))) for each in (1000, speed))
    assert judge(*sides, tolerance=1)[0] == outcome


def test_two_searches_for_the_fastest_batch_may_end_at_different_ones(judge):
    searches = (run(result(batch=batch, batch_trials=(BatchTrial(batch=batch),))) for batch in (256, 512))
    assert judge(*searches) == ("pass", [])


def test_a_published_figure_by_another_method_gives_no_verdict(judge):
    assert "approximate" in judge("rtx 5090", "h100", only="timm:resnet50 infer")[1]


def week(folder, speeds, named=True):
    for number, speed in enumerate(speeds):
        if speed:
            name = f"{folder}/{folder}-{number}.json" if named else f"{folder}/{number}.json"
            saved(name, run(result(speed), node=f"node-{number}" if named else None))
    return folder


@pytest.mark.parametrize("named", [True, False], ids=["by node", "by file"])
@pytest.mark.parametrize("expanded", [False, True], ids=["folders", "the shell's expansion"])
@pytest.mark.parametrize(
    ("speeds", "verdict"),
    [
        ((1000, 1250, 800), ("pass", [])),
        ((1000, 1000, 1000), ("fail", ["slower"])),  # the second lost 20%, and now matches the first file
        ((1000, 1250, None), ("fail", ["device-missing"])),
        ((1000, 1250, 800, 1000), ("unjudged", ["device-unmatched"])),
    ],
)
def test_each_node_of_two_folders_is_held_to_its_own_earlier_run(judge, named, expanded, speeds, verdict):
    folders = week("last", (1000, 1250, 800), named), week("this", speeds, named)
    files = [str(file) for folder in folders for file in sorted(Path(folder).iterdir())]
    assert judge(*files if expanded else folders) == verdict


def test_each_card_of_two_files_is_held_to_itself_unless_a_baseline_is_named(judge):
    before, after = (run(HALF, result(speed, devices=(device(index=1),))) for speed in (1250, 1000))
    assert judge(before, before) == ("pass", [])
    assert judge(before, after) == ("fail", ["slower"])
    assert judge(before, after, baseline="Test GPU 24GB #0 (0)") == ("pass", [])


def test_one_machines_files_in_two_folders_need_no_equal_names_but_must_all_be_readable(judge):
    for folder in ("last", "this"):
        for each in (HALF, FULL):
            saved(f"{folder}/{folder}-{each.dtype}.json", run(each))
    assert judge("last", "this") == ("pass", [])
    Path("last/cut.json").write_text("{")
    assert judge("last", "this") == judge("this", "last") == ("unjudged", ["file-skipped"])


def test_two_tables_are_judged_device_by_device(judge):
    Path("a.csv").write_text("device,images_per_s\nA,100\nB,200\n")
    Path("b.csv").write_text("device,images_per_s\nA,100\nB,150\n")
    assert judge("a.csv", "b.csv") == ("fail", ["slower"])
    assert judge("b.csv", "a.csv") == ("pass", [])
