"""Whether the host, not the device, set the pace of eager steps."""

import time
from collections.abc import Callable

from insights.results.result import HostLimit, Result
from insights.worker.context import Context
from insights.worker.failure import is_out_of_memory
from insights.worker.timing import Timer, Work

LIMITED_SHARE = 0.75  # of a step's time. Launches come unevenly, so the device already waits below 1
FREE_SHARE = 0.6
SEARCH_SECONDS = 8.0


def applies(context: Context, result: Result) -> bool:
    """A loader's run has its own diagnosis."""
    return not (context.info.on_cpu or context.case.data or (result.settings and result.settings.graph))


def measure(context: Context, result: Result, probe: Work, work_at: Callable[[int], Work | None] | None) -> HostLimit:
    """`probe` issues what a step does, and waits for nothing. `work_at` gives steps at a batch that fits."""
    assert result.rate
    context.stage("Timing the host")
    timer = Timer(context.backend.synchronize)  # each rank by itself
    issue = max(seconds for (seconds,) in context.group.gather([timer.issue_seconds(probe)]))
    share = issue * result.rate / result.units_per_step
    if share < LIMITED_SHARE:
        return HostLimit(limited=False, share=share)
    free = _free_batch(context, timer, issue, work_at) if work_at and not context.case.phase else None
    fix = f"It keeps up from -bs {free}" if free else "A larger -bs or a faster CPU would raise it"
    context.warnings.append(f"The host was the limit, so this figure understates the device. {fix}.")
    return HostLimit(limited=True, share=share, free_batch=free)


def _free_batch(context: Context, timer: Timer, issue: float, work_at: Callable[[int], Work | None]) -> int | None:
    batch, deadline = 2 * context.batch, time.monotonic() + SEARCH_SECONDS
    try:
        while time.monotonic() < deadline and (work := work_at(batch)):
            context.stage(f"Looking for a batch at which the host keeps up: {batch}")
            timer.block(work, 1)
            timer.block(work, 2)
            if issue <= FREE_SHARE * timer.step_seconds:
                return batch * context.group.size
            batch *= 2
    except (RuntimeError, MemoryError) as error:
        if not is_out_of_memory(error, context.backend):
            raise
    return None
