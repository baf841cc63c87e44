"""Synthetic batches, and the work of running a step over any batches."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

import torch

from insights.worker.failure import Failure
from insights.worker.jobs.vision import SEED
from insights.worker.network import Batch
from insights.worker.rig import Rig
from insights.worker.step import Step
from insights.worker.timing import Work
from insights.workloads import classic_images

POOL_BYTES = 2**28


def work(step: Callable[[Batch], int], batches: Iterable[Batch]) -> Work:
    source = iter(batches)
    return lambda: None if (batch := next(source, None)) is None else step(batch)


def reading_loss(step: Step) -> Callable[[Batch], int]:
    """The step as a plain training script runs it: the host waits for each loss."""

    def run(batch: Batch) -> int:
        images = step(batch)
        step.loss.item()
        return images

    return run


def resident(rig: Rig, images: int) -> list[Batch]:
    """Two to eight batches on the device."""
    torch.manual_seed(SEED + rig.group.rank)
    first = rig.noise(images)
    more = min(7, max(1, POOL_BYTES // sum(tensor.nbytes for tensor in first.tensors)))
    return [first, *(rig.noise(images) for _ in range(more))]


def synthetic(rig: Rig, step: Step) -> Work:
    """Steps without end. With `--cache host`, each batch is copied from the host's memory."""
    return work(step, endless(rig, None if rig.training else step.static))


def endless(rig: Rig, only: Batch | None = None) -> Iterator[Batch]:
    """Inference learns nothing from variety, so a graph can be given the `only` batch that it need not copy."""
    pool = [only] if only else resident(rig, rig.batch)
    if rig.case.cache != "host":
        return itertools.cycle(pool)
    pool = [batch.map(lambda tensor: tensor.cpu().pin_memory() if rig.pinned else tensor.cpu()) for batch in pool]
    return (batch.map(lambda tensor: tensor.to(rig.device, non_blocking=rig.pinned)) for batch in itertools.cycle(pool))


def classic(rig: Rig) -> tuple[Iterator[Batch], int]:
    """Every pass over the whole set, which is placed on the device first, and the images of all ranks in them."""
    case, ranks = rig.case, rig.group.size
    assert case.size_mb and case.epochs and case.batch
    images = classic_images(case.size_mb, math.prod(rig.network.shape))
    if not images:
        raise Failure("error", f"-s {case.size_mb:g} holds no whole image of this model. Give a larger size.")
    torch.manual_seed(SEED + rig.group.rank)
    batches = [rig.noise(rig.batch) for _ in range(images // case.batch)]
    if rest := images % case.batch:
        share = rest // ranks + (rig.group.rank < rest % ranks)
        batches.append(replace(rig.noise(max(2, share)), images=share))
    return itertools.chain.from_iterable(itertools.repeat(batches, case.epochs)), images * case.epochs
