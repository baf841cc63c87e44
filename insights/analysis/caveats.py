"""What a reader must know before trusting a comparison, in words."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from insights.analysis.comparison import Comparison, Gap
from insights.analysis.entries import Column, Entry, differences
from insights.leaderboard.device_names import listing
from insights.results.key import SETUP, describe
from insights.text import count

ARITHMETIC = {
    "FP32": "strict FP32",
    "TF32": "TF32 in convolutions and in matmul",
    "TF32-CONV": "TF32 in convolutions but not in matmul",
}
_MOST_REASONS = 3  # for one device


def warnings(comparison: Comparison) -> list[str]:
    """What changes the meaning of a ratio, or explains why there is none."""
    found = [*_arithmetic(comparison), *_assumptions(comparison), *_hosts(comparison), *_gaps(comparison)]
    for device in comparison.devices:
        if device.failures:
            failed = listing((f"{describe(result)} ({result.cause or 'error'})" for result in device.failures), 3)
            found.append(f"{device.name} failed {failed}. No mean counts that; `show` on its file gives the reason.")
    return list(dict.fromkeys(found))


def notes(comparison: Comparison) -> list[str]:
    """The softer differences, and the credits."""
    found = []
    changed: defaultdict[Column, defaultdict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for device, entry, baseline in _ratios(comparison):
        for name, pair in entry.key.differences(baseline.key).items():
            if name in SETUP:
                changed[device][SETUP[name]][" against ".join(map(_setting, pair))] = None
        for name, value in entry.conditions.items():
            if name != "note" and baseline.conditions.get(name) not in (None, value):
                changed[device][name][f"{value} against {baseline.conditions[name]}"] = None
    for device, names in changed.items():
        details = (f"{name} ({listing(values, 3)})" for name, values in names.items())
        found.append(f"{device.name} differs from the baseline in {', '.join(details)}.")
    cells = [cell for line in comparison.lines for cell in line.cells.items()]
    for device, entry in cells:
        if entry.repeats > 1:
            found.append(f"{device.name}: where a workload was measured more than once, this is the median.")
        if note := entry.conditions.get("note"):
            found.append(f"{device.name}: {note}.")
    sources = {entry.source: None for _, entry in cells if entry.source}
    found += [f"Published, not verified: {source.credit}. It used {source.protocol}." for source in sources]
    return list(dict.fromkeys(found))


def _setting(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def _ratios(comparison: Comparison) -> Iterator[tuple[Column, Entry, Entry]]:
    for line in comparison.lines:
        for device, entry in line.cells.items():
            if line.baseline and entry is not line.baseline:
                yield device, entry, line.baseline


def _arithmetic(comparison: Comparison) -> Iterator[str]:
    with_swin: defaultdict[tuple[Column, str | None, str, str], bool] = defaultdict(bool)
    for device, entry, baseline in _ratios(comparison):
        ours, theirs = entry.work.arithmetic, baseline.work.arithmetic
        if ours and theirs and ours != theirs:
            with_swin[device, entry.work.dtype, ours, theirs] |= "swin" in str(entry.work.model)
    for (device, dtype, ours, theirs), swin in with_swin.items():
        matmul = {ours, theirs} == {"TF32", "TF32-CONV"}
        yield (
            f"{'The two sources differ in TF32 matmul' if matmul else 'The published rows differ in TF32'}: "
            f"{dtype} means {ARITHMETIC.get(ours, ours)} for {device.name}, and {ARITHMETIC.get(theirs, theirs)} for "
            f"{comparison.baseline.name}. "
            + ("That setting, not the card, is the likely cause of the gap on Swin. " if swin and matmul else "")
            + "To judge the cards alone, go by the FP16 rows."
        )


def _assumptions(comparison: Comparison) -> Iterator[str]:
    for device, entry, baseline in _ratios(comparison):
        if entry.origin == baseline.origin:
            continue
        if "csv" in (entry.origin, baseline.origin):
            yield (
                f"The ratio for {device.name} assumes that what the CSV does not state (such as tier and input size) "
                "matches the other side. Check that it does."
            )
        elif None in (entry.work.tier, baseline.work.tier):
            yield (
                f"The ratio for {device.name} sets a published figure against an Insights run. Their training loops "
                "differ (see the notes), so take it as approximate."
            )


def _hosts(comparison: Comparison) -> Iterator[str]:
    sides: dict[tuple[str, bool | None], None] = {}
    for device, entry, baseline in _ratios(comparison):
        sides |= {(device.name, entry.waits_for_host): None, (comparison.baseline.name, baseline.waits_for_host): None}
    for waits, words in ((True, "waited"), (None, "may have waited")):
        if names := [name for name, found in sides if found is waits]:
            yield (
                f"{listing(names, 3)} {words} for its host's CPU, so a ratio measures the host too. "
                "To judge the device alone, measure it in the base tier on synthetic data, with a larger -bs."
            )


def _gaps(comparison: Comparison) -> Iterator[str]:
    reasons: defaultdict[Column, Counter[str]] = defaultdict(Counter)
    for gap in comparison.gaps:
        # Beside other ratios, a model or mode that only one side ran is plain from the table.
        if not ({"model", "mode"} & set(differences(gap.entry, gap.nearest)) and comparison.mean(gap.device)):
            reasons[gap.device][_reason(gap)] += 1
    for device, counts in reasons.items():
        for reason, times in counts.most_common(_MOST_REASONS if comparison.mean(device) else 1):
            scope = f" on {count(times, 'workload')}" if comparison.mean(device) else ""
            yield f"No ratio for {device.name}{scope}: {reason}"


def _reason(gap: Gap) -> str:
    found = differences(gap.entry, gap.nearest)
    if not found:
        return "a row fits more than one workload. State its model, mode, dtype and tier in the CSV."
    if "model" in found and None not in found["model"]:
        found = {"model": found["model"]}  # all else follows from that
    details = ", ".join(f"{name} ({a or 'not stated'} against {b or 'not stated'})" for name, (a, b) in found.items())
    unstated = "csv" in (gap.entry.origin, gap.nearest.origin) and any(None in pair for pair in found.values())
    remedy = "State that in the CSV." if unstated else "Measure both the same way."
    term = f"TF32-CONV is {ARITHMETIC['TF32-CONV']}. " if "TF32-CONV" in details else ""
    return f"it differs from the baseline in {details}. {term}{remedy}"
