"""A case on a real dataset: true epochs with `-e`, else a sample from which one is projected."""

import itertools
import math

import torch
from msgspec.structs import replace

from backends import host
from insights.datasets.index import display_name
from insights.results import stats
from insights.results.result import Dataset, Epoch, Result, Skipped
from insights.text import count
from insights.worker import feeds
from insights.worker.check import Snapshot
from insights.worker.data import diagnosis
from insights.worker.data.feed import Feed
from insights.worker.data.pipeline import Images, loader_failure
from insights.worker.network import Batch
from insights.worker.rig import Rig
from insights.worker.step import Step
from insights.worker.trial import Trial

NAMED_FILES = 100
BLOCK_SECONDS = 1.0  # each synchronisation empties the pipeline for a moment
VALIDATION_SECONDS = 2.0


def train(trial: Trial, draft: Result) -> Result:
    rig, step = trial.rig, trial.step
    case, index = rig.case, rig.task.dataset
    assert index and case.data
    snapshot = Snapshot(rig.network.module)
    trial.warm_up(feeds.work(step, itertools.repeat(rig.noise(rig.batch))))
    snapshot.restore(step)

    training = Feed(rig, Images(index, index.train), training=rig.training)
    validates = index.validation is not None and rig.training and not case.phase
    validation = Feed(rig, Images(index, index.validation), training=False) if index.validation and validates else None
    sources = [training, validation] if validation else [training]
    _fill_caches(rig, sources, trial.peak_memory() or 0)
    trial.set_blocks(min(BLOCK_SECONDS, case.seconds / 4), training.round)

    epoch = (_epochs if case.epochs else _sample)(trial, draft, training, validation)
    result = replace(draft, check=trial.check, epoch=epoch, peak_memory_bytes=trial.peak_memory())
    if case.diagnose:
        try:
            result = replace(result, diagnosis=diagnosis.of_dataset(rig, step, training, trial.speed))
        except (RuntimeError, MemoryError) as error:  # it tries more workers and a cache, which need not fit
            if not (loader_failure(error) or rig.is_out_of_memory(error)):
                raise
            rig.warnings.append("No diagnosis: its trials ran out of memory. Free some, or use a smaller -bs.")
    return replace(result, dataset=_describe(rig, sources))


def _fill_caches(rig: Rig, sources: list[Feed], step_bytes: int) -> None:
    if rig.case.cache == "none":
        return
    on_device = rig.case.cache == "device" and not rig.info.shares_host_memory
    # A short last batch and validation run beside the graph, and need memory of their own.
    room = rig.backend.free_memory() * 3 // 4 - step_bytes if on_device else host.free_memory() // 2
    place = rig.device if rig.case.cache == "device" else torch.device("cpu")
    for source in sources:
        room -= source.fill_cache(room, place, diagnosis.useful_workers(source))


def _sample(trial: Trial, draft: Result, training: Feed, validation: Feed | None) -> Epoch:
    rig = trial.rig
    work = feeds.work(trial.step, training.batches(endless=True))
    trial.warm_up(work, fewest_blocks=2)
    trial.begin(draft)
    trial.time(work)
    trial.end()
    del work  # which stops its workers
    seconds, checking = training.readable / trial.speed, None
    if validation:
        rig.stage("Timing validation")
        work = feeds.work(_evaluator(rig), validation.batches(endless=True))
        speed = rig.timer.rate(work, min(VALIDATION_SECONDS, rig.case.seconds), multiple=validation.round)
        checking = validation.readable / speed or None
        rig.network.module.train()
    return Epoch(projected=True, seconds=seconds + (checking or 0), train_seconds=seconds, validation_seconds=checking)


def _evaluator(rig: Rig) -> Step:
    return rig.step(rig.network.module.eval(), training=False)


def _epochs(trial: Trial, draft: Result, training: Feed, validation: Feed | None) -> Epoch:
    rig, step, epochs = trial.rig, trial.step, trial.rig.case.epochs
    assert epochs
    losses = torch.zeros((), device=rig.device)
    checking, accuracy = 0.0, None

    def learn(batch: Batch) -> int:
        images = step(batch)
        if rig.training:
            losses.add_(step.loss * images)
        return images

    trial.begin(draft)
    for number in range(1, epochs + 1):
        losses.zero_()
        work = feeds.work(learn, training.batches(endless=False))
        trial.time(work, epochs * training.readable, f"Epoch {number} of {epochs}")
        if validation:
            seconds, accuracy = _validate(rig, validation, f"Validating epoch {number} of {epochs}")
            checking += seconds / epochs
    trial.end()
    seconds, loss = training.readable / trial.speed, losses.item() / training.readable
    return Epoch(
        projected=False,
        seconds=seconds + checking,
        train_seconds=seconds,
        validation_seconds=checking or None,
        loss=loss if rig.training and math.isfinite(loss) else None,
        validation_accuracy=accuracy,
    )


def _validate(rig: Rig, validation: Feed, name: str) -> tuple[float, float | None]:
    evaluate, correct = _evaluator(rig), torch.zeros((), dtype=torch.int64, device=rig.device)

    def score(batch: Batch) -> int:
        images = evaluate(batch)
        correct.add_((evaluate.logits.argmax(dim=1) == batch.target).sum())
        return images

    rig.stage(name)
    blocks = []
    for block in rig.timer.blocks(feeds.work(score, validation.batches(endless=False)), seconds=BLOCK_SECONDS):
        blocks.append(block)
        rig.stage(name)
    rig.network.module.train()
    done = stats.total(blocks)
    return done.seconds, correct.item() / done.images if done.images else None


def _describe(rig: Rig, sources: list[Feed]) -> Dataset:
    index = rig.task.dataset
    assert index and rig.case.data
    unreadable = (
        Skipped(file=display_name(index, source.images.entry(position)), reason=reason)
        for source in sources
        for position, reason in sorted(source.skipped.items())
    )
    missing = (Skipped(file=name, reason="missing") for name in index.missing)
    named = tuple(itertools.islice(itertools.chain(unreadable, missing), NAMED_FILES))
    skipped = len(index.missing) + sum(len(source.skipped) for source in sources)
    if skipped:
        some = "; ".join(f"{entry.file} ({entry.reason})" for entry in named[:3])
        rest = " The result file names more." if skipped > 3 else ""
        rig.warnings.append(f"Skipped {count(skipped, 'image')}, to mend or remove: {some}.{rest}")
    return Dataset(
        name=rig.case.data.name,
        images=sources[0].readable,
        classes=len(index.classes),
        skipped=skipped,
        skipped_files=named,
        validation_images=sources[1].readable if sources[1:] else len(index.validation) if index.validation else None,
        cached_images=sources[0].cached if rig.case.cache != "none" else None,
    )
