"""`compare`: results, published devices and the user's own figures, side by side."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields

from insights.analysis.economics import Record
from insights.api import comparing
from insights.cli import output
from insights.cli.formats import Formats, deliver, deliver_document, save_json
from insights.inputs import sources
from insights.options import flag, parse, program

_EXAMPLES = """\
examples:
  {0} compare before.json after.json --tolerance 5
  {0} compare result.json m4 a770 910b "rtx 4090"
  {0} compare results/ "rtx 4090" -o report.html
  {0} compare "rtx 3090" "rtx 4090" --only "resnet50 FP16" \\
      --price 3090=700,4090=1600 --job 1e8

A CSV needs `device` and one of images_per_s, ms_per_image, tokens_per_s,
seconds or score. It may add model, mode, dtype, tier, batch, year, price,
price_per_hour and watts."""


@dataclass(frozen=True)
class CompareOptions(Formats, comparing.Question):
    files: Sequence[str] = flag(
        (), "files", type=str, nargs="+", metavar="FILE", help="a result, a folder, a CSV file or a bundled device"
    )


def main(arguments: Sequence[str]) -> int:
    description = "Compare devices, and judge whether an upgrade pays."
    options = parse(CompareOptions, arguments, "compare", description, _EXAMPLES.format(program()))
    name = options.chosen(options.files)

    from insights.views import comparison as view
    from insights.views import export, report

    loaded = sources.load(options.files, options.encoding)
    for reason in loaded.skipped:
        output.note(reason)
    comparison = comparing.arrange(loaded.devices, options)
    answer = comparing.answer(comparison, options, loaded)
    if name == "json":
        save_json(answer, options.output)
    elif name == "csv":
        deliver(export.csv_text([field.name for field in fields(Record)], map(asdict, answer.rows)), options.output)
        for warning in (*answer.warnings, *(answer.regressions or ())):
            output.note(f"warning: {warning}")
    elif name:
        on_screen = name == "table" and not options.output
        parts = view.document(comparison, options, answer, on_screen)
        if name == "html":
            parts += [part for file, run in loaded.runs.items() for part in report.findings(run, file)]
        deliver_document(parts, name, options.output)
    if options.json:
        output.print_json(answer)
    return 1 if answer.regressions else 0
