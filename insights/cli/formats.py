"""The output formats of the commands that read results, printed or written to -o."""

import io
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from insights.cli import output
from insights.cli.options import choice, flag, json_flag
from insights.errors import UsageError

if TYPE_CHECKING:
    from rich.console import RenderableType

    from insights.views.document import Part

_EXTENSIONS = {".txt": "table", ".md": "markdown", ".csv": "csv", ".html": "html", ".htm": "html", ".json": "json"}


@dataclass(frozen=True)
class Formats:
    format: str | None = flag(
        None,
        "--format",
        type=choice("table", "markdown", "csv", "html"),
        metavar="NAME",
        help="table, markdown, csv or html (default: by the extension of -o, or else table)",
    )
    output: Path | None = flag(None, "-o", "--output", type=Path, metavar="FILE", help="write here instead of printing")
    json: bool = json_flag()

    def chosen(self, inputs: Sequence[str | Path]) -> str | None:
        """The format to write or print besides what --json prints, if any."""
        if self.output is None:
            if self.json and self.format:
                raise UsageError("--json and --format both want standard output. Drop one, or add -o FILE.")
            return None if self.json else self.format or "table"
        refuse_overwriting(self.output, inputs)
        if name := self.format or _EXTENSIONS.get(self.output.suffix.lower()) or (self.json and "json"):
            return name
        raise UsageError(f"Cannot tell a format from the name {self.output}. Add --format, or end it in .html or .md.")


def refuse_overwriting(path: Path, inputs: Sequence[str | Path]) -> None:
    if os.path.isfile(path) and any(os.path.isfile(name) and os.path.samefile(name, path) for name in inputs):
        raise UsageError(f"-o {path} would overwrite an input. Choose another name.")


def deliver(text: str, path: Path | None) -> None:
    if path:
        output.save(path, text)
    else:
        output.print_text(text)


def deliver_screen(screen: "RenderableType", path: Path | None) -> None:
    if path is None:
        output.print_screen(screen)
        return

    from insights.views.console import console

    text = io.StringIO()
    console(text).print(screen)
    output.save(path, "".join(line.rstrip() + "\n" for line in text.getvalue().splitlines()))


def deliver_document(parts: "Sequence[Part]", name: str, path: Path | None) -> None:
    if name == "table":
        from insights.views.terminal import draw

        deliver_screen(draw(parts), path)
    elif name == "html":
        from insights.views.pages import page

        deliver(page(parts), path)
    else:
        from insights.views.export import markdown

        deliver(markdown(parts), path)


def save_json(document: Any, path: Path | None) -> None:
    from insights.results import store

    deliver(store.dumps(document).decode(), path)
