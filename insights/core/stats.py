"""The arithmetic from raw blocks to figures, shared by the code that measures and the code that verifies."""

import math
import statistics
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from msgspec.structs import replace

from insights.core.result import Block, Result, Sample

TARGET_PERCENT = 0.5  # a run has settled when its 95% interval is this tight
ENOUGH_PERCENT = 3.0  # the widest that is ranked, and all that a CPU or a busy machine can be asked for
WORTHWHILE = 1.05  # a remedy that gains less is neither tried nor advised
FEWEST_BLOCKS = 3
FEWEST_SECONDS = 2.0  # before a run may stop early, and for it to be ranked
MOST_SECONDS = 180.0  # of timing a ranked case, unless --seconds is given
MOST_POINTS = 512
LONGEST_ADVISED_SECONDS = {TARGET_PERCENT: 240, ENOUGH_PERCENT: 1800}  # by the interval that they would buy
_STUDENT_95 = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262, 2.228)

T = TypeVar("T")


def total(blocks: Sequence[Block]) -> Block:
    return Block(count=sum(block.count for block in blocks), seconds=math.fsum(block.seconds for block in blocks))


def rate(blocks: Sequence[Block]) -> float:
    """All units over all seconds. A mean of rates would flatter a device that stalls."""
    whole = total(blocks)
    return whole.count / whole.seconds


def late_rate(result: Result) -> float:
    """Over the last third of its blocks: a mean over all of them would hide a card that fades late."""
    return rate(result.blocks[len(result.blocks) * 2 // 3 :])


def interval_percent(blocks: Sequence[Block]) -> float | None:
    """Half the 95% interval of `rate`, by the ratio estimator.

    It treats blocks as independent, so it understates slow drift, and says nothing of the next run's clocks.
    """
    count = len(blocks)
    if count < 2:
        return None
    speed, freedom = rate(blocks), count - 1
    squares = math.fsum((block.count - speed * block.seconds) ** 2 for block in blocks)
    return 100 * _student(freedom) * math.sqrt(squares * count / freedom) / total(blocks).count


def is_enough(blocks: Sequence[Block]) -> bool:
    """Whether they are long and steady enough to be ranked."""
    is_long = len(blocks) >= FEWEST_BLOCKS and total(blocks).seconds >= FEWEST_SECONDS
    return is_long and (interval_percent(blocks) or 0) <= ENOUGH_PERCENT


def _student(freedom: int) -> float:
    return _STUDENT_95[freedom - 1] if freedom <= len(_STUDENT_95) else 1.96 + 2.37 / freedom + 3 / freedom**2


def seconds_for(blocks: Sequence[Block], percent: float) -> int | None:
    """A --seconds that should narrow the interval to `percent`. None if that would take too long to be good advice.

    A single block shows no spread, so it gets the time for a few.
    """
    timed, count = total(blocks).seconds, len(blocks)
    more = max(count + 1, FEWEST_BLOCKS)
    if (interval := interval_percent(blocks)) is None:
        return 5 * math.ceil(timed * (more + 1) / 5)
    spread = interval * math.sqrt(count) / _student(count - 1)  # of one block
    # Twice as long, since the spread is itself an estimate, and a longer run meets more disturbances.
    while (seconds := 2 * more * timed / count) <= LONGEST_ADVISED_SECONDS[percent]:
        if _student(more - 1) * spread / math.sqrt(more) <= percent:
            return 5 * math.ceil(seconds / 5)
        more += 1 + more // 10
    return None


def mean(samples: Sequence[Sample], name: str) -> float | None:
    """Of one reading, over the samples that have it."""
    known = [value for sample in samples if (value := getattr(sample, name)) is not None]
    return statistics.fmean(known) if known else None


def derive(result: Result, score_factor: float | None, *, fixed_length: bool) -> Result:
    """A finished measurement, marked ok, with every figure computed from its raw values."""
    speed, interval, workload = rate(result.blocks), interval_percent(result.blocks), result.workload
    flops, traffic = (workload.flops_per_unit, workload.bytes_per_unit) if workload else (None, None)
    powers = [telemetry.watts for telemetry in result.telemetry if telemetry.watts]
    watts = math.fsum(powers) if len(powers) == len(result.devices) else None
    figures: dict[str, Any] = {
        "rate": speed,
        "score": score_factor * speed if score_factor else None,
        "interval_percent": interval,
        "settled": None if fixed_length else interval is not None and interval <= TARGET_PERCENT,
        "tflops": speed * flops / 1e12 if flops else None,
        "gigabytes_per_s": speed * traffic / 1e9 if traffic else None,
        "watts": watts,
        "per_joule": speed / watts if watts else None,
    }
    if result.scaling and (single := result.scaling.single_rate):
        figures["scaling"] = replace(result.scaling, efficiency=speed / (single * len(result.devices)))
    return replace(result, status="ok", **figures)


class Series(Generic[T]):
    """A list that never outgrows MOST_POINTS: when full, it merges neighbours, so a day costs what a minute does."""

    def __init__(self, merge: Callable[[Sequence[T]], T]) -> None:
        self._merge = merge
        self._points: list[T] = []
        self._pending: list[T] = []
        self._stride = 1

    def add(self, point: T) -> None:
        self._pending.append(point)
        if len(self._pending) < self._stride:
            return
        self._points.append(self._merge(self._pending))
        self._pending = []
        if len(self._points) == MOST_POINTS:
            self._points = [self._merge(self._points[i : i + 2]) for i in range(0, MOST_POINTS, 2)]
            self._stride *= 2

    @property
    def points(self) -> tuple[T, ...]:
        return (*self._points, self._merge(self._pending)) if self._pending else tuple(self._points)
