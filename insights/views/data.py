"""A run on real images: its epoch, and its bottleneck."""

from collections.abc import Iterator

from insights.analysis import bottleneck
from insights.results.result import Result
from insights.text import clock, count, figure
from insights.views.document import Bars, Facts, Paragraph, Part


def answer(result: Result) -> Iterator[Part]:
    """The lines that belong right under the speed."""
    if epoch := result.epoch:
        how = "projected from a sample; -e 1 measures it" if epoch.projected else "measured"
        yield Paragraph(f"One epoch takes {clock(epoch.seconds)} ({how}).", "answer")
    if result.diagnosis and result.diagnosis.limit:
        yield Paragraph(f"The limit is {bottleneck.LIMITS[result.diagnosis.limit]}.", "answer")


def dataset(result: Result) -> Iterator[Part]:
    data, epoch, settings = result.dataset, result.epoch, result.settings
    if not (data and epoch and settings):
        return
    held_out = f", {data.validation_images:,} for validation" if data.validation_images else ""
    skipped = f"; {data.skipped:,} skipped{' among those read' if epoch.projected else ''}" if data.skipped else ""
    rows = [("Dataset", f"{data.name}: {count(data.images, 'image')} in {data.classes} classes{held_out}{skipped}")]
    pinned = ", pinned memory" if settings.pin_memory else ""
    cached = ""
    if settings.cache != "none" and data.cached_images is not None:
        cached = f"; {data.cached_images:,} of {data.images:,} cached on the {settings.cache}"
    rows.append(("Loading", f"{count(settings.workers or 0, 'worker')}{pinned}{cached}"))
    checking = f"validation {clock(epoch.validation_seconds)}" if epoch.validation_seconds else "no validation"
    doing = "training" if result.mode == "train" else "inference"
    rows.append(("Epoch", f"{doing} {clock(epoch.train_seconds)}, {checking}"))
    if epoch.loss is not None:
        accuracy = "" if epoch.validation_accuracy is None else f", validation accuracy {epoch.validation_accuracy:.1%}"
        rows.append(("Learned", f"loss {epoch.loss:.3f} in epoch {settings.epochs}{accuracy}"))
    yield Facts(rows)


def diagnosis(result: Result) -> Iterator[Part]:
    found = result.diagnosis
    if not (found and result.rate):
        return
    rows = [(f"{name} alone", speed, name == found.limit) for name, speed in bottleneck.stages(result).items()]
    rows.append(("all together", result.rate, found.limit == "host"))
    cap = 1.1 * max(speed for name, speed, _ in rows if name != "copy alone")  # a copy can be a hundred times faster
    yield Bars(f"Each stage alone, and all together ({result.noun}/s)", rows, cap)
    details = []
    if found.copy_pageable_gb_s:
        pinned = f"{figure(found.copy_pinned_gb_s)} GB/s pinned, " if found.copy_pinned_gb_s else ""
        details.append(("Copy", f"{pinned}{figure(found.copy_pageable_gb_s)} GB/s not pinned"))
    if found.loader:
        tried = sorted(found.loader, key=lambda trial: trial.workers)
        speeds = (f"{figure(trial.images_per_s)} with {count(trial.workers, 'worker')}" for trial in tried)
        details.append(("Loader", ", ".join(speeds)))
    yield Facts([*details, *(("Advice", words) for words in found.advice)])
