"""One case, from the untrained model to its checked blocks."""

import gc
import itertools
import math
import statistics
from typing import Any

from msgspec.structs import replace

from insights.results import stats
from insights.results.result import Errors, Latency, Result, Scaling, Settings
from insights.text import count
from insights.worker import feeds, tuning
from insights.worker.check import Reference
from insights.worker.data import diagnosis, epochs
from insights.worker.failure import Failure
from insights.worker.model_cost import out_of_memory
from insights.worker.rig import Rig
from insights.worker.step import Step
from insights.worker.timing import Timer
from insights.worker.trial import Trial
from insights.workloads import SCORE_MODEL, TOLERANCES, WORKLOADS, is_versioned

BRIEF_SECONDS = 1.0
SLOW_STEP_SECONDS = 5.0  # an eager step this long owes nothing to the host, and one more is not brief
LATENCY_SECONDS = 4.0
LATENCY_BATCHES = 200


def measure(rig: Rig) -> Result:
    """The result, less its blocks: those are sent as they are timed."""
    case = rig.case
    _require_room(rig)
    reference = Reference(rig) if case.model in WORKLOADS else None
    if reference and not rig.info.is_host and case.tier != "classic":
        reference.start()
    rig.place_model()
    chosen = tuning.choose(rig)
    result = _time(rig, chosen, reference)
    gc.collect()  # the graph's memory is needed for what follows
    rig.backend.release_memory()

    scored = case.tier == "base" and is_versioned(case) and not (case.phase or case.ranks)
    if scored and (chosen.graph or rig.timer.step_seconds < SLOW_STEP_SECONDS):
        result = replace(result, eager_images_per_s=_eager_speed(rig))
    if case.ranks:
        result = replace(result, scaling=_scaling(rig))
    if reference and result.check:
        rig.stage("Checking the arithmetic")
        errors = reference.verify(lambda module: tuning.with_kernels(rig, chosen, module))
        _require_reduced(rig, errors)
        result = replace(result, check=replace(result.check, reference=errors))
    rig.group.leave()
    return replace(result, warnings=tuple(rig.warnings))


def _time(rig: Rig, chosen: tuning.Recipe, reference: Reference | None) -> Result:
    case = rig.case
    second_batch = _second_batch(rig, reference) if case.phase == "cold" else None
    step, replay = tuning.prepare(rig, chosen)
    step.require_autocast()
    if reference:
        reference.wait()  # it would compete for the host
    draft = replace(
        rig.task.draft,
        devices=rig.group.devices(rig.task.draft.devices),
        workload=rig.survey.workload,
        settings=_settings(rig, chosen),
        second_batch_seconds=second_batch,
    )
    trial = Trial(rig, step)
    found: dict[str, Any] = {}
    if case.data:
        result = epochs.train(trial, draft)
    else:
        if case.tier == "classic":
            batches, images = feeds.classic(rig)
            work, draft = feeds.work(feeds.reading_loss(step), batches), _true_batch(rig, draft, images)
        else:
            work, images = feeds.synthetic(rig, step), None
            trial.warm_up(work)
        trial.begin(draft)
        trial.time(work, images)
        trial.end()
        result = replace(draft, check=trial.check, peak_memory_bytes=trial.peak_memory())
        if case.cache == "host" and case.diagnose:
            found["diagnosis"] = diagnosis.of_copies(rig, step)
    if not rig.training and not case.phase:
        found["latency"] = _latency(rig, step)
    assert result.check
    return replace(result, check=replace(result.check, replay=replay), **found)


def _true_batch(rig: Rig, draft: Result, images: int) -> Result:
    """A classic set smaller than the batch is trained whole."""
    assert rig.case.epochs and draft.batch
    if (held := images // rig.case.epochs) >= draft.batch:
        return draft
    rig.warnings.append(f"The data holds only {count(held, 'image')}, so the batch is not {draft.batch}. Raise -s.")
    return replace(draft, batch=held)


def _require_room(rig: Rig) -> None:
    """Where the device's memory is the host's, running out would swap rather than fail."""
    free = rig.free_at_start // rig.case.slots
    data = int((rig.case.size_mb or 0) * 2**20) // rig.group.size
    if rig.info.shares_host_memory and not rig.survey.fits(rig.batch, free - data):
        raise Failure("memory", out_of_memory(rig.case, rig.survey, free))


def _settings(rig: Rig, chosen: tuning.Recipe) -> Settings:
    case = rig.case
    return Settings(
        arithmetic=rig.arithmetic,
        graph=chosen.graph,
        autotune=chosen.autotune,
        channels_last=chosen.channels_last,
        compiled=chosen.compiled,
        kernels=chosen.kernels,
        fused_optimizer=rig.fused,
        scaler=rig.scaled,
        learning_rate=case.learning_rate if rig.training else None,
        momentum=case.momentum if rig.training else None,
        freeze=case.freeze,
        cache=case.cache,
        size_mb=case.size_mb,
        epochs=case.epochs,
        workers=case.data.workers if case.data else None,
        pin_memory=rig.pinned if case.data or case.cache == "host" else None,
    )


def _second_batch(rig: Rig, reference: Reference | None) -> float:
    """What published tables call cold."""
    rig.stage("Running the first steps")
    work = feeds.work(rig.step(), itertools.repeat(rig.noise(rig.batch)))
    rig.timer.block(work, 1)
    if reference:
        reference.wait()
    block = rig.timer.block(work, 1)
    assert block
    return block.seconds


def _latency(rig: Rig, step: Step) -> Latency:
    rig.stage("Measuring latency")
    times: list[float] = []
    for block in rig.timer.blocks(feeds.synthetic(rig, step), seconds=0):
        times.append(block.seconds)
        spent = sum(times) >= min(LATENCY_SECONDS, rig.case.seconds) and len(times) >= stats.FEWEST_BLOCKS
        if spent or len(times) == LATENCY_BATCHES:
            break
    p99 = sorted(times)[math.ceil(0.99 * len(times)) - 1]
    return Latency(median_ms=1000 * statistics.median(times), p99_ms=1000 * p99, batches=len(times))


def _eager_speed(rig: Rig) -> float:
    rig.stage("Timing a plain eager loop")
    work = feeds.work(feeds.reading_loss(rig.step(plain=True)), feeds.endless(rig))
    return rig.timer.rate(work, min(BRIEF_SECONDS, rig.case.seconds / 4), warm=rig.info.is_host)


def _scaling(rig: Rig) -> Scaling:
    rig.stage("Timing each rank by itself")
    sums = [float(weight.detach().cpu().double().abs().sum()) for weight in rig.network.module.parameters()]
    everyone = rig.group.gather(sums)
    if any(theirs != everyone[0] for theirs in everyone):
        raise Failure("check", "The ranks ended with different weights. Suspect the interconnect or its library.")
    # In step, every rank takes as long as the slowest, so each one's own pace shows only without the others.
    work = feeds.synthetic(rig, rig.step())
    own = Timer(rig.backend.synchronize).rate(work, min(BRIEF_SECONDS, rig.case.seconds))
    speeds = [speed for (speed,) in rig.group.gather([own])]
    return Scaling(
        nodes=rig.group.nodes,
        collectives=rig.backend.collectives,
        rank_images_per_s=tuple(speeds),
        slowest_rank=speeds.index(min(speeds)),
        weights_equal=True,
    )


def _require_reduced(rig: Rig, errors: Errors) -> None:
    """A precision's name must not promise less, either. Only the score workload is large enough to tell."""
    if rig.case.model == SCORE_MODEL and rig.arithmetic != "FP32" and errors.logits < TOLERANCES["FP32"][0]:
        raise Failure(
            "check",
            f"{rig.arithmetic} was to run, but the logits are as exact as strict FP32, so it did not. Unset any "
            "variable that overrides the precision, or use -dt FP32 in the base tier.",
        )
