"""`show`: a saved result."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from insights.cli import output
from insights.cli.formats import Formats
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
    options.deliver(name, run, lambda: export.results_csv(run), lambda: report.document(run))
    for reason in run.unread if name == "csv" else ():
        output.note(reason)
    return 0
