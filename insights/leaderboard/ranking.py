"""The leaderboard as data: one standing for each set-up, ranked within a tier and a precision."""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import get_args

from insights.leaderboard.published import Figure
from insights.results.case import PRECISIONS, Tier
from insights.results.result import Result, Run
from insights.text import count

TIERS: tuple[Tier, ...] = get_args(Tier)


@dataclass(frozen=True, slots=True)
class Report:
    """What the site tells of one submitted result."""

    file: str
    score: float
    date: str
    platform: str
    host: str
    torch: str | None
    interval_percent: float | None
    images_per_joule: float | None
    note: str | None


@dataclass(frozen=True, slots=True)
class Standing:
    device: str
    vendor: str
    architecture: str | None
    tier: str
    dtype: str
    arithmetic: str
    batch: int | None
    setup: str  # whatever else sets it apart from the device's other standings
    platform: str
    score: float  # the median of its reports
    images_per_joule: float | None
    note: str | None
    credit: str | None = None  # set for a published row, which has no reports
    reports: tuple[Report, ...] = ()


class Board:
    """Takes accepted results one at a time, and keeps only what a standing needs."""

    def __init__(self) -> None:
        self._reports: defaultdict[Hashable, list[Report]] = defaultdict(list)
        self._facts: dict[Hashable, tuple[str, str, str | None, str, str, str, int | None, str]] = {}

    def add(self, run: Run, result: Result, file: str, note: str | None) -> None:
        assert result.settings and result.score  # the rules have passed it
        machine, device = run.machine, result.devices[0]
        facts = (
            result.device_name,
            device.vendor,
            device.architecture,
            result.tier,
            result.dtype,
            result.settings.arithmetic,
            result.batch,
            _setup(result),
        )
        key = (facts, _system(machine.os), device.backend)
        self._facts[key] = facts
        self._reports[key].append(
            Report(
                file,
                result.score,
                run.created[:10],
                ", driver ".join(filter(None, (machine.os, machine.driver))),
                machine.cpu,
                machine.libraries.get("torch"),
                result.interval_percent,
                result.images_per_joule,
                note,
            )
        )

    def standings(self, figures: Iterable[Figure]) -> list[Standing]:
        """With these published rows among them; by tier, then precision, then from the fastest."""
        rows = [self._standing(key) for key in self._reports] + list(map(_published, figures))
        order: dict[str, int] = {name: position for position, name in enumerate((*TIERS, *PRECISIONS))}
        return sorted(rows, key=lambda row: (order[row.tier], order[row.dtype], -row.score, row.device))

    def _standing(self, key: Hashable) -> Standing:
        reports = sorted(self._reports[key], key=lambda report: report.date, reverse=True)
        platforms, notes = {report.platform for report in reports}, {report.note for report in reports}
        efficiencies = [report.images_per_joule for report in reports if report.images_per_joule]
        return Standing(
            *self._facts[key],
            platform=reports[0].platform if len(platforms) == 1 else _system(reports[0].platform),
            score=statistics.median(report.score for report in reports),
            images_per_joule=statistics.median(efficiencies) if efficiencies else None,
            note=reports[0].note if len(notes) == 1 else None,  # one person's remark does not describe the others
            reports=tuple(reports),
        )


def _system(platform: str) -> str:
    """`Linux`, of `Linux 6.8`."""
    return platform.replace("-", " ").partition(" ")[0].rstrip(",")


def _setup(result: Result) -> str:
    settings, device = result.settings, result.devices[0]
    assert settings
    parts = (
        device.threads and count(device.threads, "thread"),
        # One name can cover cards of several sizes.
        device.memory_bytes
        and not (device.threads or "GB" in device.name)
        and f"{device.memory_bytes / 2**30:.0f} GiB",
        result.scaling and result.scaling.nodes > 1 and f"{result.scaling.nodes} machines",
        settings.size_mb and f"{settings.size_mb:g} MB, {count(settings.epochs or 0, 'epoch')}",
        settings.autotune and result.tier == "classic" and "autotuned",
        settings.graph and result.tier == "base" and "graph replay",
    )
    return ", ".join(part for part in parts if isinstance(part, str))


def _published(figure: Figure) -> Standing:
    assert figure.tier and figure.score
    return Standing(
        figure.device_name,
        figure.vendor or "Other",
        figure.architecture,
        figure.tier,
        figure.dtype,
        figure.arithmetic,
        figure.batch,
        "DataParallel" if figure.count > 1 else "",
        figure.platform or "",
        figure.score,
        None,
        figure.note,
        figure.source.credit,
    )


def views(standings: Iterable[Standing]) -> dict[tuple[str, str], list[Standing]]:
    """The rankings that have rows, by tier and precision. No ranking mixes either."""
    grouped = defaultdict(list)
    for standing in standings:
        grouped[standing.tier, standing.dtype].append(standing)
    return dict(grouped)
