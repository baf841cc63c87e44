"""Fixtures that open our pages in a real browser."""

import os
import shutil

import pytest

PHONE, DESKTOP = {"width": 390, "height": 740}, {"width": 1280, "height": 720}
FITS_ACROSS = "[...document.querySelectorAll('html, .scroll')].every((each) => each.scrollWidth <= innerWidth)"


# A page's new address reaches the browser late. Playwright's own `url`, `reload` and `go_back` ask the browser, and
# so can overtake it, as no hand can. These go through the page, in order.
def fragment_of(page):
    return page.evaluate("location.hash")


def reload(page):
    with page.expect_event("load"):
        page.evaluate("setTimeout(() => location.reload())")


def go_back(page):
    page.evaluate("window.arrived = false; addEventListener('hashchange', () => (arrived = true)); history.back()")
    page.wait_for_function("() => arrived")


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api", reason="playwright is not installed")
    playwright.expect.set_options(timeout=30_000)  # the tests share a busy machine, and time nothing
    with playwright.sync_playwright() as driver:
        found = shutil.which("chromium") or shutil.which("chromium-browser") or driver.chromium.executable_path
        if not os.path.exists(found):
            pytest.skip("Chromium is not installed: put it on PATH, or run `playwright install chromium`")
        yield driver.chromium.launch(executable_path=found)


@pytest.fixture
def visit(browser):
    """Opens a page or a site from its file, and fails the test on a script error or on any other request."""
    context, faults = browser.new_context(), []

    def open_page(path, fragment="", screen=DESKTOP):
        page = context.new_page()
        page.set_viewport_size(screen)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith(path.as_uri()) or faults.append(request.url))
        page.goto((path / "index.html" if path.is_dir() else path).as_uri() + fragment)
        return page

    yield open_page
    context.close()
    assert faults == []
