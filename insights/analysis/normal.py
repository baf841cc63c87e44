"""Is it normal? A ranked result against other machines with the same device."""

import statistics
from collections.abc import Callable, Iterable

from insights.analysis import health
from insights.leaderboard import rules, submissions
from insights.leaderboard.device_names import model_words
from insights.results.case import TEST
from insights.results.key import Key
from insights.results.result import Result, Run
from insights.text import count, figure

BEHIND_PERCENT = 5.0  # healthy cards differ by about 1.3%


def kind(result: Result) -> tuple[object, ...]:
    """Equal for results that should be equally fast. An eager step is as good as a replay while its host keeps up."""
    device, key = result.devices[0], Key.of(result).without("graph", "cache", "host_limited")
    if result.mode == TEST:  # its size follows the device's speed and free memory
        key = key.without("input")
    size = None if device.threads else round((device.memory_bytes or 0) / 2**32)
    return model_words(device.name), size, device.threads, len(result.devices), key


def peers(
    result: Result, others: Iterable[tuple[Run, Result]], speed: Callable[[Result], float] | None = None
) -> list[float]:
    """The rate of each other machine that did the same work on the same device."""
    wanted, rates = kind(result), []
    for run, other in others:
        alike = other.model == result.model and other.blocks != result.blocks and kind(other) == wanted
        if alike and other.rate and not other.host_limited:
            rates.append((submissions.machine_of(run, other), speed(other) if speed else other.rate))
    return submissions.votes(rates)


def is_ranked(result: Result) -> bool:
    return result.ok and rules.why_left_out(result) is None


def standing(result: Result) -> tuple[str, bool]:
    """A sentence, and whether it is a warning."""
    assert result.rate
    if not (votes := peers(result, submissions.verified())):
        return "No other machine with this device has submitted this run, so there is nothing to hold it to.", False
    median = statistics.median(votes)
    gap = 100 * (result.rate / median - 1)
    usual = figure(median * (result.score or result.rate) / result.rate)
    others = f"the {usual} of {count(len(votes), 'other machine')} with this device"
    if gap < -BEHIND_PERCENT:
        return f"This is {-gap:.0f}% below {others}. {_cause(result)}", True
    verdict = "Normal" if gap <= BEHIND_PERCENT else "Faster than usual"
    return f"{verdict}: {abs(gap):.1f}% {'below' if gap < 0 else 'above'} {others}.", False


def _cause(result: Result) -> str:
    if limits := [words for telemetry in result.telemetry for words in health.limits(telemetry)]:
        return f"The likely cause is that it {limits[0]}"
    if result.host_limited is not False:
        return "The likely cause is its host's CPU. Try a larger -bs."
    if result.devices[0].threads or result.settled is False:
        return "The likely cause is other programs. Close them, and measure again."
    return "No reading explains that. The health command tests the device."
