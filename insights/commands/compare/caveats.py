"""What a reader must know before trusting the answer. Advice is only for the user's own runs, which they can repeat."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from insights.catalogue.names import listing
from insights.commands.compare import gaps
from insights.commands.compare.answers import Leads
from insights.commands.compare.entries import WIDE_PERCENT, Column, Entry
from insights.commands.compare.gaps import ARITHMETIC
from insights.commands.compare.labels import command_for
from insights.commands.compare.matching import Match
from insights.commands.compare.table import SpeedTable
from insights.core.finding import Code, Finding
from insights.core.stats import WORTHWHILE
from insights.core.text import count
from insights.workloads.labels import describe, noun
from insights.workloads.vision.classic import CLASSIC
from insights.workloads.vision.details import ImageDetails

TINY_BATCH = 32


def _tf32(device: str, baseline: str, dtype: str, ours: str, theirs: str, swin: bool) -> str:
    matmul = {ours, theirs} == {"TF32", "TF32-CONV"}
    opening = "The two sources differ in TF32 matmul" if matmul else "The two sides differ in TF32"
    cause = " That setting, not the card, is the likely cause of the gap on Swin." if swin and matmul else ""
    meanings = f"{ARITHMETIC.get(ours, ours)} for {device}, and {ARITHMETIC.get(theirs, theirs)} for {baseline}"
    return f"{opening}: {dtype} means {meanings}.{cause}"


def _host(devices: str, tier: str | None, certain: bool, own: bool) -> str:
    remedy = " To avoid that, use a larger -bs and no --data." if own and tier != CLASSIC.name else ""
    waited = "waited" if certain else "may have waited"
    return f"In the {tier} tier, {devices} {waited} for the CPU, so the ratio partly compares the CPUs.{remedy}"


def _noisy(devices: str, tier: str | None, percent: float, own: bool) -> str:
    how = "with a larger -s" if tier == CLASSIC.name else "while no other program runs"
    remedy = f" Measure again {how}." if own else ""
    start = f"In the {tier} tier, the" if tier else "The"
    return f"{start} speed of {devices} varied by up to {percent:.0f}%.{remedy}"


TF32_DIFFERS = Code("tf32-differs", "warning", _tf32)
HOST_COUNTS = Code("host-counts", "warning", _host)
NOISY_FIGURE = Code("noisy-figure", "warning", _noisy)
CSV_ASSUMED = Code(
    "csv-assumed",
    "warning",
    "The ratio for {device} assumes that what its file does not state (such as tier and input size) matches the other "
    "side. Check that it does.",
)
OTHER_LOOP = Code(
    "other-loop",
    "warning",
    "The published figures for {device} come from another training loop than Insights', so the ratio is approximate.",
)
EAGER_LOOP = Code(
    "eager-loop",
    "warning",
    lambda device, command: (
        f"The ratio is approximate: {device} has no score in the classic tier, so its speed in a short, ordinary "
        "training loop is used instead." + (f" To measure that tier, run: {command}" if command else "")
    ),
)
THREADS_DIFFER = Code(
    "threads-differ",
    "warning",
    lambda device, baseline, ours, theirs: (
        f"{device} ran on {count(ours, 'thread')} and {baseline} on {theirs}, so the ratio measures that too."
    ),
)
KERNELS_DIFFER = Code(
    "kernels-differ",
    "warning",
    "In the peak tier, {device} ran the kernels of Insights {ours} and {baseline} those of {theirs}, so the "
    "ratio compares those too.",
)
DATASETS_DIFFER = Code(
    "datasets-differ",
    "warning",
    "Two datasets are called {name}: it has {ours:,} images for {device} and {theirs:,} for {baseline}. Measure both "
    "on one dataset.",
)
FAILURES = Code(
    "failures",
    "warning",
    "{device} failed {cases}, which no ratio includes. The show command on its file gives the reason.",
)
TINY_STEP = Code(
    "tiny-batch",
    "note",
    "{dtype} is no faster than FP32 on {device} at batch {batch}: a step that small is mostly overhead, and autocast "
    "adds conversions. A larger -bs shows what it gains.",
)
SETUP_DIFFERS = Code("setup-differs", "note", "{device} differs from {baseline} in {details}.")
MEDIAN = Code("median", "note", "Where a workload was measured more than once, this is the median over machines.")
THREADS = Code("threads", "note", lambda device, threads: f"{device} ran on {count(threads, 'thread')}.")
SOURCE_NOTE = Code("source-note", "note", "{device}: {note}.")
CREDIT = Code("published", "note", "Published, not verified: {credit}. Its method: {protocol}.")


class Evidence(NamedTuple):
    """One workload's ratio of a device over another."""

    device: Column
    other: Column
    match: Match

    @property
    def sides(self) -> tuple[tuple[Column, Entry], ...]:
        return (self.device, self.match.ours), (self.other, self.match.theirs)


def of_every_line(table: SpeedTable) -> list[Evidence]:
    return [Evidence(device, table.baseline, match) for line in table.shared for device, match in line.matches.items()]


def of_the_answer(table: SpeedTable, leads: Sequence[Leads]) -> list[Evidence]:
    """What the chart and the sentences rest on."""
    ratios = [(d, table.baseline, ratio) for d, found in table.ratios.items() for ratio in found.values()]
    named = {(frozenset((lead.device, lead.second)), each.job): lead for each in leads for lead in each.each}
    ratios += [(lead.device, lead.second, lead.ratio) for (two, _), lead in named.items() if table.baseline not in two]
    return [Evidence(device, other, match) for device, other, ratio in ratios for match in ratio.matches]


def warnings(table: SpeedTable, evidence: Sequence[Evidence]) -> Iterator[Finding]:
    """What changes the meaning of that evidence, or explains why there is none."""
    for find in (_arithmetic, _assumptions, _hosts, _noise, _stand_ins, _unlike_runs):
        yield from find(evidence)
    yield from gaps.explained(table)
    yield from _own_warnings(table, evidence)
    for device in table.devices:
        if device.failures:
            cases = listing((f"{describe(result)} ({result.cause or 'error'})" for result in device.failures), 3)
            yield FAILURES(device=device.name, cases=cases)


def notes(table: SpeedTable, evidence: Sequence[Evidence]) -> Iterator[Finding]:
    """The differences that matter less, what bears only on the details, and the credits."""
    yield from _tiny_batches(table)
    yield from _setups(evidence, shows_batches=len(table.shared) == 1)
    warned = {finding.values["device"] for finding in _arithmetic(evidence)}
    for finding in _arithmetic(of_every_line(table)):
        if finding.values["device"] not in warned:
            yield replace(finding, severity="note")
    cells = [cell for line in table.shared or table.lines for cell in line.cells.items()]
    cells += (side for each in evidence for side in each.sides)
    if any(entry.repeats > 1 for _, entry in cells):
        yield MEDIAN()
    for device, entry in cells:
        if entry.threads and device.files:
            yield THREADS(device=device.name, threads=entry.threads)
        if note := entry.conditions.get("note"):
            yield SOURCE_NOTE(device=device.name, note=note)
    for source in dict.fromkeys(entry.source for _, entry in cells if entry.source):
        yield CREDIT(credit=source.credit, protocol=source.protocol)


def _names(devices: Collection[Column]) -> str:
    names = [device.name for device in devices]
    return " and ".join(names) if len(names) == 2 else listing(names, 3)


def _sides(evidence: Iterable[Evidence]) -> Iterator[tuple[Column, Entry]]:
    return (side for each in evidence for side in each.sides)


def _setups(evidence: Sequence[Evidence], shows_batches: bool) -> Iterator[Finding]:
    changed: dict[tuple[Column, Column], defaultdict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for device, other, match in evidence:
        ours, theirs = match.sides
        batch_is_shown = (shows_batches and ours.origin != theirs.origin) or bool(ours.latency)
        for name, pair in ours.key.differences(theirs.key).items():
            is_said = name == "kernels_release" or (name == "batch" and batch_is_shown)  # by `_unlike_runs`, or a table
            if ours.key.work.get(name) is None and not is_said:
                changed[device, other][noun(name)][" against ".join(map(_setting, pair))] = None
        for name, value in ours.conditions.items():
            if name != "note" and theirs.conditions.get(name) not in (None, value):
                changed[device, other][name][f"{value} against {theirs.conditions[name]}"] = None
    for (device, other), names in changed.items():
        details = ", ".join(f"{name} ({listing(values, 3)})" for name, values in names.items())
        yield SETUP_DIFFERS(device=device.name, baseline=other.name, details=details)


def _setting(value: object) -> str:
    return ("on" if value else "off") if isinstance(value, bool) else str(value)


def _arithmetic(evidence: Sequence[Evidence]) -> Iterator[Finding]:
    with_swin: defaultdict[tuple[str | None, ...], bool] = defaultdict(bool)
    for device, other, match in (each for each in evidence if each.match.tf32_differs):
        ours, theirs = match.ours.key, match.theirs.key
        with_swin[device.name, other.name, ours.dtype, ours.arithmetic, theirs.arithmetic] |= "swin" in str(ours.model)
    for values, swin in with_swin.items():
        yield TF32_DIFFERS(
            **dict(zip(("device", "baseline", "dtype", "ours", "theirs"), values, strict=True)), swin=swin
        )


def _assumptions(evidence: Sequence[Evidence]) -> Iterator[Finding]:
    crossing = list(_sides(each for each in evidence if each.match.ours.origin != each.match.theirs.origin))
    if given := {device: None for device, entry in crossing if entry.origin == "csv"}:
        yield CSV_ASSUMED(device=_names(given))
    approximate = _sides(each for each in evidence if each.match.approximate)
    if published := {device: None for device, entry in approximate if entry.source and not entry.key.tier}:
        yield OTHER_LOOP(device=_names(published))


def _stand_ins(evidence: Sequence[Evidence]) -> Iterator[Finding]:
    commands: dict[Column, str | None] = {}
    for each in evidence:
        for device, entry in (side for side in each.sides if side[1].approximate):
            # FP16 means the same for every vendor, but few CPUs have it.
            command = command_for(entry, "FP16" if each.match.tf32_differs and not entry.threads else None)
            commands.setdefault(device, command if device.files else None)
    return (EAGER_LOOP(device=device.name, command=command) for device, command in commands.items())


def _unlike_runs(evidence: Sequence[Evidence]) -> Iterator[Finding]:
    for device, other, match in (each for each in evidence if each.match.ours.result and each.match.theirs.result):
        names = {"device": device.name, "baseline": other.name}
        if match.ours.threads and match.theirs.threads and match.ours.threads != match.theirs.threads:
            yield THREADS_DIFFER(**names, ours=match.ours.threads, theirs=match.theirs.threads)
        first, second = (side.result.insights if side.result and side.key.kernels else None for side in match.sides)
        if first and second and first != second:
            yield KERNELS_DIFFER(**names, ours=first, theirs=second)
        ours, theirs = (ImageDetails.of(side.result).dataset for side in match.sides)
        if ours and theirs and ours.images + ours.skipped != theirs.images + theirs.skipped:
            yield DATASETS_DIFFER(**names, name=ours.name, ours=ours.images, theirs=theirs.images)


def _own_warnings(table: SpeedTable, evidence: Sequence[Evidence]) -> Iterator[Finding]:
    """Those of the user's own runs, once for each topic. A device that has a part in the answer gives only that's."""
    used: defaultdict[Column, set[int]] = defaultdict(set)
    for device, entry in _sides(evidence):
        used[device].add(id(entry.result))
    for device in (device for device in table.devices if device.files):
        counted = {entry.key for entry in device.entries if device not in used or id(entry.result) in used[device]}
        found = (each for e in device.entries if e.result and e.key in counted for each in e.result.codes)
        for finding in {each.topic: each for each in found if each.is_warning}.values():
            values = finding.values | {"device": device.name}
            yield replace(finding, severity="warning", values=values, message=f"{device.name}: {finding.message}")


def _tiny_batches(table: SpeedTable) -> Iterator[Finding]:
    for device in table.devices:
        tiny = [entry for entry in device.entries if (entry.key.batch or TINY_BATCH + 1) <= TINY_BATCH]
        speeds = {(e.key.dtype, e.work.without("dtype", "arithmetic"), e.key.batch): e.speed for e in tiny}
        for (dtype, work, batch), speed in speeds.items():
            if dtype in ("FP16", "BF16") and speed < WORTHWHILE * speeds.get(("FP32", work, batch), 0):
                yield TINY_STEP(dtype=dtype, device=device.name, batch=batch)


def _hosts(evidence: Sequence[Evidence]) -> Iterator[Finding]:
    sides: defaultdict[tuple[bool, str | None], dict[Column, None]] = defaultdict(dict)
    for device, entry in _sides(evidence):
        if entry.waits_for_host is not False:
            sides[bool(entry.waits_for_host), entry.key.tier][device] = None
    for (certain, tier), devices in sides.items():
        yield HOST_COUNTS(devices=_names(devices), tier=tier, certain=certain, own=any(d.files for d in devices))


def _noise(evidence: Sequence[Evidence]) -> Iterator[Finding]:
    sides: defaultdict[str | None, list[tuple[Column, Entry]]] = defaultdict(list)
    for device, entry in _sides(each for each in evidence if each.match.noisy):
        if (entry.interval_percent or 0) > WIDE_PERCENT / 2:  # or the other side is the noisy one
            sides[entry.key.tier].append((device, entry))
    for tier, found in sides.items():
        percent = max(entry.interval_percent or 0 for _, entry in found)
        is_own = any(device.files and entry.result for device, entry in found)
        yield NOISY_FIGURE(devices=_names(dict(found)), tier=tier, percent=percent, own=is_own)
