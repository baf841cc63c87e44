"""Where a result stands among the figures that ship with the package."""

import math
import statistics
from collections import defaultdict
from dataclasses import dataclass

from insights.leaderboard import published
from insights.leaderboard.published import Figure
from insights.results.result import Result
from insights.workloads import SCORE_MODEL, score_factor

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
    if not (result.score and result.settings) or result.model != SCORE_MODEL:
        return None
    score = (score_factor(result.model, "classic") or 0) * (result.eager_images_per_s or 0)
    if result.tier == "classic" or (result.tier == "base" and not score and not result.settings.graph):
        score = result.score  # it was an eager loop itself
    # This model has one small matrix product, so TF32 in its convolutions is TF32 throughout.
    arithmetic = "TF32-CONV" if result.settings.arithmetic == "TF32" else result.settings.arithmetic
    others = [
        (f"{row.count} x {row.device}" if row.count > 1 else row.device, row.score)
        for row in published.classic()
        if row.arithmetic == arithmetic and row.score
    ]
    return Placing(score, result.tier != "classic", _nearest(score, others)) if score and others else None


def among_verified(result: Result) -> Placing | None:
    """Our own submissions of the same tier and arithmetic: the median of each device."""
    if not (result.score and result.settings and result.workload):
        return None
    scores = defaultdict(list)
    for other in (other for run in published.verified() for other in run.results):
        alike = (other.model, other.tier, other.workload) == (result.model, result.tier, result.workload)
        if alike and other.score and other.settings and other.settings.arithmetic == result.settings.arithmetic:
            scores[f"{other.device_name}, batch {other.batch}"].append(other.score)
    others = [(name, statistics.median(values)) for name, values in scores.items()]
    return Placing(result.score, False, _nearest(result.score, others)) if others else None


def published_beside(result: Result) -> list[Figure]:
    """The published figures for the same model, input and mode, in the same arithmetic or the nearest to it."""
    if not (result.ok and result.workload and result.settings) or result.settings.freeze:
        return []
    ours = (result.model, result.mode, result.workload.input, result.workload.classes)
    arithmetic = result.settings.arithmetic
    return [
        row
        for row in (*published.timm(), *published.resnet())
        if (row.model, row.mode, row.input, row.classes) == ours
        and row.arithmetic in (arithmetic, f"{arithmetic}-CONV", f"{arithmetic}-PURE")
        and row.phase in (None, result.phase or "sustained")
    ]
