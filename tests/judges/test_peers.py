"""Is it normal? And who counts as another machine."""

import pytest
from builders import device, result, run
from msgspec.structs import replace

import insights
from insights.catalogue import submissions
from insights.cli import main
from insights.core import store
from insights.core.result import HostLimit, Telemetry
from insights.judges import peers


def theirs(speed, cpu="Test CPU", **changes):
    return run(
        result(speed), **{"machine": replace(run().machine, cpu=cpu), "created": "2026-11-01T00:00:00Z"} | changes
    )


@pytest.fixture
def shown(monkeypatch, tmp_path, capsys):
    """A run's `normal`, and what `show` prints of it, given the runs on record."""

    def show(ours, *on_record, form="table"):
        monkeypatch.setattr(submissions, "verified", lambda: [(each, each.results[0]) for each in on_record])
        store.write(tmp_path / "a.json", ours)
        assert main(["show", tmp_path / "a.json", "--format", form]) == 0
        loaded = insights.load(tmp_path / "a.json")
        assert loaded.ok  # whether a figure is normal does not decide a plain run's exit status
        return loaded.results[0].normal, " ".join(capsys.readouterr().out.split())

    return show


THREE_MACHINES = [theirs(4000 + i, "A") for i in range(4)] + [theirs(5000, "B"), theirs(5010, "C")]
LOWERED = Telemetry(power_limit_w=200.0, default_power_limit_w=300.0)


@pytest.mark.parametrize(
    ("measured", "normal", "words"),
    [
        (
            result(4950),
            "pass",
            "Normal: 1.0% slower than the median of 3 other machines with this device (score 50,000)",
        ),
        (result(5001), "pass", "Normal: the same speed as"),
        (result(6000), "pass", "Faster than usual: 20% faster than"),
        (result(2500, telemetry=(Telemetry(other_processes=1),)), "fail", "is busy"),
        (result(4500, telemetry=(LOWERED,)), "fail", "lowered power limit"),
        (result(4500, host=HostLimit(limited=True, share=1.0)), "fail", "a CPU that cannot launch"),
        (result(4500), "fail", "No sensor reading explains"),
        (result(2500, batch=32), "unjudged", "no other run on record"),
        (result(2500, devices=(device("Test GPU Laptop"),)), "unjudged", "no other run on record"),
    ],
)
def test_a_ranked_run_says_under_its_figure_whether_it_is_normal(shown, measured, normal, words):
    found, text = shown(run(measured), *THREE_MACHINES)
    assert found == normal and text.index(words) < text.index("Workload")
    assert text.startswith("!! ") == (normal == "fail")


@pytest.mark.parametrize(
    ("form", "heading"),
    [("table", "!! {}"), ("markdown", "# !! {}"), ("html", "<title>{}</title>"), ("html", '<h1 class="bad">{}</h1>')],
)
def test_a_slow_figure_says_so_in_the_heading(shown, form, heading):
    _, text = shown(run(result(2500)), *THREE_MACHINES, form=form)
    assert (
        heading.format(
            "Score 25,000 on Test GPU 24GB (resnet50 training, FP16, base tier), but that is 50% slower than normal"
        )
        in text
    )


def test_a_matrix_names_its_slow_case_in_the_heading(shown):
    _, text = shown(run(result(batch=8), result(2500)), *THREE_MACHINES)
    assert "base tier), but resnet50 train FP16 batch 256 is 50% slower than normal" in text[:160]


@pytest.mark.parametrize(
    ("ours", "own"),
    [
        (run(result(2500)), theirs(2500)),
        (run(result(2500)), run(result(2501))),
        (run(result(2500), node="a"), theirs(2501, "Upgraded", node="a")),
    ],
    ids=["the same blocks", "the same run", "the same node"],
)
def test_a_machine_is_not_its_own_peer(shown, ours, own):
    assert shown(ours, own)[0] == "unjudged"


def test_a_run_that_may_be_this_machines_gives_way_to_one_that_is_not(shown):
    normal, text = shown(run(result(2500)), theirs(2501), theirs(5000, "B"))
    assert normal == "fail" and "50% slower than the one other machine on record" in text


def test_where_the_files_cannot_tell_it_does_not_say_other_machine(shown):
    _, text = shown(run(result(5000)), theirs(5010))
    assert "may come from this same machine" in text and "other machine" not in text
    assert "other machine" in shown(run(result(5000), node="a"), theirs(5010, node="b"))[1]


def test_no_bundled_result_is_held_to_itself():
    for saved, each in submissions.verified():
        assert each.rate not in peers.peers(each, saved, submissions.verified()).rates


@pytest.mark.parametrize(
    ("kernels", "release", "normal"), [(True, "0.2.0", "unjudged"), (True, "0.3.1", "pass"), (False, "0.2.0", "pass")]
)
def test_slower_kernels_of_an_earlier_release_make_no_card_look_normal(shown, kernels, release, normal):
    def peak(speed, version):
        settings = replace(result().settings, kernels=kernels, compiled=not kernels)
        return result(speed, tier="peak", settings=settings, insights=version)

    assert shown(run(peak(5001, "0.3.0")), replace(theirs(5000, "A"), results=(peak(5000, release),)))[0] == normal
