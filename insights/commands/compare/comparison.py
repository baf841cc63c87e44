"""What `compare` returns."""

from dataclasses import dataclass, field, fields

from insights.commands.compare.entries import Column
from insights.commands.compare.options import CompareOptions
from insights.commands.compare.rows import ComparisonRow
from insights.commands.compare.serving import Capacity
from insights.commands.compare.table import Line, SpeedTable
from insights.core.finding import Finding, Judged, Outcome
from insights.result_file import SavedRun


@dataclass(frozen=True)
class Answer:
    """For one job. A name is None where the figures or the prices do not single out a device."""

    job: str
    sentence: str
    fastest: str | None
    cheapest_to_buy: str | None
    cheapest_to_rent: str | None


@dataclass(frozen=True)
class Mean:
    """One device against the baseline at one job."""

    device: str
    job: str | None
    speedup: float | None
    tier: str | None
    workloads: int
    approximate: bool
    marks: tuple[str, ...]
    memory_gb: float | None
    value: float | None  # speed for the purchase price, with the baseline's as 1
    rent: float | None  # for the same work, with the baseline's as 1
    speedup_per_year: float | None


@dataclass(frozen=True)
class Served:
    """One device's best concurrency within the latency target. The figures are None if none is within it."""

    device: str
    workload: str
    latency_target: tuple[float, float]
    concurrency: int | None
    rate: float | None
    rent_per_million: float | None
    marks: tuple[str, ...]


@dataclass(frozen=True)
class Layout:
    """What the view needs besides the JSON's keys."""

    options: CompareOptions
    table: SpeedTable
    cells: dict[Line, dict[Column, ComparisonRow]]
    capacities: list[tuple[Column, Capacity]]
    verdict: list[Finding]  # the tolerance's findings
    pairs: int  # how many devices were held to their own earlier result, and not to the baseline
    runs: dict[str, SavedRun]  # by file


@dataclass(frozen=True)
class Comparison(Judged):
    """With a tolerance, it is true only if it passed."""

    baseline: str
    outcome: Outcome | None  # None without a tolerance
    answers: list[Answer]
    jobs: list[Mean]  # for each job, the baseline and every device that has a ratio to it
    means: list[Mean]  # for each device, the first of those
    tier: str | None  # that the means rest on, if it is the same for all
    serving: list[Served]
    rows: list[ComparisonRow]
    regressions: list[str] | None  # every reason why it did not pass. None without a tolerance
    warnings: list[str]
    notes: list[str]
    skipped: list[str]
    codes: list[Finding]  # those four lists as data, the worst first
    layout: Layout = field(repr=False, compare=False)

    @property
    def ok(self) -> bool:
        return self.outcome in (None, "pass")

    def as_json(self) -> dict[str, object]:
        return {"ok": self.ok} | {each.name: getattr(self, each.name) for each in fields(self) if each.name != "layout"}
