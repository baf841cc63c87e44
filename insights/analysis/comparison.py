"""Which speeds belong side by side, and their ratios."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from insights.analysis.entries import Column, Entry, differences
from insights.results.key import Key
from insights.results.stats import TARGET_PERCENT

Setups = list[Entry]  # one device on one workload, in each way that it ran


@dataclass(frozen=True)
class Line:
    """One workload across the devices."""

    cells: dict[Column, Entry]
    baseline: Entry | None

    @property
    def example(self) -> Entry:
        return self.baseline or next(iter(self.cells.values()))

    def speedup(self, device: Column) -> float | None:
        return self.cells[device].speed / self.baseline.speed if self.baseline and device in self.cells else None

    def within_noise(self, device: Column) -> bool | None:
        """Whether the difference is inside the two 95% intervals together. None where neither side has one."""
        entry, speedup = self.cells.get(device), self.speedup(device)
        if not (entry and speedup and self.baseline) or entry is self.baseline:
            return None
        known = [e.interval_percent for e in (entry, self.baseline) if e.interval_percent is not None]
        # An interval says nothing of the next run's clocks, so none is trusted below the protocol's own target.
        noise = max(math.hypot(*known), TARGET_PERCENT)
        return 100 * (max(speedup, 1 / speedup) - 1) <= noise if known else None


@dataclass(frozen=True)
class Gap:
    """A workload of a device that has no ratio, and the baseline's workload nearest to it."""

    device: Column
    entry: Entry
    nearest: Entry


@dataclass(frozen=True)
class Comparison:
    devices: tuple[Column, ...]
    baseline: Column
    lines: tuple[Line, ...]
    gaps: tuple[Gap, ...]

    @cached_property
    def lines_of(self) -> dict[Column, list[Line]]:
        found: dict[Column, list[Line]] = {device: [] for device in self.devices}
        for line in self.lines:
            for device in line.cells:
                found[device].append(line)
        return found

    @cached_property
    def positions(self) -> dict[Column, int]:
        return {device: position for position, device in enumerate(self.devices)}

    def speedups(self, device: Column) -> list[float]:
        return [speedup for line in self.lines_of[device] if (speedup := line.speedup(device))]

    def mean(self, device: Column) -> float | None:
        """The geometric mean over the workloads that the device shares with the baseline."""
        speedups = self.speedups(device)
        return None if not speedups else speedups[0] if len(speedups) == 1 else statistics.geometric_mean(speedups)


class _Shortlist:
    """Workloads by model, so that one is never set against thousands that cannot fit it."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self._all = list(entries)
        self._by_model: defaultdict[str | None, list[Entry]] = defaultdict(list)
        self._one_of_each: dict[Key, Entry] = {}  # of those that differ in more than the model
        for entry in self._all:
            self._by_model[entry.work.model and entry.work.model.casefold()].append(entry)
            self._one_of_each.setdefault(entry.work.without("model"), entry)

    def _namesakes(self, entry: Entry) -> list[Entry]:
        return self._by_model[entry.work.model.casefold()] + self._by_model[None] if entry.work.model else self._all

    def fitting(self, entry: Entry) -> list[Entry]:
        return [other for other in self._namesakes(entry) if not differences(entry, other)]

    def nearest(self, entry: Entry) -> Entry | None:
        candidates = self._namesakes(entry) or self._one_of_each.values()
        return min(candidates, key=lambda other: _distance(entry, other), default=None)


def _distance(entry: Entry, other: Entry) -> tuple[bool, int]:
    found = differences(entry, other)
    return "model" in found, len(found)


def compare(devices: Sequence[Column], baseline: Column) -> Comparison:
    anchors = _workloads(baseline)
    lines = {entry: Line({baseline: entry}, entry) for setups in anchors.values() for entry in setups}
    everything = _Shortlist(setups[0] for setups in anchors.values())
    strays: dict[Key, Line] = {}
    gaps = []
    for device in devices:
        if device is baseline:
            continue
        own = _workloads(device)
        partners = _pair(own, anchors, everything)
        taken = set(partners.values())
        free = everything
        if taken and len(partners) < len(own):
            free = _Shortlist(setups[0] for work, setups in anchors.items() if work not in taken)
        for work, setups in own.items():
            placed = _by_setup(setups, anchors[partners[work]]) if work in partners else {}
            for entry in setups:
                if entry in placed:
                    lines[placed[entry]].cells[device] = entry
                else:
                    key = entry.key if len(setups) > 1 else work
                    strays.setdefault(key, Line({}, None)).cells[device] = entry
            if not placed and (nearest := free.nearest(setups[0])):
                gaps.append(Gap(device, setups[0], nearest))
    return Comparison(tuple(devices), baseline, (*lines.values(), *strays.values()), tuple(gaps))


def _workloads(device: Column) -> dict[Key, Setups]:
    groups: defaultdict[Key, defaultdict[Key, list[Entry]]] = defaultdict(lambda: defaultdict(list))
    for entry in device.entries:
        groups[entry.work][entry.key].append(entry)
    return {work: [_median(repeats) for repeats in setups.values()] for work, setups in groups.items()}


def _median(repeats: list[Entry]) -> Entry:
    first = repeats[0]
    if len(repeats) == 1:
        return first
    speeds = [entry.speed for entry in repeats]
    # The median of times is what someone who gave times expects; with an even count the two differ.
    speed = 1 / statistics.median(1 / s for s in speeds) if first.work.unit == "seconds" else statistics.median(speeds)
    spread = 50 * (max(speeds) - min(speeds)) / speed
    watts = [entry.watts for entry in repeats if entry.watts]
    return replace(
        first,
        speed=speed,
        score=first.score and first.score * speed / first.speed,
        interval_percent=max(spread, *(entry.interval_percent or 0 for entry in repeats)),
        watts=statistics.median(watts) if watts else None,
        repeats=len(repeats),
    )


def _pair(ours: dict[Key, Setups], theirs: dict[Key, Setups], shortlist: _Shortlist) -> dict[Key, Key]:
    """Equal workloads first, then those that fit each other and nothing else: a vague row is never guessed at."""
    pairs = {work: work for work in ours if work in theirs and not differences(ours[work][0], theirs[work][0])}
    fits = {
        work: [other.work for other in shortlist.fitting(ours[work][0]) if other.work not in pairs]
        for work in ours
        if work not in pairs
    }
    wanted = Counter(other for others in fits.values() for other in others)
    return pairs | {work: others[0] for work, others in fits.items() if len(others) == 1 == wanted[others[0]]}


def _by_setup(ours: Setups, theirs: Setups) -> dict[Entry, Entry]:
    """Equal set-ups where the two share any; else each side's fastest, at equal batches if they share those."""
    exact = {entry.key: entry for entry in theirs}
    shared = {entry: exact[entry.key] for entry in ours if entry.key in exact}
    fastest, anchors = ({e.key.batch: e for e in sorted(side, key=lambda e: e.speed)} for side in (ours, theirs))
    for batch in (fastest.keys() & anchors.keys()) - {entry.key.batch for entry in shared}:
        shared[fastest[batch]] = anchors[batch]
    return shared or {max(ours, key=lambda entry: entry.speed): max(theirs, key=lambda entry: entry.speed)}
