"""`-bs auto`: double the batch, with whole optimiser steps, for as long as that fits and pays."""

import gc
import itertools
import time
from collections.abc import Callable

from insights.results.result import BatchTrial
from insights.runner import protocol
from insights.worker import feeds, tuning
from insights.worker.failure import Failure
from insights.worker.rig import Rig

LARGEST = 2**16
BUDGET_SECONDS = 35.0
TRIAL_SECONDS = 0.4
LONGEST_STEP_SECONDS = 3.0
GAIN = 1.01
COLLAPSE = 0.5  # of the previous speed: Windows spills into system memory rather than fail


def climb(first: int, speed_at: Callable[[int], float | str]) -> list[BatchTrial]:
    """`speed_at` gives images a second, or why that batch cannot run."""
    trials: list[BatchTrial] = []
    speeds: list[float] = []
    batch, deadline = first, time.monotonic() + BUDGET_SECONDS
    while 1 <= batch <= LARGEST:
        speed = speed_at(batch)
        if isinstance(speed, str):
            trials.append(BatchTrial(batch=batch, note=speed))
            if speeds:
                break
            batch //= 2
            continue
        speeds.append(speed)
        note = None
        if len(speeds) > 1 and speed < COLLAPSE * speeds[-2]:
            note = "a sudden slowdown, as when memory spills to the host"
        elif len(speeds) > 2 and max(speeds[-2:]) < GAIN * max(speeds[:-2]):
            note = "doubling no longer pays"
        elif batch / speed > LONGEST_STEP_SECONDS or time.monotonic() > deadline:
            note = "larger batches would take too long to try"
        trials.append(BatchTrial(batch=batch, images_per_s=speed, note=note))
        if note or batch < first:
            break
        batch *= 2
    return sorted(trials, key=lambda trial: trial.batch)


def fastest(trials: list[BatchTrial]) -> int | None:
    """The smallest batch that is as good as the best."""
    best = max((trial.images_per_s or 0 for trial in trials), default=0)
    return next((trial.batch for trial in trials if best and (trial.images_per_s or 0) * GAIN >= best), None)


def search(rig: Rig) -> protocol.Finished:
    rig.place_model()
    graph, first = tuning.choose(rig).graph, 4 if rig.info.is_host else 16

    def measure(images: int) -> float:
        step, batch = rig.step(), rig.noise(images)
        if graph:
            with tuning.trying(rig, "graph"):
                step.capture(rig.backend, batch)
        rig.stage(f"Trying batch {images}")
        return rig.timer.rate(feeds.work(step, itertools.repeat(batch)), TRIAL_SECONDS)

    def speed_at(images: int) -> float | str:
        rig.network.module.zero_grad()
        gc.collect()
        rig.backend.release_memory()
        if rig.info.shares_host_memory and not rig.survey.fits(images, rig.free_at_start // rig.case.slots):
            return "not tried: it would not fit in free memory"
        try:
            return measure(images)
        except (RuntimeError, MemoryError) as error:
            if rig.is_out_of_memory(error):
                return "out of memory"
            if images <= first:
                raise
            return f"it raised {type(error).__name__}"  # some kernels index with 32 bits

    trials = climb(first, speed_at)
    if (batch := fastest(trials)) is None:
        raise Failure("memory", "Out of memory even at batch 1. Close other programs, or try a smaller model.")
    return protocol.Finished(batch=batch, trials=tuple(trials))
