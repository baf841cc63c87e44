"""Which of two devices' figures belong side by side. Nothing here knows of a third device, or which one came first."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from insights import workloads
from insights.catalogue.submissions import votes
from insights.commands.compare import bundled, jobs
from insights.commands.compare.entries import WIDE_PERCENT, Column, Entry, Latency, differences
from insights.core.key import Key
from insights.core.spec import BASE
from insights.workloads.vision.classic import CLASSIC

Setups = list[Entry]  # one device on one workload, in each way that it ran
MARKS = ("approximate", "host_limited", "noisy", "tf32_differs")  # each is a property of a Match
_MANY_MACHINES = 5  # from here on, one odd machine no longer sets the spread


@dataclass(frozen=True, eq=False)
class Match:
    """Two devices' figures for the same work."""

    ours: Entry
    theirs: Entry

    @property
    def sides(self) -> tuple[Entry, Entry]:
        return self.ours, self.theirs

    @property
    def speedup(self) -> float:
        return self.ours.speed / self.theirs.speed

    @cached_property
    def job(self) -> str:
        """Of what either side states."""
        ours, theirs = self.ours.key, self.theirs.key
        if ours.mode and theirs.mode and self.ours.job == self.theirs.job:
            return self.ours.job
        return jobs.of(ours.model or theirs.model, ours.mode or theirs.mode, ours.batch or theirs.batch)

    @property
    def tier(self) -> str | None:
        return self.ours.key.tier or self.theirs.key.tier

    @property
    def approximate(self) -> bool:
        """Whether it crosses from one protocol to another."""
        crosses = any(e.source and not e.key.tier for e in self.sides) and any(e.result for e in self.sides)
        return crosses or any(entry.approximate for entry in self.sides)

    @property
    def host_limited(self) -> bool:
        """Whether a side waited for its host, or may have."""
        return any(entry.waits_for_host is not False for entry in self.sides)

    @property
    def noisy(self) -> bool:
        return math.hypot(*(entry.interval_percent or 0 for entry in self.sides)) > WIDE_PERCENT

    @property
    def tf32_differs(self) -> bool:
        return len({entry.key.arithmetic for entry in self.sides} - {None}) > 1

    @cached_property
    def marks(self) -> tuple[str, ...]:
        """The doubts that must show wherever its ratio does."""
        return tuple(mark for mark in MARKS if getattr(self, mark))

    @cached_property
    def noise(self) -> float | None:
        """The two 95% intervals together, in percent. None where neither side has one."""
        known = [entry.interval_percent for entry in self.sides if entry.interval_percent is not None]
        if not known or self.approximate:
            return None
        # An interval says nothing of the next run's clocks, so none is trusted below the least noise.
        return max(math.hypot(*known), least_noise(self.tier))

    @property
    def within_noise(self) -> bool | None:
        return 100 * (max(self.speedup, 1 / self.speedup) - 1) <= self.noise if self.noise else None

    @property
    def inconclusive(self) -> bool:
        return bool(self.within_noise) and self.noisy


class Shortlist:
    """An index of workloads by model, so that a lookup does not try thousands that cannot match."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._all = list(entries)
        self._by_model: defaultdict[str | None, list[Entry]] = defaultdict(list)
        for entry in self._all:
            self._by_model[entry.work.model and entry.work.model.casefold()].append(entry)

    @cached_property
    def _one_of_each(self) -> list[Entry]:
        """Of those that differ in more than the model."""
        return list({entry.work.without("model"): entry for entry in reversed(self._all)}.values())[::-1]

    def _namesakes(self, entry: Entry) -> list[Entry]:
        return self._by_model[entry.work.model.casefold()] + self._by_model[None] if entry.work.model else self._all

    def fitting(self, entry: Entry) -> list[Entry]:
        return [other for other in self._namesakes(entry) if not differences(entry, other)]

    def nearest(self, entry: Entry) -> Entry | None:
        return min(self._namesakes(entry) or self._one_of_each, key=lambda other: distance(entry, other), default=None)


def least_noise(tier: str | None) -> float:
    """How far separate runs of one card differ, in percent."""
    return workloads.tiers().get(str(tier), BASE).between_runs_percent or BASE.between_runs_percent or 0


def distance(entry: Entry, other: Entry) -> tuple[bool, ...]:
    """How unlike two workloads are. A difference in one field outweighs differences in all later fields."""
    found = differences(entry, other)
    names = (name for field in Key._fields for name in (workloads.parameters() if field == "choices" else [field]))
    return tuple(name in found or (name == "dtype" and "arithmetic" in found) for name in names)


class Figures:
    """One device's figures by workload, with repeats as their median."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        groups: defaultdict[Key, defaultdict[Hashable, list[Entry]]] = defaultdict(lambda: defaultdict(list))
        for entry in entries:
            groups[entry.work][entry.key, entry.latency and entry.latency.target].append(entry)
        self.by_work = {work: [_median(repeats) for repeats in setups.values()] for work, setups in groups.items()}
        self.entries = [entry for setups in self.by_work.values() for entry in setups]

    @cached_property
    def shortlist(self) -> Shortlist:
        return Shortlist(setups[0] for setups in self.by_work.values())


def figures(device: Column, against: Column | None = None) -> Figures:
    """What a device brings to a comparison with one other."""
    if against is None:
        return _figures(device, frozenset(), ())
    # A run that was submitted here is not set against itself.
    is_own = not device.files and against.files
    submitted = frozenset(e for e in device.entries if is_own and e.result and e.result.blocks in against.blocks)
    return _figures(device, submitted, tuple(_stand_ins(device, against)))


@lru_cache(maxsize=128)
def _figures(device: Column, submitted: frozenset[Entry], stand_ins: tuple[Entry, ...]) -> Figures:
    if not device.files:
        device = bundled.best_figures(device, {entry.result.blocks for entry in submitted if entry.result})
    return Figures((*device.entries, *stand_ins))


def _stand_ins(device: Column, other: Column) -> Iterator[Entry]:
    """Where the other has a workload only in the classic tier, a device meets it with its base run's eager loop."""
    if not device.eager_loops:
        return
    in_base = {(entry.key.model, entry.key.dtype) for entry in other.entries if entry.key.tier == BASE.name}
    wanted = [e for e in other.entries if e.key.tier == CLASSIC.name and (e.key.model, e.key.dtype) not in in_base]
    exact = {(entry.key.model, entry.key.arithmetic) for entry in device.entries if entry.key.tier == CLASSIC.name}
    for entry in device.eager_loops:
        if (entry.key.model, entry.key.arithmetic) not in exact and any(not differences(entry, e) for e in wanted):
            yield entry


def _median(repeats: list[Entry]) -> Entry:
    first = repeats[0]
    if len(repeats) == 1:
        return first
    speeds, intervals = [entry.speed for entry in repeats], [entry.interval_percent or 0 for entry in repeats]
    machines = votes((entry.machine, entry.speed) for entry in repeats)
    # The median of times is what someone who gave times expects; with an even count the two differ.
    speed = (
        1 / statistics.median(1 / s for s in speeds) if first.work.unit == "seconds" else statistics.median(machines)
    )
    if len(machines) >= _MANY_MACHINES:
        speeds, intervals = statistics.quantiles(machines, method="inclusive"), [statistics.median(intervals)]
    watts = [entry.watts for entry in repeats if entry.watts]
    waits = {entry.waits_for_host for entry in repeats}
    return replace(
        first,
        speed=speed,
        score=first.score and first.score * speed / first.speed,
        interval_percent=max(50 * (max(speeds) - min(speeds)) / speed, *intervals),
        watts=statistics.median(watts) if watts else None,
        waits_for_host=True if True in waits else None if None in waits else False,
        latency=Latency.median([entry.latency for entry in repeats if entry.latency]) if first.latency else None,
        repeats=len(repeats),
    )


def matches(ours: Figures, theirs: Figures) -> list[Match]:
    pairs = _partners(ours, theirs).items()
    return [match for work, partner in pairs for match in _by_setup(ours.by_work[work], theirs.by_work[partner])]


def _partners(ours: Figures, theirs: Figures) -> dict[Key, Key]:
    """Equal workloads first, then those that fit each other and nothing else: a vague row is never guessed at."""
    if len(ours.by_work) > len(theirs.by_work):  # the answer is the same, and comes sooner
        return {work: partner for partner, work in _partners(theirs, ours).items()}
    own, other = ours.by_work, theirs.by_work
    pairs = {work: work for work in own if work in other and not differences(own[work][0], other[work][0])}
    fits = {
        work: [entry.work for entry in theirs.shortlist.fitting(own[work][0]) if entry.work not in pairs]
        for work in own
        if work not in pairs
    }
    wanted = Counter(partner for partners in fits.values() for partner in partners)
    return pairs | {work: found[0] for work, found in fits.items() if len(found) == 1 == wanted[found[0]]}


def _by_setup(ours: Setups, theirs: Setups) -> list[Match]:
    """Equal set-ups, then equal batches, and failing those each side's best. Sound figures meet each other first."""
    if len(ours) == 1 == len(theirs):
        return [Match(ours[0], theirs[0])]
    found: list[Match] = []

    def meet(by: Callable[[Entry], Hashable], wanted: Callable[[Entry], bool]) -> None:
        used = {entry for match in found for entry in match.sides}
        free = ([entry for entry in side if entry not in used and wanted(entry)] for side in (ours, theirs))
        own, other = ({by(entry): entry for entry in sorted(side, key=_merit)} for side in free)
        found.extend(Match(own[each], other[each]) for each in own if each in other)

    def at_a_new_batch(entry: Entry) -> bool:
        return all(entry.key.batch != match.ours.key.batch for match in found)

    meet(lambda entry: entry.key, lambda entry: not entry.marks)
    meet(lambda entry: entry.key.batch, lambda entry: not entry.marks and at_a_new_batch(entry))
    has_sound = bool(found)
    meet(lambda entry: entry.key, lambda entry: True)
    meet(lambda entry: entry.key.batch, at_a_new_batch)
    best = Match(max(ours, key=_merit), max(theirs, key=_merit))
    if not found or not (has_sound or best.ours.marks or best.theirs.marks):
        found = [best, *(match for match in found if not set(match.sides) & set(best.sides))]
    return sorted(found, key=lambda match: ours.index(match.ours))


def _merit(entry: Entry) -> tuple[bool, float]:
    return not entry.marks, entry.speed
