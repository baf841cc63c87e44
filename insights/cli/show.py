"""`show`: a saved result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from insights.cli import output
from insights.cli.formats import Formats, deliver, deliver_document, deliver_screen, save_json
from insights.cli.options import flag, parse


@dataclass(frozen=True)
class ShowOptions(Formats):
    file: Path = flag(Path(), "file", metavar="FILE", help="a result file")


def main(arguments: Sequence[str]) -> int:
    options = parse(ShowOptions, arguments, "show", "Print a saved result, or write it as a report.")
    name = options.chosen([options.file])

    from insights.results import store

    run = store.read(options.file)
    if name == "table":
        from insights.views.screen import screen

        deliver_screen(screen(run), options.output)
    elif name == "json":
        save_json(run, options.output)
    elif name:
        from insights.views import export, report

        if name == "csv":
            deliver(export.csv_text(report.COLUMNS, report.records(run)), options.output)
        else:
            deliver_document(report.document(run), name, options.output)
    if options.json:
        output.print_json(run)
    return 0
