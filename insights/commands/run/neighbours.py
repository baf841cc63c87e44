"""Where a result stands among the figures that ship with the package."""

import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from insights.catalogue import published, submissions
from insights.catalogue.published import Figure
from insights.core.key import Key
from insights.core.parameters import NONE
from insights.core.result import Result, Run
from insights.workloads.labels import setup_words, tuned_with

NEAREST = 5


@dataclass(frozen=True)
class Placing:
    score: float  # ours, on the others' scale
    approximate: bool
    others: list[tuple[str, float]]

    @property
    def gap(self) -> float:
        """The factor between it and the nearest of the others."""
        return max(self.score / self.others[0][1], self.others[0][1] / self.score)


def _nearest(score: float, others: list[tuple[str, float]]) -> list[tuple[str, float]]:
    return sorted(others, key=lambda other: abs(math.log(other[1] / score)))[:NEAREST]


def among_published(result: Result) -> Placing | None:
    """A classic score, or a base run's plain eager loop, among the classic rows in the same arithmetic."""
    if not (result.score and result.rate and result.settings):
        return None
    own = (Key.of(result), result.rate) if result.tier == "classic" else published.as_classic(result)
    if not own:
        return None
    key, score = own[0].work.without("dtype", "phase"), result.score / result.rate * own[1]
    others = [(row.device_name, row.score) for row in published.classic() if row.score and not key.differences(row.key)]
    return Placing(score, result.tier != "classic", _nearest(score, others)) if others else None


def _same_work(result: Result) -> Iterator[tuple[Run, Result]]:
    """Among the bundled submissions."""
    if result.rate and result.workload and result.workload.version:
        work = Key.of(result).work.without("dtype", "cache")
        for run, other in submissions.verified():
            if other.rate and other.model == result.model and not work.differences(Key.of(other)):
                yield run, other


def nearest_device(result: Result) -> str | None:
    """The other device on record whose speed at this work is the closest."""
    others = [(other.device_name, other.rate or 0) for _, other in _same_work(result)]
    others = [(name, rate) for name, rate in others if name != result.device_name]
    return _nearest(result.rate, others)[0][0] if others and result.rate else None


def among_verified(result: Result) -> Placing | None:
    """The bundled submissions of the same work: the median of each device and set-up."""
    ours, scores = result.score or result.rate or 0, defaultdict(list)
    our_code = tuned_with(Key.of(result))
    for run, other in _same_work(result):
        key = Key.of(other)
        row = f"{other.device_name}, batch {other.batch}", ", ".join(setup_words(key)), tuned_with(key)
        scores[row].append((submissions.machine_of(run, other), other.score or other.rate or 0))
    setups = Counter(name for name, *_ in scores)
    others = []
    for (name, setup, code), values in scores.items():
        needs_setup = setup and (setups[name] > 1 or code != our_code)
        others.append((f"{name}, {setup}" if needs_setup else name, statistics.median(submissions.votes(values))))
    return Placing(ours, False, _nearest(ours, others)) if others else None


def published_beside(result: Result) -> list[Figure]:
    """The published figures and our own for the same work, in the same arithmetic or the nearest to it."""
    key = Key.of(result)
    work = key.work.without("dtype", "arithmetic", "phase", "dataset")
    near = (key.arithmetic, f"{key.arithmetic}-CONV", f"{key.arithmetic}-PURE")
    ours = [
        Figure(published.OURS, other.device_name, Key.of(other), other.rate)
        for _, other in submissions.measured()
        if other.rate and other.model == result.model and other.blocks != result.blocks
    ]
    return [
        row
        for row in (*published.timm(), *published.resnet(), *ours)
        if result.ok
        and not work.differences(row.key)
        and row.key.arithmetic in near
        and row.key.phase in (NONE, result.phase or "sustained")
    ]
