"""Times each stage of a run alone, and then the remedies, so that advice rests on measurements."""

import contextlib
import itertools
import os

import torch
from msgspec.structs import replace

from backends import host
from insights.results.result import Diagnosis, LoaderTrial
from insights.results.stats import WORTHWHILE
from insights.worker import feeds
from insights.worker.data import pipeline
from insights.worker.data.feed import Feed
from insights.worker.rig import Rig
from insights.worker.step import Step

BRIEF_SECONDS = 0.5
LOADER_SECONDS = 3.0
MOST_WORKERS = 32
CACHED_BATCHES = 2


def _stages(rig: Rig, step: Step, sample: torch.Tensor) -> Diagnosis:
    """The device alone, and the copy of one batch alone."""

    def gigabytes_a_second(tensor: torch.Tensor) -> float:
        def copy() -> int:
            tensor.to(rig.device, non_blocking=True)
            return len(tensor)

        return rig.timer.rate(copy, BRIEF_SECONDS / 2) * tensor[0].nbytes / 1e9

    rig.stage("Timing the device and the copy alone")
    alone = feeds.work(step, itertools.repeat(rig.noise(rig.batch)))
    return Diagnosis(
        device_images_per_s=rig.timer.rate(alone, min(2 * BRIEF_SECONDS, rig.case.seconds)),
        bytes_per_image=sample[0].nbytes,
        copy_pinned_gb_s=gigabytes_a_second(sample.pin_memory()) if rig.backend.pins_memory else None,
        copy_pageable_gb_s=None if rig.info.is_host else gigabytes_a_second(sample),
    )


def of_copies(rig: Rig, step: Step) -> Diagnosis:
    return _stages(rig, step, rig.noise(rig.batch).inputs[0].cpu())


def useful_workers(source: Feed) -> int:
    room = pipeline.most_workers(3 * source.side**2 * source.rig.batch)
    return min(host.cores(), MOST_WORKERS, room)


def of_dataset(rig: Rig, step: Step, source: Feed, together: float) -> Diagnosis:
    found = _stages(rig, step, torch.randint(256, (rig.batch, *rig.network.shape), dtype=torch.uint8))
    if not len(source.uncached):
        return found
    seconds = min(LOADER_SECONDS, rig.case.seconds / 4)

    def loader_alone(workers: int) -> LoaderTrial:
        rig.stage(f"Timing the loader alone with --workers {workers}")
        batches = iter(source.loader(source.uncached, workers, endless=True))
        speed = rig.timer.rate(lambda: len(next(batches)[1]), seconds, multiple=max(1, workers))
        return LoaderTrial(workers=workers, images_per_s=speed)

    most = useful_workers(source)
    others = sorted({most // 2, most} - {0, source.workers})
    trials = tuple(map(loader_alone, [source.workers, *others]))
    found = replace(found, loader=trials, fits_page_cache=_fits_page_cache(source))
    if found.device_images_per_s < WORTHWHILE * together:
        return found

    # The fewest workers that keep the device fed with room to spare, or else the fastest count.
    ample = [trial for trial in trials if trial.images_per_s >= 1.25 * found.device_images_per_s]
    best = min(ample, key=lambda t: t.workers) if ample else max(trials, key=lambda t: t.images_per_s)
    if best.workers != source.workers:
        rig.stage(f"Timing all together with --workers {best.workers}")
        work = feeds.work(step, source.batches(endless=True, workers=best.workers))
        speed = rig.timer.rate(work, 2 * seconds, multiple=max(1, best.workers))
        found = replace(found, best=LoaderTrial(workers=best.workers, images_per_s=speed))
        del work  # which stops its workers
    if rig.case.cache == "none":
        found = replace(found, cached_images_per_s=_cached_speed(rig, step, source))
    return found


def _cached_speed(rig: Rig, step: Step, source: Feed) -> float | None:
    sample = Feed(rig, source.images, training=source.training)
    sample.skipped = source.skipped
    sample.fill_cache(CACHED_BATCHES * rig.batch * 3 * source.side**2, rig.device, useful_workers(source))
    sample.uncached = sample.uncached[:0]
    work = feeds.work(step, sample.batches(endless=True))
    return rig.timer.rate(work, min(2 * BRIEF_SECONDS, rig.case.seconds)) if sample.cached else None


def _fits_page_cache(source: Feed) -> bool:
    """Whether the files that a run this short reads can stay in memory, so that the disk is read once at most."""
    assert source.rig.task.dataset
    sizes = []
    for position in () if source.rig.task.dataset.train.pixels else source.uncached[:100]:
        with contextlib.suppress(OSError):
            sizes.append(os.path.getsize(source.images.path(position)))
    return bool(sizes) and sum(sizes) / len(sizes) * min(source.decoded, len(source.images)) < host.free_memory()
