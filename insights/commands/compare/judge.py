"""`--tolerance`: whether every case of the baseline was measured again, and is still fast enough.

Each case counts by itself, since a mean would let a gain hide a loss.
"""

from collections.abc import Iterator, Mapping, Sequence

from insights.commands.compare.entries import WIDE_PERCENT, Column, Entry
from insights.commands.compare.labels import case_name
from insights.commands.compare.matching import Match, least_noise
from insights.commands.compare.table import SpeedTable, tabulate
from insights.core.finding import Code, Finding
from insights.core.key import Key
from insights.core.text import count
from insights.engine.findings import WRONG_REPLAY
from insights.judges.readings import SHARED
from insights.result_file import SavedRun
from insights.workloads.labels import describe

NARROW_PERCENT = 1.0  # even steady runs are this noisy, so such noise never blocks a verdict

SLOWER = Code("slower", "degraded", "{device} is {percent:.1f}% slower on {case}.")
FAILED = Code("case-failed", "degraded", "{device} failed {case} ({cause}).")
MISSING = Code("case-missing", "degraded", "{device} is missing {case}.")
DEVICE_MISSING = Code("device-missing", "degraded", "{device} has no later result of the same node and device.")

NO_BASELINE = Code("no-baseline", "unjudged", "{device} has no figure to compare the others with.")
BASELINE_FAILED = Code(
    "baseline-failed", "unjudged", "The baseline {device} failed {case} ({cause}). Measure it again, or use --only."
)
UNMATCHED = Code(
    "case-unmatched", "unjudged", "{device} ran {case}, but its baseline did not. Measure that too, or use --only."
)
DEVICE_UNMATCHED = Code(
    "device-unmatched",
    "unjudged",
    "{device} has no earlier result of the same node and device. Machines are matched by their --node, or else by "
    "their file's name. To compare all with one device, name it with --baseline.",
)
UNFINISHED = Code(
    "unfinished",
    "unjudged",
    lambda file, cases: f"{file} is unfinished: {count(cases, 'case')} never ran. Finish it with --resume.",
)
NOISY = Code(
    "noisy",
    "unjudged",
    "{device} changed by {change:+.1f}% on {case}, but the runs' noise of {noise:.1f}% is too wide to judge that. "
    "Measure both again on an idle machine, with a larger --seconds.",
)
NOISE_UNKNOWN = Code(
    "noise-unknown",
    "unjudged",
    "{device} has only one timing of {case}, so its noise is unknown. Measure it again with a larger --seconds.",
)
UNCHECKED = Code("unchecked", "unjudged", "{device} has no passed correctness check for {case}. Measure it again.")
UNSOUND = Code("unsound", "unjudged", "The figure of {device} for {case} is in doubt. {reason}")
OTHER_BATCH = Code(
    "other-batch", "unjudged", "{device} ran {case}, but its baseline ran batch {batch}. Measure both with one -bs."
)
APPROXIMATE = Code(
    "approximate", "unjudged", "{device} and its baseline measured {case} by different methods. Measure both alike."
)


def unfinished(runs: Mapping[str, SavedRun]) -> Iterator[Finding]:
    for file, run in runs.items():
        if (cases := len(run.plan) - len(run.results) - len(run.unread)) > 0:
            yield UNFINISHED(file=file, cases=cases)


def in_pairs(devices: Sequence[Column], tolerance: float) -> Iterator[Finding]:
    """Holds each device of the later sides to its own column on the first side."""
    first, *later = dict.fromkeys(device.side for device in devices)
    columns = {(device.side, device.identity): device for device in devices}
    for device in devices:
        if device.side == first:
            others = [columns[side, device.identity] for side in later if (side, device.identity) in columns]
            if not any(each.entries or each.failures for each in (device, *others)):
                continue  # --only left none of its cases
            if len(others) < len(later):
                yield DEVICE_MISSING(device=device.name)
            yield from to_baseline(tabulate([device, *others], device), tolerance)
        elif (first, device.identity) not in columns and (device.entries or device.failures):
            yield DEVICE_UNMATCHED(device=device.name)


def to_baseline(table: SpeedTable, tolerance: float) -> Iterator[Finding]:
    baseline = table.baseline
    if not baseline.entries:
        yield NO_BASELINE(device=baseline.name)
    for device in table.devices:
        code = BASELINE_FAILED if device is baseline else FAILED
        for result in device.failures:
            yield code(device=device.name, case=describe(result), cause=result.cause or "error")
        for entry in device.entries if device.files else ():
            yield from _doubts(device, entry, is_baseline=device is baseline)
        if device is not baseline:
            yield from _cases(table, device, tolerance)


def _doubts(device: Column, entry: Entry, is_baseline: bool) -> Iterator[Finding]:
    """Why one measured figure is no evidence."""
    if not (result := entry.result):
        return
    names = {"device": device.name, "case": case_name(entry.key)}
    if not (result.check and result.check.passed):
        yield UNCHECKED(**names)
    if result.interval_percent is None:
        yield NOISE_UNKNOWN(**names)
    # A baseline that shared its card is too slow, and would hide a loss.
    for finding in (*WRONG_REPLAY.among(result.codes), *(SHARED.among(result.codes) if is_baseline else ())):
        yield UNSOUND(**names, cause=finding.code, reason=finding.message)


def _cases(table: SpeedTable, device: Column, tolerance: float) -> Iterator[Finding]:
    failed, failed_before = ({_asked(Key.of(r)) for r in side.failures} for side in (device, table.baseline))
    for line in table.lines:
        entry = line.cells.get(device)
        if match := line.matches.get(device):
            yield from _speed(match, device, tolerance)
        elif line.baseline and _asked(line.baseline.key) not in failed:
            yield MISSING(device=device.name, case=case_name(line.baseline.key))
        elif entry and device.files and _asked(entry.key) not in failed_before:
            yield UNMATCHED(device=device.name, case=case_name(entry.key))


def _asked(key: Key) -> tuple[object, ...]:
    """As much of a key as a case that failed early knows."""
    return key.phase, key.model, key.mode, key.dtype, key.tier, key.batch


def _speed(match: Match, device: Column, tolerance: float) -> Iterator[Finding]:
    (entry, baseline), speedup, noise = match.sides, match.speedup, match.noise or 0
    names = {"device": device.name, "case": case_name(entry.key)}
    loss = round(100 * (1 - speedup), 6)
    is_wide = noise > min(WIDE_PERCENT, max(tolerance, NARROW_PERCENT, least_noise(match.tier)))
    if match.approximate:
        yield APPROXIMATE(**names)
    elif is_wide and abs(loss - tolerance) < noise:
        yield NOISY(**names, change=-loss, noise=noise)
    elif loss > tolerance:
        yield SLOWER(**names, percent=loss)
    searched = all(side.result and side.result.batch_trials for side in match.sides)  # by -bs auto
    if "batch" in entry.key.differences(baseline.key) and not searched:
        yield OTHER_BATCH(**names, batch=baseline.key.batch)
