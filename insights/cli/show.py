"""`show`: a saved result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from insights.cli import output
from insights.cli.formats import Formats, deliver, deliver_document, save_json
from insights.options import flag, parse
from insights.results import store
from insights.views import export, report


@dataclass(frozen=True)
class ShowOptions(Formats):
    file: Path = flag(Path(), "file", type=Path, metavar="FILE", help="a result file")


def main(arguments: Sequence[str]) -> int:
    options = parse(ShowOptions, arguments, "show", "Print a saved result, or write it as a report.")
    name = options.chosen([options.file])
    run = store.read(options.file)
    if name == "json":
        save_json(run, options.output)
    elif name == "csv":
        deliver(export.results_csv(run), options.output)
        for reason in run.unread:
            output.note(reason)
    elif name:
        deliver_document(report.document(run), name, options.output)
    if options.json:
        output.print_json(run)
    return 0
