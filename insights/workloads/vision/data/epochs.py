"""A case on a real dataset: true epochs with `-e`, else a sample from which one is projected."""

import itertools
import math

import torch
from msgspec.structs import replace

from backends import host
from insights.core import stats
from insights.core.finding import Code
from insights.core.result import Result
from insights.core.text import count
from insights.datasets.index import Index, display_name
from insights.engine.worker.failure import is_out_of_memory
from insights.engine.worker.trial import Trial
from insights.workloads.network import feeds
from insights.workloads.network.model import Model
from insights.workloads.network.network import Batch
from insights.workloads.network.observe import snapshot
from insights.workloads.network.step import Step
from insights.workloads.vision.data import diagnosis
from insights.workloads.vision.data.feed import Feed
from insights.workloads.vision.data.pipeline import Images, loader_failure
from insights.workloads.vision.details import Dataset, Epoch, Skipped
from insights.workloads.vision.options import ImageParameters

NAMED_FILES = 100
BLOCK_SECONDS = 1.0  # each synchronisation empties the pipeline for a moment
VALIDATION_SECONDS = 2.0


def _skipped(skipped: int, some: str) -> str:
    rest = " The result file names more." if skipped > 3 else ""
    return f"Skipped {count(skipped, 'image')} that could not be read: {some}.{rest} Mend or remove each."


IMAGES_SKIPPED = Code("images-skipped", "warning", _skipped)
NO_DIAGNOSIS = Code(
    "no-diagnosis", "warning", "No diagnosis: its trials ran out of memory. Free some, or use a smaller -bs."
)


def train(model: Model, step: Step, trial: Trial, draft: Result, index: Index, chosen: ImageParameters) -> Result:
    context, case = model.context, model.context.case
    untrained = snapshot(model.network.module)
    trial.warm_up(feeds.work(step, itertools.repeat(model.noise())))
    step.restore(untrained)

    training = Feed(model, Images(index, index.train), chosen, training=model.training)
    held_out = index.validation if model.training and not case.phase else None
    validation = Feed(model, Images(index, held_out), chosen, training=False) if held_out else None
    sources = [training, validation] if validation else [training]
    _fill_caches(model, sources, (context.backend.peak_memory() or 0) + step.replay_bytes)
    trial.set_blocks(context.side_seconds(BLOCK_SECONDS), training.round)

    result = (_epochs if chosen.epochs else _sample)(step, trial, draft, training, validation)
    if chosen.diagnose:
        try:
            result = replace(result, diagnosis=diagnosis.of_dataset(model, step, training, trial.speed))
        except (RuntimeError, MemoryError) as error:  # it tries more workers and a cache, which need not fit
            if not (loader_failure(error) or is_out_of_memory(error, context.backend)):
                raise
            context.findings.append(NO_DIAGNOSIS())
    return replace(result, dataset=_describe(index, sources))


def _fill_caches(model: Model, sources: list[Feed], step_bytes: int) -> None:
    context, cache = model.context, sources[0].chosen.cache
    if cache == "none":
        return
    on_device = cache == "device" and not context.info.shares_host_memory
    free = context.backend.free_memory()
    if free is None:
        free = context.info.memory_bytes - step_bytes
    # A short last batch and validation run beside the graph, and need memory of their own.
    room = free * 3 // 4 - step_bytes if on_device else host.free_memory() // 2
    place = context.device if cache == "device" else torch.device("cpu")
    for source in sources:
        room -= source.fill_cache(room, place, diagnosis.useful_workers(source))


def _sample(step: Step, trial: Trial, draft: Result, training: Feed, validation: Feed | None) -> Result:
    context = training.context
    model = training.model
    work = feeds.work(step, training.batches(endless=True))
    trial.warm_up(work, fewest_blocks=2)
    trial.begin(draft)
    trial.time(work)
    result = trial.end()
    del work  # which stops its workers
    seconds, checking = training.readable / trial.speed, None
    if validation:
        context.stage("Timing validation")
        work = feeds.work(_evaluator(model), validation.batches(endless=True))
        speed = context.timer.rate(work, context.side_seconds(VALIDATION_SECONDS), multiple=validation.round)
        checking = validation.readable / speed or None
        model.network.module.train()
    epoch = Epoch(projected=True, seconds=seconds + (checking or 0), train_seconds=seconds, validation_seconds=checking)
    return replace(result, epoch=epoch)


def _evaluator(model: Model) -> Step:
    return model.step(model.network.module.eval(), learns=False)


def _epochs(step: Step, trial: Trial, draft: Result, training: Feed, validation: Feed | None) -> Result:
    model, epochs = training.model, training.chosen.epochs
    assert epochs
    losses = torch.zeros((), device=model.context.device)
    checking, accuracy = 0.0, None

    def learn(batch: Batch) -> int:
        images = step(batch)
        if model.training:
            losses.add_(step.loss * images)
        return images

    trial.begin(draft)
    for number in range(1, epochs + 1):
        losses.zero_()
        work = feeds.work(learn, training.batches(endless=False))
        trial.time(work, epochs * training.readable, f"Epoch {number} of {epochs}")
        if validation:
            seconds, accuracy = _validate(model, validation, f"Validating epoch {number} of {epochs}")
            checking += seconds / epochs
    result = trial.end()
    seconds, loss = training.readable / trial.speed, losses.item() / training.readable
    epoch = Epoch(
        projected=False,
        seconds=seconds + checking,
        train_seconds=seconds,
        validation_seconds=checking or None,
        loss=loss if model.training and math.isfinite(loss) else None,
        validation_accuracy=accuracy,
    )
    return replace(result, epoch=epoch)


def _validate(model: Model, validation: Feed, name: str) -> tuple[float, float | None]:
    context = model.context
    evaluate, correct = _evaluator(model), torch.zeros((), dtype=torch.int64, device=context.device)

    def score(batch: Batch) -> int:
        images = evaluate(batch)
        correct.add_((evaluate.logits.argmax(dim=1) == batch.target).sum())
        return images

    context.stage(name)
    blocks = []
    for block in context.timer.blocks(feeds.work(score, validation.batches(endless=False)), seconds=BLOCK_SECONDS):
        blocks.append(block)
        context.stage(name)
    model.network.module.train()
    done = stats.total(blocks)
    return done.seconds, correct.item() / done.count if done.count else None


def _describe(index: Index, sources: list[Feed]) -> Dataset:
    context, chosen = sources[0].context, sources[0].chosen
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
        context.findings.append(IMAGES_SKIPPED(skipped=skipped, some=some))
    return Dataset(
        name=str(chosen.dataset),
        images=sources[0].readable,
        classes=len(index.classes),
        skipped=skipped,
        skipped_files=named,
        validation_images=sources[1].readable if sources[1:] else len(index.validation) if index.validation else None,
        cached_images=sources[0].cached if chosen.cache != "none" else None,
    )
