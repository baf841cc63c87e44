"""Warnings about a result: what may have held the device back, and what to do. One small function each."""

import re
import statistics
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from insights.results.case import TEST
from insights.results.result import Result, Sample, Telemetry
from insights.results.stats import TARGET_PERCENT
from insights.text import count, interval

THROTTLED_SHARE = 0.1
BUSY_HOST_PERCENT = 25.0
BUSY_DEVICE_PERCENT = 80.0
STALLED_CLOCK = 1 / 3  # of the rated one. A power cap alone takes a small card to about half


def mean(samples: Sequence[Sample], name: str) -> float | None:
    known = [value for sample in samples if (value := getattr(sample, name)) is not None]
    return statistics.fmean(known) if known else None


def warnings(result: Result) -> list[str]:
    if not result.ok:
        return []
    found = [*_unsettled(result), *_protocol(result), *_page_cache(result), *_busy_host(result)]
    for device, telemetry in zip(result.devices, result.telemetry, strict=False):
        who = device.title if len(result.devices) > 1 or result.phase else "The device"
        capped = () if result.mode == TEST else _power_cap(telemetry)  # these tests aim for it
        found += (f"{who} {words}" for words in (*limits(telemetry), *capped))
    return found


def limits(telemetry: Telemetry) -> list[str]:
    """What the readings find amiss, the likeliest to cost speed first. Each goes on from the device's name."""
    tests = (_shared, _throttling, _power_limit, _battery, _memory, _link)
    return [words for test in tests for words in test(telemetry)]


def gist(warning: str) -> str:
    """Equal for warnings that differ only in their figures."""
    return re.sub(r"(?<!Device )\b\d[\d.,]*", "", warning)


def in_order(result: Result) -> list[str]:
    """What was read on every device and gave no warning. A missing reading is not good news, so it is left out."""
    findings: dict[str, tuple[Callable[[Telemetry], Iterator[str]], Callable[[Telemetry], object]]] = {
        "no lasting throttling": (
            lambda t: chain(_throttling(t), _power_cap(t)),
            lambda t: mean(t.samples, "throttled_thermal") is not None,
        ),
        "the full PCIe width": (_link, lambda t: t.link_width and t.max_link_width),
        "the full power limit": (_power_limit, lambda t: t.power_limit_w and t.default_power_limit_w),
        "no other process seen": (_shared, lambda t: t.other_processes is not None),
    }
    if len(result.telemetry) < len(result.devices):
        return []
    passed = findings.items()
    return [words for words, (test, read) in passed if all(read(t) and not any(test(t)) for t in result.telemetry)]


def _unsettled(result: Result) -> Iterator[str]:
    if result.settled is False and result.phase is None:
        yield (
            f"The speed did not settle: its interval is {interval(result.interval_percent, 1)}%, and the aim "
            f"{TARGET_PERCENT}%. Close other programs, or raise --seconds."
        )


def _protocol(result: Result) -> Iterator[str]:
    check, settings = result.check, result.settings
    if check and check.skipped_steps and check.skipped_steps > 0.02 * check.steps:
        yield f"The loss scaler skipped {check.skipped_steps} of {check.steps} steps. A longer run dilutes that."
    if result.score and result.tier == "base" and settings and settings.autotune:
        yield "Autotuning is no part of the base tier. Leave out -cudnn for a score that the leaderboard accepts."
    if result.scaling and len(result.devices) == 1:
        yield "One rank of data-parallel training runs eagerly. Leave out -gpu all for the device's own score."
    if result.scaling and result.tier == "classic":
        yield "This used DistributedDataParallel; the published rows for several GPUs used the slower DataParallel."


def _page_cache(result: Result) -> Iterator[str]:
    if result.diagnosis and result.diagnosis.fits_page_cache:
        yield (
            "The files that were read fit in the page cache, which flatters the disk. If your whole dataset is "
            "larger than RAM, time a true epoch with -e 1."
        )


def _busy_host(result: Result) -> Iterator[str]:
    load = mean(result.telemetry[0].samples, "host_other_percent") if result.telemetry else None
    replayed = result.settings and result.settings.graph and not result.dataset
    if load and load >= BUSY_HOST_PERCENT and not replayed:
        yield (
            f"Other programs or virtual machines took {load:.0f}% of the host's cores, and this run depends on them. "
            "Close those that are yours, or use a quieter host."
        )


def _shared(telemetry: Telemetry) -> Iterator[str]:
    if others := telemetry.other_processes:
        yield f"is busy: {others} other process{'es' if others > 1 else ''} used it. Stop them and measure again."


def _link(telemetry: Telemetry) -> Iterator[str]:
    width, most = telemetry.link_width, telemetry.max_link_width
    if width and most and width < most:
        yield f"has a narrowed PCIe link, x{width} of x{most}, which slows copies. Check its slot and riser."


def _power_limit(telemetry: Telemetry) -> Iterator[str]:
    limit, usual = telemetry.power_limit_w, telemetry.default_power_limit_w
    if limit and usual and limit < 0.98 * usual:
        yield f"has a lowered power limit, {limit:.0f} W of {usual:.0f} W. Ask its owner to restore it."


def _stalled_clock(telemetry: Telemetry) -> float | None:
    """The clock under load, if that is far below its rating. An idle device slows down by design."""
    loaded = [s for s in telemetry.samples if s.throttled_power or (s.utilization_percent or 0) >= BUSY_DEVICE_PERCENT]
    clock, rated = mean(loaded, "clock_mhz"), telemetry.max_clock_mhz
    if clock and rated and clock < STALLED_CLOCK * rated and 2 * len(loaded) > len(telemetry.samples):
        return clock
    return None


def _throttling(telemetry: Telemetry) -> Iterator[str]:
    if clock := _stalled_clock(telemetry):
        yield (
            f"ran at {clock:,.0f} of its {telemetry.max_clock_mhz:,.0f} MHz, far too slow for a device under load. "
            "Check its power supply, its power mode and any lock on its clocks."
        )
    yield from heat(telemetry)
    yield from _throttled(telemetry, "hardware", "a hardware brake", "Check its power supply and cables.")


def heat(telemetry: Telemetry) -> Iterator[str]:
    return _throttled(telemetry, "thermal", "heat", "Improve its cooling.")


def _throttled(telemetry: Telemetry, reason: str, cause: str, remedy: str) -> Iterator[str]:
    if (share := mean(telemetry.samples, f"throttled_{reason}") or 0) >= THROTTLED_SHARE:
        yield f"was throttled by {cause} for {share:.0%} of the run. {remedy}"


def _power_cap(telemetry: Telemetry) -> Iterator[str]:
    if not _stalled_clock(telemetry):
        usual = "That is usual under full load; the thermal command shows what it costs."
        yield from _throttled(telemetry, "power", "its power cap", usual)


def _memory(telemetry: Telemetry) -> Iterator[str]:
    if errors := telemetry.uncorrected_errors:
        yield f"has had {count(errors, 'memory error')} that could not be corrected. Ask for another card."
    if telemetry.remap_failed:
        yield "has failing memory that it could not remap. Ask for another card."
    elif telemetry.remap_pending:
        yield "has failing memory that it will remap at its next reset. Ask its owner to reset it."


def _battery(telemetry: Telemetry) -> Iterator[str]:
    if telemetry.on_battery:
        yield "ran on battery. Plug the machine in."
    if telemetry.low_power_mode:
        yield "ran in Low Power Mode. Switch that off."
