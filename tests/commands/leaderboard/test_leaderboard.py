import csv
import json
from pathlib import Path

import pytest
from builders import device, peak, result, run
from msgspec.structs import replace

from insights.cli import main
from insights.core import store
from insights.core.result import Telemetry


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()


def submit(*results, **host):
    for one in results:
        store.write(
            Path("in", f"{len(list(Path('in').iterdir()))}.json"), run(one, machine=replace(run().machine, **host))
        )


@pytest.fixture
def verified(capsys):
    def rows():
        assert main(["leaderboard", "in", "--json"]) == 0
        return [row for row in json.loads(capsys.readouterr().out)["rows"] if not row["credit"]]

    return rows


def test_repeats_of_one_setup_show_their_median_and_count(verified):
    submit(*(result(speed, telemetry=(Telemetry(watts=250.0),)) for speed in (4000, 5000, 9000)))
    (row,) = verified()
    assert (row["count"], row["score"], row["per_joule"]) == (3, pytest.approx(50000), pytest.approx(20))


def test_another_tier_precision_batch_or_thread_count_is_another_setup(verified):
    threads = result(1005, devices=(device(threads=4),))
    submit(result(1001), peak(1002), result(1003, dtype="FP32"), result(1004, batch=128), threads)
    assert [round(row["score"]) for row in verified()] == [10030, 10050, 10040, 10010, 10020]


def test_cards_of_one_name_and_two_sizes_are_told_apart(verified):
    submit(*(result(100 * size, devices=(device("Card", memory_bytes=size * 2**30),)) for size in (10, 20)))
    assert [row["setup"] for row in verified()] == ["20 GiB", "10 GiB"]


def test_a_ranking_has_one_row_a_device_at_the_usual_batch(capsys):
    sizes = (result(100 * size, devices=(device("Card", memory_bytes=size * 2**30),)) for size in (10, 20))
    submit(result(5001), result(9002, batch=512), *sizes)
    assert main(["leaderboard", "in"]) == 0
    screen = capsys.readouterr().out
    assert "Card 20GB" in screen and "Card 10GB" in screen and "50,010" in screen and "90,020" not in screen


def test_a_ranking_takes_our_latest_kernels_however_many_machines_ran_earlier_ones(verified):
    fused = replace(result().settings, kernels=True)
    for host, (speed, release) in enumerate([(5001, "0.9.0"), (5002, "0.9.0"), (4003, "0.10.0")]):
        submit(result(speed, tier="peak", settings=fused, insights=release), cpu=f"Host {host}")
    submit(peak(6004))
    assert [round(row["score"]) for row in verified() if row["ranked"]] == [40030]


@pytest.mark.parametrize(("release", "named"), [("0.3.0", 0), ("0.2.0", 2)])
def test_a_ranking_names_the_kernels_where_its_rows_ran_different_ones(capsys, release, named):
    fused = replace(result().settings, kernels=True)
    submit(result(5001, tier="peak", settings=fused, insights="0.3.0"))
    submit(result(4002, tier="peak", settings=fused, insights=release, devices=(device("Other"),)))
    capsys.readouterr()
    assert main(["leaderboard", "in"]) == 0
    assert capsys.readouterr().out.count("our kernels of 0.") == named


def test_one_machine_has_one_vote_even_after_a_reboot(verified):
    for boot in range(4):
        submit(result(1000 + boot), ram_bytes=32 * 2**30 - 4096 * boot)
    for speed in (2000, 2100, 2200):
        submit(result(speed), cpu=f"Host {speed}")
    (row,) = verified()
    assert (row["count"], row["machines"], row["score"]) == (7, 4, pytest.approx(20500))


def test_a_local_submission_does_not_hide_the_bundled_ones(capsys):
    submit(result())
    assert main(["submit", "in/0.json"]) == 0
    capsys.readouterr()
    assert main(["leaderboard"]) == 0
    screen = capsys.readouterr().out
    assert "Test GPU" in screen and "H100" in screen


def test_the_downloads_hold_every_figure_with_names_as_text():
    submit(result(devices=(device("=1+1"),), eager_rate=4000.0))
    assert main(["leaderboard", "in", "-o", "site"]) == 0
    with open("site/leaderboard.csv", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    ours = [(row["kind"], row["score"]) for row in rows if row["device"] == "'=1+1"]
    assert ours == [("exact", "50000"), ("approximate", "40000")]
    document = json.loads(Path("site/leaderboard.json").read_text(encoding="utf-8"))
    assert len(document["rows"]) + len(document["approximate"]) == len(rows)


def test_one_bad_submission_is_reported_and_does_not_stop_the_site(capsys):
    submit(result(), replace(result(7000), score=1e6), result())
    Path("in/cut.json").write_text('{"format": 1, "res')
    assert main(["leaderboard", "in", "-o", "site"]) == 0
    complaints = capsys.readouterr().err
    assert all(words in complaints for words in ("1.json: The score", "2.json: It is a duplicate", "cut.json"))
    assert [path.read_bytes() for path in Path("site/raw").iterdir()] == [Path("in/0.json").read_bytes()]


def test_a_rebuild_drops_a_withdrawn_file_and_leaves_strangers_alone(capsys):
    submit(result())
    main(["leaderboard", "in", "-o", "in/site"])
    Path("in/0.json").unlink()
    Path("in/site/raw/mine.json").write_text("{}")
    main(["leaderboard", "in", "-o", "in/site"])
    assert [path.name for path in Path("in/site/raw").iterdir()] == ["mine.json"]
    assert "Rejected" not in capsys.readouterr().err


def test_the_site_is_never_built_over_its_own_input():
    submit(result())
    main(["leaderboard", "in", "-o", "site"])
    assert main(["leaderboard", "site/raw", "-o", "site"]) == 2
    assert len(list(Path("site/raw").iterdir())) == 1


def test_the_markdown_groups_by_vendor_and_architecture_with_published_rows_apart():
    odd = (device("A|B <i>"),)
    submit(result(devices=odd), result(2000, dtype="FP32", batch=128, devices=odd))
    assert main(["leaderboard", "in", "-o", "tables.md"]) == 0
    ours, theirs = Path("tables.md").read_text(encoding="utf-8").split("## Published: classic")
    assert "### NVIDIA Ampere" in ours
    assert r"| A\|B &lt;i&gt; | Linux 6.8, driver 560.35 | 20,000 | 128 | 50,000 | 256 |" in ours
    assert "xiaoran007" in theirs and "| 24,046 | 512 | 43,733 | 1024 |" in theirs


def test_the_printed_ranking_keeps_tiers_apart_and_credits_published_rows(capsys):
    submit(result())
    assert main(["leaderboard", "in", "--top", "2"]) == 0
    out = capsys.readouterr().out
    assert out.index("base FP16") < out.index("50,000") < out.index("classic FP32") < out.index("xiaoran007")
    assert "first 2 of 28" in out
