"""Where a result stands among the figures that ship with the package."""

import math
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass

from insights.leaderboard import published, submissions
from insights.leaderboard.published import Figure
from insights.results.key import NONE, Key
from insights.results.result import Result

NEAREST = 5


@dataclass(frozen=True)
class Placing:
    score: float  # ours, on the others' scale
    approximate: bool
    others: list[tuple[str, float]]


def _nearest(score: float, others: list[tuple[str, float]]) -> list[tuple[str, float]]:
    return sorted(others, key=lambda other: abs(math.log(other[1] / score)))[:NEAREST]


def among_published(result: Result) -> Placing | None:
    """A classic score, or a base run's plain eager loop, among the classic rows in the same arithmetic."""
    if not (result.score and result.rate and result.settings):
        return None
    score = result.score / result.rate * (result.eager_rate or 0)
    if result.tier == "classic" or (result.tier == "base" and not score and not result.settings.graph):
        score = result.score  # it was an eager loop itself
    key = Key.of(result).work.without("tier", "dtype", "phase")
    if key.arithmetic == "TF32":  # this model has one small matrix product, so TF32 in convolutions is TF32 throughout
        key = key._replace(arithmetic="TF32-CONV")
    others = [(row.device_name, row.score) for row in published.classic() if row.score and not key.differences(row.key)]
    return Placing(score, result.tier != "classic", _nearest(score, others)) if score and others else None


def among_verified(result: Result) -> Placing | None:
    """The bundled submissions of the same work: the median of each device and set-up."""
    if not (result.rate and result.workload and result.workload.version):
        return None
    ours = result.score or result.rate
    work, scores = Key.of(result).work.without("dtype", "cache"), defaultdict(list)
    for _, other in submissions.verified():
        if other.rate and not work.differences(key := Key.of(other)):
            scores[f"{other.device_name}, batch {other.batch}", ", ".join(key.setup_words())].append(
                other.score or other.rate
            )
    setups = Counter(name for name, _ in scores)
    others = [
        (f"{name}, {setup}" if setup and setups[name] > 1 else name, statistics.median(values))
        for (name, setup), values in scores.items()
    ]
    return Placing(ours, False, _nearest(ours, others)) if others else None


def published_beside(result: Result) -> list[Figure]:
    """The published figures for the same work, in the same arithmetic or the nearest to it."""
    key = Key.of(result)
    work = key.work.without("dtype", "arithmetic", "phase", "dataset")
    near = (key.arithmetic, f"{key.arithmetic}-CONV", f"{key.arithmetic}-PURE")
    return [
        row
        for row in (*published.timm(), *published.resnet())
        if result.ok
        and not work.differences(row.key)
        and row.key.arithmetic in near
        and row.key.phase in (NONE, result.phase or "sustained")
    ]
