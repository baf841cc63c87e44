"""What may have held a device back, from its sensors and from how it was run. One small function a finding."""

from collections.abc import Callable, Iterator
from itertools import chain

from msgspec.structs import replace

from insights import workloads
from insights.catalogue import rules
from insights.core.finding import Code, Finding
from insights.core.result import Result, Telemetry
from insights.core.spec import BASE
from insights.core.stats import ENOUGH_PERCENT, TARGET_PERCENT, mean, seconds_for
from insights.core.text import count, interval

THROTTLED_SHARE = 0.1
BUSY_HOST_PERCENT = 25.0
BUSY_DEVICE_PERCENT = 80.0
# Of the driver's maximum, which on GeForce and workstation cards is a ceiling far above the boost clock.
STALLED_CLOCK, STALLED_CAPPED_CLOCK = 1 / 3, 0.18
MANY_CORRECTED = 10_000  # sound memory has a few in months
MANY_REMAPPED = 60  # NVIDIA replaces a card that has retired as many pages


def _unsettled(percent: float | None) -> str:
    if percent is None:
        return "The time ran out after one timing, so there is no telling how steady this speed is."
    return f"The speed did not settle: it is known only to within {interval(percent)}%."


def _shared(who: str, processes: int) -> str:
    return f"{who} is busy: {count(processes, 'other process')} used it. Stop them and measure again."


def _uncorrected(who: str, errors: int) -> str:
    return f"{who} has had {count(errors, 'memory error')} that could not be corrected. Ask for another card."


def _worn(who: str, corrected: int | None, remapped: int | None) -> str:
    counts = ((corrected, "corrected memory error"), (remapped, "remapped row"))
    return f"{who} has {' and '.join(count(number, noun) for number, noun in counts if number)}"


# fmt: off
UNSETTLED = Code("unsettled", "warning", _unsettled)
STEPS_SKIPPED = Code(
    "steps-skipped", "warning",
    "FP16 gradients overflowed, so loss scaling skipped the update in {skipped} of {steps} steps. BF16 avoids that.")
AUTOTUNED = Code(
    "autotuned", "warning",
    "The base tier does not allow autotuning. Leave out -cudnn for a score that the leaderboard accepts.")
ONE_RANK = Code(
    "one-rank", "warning",
    "This ran as data-parallel training on one device, which is slower. Run it without torchrun for its true score.")
BUSY_HOST = Code(
    "busy-host", "warning",
    "Other programs or virtual machines took {percent:.0f}% of the CPU, which slows this run. "
    "Close those that are yours, or use a quieter machine.")
POWER_CAP = Code(
    "power-cap", "note",
    "{who} ran at its power limit for {share:.0%} of the run. That is normal under full load; the thermal command "
    "shows how much speed it costs.")

SHARED = Code("shared", "degraded", _shared)
LINK_NARROW = Code(
    "link-narrow", "degraded",
    "{who} has a narrowed PCIe link, x{width} of x{most}, which slows copies. Check its slot and riser.")
LINK_SLOW = Code(
    "link-slow", "degraded",
    "{who} has a slowed PCIe link, generation {generation} of {most} under load. Check its slot, its riser and the "
    "firmware's settings.")
NVLINK_DOWN = Code(
    "nvlink-down", "degraded",
    "{who} has only {up} of its {links} links to other GPUs up (NVLink or xGMI). Ask its owner to check the board, "
    "the bridge and the fabric manager.")
POWER_LIMIT_LOWERED = Code(
    "power-limit-lowered", "degraded",
    "{who} has a lowered power limit, {watts:.0f} W of {usual:.0f} W. Ask its owner to restore it.")
CLOCK_STALLED = Code(
    "clock-stalled", "degraded",
    "{who} ran at {mhz:,.0f} of its {most:,.0f} MHz, far too slow for a device under load. Check its power supply, "
    "its power mode and any lock on its clocks.")
HEAT = Code(
    "throttled-by-heat", "degraded", "{who} was throttled by heat for {share:.0%} of the run. Improve its cooling.")
BRAKE = Code(
    "hardware-brake", "degraded",
    "{who} was throttled by a hardware brake (an emergency slowdown) for {share:.0%} of the run. "
    "Check its power supply and cables.")
UNCORRECTED = Code("uncorrected-errors", "degraded", _uncorrected)
MEMORY_WORN = Code(
    "memory-worn", "degraded", lambda **values: f"{_worn(**values)}, a sign of failing memory. Ask for another card.")
REMAP_FAILED = Code(
    "remap-failed", "degraded", "{who} has failing memory that it could not remap. Ask for another card.")
REMAP_PENDING = Code(
    "remap-pending", "degraded",
    "{who} has failing memory that it will remap at its next reset. Ask its owner to reset it.")
ON_BATTERY = Code("on-battery", "degraded", "{who} ran on battery. Plug the machine in.")
LOW_POWER_MODE = Code("low-power-mode", "degraded", "{who} ran in Low Power Mode. Switch that off.")

MEMORY_REPAIRED = Code("memory-repaired", "note", lambda **values: f"{_worn(**values)}. So few do no harm.")
SLOT_NARROWER = Code(
    "slot-narrower", "note",
    "{who} has a PCIe link of x{width}, where the card allows x{most}. Many slots, laptops and cloud machines are "
    "built so.")
SLOT_OLDER = Code(
    "slot-older", "note",
    "{who} has a PCIe link of generation {generation}, where the card allows {most}. That is usual in an older host.")
# fmt: on

CODES = tuple(code for code in tuple(globals().values()) if isinstance(code, Code))
OF_DEVICE = tuple(code for code in CODES if code.severity != "warning")  # from its sensors


def warnings(result: Result, can_lengthen: bool = True) -> list[Finding]:
    """For a result's own screen, where a limit explains a figure and decides nothing.

    `can_lengthen` says that --seconds sets how long it is timed.
    """
    if not result.ok:
        return []
    found = [*_protocol(result, can_lengthen), *_busy_host(result)]
    is_stress_test = not workloads.family_of(result.model).offered  # which aims for the power cap
    for device, telemetry in zip(result.devices, result.telemetry, strict=False):
        who = device.title if len(result.devices) > 1 or result.phase else "The device"
        found += (replace(each, severity="warning") if each.is_warning else each for each in limits(telemetry, who))
        found += () if is_stress_test else _power_cap(telemetry, who)
    return found


def limits(telemetry: Telemetry, who: str = "It") -> list[Finding]:
    """What the readings find amiss, the likeliest to cost speed first. `who` names the device."""
    tests = (_processes, _throttling, _power_limit, _battery, _memory, _link, _nvlink)
    return [finding for test in tests for finding in test(telemetry, who) if finding.is_warning]


def notes(telemetry: Telemetry, who: str = "It") -> list[Finding]:
    """What is worth knowing, and no fault."""
    return [finding for test in (_memory, _link) for finding in test(telemetry, who) if not finding.is_warning]


def link_speed(telemetry: Telemetry, who: str = "It") -> Iterator[Finding]:
    """Only for readings taken while the link was in use, since an idle one slows down by design."""
    generation, allowed = telemetry.link_generation, telemetry.max_link_generation
    most = telemetry.card_link_generation or allowed
    if not (generation and most):
        return
    # Where the slot cannot be read, as in a virtual machine, any generation that hosts still have may be its limit.
    # A slot that allows less than that was set so in the firmware, or is a riser's.
    least = max(min(3, most), allowed if allowed and telemetry.max_link_width else 0)
    if generation < least:
        yield LINK_SLOW(who=who, generation=generation, most=allowed if allowed and allowed > generation else most)
    elif generation < most:
        yield SLOT_OLDER(who=who, generation=generation, most=most)


def in_order(result: Result) -> list[str]:
    """What was read on every device and gave no warning. A missing reading is not good news, so it is left out."""
    tests: dict[str, tuple[Callable[[Telemetry, str], Iterator[Finding]], Callable[[Telemetry], object]]] = {
        "no lasting throttling": (
            lambda t, who: chain(_throttling(t, who), _power_cap(t, who)),
            lambda t: mean(t.samples, "throttled_thermal") is not None,
        ),
        "all PCIe lanes in use": (_link, lambda t: t.link_width and (t.max_link_width or t.card_link_width)),
        "power limit not lowered": (_power_limit, lambda t: t.power_limit_w and t.default_power_limit_w),
        "no other process seen": (_processes, lambda t: t.other_processes is not None),
    }
    if len(result.telemetry) < len(result.devices):
        return []
    found = tests.items()
    return [words for words, (test, read) in found if all(read(t) and not any(test(t, "")) for t in result.telemetry)]


def _protocol(result: Result, can_lengthen: bool) -> Iterator[Finding]:
    check, settings = result.check, result.settings
    if result.settled is False and result.phase is None:
        yield from _steadiness(result, can_lengthen)
    if check and check.skipped_steps and check.skipped_steps > 0.02 * check.steps:
        yield STEPS_SKIPPED(skipped=check.skipped_steps, steps=check.steps)
    if result.score and result.tier == BASE.name and settings and settings.autotune:
        yield AUTOTUNED()
    if result.scaling and len(result.devices) == 1:
        yield ONE_RANK()


def _steadiness(result: Result, can_lengthen: bool) -> Iterator[Finding]:
    """Of a result that did not settle. Where `submit` would refuse it, this says the same."""
    percent, blocks = result.interval_percent, result.blocks if can_lengthen else ()
    is_rough = percent is None or percent > ENOUGH_PERCENT
    if result.devices[0].threads and not is_rough:  # a CPU shares its cores with the system, so it seldom does better
        return
    unsettled = UNSETTLED(percent=percent)
    if blocks and rules.why_left_out(result) is None and (refusal := rules.timing_problem(blocks)):
        yield replace(unsettled, message=refusal.message)
        return
    advice = "Close other programs and measure again."
    if blocks and (seconds := seconds_for(blocks, ENOUGH_PERCENT if is_rough else TARGET_PERCENT)):
        advice = f"{'To find out,' if percent is None else 'Close other programs, or'} run with --seconds {seconds}."
    yield replace(unsettled, message=f"{unsettled.message} {advice}")


def _busy_host(result: Result) -> Iterator[Finding]:
    load = mean(result.telemetry[0].samples, "host_other_percent") if result.telemetry else None
    if load and load >= BUSY_HOST_PERCENT and workloads.family_of(result.model).waits_for_host(result):
        yield BUSY_HOST(percent=load)


def _processes(telemetry: Telemetry, who: str) -> Iterator[Finding]:
    if telemetry.other_processes:
        yield SHARED(who=who, processes=telemetry.other_processes)


def _link(telemetry: Telemetry, who: str) -> Iterator[Finding]:
    width, allowed = telemetry.link_width, telemetry.max_link_width
    most = telemetry.card_link_width or allowed
    if not (width and most):
        return
    # Where the slot cannot be read, half of the card's lanes is a common design. Fewer are not.
    if width < (allowed or most // 2):
        yield LINK_NARROW(who=who, width=width, most=allowed or most)
    elif width < most:
        yield SLOT_NARROWER(who=who, width=width, most=most)


def _nvlink(telemetry: Telemetry, who: str) -> Iterator[Finding]:
    if telemetry.nvlinks and telemetry.nvlinks_up is not None and telemetry.nvlinks_up < telemetry.nvlinks:
        yield NVLINK_DOWN(who=who, up=telemetry.nvlinks_up, links=telemetry.nvlinks)


def _power_limit(telemetry: Telemetry, who: str) -> Iterator[Finding]:
    limit, usual = telemetry.power_limit_w, telemetry.default_power_limit_w
    if limit and usual and limit < 0.98 * usual:
        yield POWER_LIMIT_LOWERED(who=who, watts=limit, usual=usual)


def _stalled_clock(telemetry: Telemetry) -> float | None:
    """The clock under load, if that is far below its rating. An idle device slows down by design."""
    loaded = [s for s in telemetry.samples if s.throttled_power or (s.utilization_percent or 0) >= BUSY_DEVICE_PERCENT]
    clock, rated = mean(loaded, "clock_mhz"), telemetry.max_clock_mhz
    least = STALLED_CAPPED_CLOCK if (mean(loaded, "throttled_power") or 0) >= THROTTLED_SHARE else STALLED_CLOCK
    if clock and rated and clock < least * rated and 2 * len(loaded) > len(telemetry.samples):
        return clock
    return None


def _throttling(telemetry: Telemetry, who: str) -> Iterator[Finding]:
    if clock := _stalled_clock(telemetry):
        yield CLOCK_STALLED(who=who, mhz=clock, most=telemetry.max_clock_mhz)
    yield from _throttled(telemetry, who, "thermal", HEAT)
    yield from _throttled(telemetry, who, "hardware", BRAKE)


def _throttled(telemetry: Telemetry, who: str, reason: str, code: Code) -> Iterator[Finding]:
    if (share := mean(telemetry.samples, f"throttled_{reason}") or 0) >= THROTTLED_SHARE:
        yield code(who=who, share=share)


def _power_cap(telemetry: Telemetry, who: str) -> Iterator[Finding]:
    if not _stalled_clock(telemetry):
        yield from _throttled(telemetry, who, "power", POWER_CAP)


def _memory(telemetry: Telemetry, who: str) -> Iterator[Finding]:
    if telemetry.uncorrected_errors:
        yield UNCORRECTED(who=who, errors=telemetry.uncorrected_errors)
    if telemetry.remap_failed:
        yield REMAP_FAILED(who=who)
    elif telemetry.remap_pending:
        yield REMAP_PENDING(who=who)
    corrected, remapped = telemetry.corrected_errors, telemetry.remapped_rows
    if corrected or remapped:
        is_worn = (corrected or 0) >= MANY_CORRECTED or (remapped or 0) >= MANY_REMAPPED
        yield (MEMORY_WORN if is_worn else MEMORY_REPAIRED)(who=who, corrected=corrected, remapped=remapped)


def _battery(telemetry: Telemetry, who: str) -> Iterator[Finding]:
    if telemetry.on_battery:
        yield ON_BATTERY(who=who)
    if telemetry.low_power_mode:
        yield LOW_POWER_MODE(who=who)
