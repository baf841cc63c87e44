"""The leaderboard as data: a standing for each set-up, and rankings that take one of them for each device."""

import math
import statistics
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from insights import workloads
from insights.catalogue import names, published, submissions
from insights.commands.compare import bundled, jobs
from insights.commands.compare.entries import Column, Entry, Latency, stand_in
from insights.commands.compare.matching import MARKS, Figures
from insights.core.case import PRECISIONS
from insights.core.key import Key
from insights.core.result import Result
from insights.core.text import count
from insights.result_file import Submission
from insights.workloads.labels import choice_words, setup_words, tuned_with

KINDS = ("exact", "published", "approximate")  # a ranking takes the first that a device has


class Accepted(NamedTuple):
    run: Submission
    result: Result
    file: str  # its address on the site


class Report(Struct, frozen=True, gc=False):
    """What the site tells of one submitted result."""

    file: str
    score: float | None
    rate: float
    date: str
    platform: str
    host: str
    torch: str | None
    interval_percent: float | None
    per_joule: float | None
    note: str | None
    checked: str
    warnings: tuple[str, ...]
    codes: tuple[str, ...]  # of those warnings, in their order


class Standing(Struct, frozen=True, gc=False):
    model: str
    version: int
    mode: str
    variant: str  # the parameters that make it other work than the workload's usual one, in words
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
    tuned_with: str = ""  # in `peak`, where it can count for more than the device
    card: str = ""  # one name for all spellings of the device
    memory_gb: float | None = None
    kind: str = "published"
    job: str = ""  # as `compare` names it
    host_limited: bool = False
    marks: tuple[str, ...] = ()  # the doubts that `compare` has about it
    eligible: bool = True  # to be ranked. If not, `setup` says why
    ranked: bool = False  # it is the device's row in its ranking
    votes: tuple[float, ...] = ()  # the score, or the rate, of each machine
    # The medians over the machines:
    score: float | None = None
    rate: float = 0.0
    per_joule: float | None = None
    ttft_ms: float | None = None  # in serving: the 99th percentile of the time to the first token
    tpot_ms: float | None = None  # and that of the time per output token
    note: str | None = None
    credit: str | None = None  # set for a published row, which has no reports
    reports: tuple[Report, ...] = ()

    @property
    def ranking(self) -> str:
        """The name of its ranking. A workload's variants and older versions have their own."""
        work = () if self.score else (self.model, self.mode)
        name = "-".join([*work, *self.variant.split(), self.tier])
        return f"{name}-v{self.version}" if self.is_outdated else name

    @property
    def is_outdated(self) -> bool:
        return (self.model, self.version + 1) in workloads.SPECS


class Board:
    """The accepted results with the published ones. Its devices are `compare`'s, so that the two never disagree."""

    def __init__(self, accepted: Sequence[Accepted]) -> None:
        self._reports: defaultdict[Hashable, list[tuple[Entry, Report]]] = defaultdict(list)
        self._first: dict[Hashable, tuple[Standing, Key]] = {}
        self._published: list[Standing] = []
        self.columns: dict[str, Column] = {}  # by card
        self.notes: dict[Entry, str] = {}
        files = {id(each.result): each for each in accepted}
        figures = {(figure.key, figure.rate): figure for figure in published.classic()}
        for column in bundled.with_submissions((each.run, each.result) for each in accepted).values():
            theirs = [figures[e.key, e.speed] for e in column.entries if e.source is published.GPU_INSIGHTS]
            ours = [(entry, files[id(entry.result)]) for entry in column.entries if id(entry.result) in files]
            if not (theirs or ours):
                continue
            card = min((figure.device_name for figure in theirs), key=len, default=column.name)
            self.columns[card] = column
            self._published += (_published(figure, card) for figure in theirs)
            for entry, each in ours:
                self._add(card, entry, *each)

    def _add(self, card: str, entry: Entry, run: Submission, result: Result, file: str) -> None:
        assert result.check and result.rate  # the rules have passed it
        host, device = run.machine, result.devices[0]
        if run.note:
            self.notes[entry] = run.note
        platform = ", driver ".join(filter(None, (host.os, host.driver)))
        warnings = [finding for finding in result.codes if finding.is_warning]
        report = Report(
            file=file,
            score=result.score,
            rate=result.rate,
            date=run.created[:10],
            platform=platform,
            host=host.cpu,
            torch=host.libraries.get("torch"),
            interval_percent=result.interval_percent,
            per_joule=result.per_joule,
            note=run.note,
            checked=result.check.scope,
            warnings=tuple(finding.message for finding in warnings),
            codes=tuple(finding.code for finding in warnings),
        )
        kinds = [("exact", entry, report)]
        if eager := stand_in(entry):
            rough = replace(report, score=eager.score, rate=eager.speed, interval_percent=None, per_joule=None)
            kinds.append(("approximate", eager, rough))
        (_, size), hardware = submissions.card_of(result), list(_hardware(result))
        system = host.os.replace("-", " ").partition(" ")[0].rstrip(",")  # `Linux`, of `Linux 6.8`
        unranked = workloads.family_of(result.model).why_unranked(result)
        for kind, measured, own in kinds:
            work = measured.key
            setup = ", ".join(filter(None, [*hardware, *setup_words(work), unranked]))
            standing = _standing(result.device_name, device.vendor, device.architecture, work, setup, system)
            standing = replace(standing, card=card, memory_gb=size and round(size), kind=kind, eligible=not unranked)
            standing = replace(standing, host_limited=True) if result.host_limited else standing
            # In base, an eager step that its host kept up with is as good as a replayed one.
            row = (standing, work.without("graph", "host_limited"), device.backend)
            self._first[row] = standing, work
            self._reports[row].append((measured, own))

    def standings(self) -> list[Standing]:
        """With the published rows among them; by workload, tier and precision, then from the fastest."""
        found = [(_with_medians(first, self._reports[row]), key) for row, (first, key) in self._first.items()]
        found += ((row, Key()) for row in self._published)
        rows, taken = [], set()
        for row, _ in sorted(found, key=lambda pair: _preference(*pair)):
            place = (row.ranking, row.dtype, row.card)
            rows.append(replace(row, ranked=row.eligible and place not in taken))
            if row.eligible:
                taken.add(place)
        order = {name: place for place, name in enumerate((*workloads.tiers(), *PRECISIONS, *workloads.latest()))}
        rows.sort(key=lambda row: (-row.rate, row.device))
        return sorted(
            rows, key=lambda r: (order[r.model], -r.version, r.mode, r.variant, order[r.tier], order[r.dtype])
        )


def _preference(row: Standing, key: Key) -> tuple[float, ...]:
    """The workload's usual batch, or else the nearest to it. Then our latest kernels, and the most machines."""
    if row.job == jobs.SERVING:  # the users are as many as the latency target allows
        return "host_limited" in row.marks, -row.rate
    usual = workloads.SPECS[row.model, row.version].usual_batch(row.mode, on_host=False)
    away = abs(math.log2((row.batch or 1) / usual))
    return KINDS.index(row.kind), away, *key.kernels_age, -len(row.votes), -row.rate


def variant_of(key: Key) -> str:
    """Generating for a batch of users is other work than for one, and than for another number."""
    in_batches = jobs.of(key.model, key.mode, key.batch) == jobs.IN_BATCHES
    return " ".join([*choice_words(key), *[f"batch {key.batch}"] * in_batches])


def _standing(device: str, vendor: str, architecture: str | None, key: Key, setup: str, platform: str) -> Standing:
    assert key.unit and key.model and key.version and key.mode and key.tier and key.dtype and key.arithmetic
    return Standing(
        model=key.model,
        version=key.version,
        mode=key.mode,
        variant=variant_of(key),
        job=jobs.of(key.model, key.mode, key.batch),
        unit=key.unit,
        device=device,
        vendor=vendor,
        architecture=architecture,
        tier=key.tier,
        dtype=key.dtype,
        arithmetic=key.arithmetic,
        batch=key.batch,
        setup=setup,
        platform=platform,
        tuned_with=tuned_with(key),
    )


def _with_medians(standing: Standing, found: list[tuple[Entry, Report]]) -> Standing:
    reports = sorted((report for _, report in found), key=lambda report: report.date, reverse=True)
    platforms, notes = {report.platform for report in reports}, {report.note for report in reports}
    votes = {
        name: submissions.votes((entry.machine, value) for entry, report in found if (value := getattr(report, name)))
        for name in ("score", "rate", "per_joule")
    }
    medians: dict[str, Any] = {name: statistics.median(values) for name, values in votes.items() if values}
    if latencies := [entry.latency for entry, _ in found if entry.latency]:
        latency = Latency.median(latencies)
        medians |= {"ttft_ms": latency.first_token, "tpot_ms": latency.each_token}
    marks = {mark for entry in Figures(entry for entry, _ in found).entries for mark in entry.marks}
    return replace(
        standing,
        marks=tuple(mark for mark in MARKS if mark in marks),
        platform=reports[0].platform if len(platforms) == 1 else standing.platform,
        note=reports[0].note if len(notes) == 1 else None,  # one person's remark does not describe the others
        reports=tuple(reports),
        votes=tuple(votes["score"] or votes["rate"]),
        **medians,
    )


def _hardware(result: Result) -> Iterable[str]:
    device = result.devices[0]
    if device.threads:
        yield count(device.threads, "thread")
    elif device.memory_bytes and "GB" not in device.name:  # one name can cover cards of several sizes
        yield f"{device.memory_bytes / 2**30:.0f} GiB"
    if result.scaling and result.scaling.nodes > 1:
        yield f"{result.scaling.nodes} machines"


def _published(figure: published.Figure, card: str) -> Standing:
    setup, vendor = "DataParallel" if figure.count > 1 else "", figure.vendor or "Other"
    standing = _standing(figure.device_name, vendor, figure.architecture, figure.key, setup, figure.platform or "")
    standing = replace(standing, card=card, memory_gb=names.gigabytes(figure.device))
    return replace(standing, score=figure.score, rate=figure.rate, note=figure.note, credit=figure.source.credit)


def rankings(standings: Iterable[Standing]) -> dict[tuple[str, str], list[Standing]]:
    """The rankings that have rows, by name and precision. None mixes versions, variants, tiers or precisions."""
    grouped = defaultdict(list)
    for standing in standings:
        if standing.ranked:
            grouped[standing.ranking, standing.dtype].append(standing)
    return dict(grouped)
