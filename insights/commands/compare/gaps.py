"""Why a device or a workload has no ratio, and what would give it one."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from insights import workloads
from insights.catalogue import devices
from insights.commands.compare.entries import Column, Entry, differences
from insights.commands.compare.labels import command_for
from insights.commands.compare.matching import distance
from insights.commands.compare.table import SpeedTable
from insights.core.finding import Code, Finding
from insights.core.options import program
from insights.core.spec import BASE
from insights.core.text import count
from insights.workloads.language.sizing import models
from insights.workloads.language.sizing.work import DECODE, PREFILL, SERVE

ARITHMETIC = {
    "FP32": "strict FP32",
    "TF32": "TF32 in convolutions and in matmul",
    "TF32-CONV": "TF32 in convolutions but not in matmul",
}
_MOST_REASONS = 3  # for one device
_CHOSEN_BY_FLAGS = {"model", "mode", "dtype", "arithmetic", "tier", "batch"}  # besides a workload's own parameters


def _no_ratio(device: str, differs: str, reason: str, workloads: int | None = None) -> str:
    where = f" on {count(workloads, 'workload')}" if workloads else ""
    return f"No ratio for {device}{where}: {reason}"


NO_RATIO = Code("no-ratio", "warning", _no_ratio)
FILTERED_OUT = Code(
    "filtered-out",
    "warning",
    lambda device, estimate=None, command=None: (
        f"No ratio for {device}: it has no run of the work that --only or --tier keeps."
        + (f" `{estimate}` estimates it from the ratings." if estimate else "")
        + (f" To measure it, run on that device: {command}" if command else " Leave that out to see what it has.")
    ),
)


def explained(table: SpeedTable) -> Iterator[Finding]:
    baseline = table.baseline
    with_ratio = {device for line in table.shared for device in line.cells}
    for device, gaps in table.gaps.items():
        ratios = table.ratios.get(device, {})
        if not (device.entries or device.failures or device in with_ratio):
            yield FILTERED_OUT(device=device.name, **_ways_to_a_figure(table))
        elif gaps and not (ratios or device in with_ratio):
            differs, reason = _reason(device, baseline, *min(gaps, key=lambda gap: distance(*gap)))
            yield NO_RATIO(device=device.name, differs=differs, reason=reason)
        elif device.files and baseline.files:  # a model or mode that only one side ran needs no explaining
            near = (gap for gap in gaps if not ({"model", "mode"} & set(differences(*gap)) or _is_sweep(*gap)))
            reasons = Counter((*_reason(device, baseline, *gap), gap[0].job in ratios) for gap in near)
            for (differs, reason, is_answered), times in reasons.most_common(_MOST_REASONS):
                finding = NO_RATIO(device=device.name, differs=differs, reason=reason, workloads=times)
                yield replace(finding, severity="note") if is_answered else finding


def _ways_to_a_figure(table: SpeedTable) -> dict[str, str | None]:
    """The commands that estimate and measure the work that was kept, if that is one workload. `base` comes first."""
    kept = [entry for device in table.devices for entry in device.entries]
    kept = [entry for entry in kept if entry.key.tier == BASE.name] or kept
    if len({entry.key.work for entry in kept}) != 1 or not kept[0].result:
        return {}
    entry = max(kept, key=lambda each: each.key.batch or 0)
    return {"estimate": _estimate_of(entry, table.devices), "command": command_for(entry)}


def _estimate_of(entry: Entry, columns: Sequence[Column]) -> str | None:
    rated = [devices.lookup(column.name) for column in columns]
    key = entry.key
    if key.model not in models.popular() or key.mode not in (DECODE, PREFILL, SERVE) or not all(rated):
        return None
    words = ["estimate", key.model, *dict.fromkeys(device.name for device in rated if device), "--mode", key.mode]
    if key.batch and key.batch > 1:
        words += ("--concurrency", str(key.batch))
    for name in ("weights", "seq_len", "new_tokens"):
        if value := entry.result and getattr(entry.result.settings, name, None):
            words += (f"--{name.replace('_', '-')}", str(value))
    return f"{program()} {shlex.join(words)}"


def _is_sweep(entry: Entry, nearest: Entry) -> bool:
    """Serving is compared at each side's best concurrency, so the two need not share one."""
    return bool(entry.latency and nearest.latency) and set(differences(entry, nearest)) == {"batch"}


def _reason(device: Column, baseline: Column, entry: Entry, nearest: Entry) -> tuple[str, str]:
    """The names of the fields that differ, and the explanation."""
    found = differences(entry, nearest)
    if not found:
        return "", "a row fits more than one workload. State its model, mode, dtype and tier in the CSV."
    if "model" in found and None not in found["model"]:
        found = {"model": found["model"]}  # all else follows from that
    details = ", ".join(f"{name} ({a or 'not stated'} against {b or 'not stated'})" for name, (a, b) in found.items())
    vendor_default = "TF32-CONV" in found.get("arithmetic", ())  # which no flag chooses, so FP16 is suggested
    term = f"TF32-CONV is {ARITHMETIC['TF32-CONV']}. " if vendor_default else ""
    remedy = "Measure both the same way." if device.files and baseline.files else ""
    if "csv" in (entry.origin, nearest.origin) and any(None in pair for pair in found.values()):
        remedy = "State that in the CSV."
    elif vendor_default and (entry.threads or nearest.threads):  # few CPUs have FP16
        remedy = "The base tier has the same arithmetic on every device."
    elif set(found) <= {*_CHOSEN_BY_FLAGS, *workloads.parameters()}:
        for side, own, other in ((baseline, nearest, entry), (device, entry, nearest)):
            if side.files and own.result and (command := command_for(other, "FP16" if vendor_default else None)):
                remedy = f"For {'both' if vendor_default and other.result else side.name}, run: {command}"
    return ",".join(found), f"it differs from the baseline in {details}. {term}{remedy}".strip()
