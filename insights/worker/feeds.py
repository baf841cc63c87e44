"""Synthetic batches, and the work of running a step over any batches."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import torch

from insights.worker.failure import Failure
from insights.worker.model import SEED, Model
from insights.worker.network import Batch
from insights.worker.step import Step
from insights.worker.timing import Work
from insights.workloads.classifiers import classic_images

POOL_BYTES = 2**28


def work(step: Callable[[Batch], int], batches: Iterable[Batch]) -> Work:
    source = iter(batches)
    return lambda: None if (batch := next(source, None)) is None else step(batch)


def reading_loss(step: Step) -> Callable[[Batch], int]:
    """The step as a plain training script runs it: the host waits for each loss."""

    def run(batch: Batch) -> int:
        count = step(batch)
        step.loss.item()
        return count

    return run


def resident(model: Model) -> list[Batch]:
    """Two to eight batches on the device."""
    torch.manual_seed(SEED + model.context.group.rank)
    first = model.noise()
    more = min(7, max(1, POOL_BYTES // sum(tensor.nbytes for tensor in first.tensors)))
    return [first, *(model.noise() for _ in range(more))]


def synthetic(model: Model, step: Step) -> Work:
    """Steps without end. With `--cache host`, each batch is copied from the host's memory."""
    return work(step, endless(model, None if model.training else step.static))


def endless(model: Model, only: Batch | None = None) -> Iterator[Batch]:
    """Inference learns nothing from variety, so a graph can be given the `only` batch that it need not copy."""
    pool, device, pinned = [only] if only else resident(model), model.context.device, model.context.pinned
    if model.context.case.cache != "host":
        return itertools.cycle(pool)
    pool = [batch.map(lambda tensor: tensor.cpu().pin_memory() if pinned else tensor.cpu()) for batch in pool]
    return (batch.map(lambda tensor: tensor.to(device, non_blocking=pinned)) for batch in itertools.cycle(pool))


def true_batch(model: Model) -> int:
    """Over all ranks. A classic set smaller than the batch is trained whole."""
    case = model.context.case
    assert case.batch
    return min(case.batch, _classic_images(model, case.size_mb)) if case.size_mb else case.batch


def _classic_images(model: Model, size_mb: float) -> int:
    if images := classic_images(size_mb, math.prod(model.network.shape)):
        return images
    raise Failure("error", f"-s {size_mb:g} holds no whole image of this model. Give a larger size.")


def classic(model: Model) -> tuple[Iterator[Batch], int]:
    """Every pass over the whole set, which is placed on the device first, and the images of all ranks in them."""
    case, group = model.context.case, model.context.group
    assert case.size_mb and case.epochs and case.batch
    images = _classic_images(model, case.size_mb)
    torch.manual_seed(SEED + group.rank)
    batches = [model.noise() for _ in range(images // case.batch)]
    if rest := images % case.batch:
        share = rest // group.size + (group.rank < rest % group.size)
        batches.append(replace(model.noise(max(2, share)), count=share))
    return itertools.chain.from_iterable(itertools.repeat(batches, case.epochs)), images * case.epochs
