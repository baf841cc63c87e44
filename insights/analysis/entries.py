"""One speed from any source, with what is known of how it was measured, and when two may be divided."""

import re
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from insights.leaderboard.published import Figure, Publication
from insights.results.result import Result, Run
from insights.text import count, shape

NONE = "none"  # known to be absent, where None is unknown
Origin = Literal["measured", "published", "csv"]
Unit = Literal["images/s", "seconds", "score"]


class Work(NamedTuple):
    """What must be the same on both sides of a ratio. None is unknown."""

    model: str | None = None
    mode: str | None = None
    dtype: str | None = None
    arithmetic: str | None = None
    tier: str | None = None
    phase: str | None = None
    input: str | None = None
    classes: int | None = None
    dataset: str | None = None
    freeze: str | None = None
    cache: str | None = None
    parameters: int | None = None
    version: int | None = None
    unit: Unit = "images/s"


@dataclass(frozen=True, eq=False)
class Entry:
    origin: Origin
    work: Work
    speed: float  # higher is faster: images a second, runs a second, or a score that is not ours
    batch: int | None = None
    score: float | None = None
    interval_percent: float | None = None
    watts: float | None = None
    source: Publication | None = None
    conditions: dict[str, str] = field(default_factory=dict)  # may differ across a ratio, but the reader should know
    repeats: int = 1

    @property
    def waits_for_host(self) -> bool:
        """The host is a condition only for an accelerator that runs eagerly or from a loader."""
        return "host" in self.conditions


@dataclass(frozen=True, eq=False)
class Column:
    """One column of a comparison."""

    name: str
    entries: tuple[Entry, ...]
    aliases: tuple[str, ...] = ()
    files: tuple[str, ...] = ()
    failures: tuple[Result, ...] = ()
    year: int | None = None
    price: float | None = None
    price_per_hour: float | None = None


def mentions(entry: Entry, words: str) -> bool:
    """Whether each word is part of the entry's model, or is its mode, precision, tier, phase, input or dataset."""
    work = entry.work
    whole = {str(word).casefold() for word in (work.mode, work.dtype, work.tier, work.phase, work.input, work.dataset)}
    return all(
        word in whole or word in (work.model or "").casefold() for word in re.findall(r"[^\s,]+", words.casefold())
    )


def measured(run: Run, result: Result) -> Entry:
    workload, settings = result.workload, result.settings
    assert workload and settings and result.images_per_s  # every result marked ok has them
    work = Work(
        result.model,
        result.mode,
        result.dtype,
        settings.arithmetic,
        result.tier,
        result.phase or NONE,
        shape(workload.input),
        workload.classes,
        result.dataset.name if result.dataset else "synthetic",
        "frozen" if settings.freeze else NONE,
        settings.cache,
        workload.parameters,
        workload.version,
    )
    accelerator = result.devices[0].threads is None
    waits = accelerator and (not settings.graph or bool(result.dataset and settings.cache != "device"))
    conditions = {
        "torch": run.machine.libraries.get("torch"),
        "driver": run.machine.driver,
        "host": f"{run.machine.cpu} with {count(run.machine.cores, 'core')}" if waits else None,
        "graph replay": "on" if settings.graph else "off",
        "autotuning": "on" if settings.autotune else "off",
        "loss scaling": "on" if settings.scaler else "off",
        "momentum": settings.momentum,
        "data size in MB": settings.size_mb,
        "epochs": settings.epochs,
        "loader workers": settings.workers,
    }
    known = {name: str(value) for name, value in conditions.items() if value is not None}
    figures = (result.images_per_s, result.batch, result.score, result.interval_percent, result.watts)
    return Entry("measured", work, *figures, conditions=known)


def published(figure: Figure) -> Entry:
    work = Work(
        figure.model,
        figure.mode,
        figure.dtype,
        figure.arithmetic,
        figure.tier,
        figure.phase or NONE,
        shape(figure.input),
        figure.classes,
        dataset=None if figure.phase else "synthetic",
        freeze=NONE,
    )
    conditions = {"note": figure.note} if figure.note else {}
    return Entry(
        "published", work, figure.images_per_s, figure.batch, figure.score, source=figure.source, conditions=conditions
    )


def differences(ours: Entry, theirs: Entry) -> dict[str, tuple[object, object]]:
    """What forbids a ratio between two entries, with the value on each side. Empty when nothing does."""
    pairs = dict(zip(Work._fields, zip(ours.work, theirs.work, strict=True), strict=True))
    found: dict[str, tuple[object, object]]
    found = {name: (a, b) for name, (a, b) in pairs.items() if a != b and a is not None and b is not None}
    if "model" in found and str(ours.work.model).casefold() == str(theirs.work.model).casefold():
        del found["model"]
    origins = {ours.origin, theirs.origin}
    if "csv" in origins:
        # Among a user's own rows, silence means "the same". Against another source that would be a guess.
        if len(origins) > 1:
            found |= {name: pairs[name] for name in ("model", "dtype") if None in pairs[name]}
    elif origins == {"published"}:
        found.pop("arithmetic", None)  # their sources put them under one label, so the ratio stands, with a warning
    elif "arithmetic" not in found:
        found.pop("dtype", None)  # what was computed counts, not what it was called
    if "arithmetic" in found and "dtype" in found:
        del found["dtype"]
    if len(origins) > 1 and set(pairs["tier"]) == {None, "peak"}:
        found["tier"] = pairs["tier"]  # a figure of no stated tier is not taken for tuned code
    return found
