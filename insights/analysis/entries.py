"""One speed from any source, with what is known of how it was measured, and when two may be divided."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from insights.leaderboard.published import Figure, Publication
from insights.results.case import IMAGES
from insights.results.key import Key
from insights.results.result import Result, Run
from insights.text import count

Origin = Literal["measured", "published", "csv"]


@dataclass(frozen=True, eq=False)
class Entry:
    origin: Origin
    key: Key  # a CSV's unit may also be seconds or score
    speed: float  # higher is faster: units a second, runs a second, or a score that is not ours
    score: float | None = None
    interval_percent: float | None = None
    watts: float | None = None
    source: Publication | None = None
    conditions: dict[str, str] = field(default_factory=dict)  # may differ across a ratio, but the reader should know
    repeats: int = 1
    noun: str = IMAGES
    waits_for_host: bool | None = False  # None: it ran eagerly or from a loader, and did not measure that

    @cached_property
    def work(self) -> Key:
        return self.key.work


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
    work = entry.key
    whole = {str(word).casefold() for word in (work.mode, work.dtype, work.tier, work.phase, work.input, work.dataset)}
    return all(
        word in whole or word in (work.model or "").casefold() for word in re.findall(r"[^\s,]+", words.casefold())
    )


def measured(run: Run, result: Result) -> Entry:
    settings, machine = result.settings, run.machine
    assert settings and result.rate  # every result marked ok has them
    conditions = {"torch": machine.libraries.get("torch"), "driver": machine.driver}
    waits = result.host_limited
    if result.dataset and settings.cache != "device" and not result.devices[0].threads:
        waits = result.diagnosis.limit != "device" if result.diagnosis and result.diagnosis.limit else None
    if waits is not False:
        conditions["host"] = f"{machine.cpu} with {count(machine.cores, 'core')}"
    known = {name: value for name, value in conditions.items() if value is not None}
    figures = (result.rate, result.score, result.interval_percent, result.watts)
    return Entry("measured", Key.of(result), *figures, conditions=known, noun=result.noun, waits_for_host=waits)


def published(figure: Figure) -> Entry:
    conditions = {"note": figure.note} if figure.note else {}
    return Entry("published", figure.key, figure.rate, figure.score, source=figure.source, conditions=conditions)


def differences(ours: Entry, theirs: Entry) -> dict[str, tuple[object, object]]:
    """What forbids a ratio: where their keys differ in the work, read as strictly as their sources allow."""
    found = ours.work.differences(theirs.work)
    pairs = {name: (getattr(ours.key, name), getattr(theirs.key, name)) for name in ("model", "dtype", "tier")}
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
