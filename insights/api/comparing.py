"""Reads saved results, and sets them beside each other, published devices and the user's own figures."""

import argparse
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from insights.analysis import caveats, comparison, economics
from insights.analysis.comparison import Comparison
from insights.analysis.entries import Column, mentions
from insights.errors import UsageError
from insights.inputs import sources
from insights.options import codec, flag, from_keywords, number, several, whole
from insights.results import store
from insights.results.result import Run

Named = Sequence[tuple[str, float]]


def _named(name: str, convert: Callable[[str], float], help: str) -> Any:
    def pair(text: str) -> tuple[str, float]:
        device, _, value = text.rpartition("=")
        if not device.strip():
            raise argparse.ArgumentTypeError(f"{text!r} names no device. Write NAME=NUMBER, with no thousands comma")
        return device.strip(), convert(value)

    return flag((), name, type=several(pair), action="extend", metavar="NAME=N,...", help=help)


@dataclass(frozen=True)
class Question:
    baseline: str | None = flag(
        None, "--baseline", type=str, metavar="NAME", help="the device or file to compare with (default: the first)"
    )
    only: str = flag(
        "", "--only", type=str, metavar="WORDS", help="keep the workloads with all these words: 'resnet50 train'"
    )
    year: Named = _named("--year", whole(1950, 2100), "when a device came out, for the speed-up a year")
    price: Named = _named("--price", number(1e-9, 1e15), "what a device costs to buy")
    price_per_hour: Named = _named("--price-per-hour", number(1e-9, 1e15), "what a device costs to rent")
    electricity: float | None = flag(
        None, "--electricity", type=number(0, 1e9), metavar="PRICE", help="the price of a kilowatt-hour"
    )
    job: float | None = flag(
        None, "--job", type=number(1, 1e18), metavar="N", help="cost a job of N images (N runs, for a CSV of seconds)"
    )
    encoding: str | None = flag(
        None, "--encoding", type=codec, metavar="NAME", help="the text encoding of the CSV files, such as gbk"
    )

    @property
    def terms(self) -> economics.Terms:
        return economics.Terms(self.job, self.electricity)


@dataclass(frozen=True)
class Mean:
    device: str
    speedup: float | None
    workloads: int


@dataclass(frozen=True)
class Answer:
    """As `compare --json` prints it."""

    baseline: str
    rows: list[economics.Record]
    means: list[Mean]
    warnings: list[str]
    notes: list[str]
    skipped: list[str]


def load(path: str | os.PathLike[str]) -> Run:
    """A result file of this or any earlier release. Raises UsageError."""
    return store.read(Path(path))


def compare(*inputs: Run | str | os.PathLike[str], **options: Any) -> Answer:
    """Runs, files, folders and bundled devices' names, with the long flags as keywords. Raises UsageError."""
    if not inputs:
        raise UsageError("There is nothing to compare. Give runs, files, folders or devices' names.")
    question = from_keywords(Question, options)
    loaded = sources.load([each if isinstance(each, Run) else str(each) for each in inputs], question.encoding)
    return answer(arrange(loaded.devices, question), question, loaded)


def arrange(devices: list[Column], question: Question) -> Comparison:
    for field in ("price", "price_per_hour", "year"):
        for typed, value in getattr(question, field):
            chosen = sources.pick(typed, devices, f"--{field.replace('_', '-')}")
            devices = [replace(device, **{field: value}) if device is chosen else device for device in devices]
    if only := question.only.strip():
        devices = [replace(device, entries=tuple(e for e in device.entries if mentions(e, only))) for device in devices]
        if not any(device.entries for device in devices):
            raise UsageError(f"--only {only!r} matches no workload. Leave it out to see which there are.")
    baseline = sources.pick(question.baseline, devices, "--baseline") if question.baseline else devices[0]
    return comparison.compare(devices, baseline)


def answer(found: Comparison, question: Question, loaded: sources.Loaded) -> Answer:
    means = [Mean(device.name, found.mean(device), len(found.speedups(device))) for device in found.devices]
    rows = economics.rows(found, question.terms)
    warnings, notes = loaded.warnings + caveats.warnings(found), loaded.notes + caveats.notes(found)
    return Answer(found.baseline.name, rows, means, warnings, notes, loaded.skipped)
