"""The leaderboard's rules. They prove that a file agrees with itself and with the protocol, not that it is honest."""

import math
import re
import statistics
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta, timezone
from itertools import pairwise

from insights import workloads
from insights.catalogue import consistency, problems
from insights.core import stats
from insights.core.finding import Finding
from insights.core.result import Block, Check, Errors, Result, Run, Settings
from insights.core.spec import Spec
from insights.core.stats import ENOUGH_PERCENT, FEWEST_SECONDS
from insights.core.text import count, plain
from insights.workloads.network.specs import MOST_SKIPPED_SHARE

MOST_CLASSIC_INTERVAL_PERCENT = 25.0  # it has no warm-up and a partial batch, so only a wild run is refused
MOST_CHARACTERS = 200
EARLIEST = datetime(2025, 1, 1, tzinfo=timezone.utc)  # before the format existed
CLOCK_SLACK = timedelta(days=1)  # a clock set to local time is hours ahead of UTC
STALL_SECONDS = 10.0


def why_left_out(result: Result) -> str | None:
    """Why a result is not one for the leaderboard. That is no fault of its file."""
    if result.phase:
        return "thermal runs are not ranked"
    ranked = [name for name, spec in workloads.latest().items() if spec.ranked]
    if result.model not in ranked:
        return f"only {', '.join(ranked)} are ranked"
    if result.score is None and not result.ok:
        return f"it failed ({result.error or result.cause or 'no reason given'})"
    if result.score is None and not (result.workload and result.workload.version):
        return "it is not the unchanged workload"
    return None


def file_problems(run: Run, note: str | None, now: datetime) -> Iterator[Finding]:
    created = _time(run.created)
    if created is None or not EARLIEST <= created <= now + CLOCK_SLACK:
        fault = "is not a date" if created is None else "is in the future" if created > now else "is before Insights"
        yield problems.BAD_DATE(date=run.created[:40], fault=fault)
    machine = run.machine
    versions = {"torch": machine.libraries.get("torch"), "Python": machine.python, "system": machine.os}
    if missing := [name for name, version in versions.items() if not plain(version or "")]:
        yield problems.NO_VERSIONS(missing=", ".join(missing))
    texts = [note, run.insights, machine.os, machine.cpu, machine.python, machine.driver, *machine.libraries.values()]
    devices = [device for result in run.results for device in result.devices]
    texts += [text for device in devices for text in (device.name, device.vendor, device.architecture)]
    if any(len(text) > MOST_CHARACTERS for text in texts if text):
        yield problems.LONG_TEXT(most=MOST_CHARACTERS)
    if not all(plain(device.name) and plain(device.vendor) for device in devices):
        yield problems.NAMELESS()


def _time(text: str) -> datetime | None:
    try:
        return datetime.fromisoformat(text[:-1] + "+00:00") if re.fullmatch(r"[\d-]{10}T[\d:]{8}Z", text) else None
    except ValueError:
        return None


def result_problems(run: Run, result: Result, now: datetime) -> list[Finding]:
    if not (result.ok and result.blocks and result.workload and (settings := result.settings)):
        return [problems.NO_FIGURES()]
    spec = workloads.of_result(result) if result.workload.version else workloads.named(result.model)
    if not spec or result.unit != spec.mode(result.mode).unit:
        work = f"version {result.workload.version} of {result.model} {result.mode}, in {result.unit}"
        return [problems.LATER_RELEASE(work=work)]
    changes = ", ".join(_changes(result, settings, spec))
    return [
        *([problems.CHANGED(tier=result.tier, changes=changes)] if changes else []),
        *consistency.contradictions(run, result, settings, spec),
        *_check(result, settings, spec),
        *(_classic if spec.tier(result.tier).plain else _steady)(result),
        *_shared(run, result),
        *_times(result, now),
    ]


def _changes(result: Result, settings: Settings, spec: Spec) -> Iterator[str]:
    """How it departs from what the version and the tier fix. The rest is free."""
    assert result.workload
    stated, true, tier = result.workload, spec.workload(result), spec.tier(result.tier)
    yield from (n for n in ("input", "classes", "parameters", "version") if getattr(stated, n) != getattr(true, n))
    yield from spec.changes(result.mode, spec.parameter_type.of(settings))
    if stated.flops_per_unit and true.flops_per_unit and abs(stated.flops_per_unit / true.flops_per_unit - 1) > 0.05:
        yield "operations"  # counted by torch, whose releases may count a little differently
    if (stated.units_per_sample, stated.bytes_per_unit) != (true.units_per_sample, true.bytes_per_unit):
        yield "tokens or bytes"
    if tier not in spec.tiers:
        yield "tier"
    if not spec.mode(result.mode).ranked:
        yield "mode"
    forbidden = [] if tier.tuned else ["channels_last", "compiled", "kernels"]
    if not tier.tuned:
        forbidden += ["graph", "fused_optimizer"] if tier.plain else ["autotune"]
    yield from (name for name in forbidden if getattr(settings, name))
    vendor_default = tier.plain and result.dtype == "FP32" and settings.arithmetic.startswith("TF32")
    if settings.arithmetic != result.dtype and not vendor_default:
        yield "arithmetic"
    if (workloads.family_of(result.model).fixed_count(result) is not None) != tier.plain:
        yield "size_mb or epochs"


def _check(result: Result, settings: Settings, spec: Spec) -> Iterator[Finding]:
    if result.check is None:
        yield problems.NO_CHECK()
    elif found := "; ".join(_faults(result, result.check, settings, spec.tolerances[settings.arithmetic])):
        yield problems.BAD_CHECK(faults=found)


def _faults(result: Result, check: Check, settings: Settings, limits: Errors) -> Iterator[str]:
    if not check.passed:
        yield "it is marked as failed"
    if check.batch not in (None, result.batch):
        yield f"it was made at batch {check.batch}"
    trains = workloads.mode_of(result).trains
    if trains and check.loss is None:
        yield "the loss is not finite"
    if trains and not check.weights_moved:
        yield "the weights did not move"
    steps = math.ceil(sum(block.count for block in result.blocks) / result.units_per_step)
    if settings.scaler and check.skipped_steps is None:
        yield "the count of skipped steps is missing"
    if (check.skipped_steps or 0) > MOST_SKIPPED_SHARE * steps:
        yield f"{check.skipped_steps} of {steps} steps skipped"
    comparisons = {"float64": check.reference}
    if trains and workloads.mode_of(result).proves_tuning and (settings.graph or settings.compiled or settings.kernels):
        comparisons["the eager step"] = check.replay
    for name, errors in comparisons.items():
        if errors is None or (trains and None in (errors.gradients, errors.worst_tensor)):
            yield f"the comparison with {name} is missing"
        elif problem := errors.excess(limits):
            yield f"against {name}, {problem}"
    # A check with a batch saw the timed step, and then it always has these too.
    if check.batch and (errors := check.reference) and (errors.worst_row is None or (trains and errors.update is None)):
        yield "a part of the comparison with float64 is missing"
    ranks = len(result.scaling.rank_rates) if result.scaling else 1
    if ranks != len(result.devices):
        yield f"it names {count(len(result.devices), 'device')} for {count(ranks, 'rank')}"
    if result.scaling and not result.scaling.weights_equal:
        yield "the ranks did not end with equal weights"


def _steady(result: Result) -> Iterator[Finding]:
    if any(block.count % result.units_per_step for block in result.blocks):
        yield problems.PART_BATCH(batch=result.batch)
    if problem := timing_problem(result.blocks):
        yield problem


def timing_problem(blocks: Sequence[Block]) -> Finding | None:
    """Why they are too short or too unsteady to be ranked, and how to get better ones."""
    if stats.is_enough(blocks):
        return None
    seconds = stats.total(blocks).seconds
    if seconds < FEWEST_SECONDS or len(blocks) < stats.FEWEST_BLOCKS:
        return problems.FEW_BLOCKS(blocks=len(blocks), seconds=seconds)
    longer = stats.seconds_for(blocks, ENOUGH_PERCENT)
    # Without the flag, a run lasts just as long as it needs, which is surer than any estimate.
    how = "" if not longer else "without --seconds" if longer <= stats.MOST_SECONDS else f"with --seconds {longer}"
    return problems.UNSTEADY(interval=stats.interval_percent(blocks), most=ENOUGH_PERCENT, how=how)


def _classic(result: Result) -> Iterator[Finding]:
    if (expected := workloads.family_of(result.model).fixed_count(result)) is None:
        return  # reported as a changed workload
    if (whole := stats.total(result.blocks)).count != expected:
        yield problems.WRONG_COUNT(held=whole.count, noun=result.noun, expected=expected)
    warm = result.blocks[1:]
    interval = stats.interval_percent(warm) if len(warm) >= stats.FEWEST_BLOCKS else None
    if whole.seconds < FEWEST_SECONDS:
        yield problems.BRIEF(seconds=whole.seconds)
    elif stall := _stall(result):
        yield problems.STALLED(lost=stall, seconds=whole.seconds)
    elif interval and interval > MOST_CLASSIC_INTERVAL_PERCENT:
        yield problems.UNSTEADY(interval=interval, most=MOST_CLASSIC_INTERVAL_PERCENT, how="with a larger -s or -e")


def _stall(result: Result) -> float | None:
    """The seconds that one block lost, if more than a cold start explains, or if the sensors fell silent too."""
    pace = statistics.median_low(block.seconds / block.count for block in result.blocks)
    lost = max(block.seconds - pace * block.count for block in result.blocks)
    gaps = [later.at - sample.at for each in result.telemetry for sample, later in pairwise(each.samples)]
    was_silent = bool(gaps) and max(gaps) > max(STALL_SECONDS, 5 * statistics.median(gaps))
    return lost if lost > STALL_SECONDS and (was_silent or lost > stats.total(result.blocks).seconds / 3) else None


def _shared(run: Run, result: Result) -> Iterator[Finding]:
    counted_the_desktop = result.insights == "0.1.0" and run.machine.os.startswith(("Windows", "macOS"))
    if not counted_the_desktop and any(telemetry.other_processes for telemetry in result.telemetry):
        yield problems.SHARED()


def _times(result: Result, now: datetime) -> Iterator[Finding]:
    if result.started is None or result.ended is None:
        return
    possible = EARLIEST.timestamp() <= result.started <= result.ended <= (now + CLOCK_SLACK).timestamp()
    # Loosely, since the wall clock can be stepped during a run.
    if not possible or result.ended - result.started < 0.8 * stats.total(result.blocks).seconds - 2:
        yield problems.BAD_TIMES()
