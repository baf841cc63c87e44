"""Retakes the README's pictures of the terminal, from real results. It needs the dev extra and Chromium.

python docs/screenshot.py [NAME...]
"""

import io
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright
from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

ROOT = Path(__file__).resolve().parents[1]
WIDTH = 80
# Each picture's command, and the file that it knows as result.json.
PICTURES = {
    "score": ("show result.json", "leaderboard/submissions/nvidia-h100-80gb-hbm3-base-2a09f586.json"),
    "health": ("show result.json", "insights/catalogue/data/health/h200-1.json"),
    "estimate": ("estimate llama-8b 'rtx 3090' 'rtx 5070 ti' 'arc b580' 'rx 7900 xtx' 'm4 pro' --weights q4_k_m", None),
}
PAGE = """<body style="margin:0"><pre style="display:inline-block;margin:0;padding:16px 20px;background:{background};
color:{foreground};font:13px/15px 'DejaVu Sans Mono',monospace">{code}</pre>"""


def screen(command: str, result: str | None) -> str:
    """What the command prints on a colour terminal, as HTML."""
    terminal = {"COLUMNS": str(WIDTH), "FORCE_COLOR": "1", "TERM": "xterm-256color", "NO_COLOR": "", "PYTHONUTF8": "1"}
    with tempfile.TemporaryDirectory() as folder:
        if result:
            shutil.copy(ROOT / result, Path(folder, "result.json"))
        words = [sys.executable, str(ROOT / "main.py"), *shlex.split(command)]
        printed = subprocess.check_output(words, cwd=folder, env=os.environ | terminal, encoding="utf-8")
    console = Console(file=io.StringIO(), record=True, width=WIDTH)
    console.print(Text.from_ansi(printed.rstrip()))
    return console.export_html(theme=MONOKAI, code_format=PAGE, inline_styles=True)


def main(names: list[str]) -> None:
    with sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page(device_scale_factor=2)
        for name in names or PICTURES:
            page.set_content(screen(*PICTURES[name]))
            picture = Image.open(io.BytesIO(page.locator("pre").screenshot()))
            picture.convert("RGB").quantize(128).save(ROOT / "docs" / f"{name}.png", optimize=True)


if __name__ == "__main__":
    main(sys.argv[1:])
