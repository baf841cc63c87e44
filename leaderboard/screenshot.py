"""Build the site and photograph it: `python leaderboard/screenshot.py docs/leaderboard.png`.

Needs playwright, and Chromium either on PATH or from `playwright install chromium`.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import ViewportSize, sync_playwright

ROOT = Path(__file__).resolve().parents[1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", type=Path)
    parser.add_argument("--folder", type=Path, default=ROOT / "leaderboard" / "submissions")
    parser.add_argument("--view", default="", help="what follows # in the address, such as base/FP16")
    parser.add_argument("--phone", action="store_true")
    parser.add_argument("--dark", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as site, sync_playwright() as playwright:
        build = [sys.executable, str(ROOT / "main.py"), "leaderboard", str(options.folder), "-o", site]
        subprocess.run(build, check=True, stdout=subprocess.DEVNULL)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        size = ViewportSize(width=360, height=844) if options.phone else ViewportSize(width=1240, height=900)
        page = browser.new_page(
            viewport=size, device_scale_factor=1.5, color_scheme="dark" if options.dark else "light"
        )
        page.goto(f"{Path(site, 'index.html').as_uri()}#{options.view}")
        page.screenshot(path=options.picture)


if __name__ == "__main__":
    main()
