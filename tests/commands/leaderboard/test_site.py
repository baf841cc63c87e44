"""The leaderboard's page in a real browser."""

import dataclasses
import json

import pytest
from browsing import DESKTOP, FITS_ACROSS, PHONE, fragment_of, go_back, reload
from builders import device, result, run, tokens
from made_up_boards import new_workloads
from msgspec.structs import replace

from backends import cpu
from insights.catalogue import submissions
from insights.cli import main
from insights.commands.leaderboard import tabs
from insights.core import store
from insights.core.result import Block, HostLimit, Telemetry
from insights.workloads.vision.classic import images_in

expect = pytest.importorskip("playwright.sync_api", reason="playwright is not installed").expect

H100, H200 = "NVIDIA H100 80GB HBM3", "NVIDIA H200"
HOSTILE = '</script><img src=x onerror="document.title=1">'


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    """The site of the results that ship with Insights."""
    folder = tmp_path_factory.mktemp("real")
    assert main(["leaderboard", submissions.BUNDLED, "-o", folder]) == 0
    return folder


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("board")
    results = [result(100 + i, dtype="BF16", devices=(device(f"Filler {i}"),)) for i in range(120)]
    eager = {"settings": replace(result().settings, graph=False), "host": HostLimit(limited=True, share=1.0)}
    results += [
        result(4000, devices=(device("Fast"),), telemetry=(Telemetry(watts=800.0),), eager_rate=3500.0),
        result(2000, devices=(device("Frugal", vendor="AMD"),), telemetry=(Telemetry(watts=100.0),)),
        result(5000, batch=512, devices=(device("Frugal", vendor="AMD"),)),
        result(3000, devices=(device(HOSTILE),), **eager),
        result(900, tier="classic", devices=(device("NVIDIA GeForce RTX 3090"),), **classic()),
        tokens("llama-1b", "decode", 321, devices=(device("Talker"),)),
    ]
    store.write(folder / "in" / "all.json", run(*results))
    for speed in (3900, 4200):
        other = run(result(speed, devices=(device("Fast"),)), machine=replace(run().machine, cpu=f"Host {speed}"))
        store.write(folder / "in" / f"{speed}.json", other)
    for speed in (500, 540, 549.598):
        store.write(
            folder / "in" / f"{speed}.json", run(tokens("llama-1b", "decode", speed, devices=(device("Lone"),)))
        )
    for name, each in new_workloads().items():
        store.write(folder / "in" / f"{name}.json", each)
    build = ["leaderboard", folder / "in", "-o", folder / "site", "--repository", "https://example.org/a/b"]
    assert main(build) == 0
    assert len(list((folder / "site" / "raw").iterdir())) == len(list((folder / "in").iterdir()))
    return folder / "site"


def classic():
    settings = replace(result().settings, graph=False, fused_optimizer=False, size_mb=64.0, epochs=1)
    return {"settings": settings, "blocks": (Block(count=images_in(64), seconds=images_in(64) / 900),)}


def names(page):
    return page.locator(".entry .name").all_text_contents()


def test_it_opens_on_every_vendor_in_fp16_with_the_three_kinds_told_apart(visit, site):
    page = visit(site)
    expect(page.get_by_role("tab", name="FP16", selected=True)).to_be_visible()
    scores = [float(text.strip("\u2248").replace(",", "")) for text in page.locator(".meter b").all_text_contents()]
    assert scores == sorted(scores, reverse=True) and len(set(names(page))) == len(scores)
    assert all(name in str(names(page)) for name in ("M4", "A770", "910B", "MI50", "4090"))
    expect(page.locator(".entry.approximate", has_text="Fast")).to_contain_text("\u224835,000")
    expect(page.locator(".entry", has_text="RTX 3090")).to_contain_text("Exact")  # one row, not the published too
    expect(page.locator("#legend li")).to_have_count(3)


def test_search_ignores_spacing_takes_several_names_and_leads_to_other_views(visit, site):
    page = visit(site)
    page.get_by_label("Search").fill("m 4 rtx5090, 910 b, rtx 4070")
    assert names(page) == ["NVIDIA GeForce RTX 5090 32GB", "Ascend910B2", "Apple M4 GPU"]
    expect(page.locator("#unmatched")).to_contain_text("No device is called \u201crtx 4070\u201d")
    page.get_by_label("Search").fill("talker")
    page.locator("#elsewhere").get_by_role("link", name="llama-1b decoding").click()
    expect(page.locator(".entry")).to_contain_text("321")
    expect(page.get_by_role("button", name="Tokens/s")).to_be_visible()
    page.get_by_role("tab", name="Training").click()
    page.get_by_role("tab", name="gpt2").click()
    expect(page.get_by_role("status")).to_contain_text("No results yet. To be the first, measure with -mt gpt2")


def test_a_peak_row_says_whose_code_ran(visit, real):
    expect(visit(real, "#peak/FP16").locator(".entry", has_text=H100)).to_contain_text("our kernels of 0.")


def test_the_page_filters_and_sorts_and_keeps_names_as_text(visit, site):
    page = visit(site, "#base/FP16")
    assert names(page) == ["Fast", HOSTILE, "Frugal"]
    assert page.locator(".entry .doubt").all_text_contents() == ["Noisy", "May be limited by the CPU"]
    page.get_by_role("button", name="Images/J").click()
    assert names(page) == ["Frugal", "Fast", HOSTILE]
    page.get_by_role("button", name="Images/J").click()
    assert names(page) == ["Fast", "Frugal", HOSTILE]  # unmeasured comes last either way
    page.get_by_label("Vendor").select_option("AMD")
    assert names(page) == ["Frugal"]
    page.get_by_role("button", name="Clear the filters").click()
    page.get_by_role("link", name=HOSTILE).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(HOSTILE)
    assert page.locator("img").count() == 0


def test_a_devices_page_gives_its_range_over_machines_and_says_whether_mine_is_normal(visit, site):
    page = visit(site, "#base/FP16")
    page.get_by_role("link", name="Fast", exact=True).click()
    expect(page.locator(".figures").first).to_contain_text("39,000 to 42,000 \u00b7 3 machines")
    for typed, words in (("39,200", "Normal: 39,200 is 2.0% below"), ("20.000", "Low: 20,000"), ("x", "Type a number")):
        page.get_by_label("Your figure").fill(typed)
        expect(page.locator("#verdict")).to_contain_text(words)
    rated = visit(site, "#page=device&device=NVIDIA GeForce RTX 4090 24GB").locator("#device-page")
    expect(rated).to_contain_text("1,008 GB/s")
    expect(rated).to_contain_text("not verified. They come from GPU-Insights")


def test_side_by_side_pairs_equal_batches_and_leads_with_the_ratio(visit, site):
    page = visit(site, "#base/FP16")
    page.get_by_label("Compare Frugal").check()
    page.get_by_label("Compare Fast").check()
    # Not 0.80 against batch 512. Fast's three machines are 7% apart.
    expect(page.locator("#tray")).to_contain_text("Fast is about 2.00\u00d7 as fast as Frugal Noisy")
    page.get_by_label(f"Compare {HOSTILE}").check()
    page.get_by_role("link", name="Side by side").click()
    expect(page.locator("#versus-page .ratio b")).to_have_text(["2.00\u00d7", "1.50\u00d7"])


def test_a_shared_link_reload_and_back_all_restore_the_view(visit, site):
    page = visit(site)
    page.get_by_role("tab", name="base").click()
    page.get_by_label("Search").fill("fast, frugal")
    page.get_by_role("button", name="Score").click()
    page.get_by_label("Compare Fast").check()
    shared = visit(site, fragment_of(page))
    page.get_by_role("link", name="Fast", exact=True).click()
    page.get_by_label("Your figure").fill("41000")
    reload(page)
    expect(page.locator("#verdict")).to_contain_text("41,000 is 2.5% above")
    go_back(page)
    for each in (page, shared):
        expect(each.locator(".entry .name")).to_have_text(["Frugal", "Fast"])
        expect(each.get_by_label("Compare Fast")).to_be_checked()
    for _ in range(3):
        go_back(page)
    expect(page.get_by_role("tab", name="classic", selected=True)).to_be_visible()


def test_a_long_ranking_is_drawn_a_page_at_a_time_and_searched_whole(visit, site):
    page = visit(site, "#base/BF16")
    assert len(names(page)) == 100
    page.get_by_label("Search").fill("filler 7")
    assert names(page) == ["Filler 7"]  # the 113th
    page.get_by_label("Search").fill("")
    page.get_by_role("button", name="Show more").click()
    assert names(page)[-1] == "Filler 0"


@pytest.mark.parametrize("screen", [PHONE, DESKTOP], ids=["phone", "desktop"])
def test_every_page_fits_with_its_answer_on_the_first_screen(visit, site, screen):
    for address, answer in (
        ("#", ".entry"),
        ("#llama-8b-serve-base/BF16", ".entry"),
        ("#page=device&device=Server", ".headlines > :last-child"),
        ("#page=device&device=Server&ask=100", "#verdict"),
        ("#page=versus&pick=Fast&pick=Apple+M4+GPU", "#versus-page .ratio b"),
        ("#page=join", "pre:has-text('main.py -o result.json')"),
    ):
        page = visit(site, address, screen)
        expect(page.locator(answer).first).to_be_in_viewport(ratio=0.99)
        assert page.evaluate(FITS_ACROSS), address


def test_no_menu_is_cut_off_on_a_phone(visit, real):
    widest = """(menu) => {
      const [pen, style] = [document.createElement("canvas").getContext("2d"), getComputedStyle(menu)];
      pen.font = `${style.fontSize} ${style.fontFamily}`;
      const widths = [...menu.options].map((option) => pen.measureText(option.text).width);
      return Math.max(...widths) + 2 * parseFloat(style.paddingLeft) + 20;
    }"""
    for address in ("#", f"#page=device&device={H100}"):
        menus = visit(real, address, PHONE).get_by_role("combobox").all()
        assert len(menus) > 1 and all(menu.evaluate(widest) <= menu.bounding_box()["width"] for menu in menus)


def test_the_tray_never_hides_the_keyboards_focus(visit, real):
    page = visit(real, f"#pick={H100}&pick=Ascend910B2", PHONE)
    page.locator(".entry .name").first.focus()
    for _ in range(24):
        page.keyboard.press("Tab")
        page.wait_for_function(
            "() => document.activeElement.getBoundingClientRect().bottom <= tray.getBoundingClientRect().top"
        )


@pytest.mark.parametrize("back", ["the browser's", "the page's"])
@pytest.mark.parametrize("link", ["Apple M4 GPU", "Add your device"])
def test_back_keeps_the_place_and_the_ticks(visit, real, back, link):
    page = visit(real, screen=PHONE)
    page.get_by_label("Compare Apple M4 GPU").check()
    page.get_by_role("link", name=link).scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    page.get_by_role("link", name=link).click()
    expect(page.get_by_role("heading", level=1)).to_have_text(link)
    assert page.evaluate("scrollY") == 0 and (place > 1000 or link == "Add your device")
    go_back(page) if back == "the browser's" else page.get_by_role("link", name="Ranking").click()
    expect(page.get_by_label("Compare Apple M4 GPU")).to_be_checked()
    page.wait_for_function("(place) => Math.abs(scrollY - place) < 2", arg=place)


def test_back_out_of_a_search_keeps_what_was_ticked_in_it(visit, real):
    page = visit(real)
    for name in (H200, H100):
        page.get_by_label("Search").fill(name)
        page.get_by_label(f"Compare {name}").check()
    go_back(page)
    expect(page.get_by_label("Search")).to_have_value("")
    expect(page.locator(".entry.picked")).to_have_count(2)


def test_two_devices_ticked_among_classic_scores_are_compared_in_base(visit, real):
    page = visit(real)
    expect(page.locator(".entry", has_text=H200)).to_contain_text("May be limited by the CPU")
    for name in (H200, H100):
        page.get_by_label(f"Compare {name}").check()
    tray = page.locator("#tray")
    expect(tray).to_contain_text(f"{H100} is 0.88\u00d7 as fast as {H200}")
    expect(tray).to_contain_text("resnet50 training \u00b7 base \u00b7 FP16")
    page.get_by_role("link", name="Side by side").click()
    expect(page.locator(".job h2").first).to_have_text("Training")
    page.get_by_text("Other figures in common").first.click()
    weak = page.locator(".figures", has_text="resnet50 training \u00b7 classic \u00b7 FP16")
    expect(weak.locator("li").last).to_contain_text("May be limited by the CPU")


def test_a_figures_warning_goes_with_its_ratio(visit, real):
    page = visit(real, "#pick=Apple M4 GPU&pick=Ascend910B2")
    expect(page.locator("#tray .remark")).to_contain_text("Ascend910B2: ")
    page.get_by_role("link", name="Side by side").click()
    for place in (".job", ".figures:has-text('classic \u00b7 FP16')"):
        expect(page.locator(place)).to_contain_text("loss scaling may have overflowed")


def test_a_runs_own_note_goes_with_its_ratio(visit, site):
    page = visit(site, "#page=versus&pick=Server&pick=Desktop")
    expect(page.locator(".job").first).to_contain_text("Desktop: power limit 250 W")


def test_runs_from_one_machine_have_a_spread_too(visit, site):
    expect(visit(site, "#page=device&device=Lone").locator(".figures")).to_contain_text(
        "500 to 550 \u00b7 1 machine, 3 runs"
    )


def test_a_devices_own_listed_figure_is_normal_and_another_tier_is_offered_by_name(visit, real):
    page = visit(real, "#base/FP16")
    in_base = page.locator(".entry", has_text=H100).locator(".meter b").inner_text()
    page = visit(real)
    listed = page.locator(".entry", has_text=H100).locator(".meter b").inner_text()
    page.get_by_role("link", name=H100).click()
    page.get_by_label("Your figure").fill(listed)
    expect(page.locator("#verdict")).to_contain_text(f"Normal: {listed} is the same as")
    page.get_by_label("Your figure").fill(in_base)
    expect(page.locator("#verdict")).to_contain_text(f"in classic FP16, {listed}")
    page.get_by_role("button", name="Compare with base FP16").click()
    expect(page.locator("#verdict")).to_contain_text(f"Normal: {in_base}")


def test_a_number_is_read_as_people_write_it(visit, site):
    for name, read, spellings in (
        ("Lone", "550", ("549.598", "549,598", "549.598 tokens/s", "549,6", "0.5496k", "\uff15\uff15\uff10")),
        ("Fast", "39,200", ("39.200", "39 200", "39,200.4", "39.200,4", "39'200", "39.2k", "score 39200")),
    ):
        page = visit(site, f"#page=device&device={name}")
        for typed in spellings:
            page.get_by_label("Your figure").fill(typed)
            expect(page.locator("#verdict")).to_contain_text(f"Normal: {read} is")
    for typed in ("-5", "1.2.3", "0", "."):
        page.get_by_label("Your figure").fill(typed)
        expect(page.locator("#verdict")).to_contain_text("Type a number")


def test_a_search_says_when_it_shows_other_devices_than_were_named(visit, real):
    page = visit(real)
    for typed, instead in (("h100 94 GB", H100), ("4090 ti", "4090"), ("h100 pcie", H100), ("rtx 2080", "2080 Ti")):
        page.get_by_label("Search").fill(typed)
        expect(page.locator("#unmatched")).to_contain_text("Shown in its place")
        assert names(page) and all(instead in name for name in names(page))
    page.get_by_label("Search").fill("a100 80gb")
    expect(page.locator("#unmatched")).to_contain_text("No device is called \u201ca100 80gb\u201d")
    assert H100 not in names(page)
    for typed in ("h100 80 gb", "h100 sxm", "h200 141gb", "2080 ti 22gb", "m4", "radeon"):
        page.get_by_label("Search").fill(typed)
        assert names(page) and page.locator("#unmatched").inner_text() == "", typed


def test_a_link_says_what_it_names_that_is_not_here_and_changes_no_baseline(visit, real):
    page = visit(real, f"#page=versus&pick=Gone&pick={H100}&pick={H200}")
    expect(page.get_by_role("alert")).to_contain_text("a device that is not here: \u201cGone\u201d")
    expect(page.locator(".ratio")).to_have_count(0)
    page.get_by_role("link", name=f"Make {H100} the baseline").click()
    expect(page.locator(".ratio").first).to_contain_text(f"as fast as {H100}")
    expect(visit(real, "#view=gone/FP16").get_by_role("alert")).to_contain_text("a ranking that is not here")


def test_workloads_are_grouped_by_job_and_a_batch_is_not_ranked_against_one_user(visit, site):
    page = visit(site)
    expect(page.locator("#workloads")).to_contain_text("llama-8b LoRA fine-tuning")
    page.get_by_role("tab", name="Generating for one user").click()
    page.get_by_role("tab", name="llama-8b", exact=True).click()
    assert names(page) == ["Server"]
    page.get_by_role("tab", name="llama-8b int4").click()
    assert names(page) == ["Server", "Desktop"]
    page.get_by_role("tab", name="Generating in batches").click()
    assert names(page) == ["Desktop"]
    page = visit(site, screen=PHONE)
    page.get_by_label("Job and workload").select_option("sdxl denoising")
    expect(page.locator(".entry")).to_contain_text("14.0")


def test_serving_is_ranked_within_the_latency_target_and_has_its_curves(visit, site):
    page = visit(site)
    page.get_by_role("tab", name="Serving").click()
    assert names(page) == ["Server", "Desktop"]
    expect(page.locator(".entry .batch")).to_have_text(["128", "8"])
    expect(page.get_by_role("status")).to_contain_text("no run met the latency target: Sluggish")
    assert [page.locator(f"#curves {part}").count() for part in ("polyline", ".met", ".missed")] == [3, 7, 3]
    for name in ("Desktop", "Server"):
        page.get_by_label(f"Compare {name}").check()
    expect(page.locator("#tray")).to_contain_text("Server is 12.00\u00d7 as fast as Desktop")
    page.get_by_role("link", name="Side by side").click()
    expect(page.locator(".job").first).to_contain_text("within the latency target")
    expect(page.locator("#versus-page polyline")).to_have_count(2)
    expect(visit(site, "#page=device&device=Sluggish").locator(".figures")).to_contain_text("beyond the latency")


def test_what_a_device_can_run_is_estimated_and_stays_out_of_the_rankings(visit, real, site):
    page = visit(real, "#page=device&device=NVIDIA GeForce RTX 3090 24GB")
    expect(page.locator("#estimates")).to_contain_text("Estimated tokens/s")
    fit, speed = page.locator("#estimates tr", has_text="llama-8b").first.locator("td").all_inner_texts()[1:]
    assert fit.startswith("yes") and speed.startswith("~")
    expect(page.locator("#estimates tr", has_text="llama-70b").first).to_contain_text("no, 24 GB")
    assert "llama-70b" not in (real / "leaderboard.csv").read_text(encoding="utf-8")
    expect(visit(site, "#page=device&device=Fast").locator("#device-page")).to_contain_text("There is no estimate")


def test_joining_says_what_the_suite_plans_and_has_a_command_for_every_other_workload(
    visit, site, planning, monkeypatch
):
    roomy = dataclasses.replace(cpu.Cpu().devices()[0], memory_bytes=80 * 2**30, shares_host_memory=False)
    monkeypatch.setattr(cpu.Cpu, "devices", lambda self: [roomy])

    def planned(command):
        status, out = planning(*command.split()[2:-2], "-d", "cpu", "--dry-run", "--json")
        assert status == 0, out
        cases = json.JSONDecoder().raw_decode(out)[0]["plan"]
        return {tabs.title(case["model"], case["mode"], case.get("weights") or "") for case in cases}

    page = visit(site, "#page=join")
    in_suite = planned(page.locator("pre:has-text('--suite')").text_content())
    assert set(page.locator("#suite span").text_content().split(", ")) == in_suite
    others = set().union(*map(planned, page.locator("#join-page details pre").all_text_contents()))
    assert in_suite | others >= {tab.title for tab in tabs.every([])} and not in_suite & others


def test_the_tabs_work_by_keyboard(visit, site):
    page = visit(site)
    page.get_by_role("tab", name="classic").press("ArrowRight")
    expect(page.get_by_role("tab", name="base", selected=True)).to_be_focused()


def test_with_no_submissions_and_a_nonsense_address_it_opens_on_the_published_rows(visit, tmp_path):
    assert main(["leaderboard", str(tmp_path), "-o", str(tmp_path / "site")]) == 0
    page = visit(tmp_path / "site", "#view=peak/nonsense&sort=x&pick=y&rows=z")
    expect(page.locator(".entry.published")).to_have_count(26)
