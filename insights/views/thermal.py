"""A thermal run: each device's verdict, its three figures, and its curves."""

import itertools
from collections.abc import Iterator

from rich.console import RenderableType

from insights.analysis.thermal import Card, cards
from insights.results.result import Run, Verdict
from insights.text import figure
from insights.views import charts, overview
from insights.views.console import line, table

WORDS = {
    "healthy": "healthy",
    "heat": "slowed by heat",
    "power": "slowed by its power cap or supply",
    "host": "slowed by a busy host",
    "unknown": "health unknown",
}


def thermal(run: Run) -> Iterator[RenderableType]:
    everyone = cards(run)
    for workload in dict.fromkeys(card.workload for card in everyone):
        group = [card for card in everyone if card.workload == workload]
        for verdict in run.verdicts:
            if verdict.workload == workload:
                yield from _verdict(verdict, run.tolerance_percent)
        yield line(workload, "bold")
        headers = ("Device", "Phase", "ms/image", "Images/s", "Watts", "Top C", "Second batch")
        yield table(headers, itertools.chain(*map(_rows, group)), words=2, roomy=True)
        yield from overview.published([card.phases["sustained"] for card in group if "sustained" in card.phases])
        for soak in (soak for card in group for soak in card.soaks):
            yield from ("", *charts.curves(soak))
        yield ""
    alone = len({card.device for card in everyone}) == 1
    together = "one device has no simultaneous phase" if alone else "simultaneous: all at once, a job each"
    yield line(f"Cold: the first steady steps; sustained: alone, for the whole time; {together}.", "dim")


def _verdict(verdict: Verdict, tolerance: float | None) -> Iterator[RenderableType]:
    ruling = {None: "", True: f", within the {tolerance}% tolerance", False: f", OUTSIDE the {tolerance}% tolerance"}
    good = verdict.accepted or (verdict.accepted is None and verdict.cause == "healthy")
    style = "bold green" if good else "bold red" if verdict.accepted is False else "bold yellow"
    yield line(f"{verdict.device.title}: {WORDS[verdict.cause]}{ruling[verdict.accepted]}", style)
    yield from (line(verdict.explanation), "")


def _rows(card: Card) -> Iterator[list[str]]:
    name = f"{card.device.index} {card.device.label or ''}"
    for phase, result in card.phases.items():
        hottest = result.telemetry[0].max_temperature_c if result.telemetry else None
        second = f"{figure(1000 * result.second_batch_seconds)} ms" if result.second_batch_seconds else ""
        speed = (
            figure(result.images_per_s) if result.ok else "interrupted" if result.cause == "interrupted" else "failed"
        )
        heat = "-" if hottest is None else f"{hottest:.0f}"
        yield [name, phase, figure(result.ms_per_image), speed, figure(result.watts), heat, second]
        name = ""
