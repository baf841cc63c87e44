"""The leaderboard as data: one standing for each set-up, ranked within a tier and a precision."""

import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, get_args

from insights import workloads
from insights.leaderboard.published import Figure
from insights.results.case import PRECISIONS, Tier
from insights.results.key import Key
from insights.results.result import Result, Run
from insights.text import count

TIERS: tuple[Tier, ...] = get_args(Tier)


@dataclass(frozen=True, slots=True)
class Report:
    """What the site tells of one submitted result."""

    file: str
    score: float | None
    rate: float
    date: str
    platform: str
    host: str
    torch: str | None
    interval_percent: float | None
    images_per_joule: float | None
    per_joule: float | None
    note: str | None
    checked: str


@dataclass(frozen=True, slots=True)
class Standing:
    model: str
    version: int
    mode: str
    unit: str
    device: str
    vendor: str
    architecture: str | None
    tier: str
    dtype: str
    arithmetic: str
    batch: int | None
    setup: str  # whatever else sets it apart from the device's other standings
    platform: str
    # The medians of its reports:
    score: float | None = None
    rate: float = 0.0
    images_per_joule: float | None = None
    per_joule: float | None = None
    note: str | None = None
    credit: str | None = None  # set for a published row, which has no reports
    reports: tuple[Report, ...] = ()

    @property
    def ranking(self) -> str:
        """A workload's older versions keep rankings of their own."""
        name = self.tier if self.score else f"{self.model}-{self.mode}-{self.tier}"
        return f"{name}-v{self.version}" if self.is_outdated else name

    @property
    def is_outdated(self) -> bool:
        return self.version != workloads.named(self.model).version


class Board:
    """Takes accepted results one at a time, and keeps only what a standing needs."""

    def __init__(self) -> None:
        self._reports: defaultdict[Hashable, list[Report]] = defaultdict(list)
        self._first: dict[Hashable, Standing] = {}

    def add(self, run: Run, result: Result, file: str, note: str | None) -> None:
        assert result.check and result.rate  # the rules have passed it
        machine, device, key = run.machine, result.devices[0], Key.of(result)
        platform = ", driver ".join(filter(None, (machine.os, machine.driver)))
        setup = ", ".join([*_hardware(result), *key.setup_words()])
        standing = _standing(result.device_name, device.vendor, device.architecture, key, setup, _system(machine.os))
        # In base, an eager step that its host kept up with is as good as a replayed one.
        row = (standing, key.without("cache", "graph", "host_limited"), device.backend)
        self._first[row] = standing
        self._reports[row].append(
            Report(
                file,
                result.score,
                result.rate,
                run.created[:10],
                platform,
                machine.cpu,
                machine.libraries.get("torch"),
                result.interval_percent,
                result.images_per_joule,
                result.per_joule,
                note,
                result.check.scope,
            )
        )

    def standings(self, figures: Iterable[Figure]) -> list[Standing]:
        """With these published rows among them; by workload, tier and precision, then from the fastest."""
        rows = [_summed_up(self._first[row], reports) for row, reports in self._reports.items()]
        rows += map(_published, figures)
        order: dict[str, int] = {name: position for position, name in enumerate((*TIERS, *PRECISIONS))}
        order |= {name: position for position, name in enumerate(workloads.latest())}
        rows.sort(key=lambda row: (-row.rate, row.device))
        return sorted(
            rows, key=lambda row: (order[row.model], -row.version, row.mode, order[row.tier], order[row.dtype])
        )


def _standing(device: str, vendor: str, architecture: str | None, key: Key, setup: str, platform: str) -> Standing:
    assert key.model and key.version and key.mode and key.tier and key.dtype and key.arithmetic
    work = (key.tier, key.dtype, key.arithmetic, key.batch)
    return Standing(key.model, key.version, key.mode, key.unit, device, vendor, architecture, *work, setup, platform)


def _summed_up(standing: Standing, reports: list[Report]) -> Standing:
    reports.sort(key=lambda report: report.date, reverse=True)
    platforms, notes = {report.platform for report in reports}, {report.note for report in reports}
    medians: dict[str, Any] = {}
    for name in ("score", "rate", "images_per_joule", "per_joule"):
        known = [value for report in reports if (value := getattr(report, name))]
        medians[name] = statistics.median(known) if known else None
    return replace(
        standing,
        platform=reports[0].platform if len(platforms) == 1 else standing.platform,
        note=reports[0].note if len(notes) == 1 else None,  # one person's remark does not describe the others
        reports=tuple(reports),
        **medians,
    )


def _system(platform: str) -> str:
    """`Linux`, of `Linux 6.8`."""
    return platform.replace("-", " ").partition(" ")[0].rstrip(",")


def _hardware(result: Result) -> Iterator[str]:
    device = result.devices[0]
    if device.threads:
        yield count(device.threads, "thread")
    elif device.memory_bytes and "GB" not in device.name:  # one name can cover cards of several sizes
        yield f"{device.memory_bytes / 2**30:.0f} GiB"
    if result.scaling and result.scaling.nodes > 1:
        yield f"{result.scaling.nodes} machines"


def _published(figure: Figure) -> Standing:
    setup, vendor = "DataParallel" if figure.count > 1 else "", figure.vendor or "Other"
    standing = _standing(figure.device_name, vendor, figure.architecture, figure.key, setup, figure.platform or "")
    return replace(standing, score=figure.score, rate=figure.rate, note=figure.note, credit=figure.source.credit)


def views(standings: Iterable[Standing]) -> dict[tuple[str, str], list[Standing]]:
    """The rankings that have rows, by name and precision. None mixes versions, tiers or precisions."""
    grouped = defaultdict(list)
    for standing in standings:
        grouped[standing.ranking, standing.dtype].append(standing)
    return dict(grouped)
