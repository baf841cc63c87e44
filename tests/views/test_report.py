import csv
import io
import json
import re
from xml.etree import ElementTree

import pytest
from builders import result, rich_run, run

from insights.cli import main
from insights.results import store
from insights.results.result import Latency


@pytest.fixture
def file(tmp_path):
    store.write(tmp_path / "run.json", rich_run())
    return str(tmp_path / "run.json")


def curve(page, title):
    svg = ElementTree.fromstring(re.search(rf'<svg[^>]*aria-label="{title}.*?</svg>', page, re.DOTALL)[0])
    return [tuple(map(float, point.split(","))) for point in svg.find(".//polyline").get("points").split()]


@pytest.mark.parametrize("command", ["show", "compare"])
def test_the_report_draws_the_sweep_the_thermal_curves_and_the_bottleneck(file, tmp_path, command):
    assert main([command, file, "-o", str(tmp_path / "report.html")]) == 0
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    sweep, heat = curve(page, "resnet50 train FP16 base"), curve(page, "Temperature")
    assert sweep[1][0] - sweep[0][0] == pytest.approx(sweep[2][0] - sweep[1][0], abs=0.2)
    assert "Batch 64 is the smallest within 5%" in page
    assert len(heat) == 30 and heat[0][1] > heat[-1][1]  # y grows downwards
    assert len(curve(page, "Speed, images/s: sustained")) == 40
    assert "Clean its &lt;fan&gt;." in page
    assert "The limit is the loader" in page and re.search(r'loader alone.*?\n.*class="apart" width="25.0%"', page)
    assert not re.search(r"<script|src=|https?://|url\(|@import", page)


def test_the_csv_has_a_row_for_each_result_and_blanks_for_what_is_missing(file, capsys):
    assert main(["show", file, "--format", "csv"]) == 0
    rows = list(csv.DictReader(io.StringIO(capsys.readouterr().out)))
    assert [row["images_per_s"] for row in rows] == ["2000", "4900", "5000", "", "900"]
    assert rows[3]["error"] == "Interrupted."


def test_the_format_follows_the_extension_unless_it_is_given(file, tmp_path):
    assert main(["show", file, "-o", str(tmp_path / "a.md")]) == 0
    assert main(["show", file, "-o", str(tmp_path / "b.md"), "--format", "html"]) == 0
    assert (tmp_path / "a.md").read_text(encoding="utf-8").count("# Test GPU 24GB: 4 of 4") == 1
    assert (tmp_path / "b.md").read_text(encoding="utf-8").startswith("<!doctype html>")
    assert main(["show", file, "-o", str(tmp_path / "c.xlsx")]) == 2
    assert main(["show", file, "-o", file]) == 2


def test_json_prints_the_run_and_nothing_else(file, tmp_path, capsys):
    assert main(["show", file, "--json", "-o", str(tmp_path / "a.html")]) == 0
    assert json.loads(capsys.readouterr().out) == json.loads(store.dumps(rich_run()))


@pytest.mark.parametrize("form", ["table", "markdown", "html"])
@pytest.mark.parametrize("others", [(), (result(batch=8),)], ids=["alone", "in a matrix"])
def test_every_form_gives_the_check_and_the_latency(tmp_path, capsys, monkeypatch, form, others):
    monkeypatch.setenv("COLUMNS", "200")
    latency = Latency(median_ms=12.3, p99_ms=45.6, batches=200)
    store.write(tmp_path / "run.json", run(result(mode="infer", latency=latency), *others))
    assert main(["show", tmp_path / "run.json", "--format", form]) == 0
    text = capsys.readouterr().out
    assert all(figure in text for figure in ("12.3", "45.6", "1.0e-06", "1.0e-03"))
