"""`compare`: results, published devices and the user's own figures, side by side."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, fields, replace
from typing import TYPE_CHECKING, Any

from insights.cli import output
from insights.cli.formats import Formats, deliver, deliver_document, save_json
from insights.cli.options import flag, number, parse, program, several, whole
from insights.errors import UsageError

if TYPE_CHECKING:
    from insights.analysis.entries import Column

Named = tuple[tuple[str, float], ...]
_PER_DEVICE = {"--price": "price", "--price-per-hour": "price_per_hour", "--year": "year"}
_EXAMPLES = """\
examples:
  {0} compare before.json after.json
  {0} compare results/ "rtx 4090" -o report.html
  {0} compare "rtx 3090" "rtx 4090" --only "resnet50 FP16" \\
      --price 3090=700,4090=1600 --job 1e8

A CSV needs `device` and one of images_per_s, ms_per_image, seconds or score.
It may add model, mode, dtype, tier, batch, year, price, price_per_hour, watts."""


def _named(name: str, convert: Callable[[str], float], help: str) -> Any:
    def pair(text: str) -> tuple[str, float]:
        device, _, value = text.rpartition("=")
        if not device.strip():
            raise argparse.ArgumentTypeError(f"{text!r} names no device. Write NAME=NUMBER, with no thousands comma")
        return device.strip(), convert(value)

    return flag((), name, type=several(pair), metavar="NAME=N,...", help=help)


@dataclass(frozen=True)
class CompareOptions(Formats):
    files: Sequence[str] = flag(
        (),
        "files",
        type=str,
        nargs="+",
        metavar="FILE",
        help="a result, a folder, a CSV file or a bundled device's name",
    )
    baseline: str | None = flag(
        None, "--baseline", type=str, metavar="NAME", help="the device or file to compare with (default: the first)"
    )
    only: str = flag("", "--only", metavar="WORDS", help="keep the workloads with all these words: 'resnet50 train'")
    year: Named = _named("--year", whole(1950, 2100), "when a device came out, for the speed-up a year")
    price: Named = _named("--price", number(1e-9, 1e15), "what a device costs to buy")
    price_per_hour: Named = _named("--price-per-hour", number(1e-9, 1e15), "what a device costs to rent")
    electricity: float | None = flag(
        None, "--electricity", type=number(0, 1e9), metavar="PRICE", help="the price of a kilowatt-hour"
    )
    job: float | None = flag(
        None, "--job", type=number(1, 1e18), metavar="N", help="cost a job of N images (N runs, for a CSV of seconds)"
    )


def main(arguments: Sequence[str]) -> int:
    description = "Compare devices, and judge whether an upgrade pays."
    options = parse(CompareOptions, _gathered(arguments), "compare", description, _EXAMPLES.format(program()))
    name = options.chosen(options.files)

    from insights.analysis import caveats, economics
    from insights.analysis.comparison import compare
    from insights.inputs import sources
    from insights.views import comparison as view
    from insights.views import export, report

    loaded = sources.load(options.files)
    for reason in loaded.skipped:
        output.note(reason)
    devices = _narrowed(_priced(loaded.devices, options), options.only)
    baseline = sources.pick(options.baseline, devices, "--baseline") if options.baseline else devices[0]
    comparison, terms = compare(devices, baseline), economics.Terms(options.job, options.electricity)
    rows = [asdict(row) for row in economics.rows(comparison, terms)]
    warnings = caveats.warnings(comparison)
    means = [
        {"device": d.name, "speedup": comparison.mean(d), "workloads": len(comparison.speedups(d))} for d in devices
    ]
    document = {"baseline": baseline.name, "rows": rows, "means": means, "warnings": warnings}
    document["notes"] = caveats.notes(comparison)
    if name == "json":
        save_json(document, options.output)
    elif name == "csv":
        deliver(export.csv_text([field.name for field in fields(economics.Record)], rows), options.output)
        for warning in warnings:
            output.note(f"warning: {warning}")
    elif name:
        parts = view.document(comparison, terms)
        if name == "html":
            parts += [part for file, run in loaded.runs.items() for part in report.findings(run, file)]
        deliver_document(parts, name, options.output)
    if options.json:
        output.print_json(document)
    return 0


def _gathered(arguments: Sequence[str]) -> list[str]:
    """Join the values of a repeated per-device flag, of which argparse would keep only the last."""
    kept: list[str] = []
    values: dict[str, list[str]] = {}
    words = iter(arguments)
    for word in words:
        name, joined, value = word.partition("=")
        if name in _PER_DEVICE:
            values.setdefault(name, []).append(value if joined else next(words, ""))
        else:
            kept.append(word)
    return [f"{name}={','.join(given)}" for name, given in values.items()] + kept


def _priced(devices: "list[Column]", options: CompareOptions) -> "list[Column]":
    from insights.inputs.sources import pick

    for name, field in _PER_DEVICE.items():
        for typed, value in getattr(options, field):
            chosen = pick(typed, devices, name)
            devices = [replace(device, **{field: value}) if device is chosen else device for device in devices]
    return devices


def _narrowed(devices: "list[Column]", only: str) -> "list[Column]":
    from insights.analysis.entries import mentions

    if not only.strip():
        return devices
    kept = [replace(device, entries=tuple(e for e in device.entries if mentions(e, only))) for device in devices]
    if not any(device.entries for device in kept):
        raise UsageError(f"--only {only!r} matches no workload. Leave it out to see which there are.")
    return kept
