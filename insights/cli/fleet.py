"""`fleet`: which of many machines are slow, limited, failed or missing."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from insights.api import fleets
from insights.cli import output
from insights.cli.formats import Formats, deliver, deliver_document, save_json
from insights.options import flag, parse
from insights.views import export
from insights.views.fleet import document


@dataclass(frozen=True)
class FleetOptions(Formats, fleets.Acceptance):
    paths: Sequence[Path] = flag((), "paths", type=Path, nargs="+", metavar="PATH", help="result files, or folders")


def main(arguments: Sequence[str]) -> int:
    description = "Judge each node against the median of its kind. Exits with 1 unless all are there and ok."
    options = parse(FleetOptions, arguments, "fleet", description)
    files = fleets.find_files(options.paths)
    name, fleet = options.chosen(files), fleets.judge(files, options)
    if name == "json":
        save_json(fleet, options.output)
    elif name == "csv":
        rows = (asdict(node) | {"findings": " ".join(node.findings + node.warnings)} for node in fleet.nodes)
        deliver(export.csv_text(["name", "status", "percent", "findings"], rows), options.output)
    elif name:
        deliver_document(document(fleet), name, options.output)
    if options.json:
        output.print_json(fleet)
    return int(not fleet.ok)
