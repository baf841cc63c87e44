"""The leaderboard's page in a real browser."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from builders import device, result, run

from insights.cli import main
from insights.leaderboard.rules import WEAK
from insights.results import store
from insights.results.result import Telemetry

playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
expect = playwright.expect

ROOT = Path(__file__).parents[2]
HOSTILE = '</script><img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        found = shutil.which("chromium") or shutil.which("chromium-browser") or driver.chromium.executable_path
        if not os.path.exists(found):
            pytest.skip("Chromium is not installed: put it on PATH, or run `playwright install chromium`")
        yield driver.chromium.launch(executable_path=found)


@pytest.fixture
def visit(browser):
    """Opens a site from its file, and fails the test on a script error or on any other request."""
    context, faults = browser.new_context(), []

    def open_site(site, fragment=""):
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(site.as_uri()) or faults.append(request.url))
        page.goto((site / "index.html").as_uri() + fragment)
        return page

    yield open_site
    context.close()
    assert faults == []


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    results = [result(100 + i, dtype="BF16", devices=(device(f"Filler {i}"),)) for i in range(120)]
    results += [
        result(4000, devices=(device("Fast"),), telemetry=(Telemetry(watts=800.0),)),
        result(2000, devices=(device("Frugal", vendor="AMD"),), telemetry=(Telemetry(watts=100.0),)),
        result(3000, devices=(device(HOSTILE),)),
    ]
    store.write(folder / "in" / "all.json", run(*results))
    assert main(["leaderboard", str(folder / "in"), "-o", str(folder / "site")]) == 0
    return folder / "site"


def names(page):
    return page.locator(".name").all_text_contents()


def classic_flags(batch, images):
    return ["-bs", str(batch), "-s", f"{(images + 0.5) * 12296 / 2**20:.4f}", "-e", "1"]


def submit_a_real_run(folder, capsys):
    """A busy machine is rightly refused as unsteady, so this starts with a classic run of three steps.

    Those are too few blocks to be judged for steadiness, which suits a slow and noisy machine. A fast one may finish
    them too soon, and gets a long run. Any refusal but `short` or `unsteady` fails at once.
    """

    def attempt(flags):
        file = folder / "run.json"
        file.unlink(missing_ok=True)
        command = [sys.executable, str(ROOT / "main.py"), "-d", "cpu", "-mt", "resnet50", *flags, "-o", str(file)]
        done = subprocess.run(command, capture_output=True, timeout=600, cwd=folder)
        assert done.returncode == 0, done.stderr
        main(["submit", str(file), "-o", str(folder / "submissions"), "--json"])
        problems = json.loads(capsys.readouterr().out)["problems"]
        assert all(problem["rule"] in WEAK for problem in problems), problems
        return store.read(file).results[0], problems

    measured, problems = attempt(classic_flags(12, 36))
    if problems:
        measured, problems = attempt(classic_flags(12, round(10 * measured.images_per_s)))
    assert problems == []
    return measured


def test_a_real_run_reaches_the_page_which_filters_and_sorts(visit, tmp_path, capsys):
    measured = submit_a_real_run(tmp_path, capsys)
    folder = tmp_path / "submissions"
    assert main(["validate", str(folder)]) == 0
    assert main(["leaderboard", str(folder), "-o", str(tmp_path / "site")]) == 0
    page = visit(tmp_path / "site", f"#{measured.tier}/{measured.dtype}")
    ours = page.locator(".entry.verified")
    assert float(ours.locator(".meter b").inner_text().replace(",", "")) == pytest.approx(measured.score, rel=0.006)
    ours.get_by_role("button", name=measured.device_name).click()
    raw = tmp_path / "site" / page.get_by_role("link", name="Raw file").get_attribute("href")
    assert store.read(raw).results[0].blocks == measured.blocks

    page.get_by_role("tab", name="classic").click()
    page.get_by_role("tab", name="FP32").click()
    page.get_by_label("Search").fill("titan")
    assert names(page) == ["NVIDIA TITAN Xp 12GB", "NVIDIA TITAN X (Pascal) 12GB"]
    page.get_by_role("button", name="Score").click()
    assert names(page) == ["NVIDIA TITAN X (Pascal) 12GB", "NVIDIA TITAN Xp 12GB"]


def test_the_page_filters_and_sorts_and_keeps_names_as_text(visit, site):
    page = visit(site, "#base/FP16")
    assert names(page) == ["Fast", HOSTILE, "Frugal"]
    assert page.title() == "Insights leaderboard" and page.locator("img").count() == 0
    page.get_by_role("button", name="Images/joule").click()
    assert names(page) == ["Frugal", "Fast", HOSTILE]
    page.get_by_role("button", name="Images/joule").click()
    assert names(page) == ["Fast", "Frugal", HOSTILE]  # unmeasured comes last either way
    page.get_by_label("Vendor").select_option("AMD")
    assert names(page) == ["Frugal"]
    page.get_by_label("Search").fill("nothing like it")
    expect(page.get_by_role("status")).to_contain_text("Nothing matches")
    page.get_by_role("button", name="Clear the filters").click()
    assert len(names(page)) == 3


def test_two_devices_go_side_by_side_with_a_ratio_only_within_one_tier(visit, site):
    page = visit(site, "#base/FP16")
    page.get_by_label("Compare Frugal").check()
    page.get_by_label("Compare Fast").check()
    expect(page.locator("#pair")).to_contain_text("2.00\u00d7")
    page.get_by_role("tab", name="classic").click()
    page.get_by_label("Compare Apple M4 GPU").check()
    expect(page.locator("#pair")).to_contain_text("1,591")
    expect(page.locator("#pair")).not_to_contain_text("\u00d7")


def test_a_long_ranking_is_drawn_a_page_at_a_time_and_searched_whole(visit, site):
    page = visit(site)
    assert len(names(page)) == 100
    page.get_by_label("Search").fill("filler 7")
    assert "Filler 7" in names(page)  # the 113th
    page.get_by_label("Search").fill("")
    page.get_by_role("button", name="Show more").click()
    assert names(page)[-1] == "Filler 0"


def test_the_page_works_by_keyboard_and_fits_a_phone(visit, site):
    page = visit(site, "#base/FP16")
    page.set_viewport_size({"width": 340, "height": 700})
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("tab", name="classic", selected=True)).to_be_focused()
    page.locator(".name").first.press("Enter")
    expect(page.locator(".details")).to_contain_text("Not verified. Published in GPU-Insights")
    assert page.evaluate("document.documentElement.scrollWidth") == 340


def test_with_no_submissions_the_page_opens_on_the_published_rows(visit, tmp_path):
    assert main(["leaderboard", str(tmp_path), "-o", str(tmp_path / "site")]) == 0
    expect(visit(tmp_path / "site", "#peak/nonsense").locator(".entry.published")).to_have_count(17)
