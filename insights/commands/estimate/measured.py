"""Verified runs of the very work that is being estimated."""

import statistics
from collections import defaultdict

from insights import workloads
from insights.catalogue import ratings, submissions
from insights.core.key import Key
from insights.core.result import Result
from insights.workloads.language.shape import GENERATED
from insights.workloads.language.sizing.work import SIXTEEN_BITS, Work


def is_same_work(result: Result, work: Work) -> bool:
    if not (result.workload and result.rate) or result.phase or len(result.devices) > 1:
        return False
    weights = getattr(result.settings, "weights", None)
    generated = getattr(result.settings, "new_tokens", None) or GENERATED
    ran = result.model, result.mode, result.batch, result.workload.input, generated
    asked = work.model.name, work.mode, work.users, (work.length,), work.generated
    if work.recompute and not getattr(result.settings, "recompute", None):
        return False
    if work.weights in SIXTEEN_BITS:
        return ran == asked and not weights and result.dtype.casefold() == work.weights
    return ran == asked and weights == work.weights


def verified_speeds(work: Work) -> dict[str, tuple[float, str]]:
    """By the catalogue's name of a device: the median over machines, and its tier.

    That is `base` wherever it was run, or one card's tuned figure would stand beside another's stock one.
    In `peak` it is of our latest kernels.
    """
    if work.is_gguf or work.model.name not in workloads.latest():
        return {}
    figures = defaultdict(list)
    for run, result in submissions.verified():
        if result.rate and is_same_work(result, work) and (device := ratings.rating(result.devices[0])):
            kind = result.tier != "base", Key.of(result).kernels_age, result.tier, device.name
            figures[kind].append((submissions.machine_of(run, result), result.rate))
    speeds: dict[str, tuple[float, str]] = {}
    for (*_, tier, name), rates in sorted(figures.items()):
        speeds.setdefault(name, (statistics.median(submissions.votes(rates)), tier))
    return speeds
