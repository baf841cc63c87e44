"""Any job's warm-up and its timed blocks."""

import time
from collections.abc import Callable, Iterator
from typing import Protocol

from msgspec.structs import replace
from torch import Tensor

from insights.core import stats
from insights.core.result import Block, Check, Result
from insights.engine import protocol
from insights.engine.findings import SUSPENDED
from insights.engine.worker.context import Context
from insights.engine.worker.failure import Failure
from insights.engine.worker.repeats import Repeats, describe
from insights.engine.worker.timing import BLOCK_SECONDS, Work, is_done, overtime

WARM_SECONDS = 5.0  # at most, unless the job is still settling
STEADY = 0.02
MOST_COMPILING_BLOCKS = 8


class Inspected(Protocol):
    """The methods of `Job` that a trial calls. They are documented there."""

    context: Context

    def begin(self) -> None: ...
    def inspect(self) -> bool: ...
    def end(self, steps: int) -> Check: ...
    def known_step(self) -> list[Tensor] | None: ...
    def peak_memory(self) -> int | None: ...


class Trial:
    def __init__(self, job: Inspected) -> None:
        self._job, self._context = job, job.context
        self.set_blocks(self._context.side_seconds(BLOCK_SECONDS), 1)
        self._steps = 0
        self._longest = 0.0  # a short last batch says nothing of how long the next whole one takes
        self._blocks = stats.Series(stats.total)
        self._repeats: Repeats | None = None
        self._peak: int | None = None
        self._times_every_step = False  # of a fixed amount of work, so no block can be left out or timed again

    def set_blocks(self, seconds: float, multiple: int) -> None:
        self._block_seconds, self._multiple, self._pace = seconds, multiple, 1
        self._patience = protocol.FIRST_STEP

    def allow(self, block_seconds: float) -> None:
        """For steps of unequal length: a block may take this long, however brief the earlier ones were."""
        self._longest = block_seconds
        self._patience = max(self._patience, _deadline(block_seconds))

    @property
    def speed(self) -> float:
        return stats.rate(self._blocks.points)

    def warm_up(self, work: Work, fewest_blocks: int = 1) -> None:
        """Until the job and its rate have settled."""
        context = self._context
        context.stage("Warming up")
        context.backend.reset_peak_memory()
        budget = context.side_seconds(WARM_SECONDS)
        seen: list[Block] = []
        compiled = context.backend.compilations()
        for block in self._run(work):
            seen.append(block)
            before, compiled = compiled, context.backend.compilations()
            settled = self._job.inspect() and (compiled == before or len(seen) > MOST_COMPILING_BLOCKS)
            self._patience = _deadline(max(block.seconds, self._longest))
            context.stage("Warming up", self._patience)
            grown = len(seen) > 2 and seen[-2].seconds >= self._block_seconds / 2
            steady = grown and abs(stats.rate(seen[-1:]) / stats.rate(seen[-2:-1]) - 1) <= STEADY
            if settled and len(seen) >= fewest_blocks and (steady or stats.total(seen).seconds >= budget):
                self._pace = max(1, round(context.timer.steps * self._block_seconds / block.seconds))
                return

    def _run(self, work: Work) -> Iterator[Block]:
        for block in self._context.timer.blocks(work, self._pace, self._block_seconds, self._multiple):
            if not block.count:  # it has no rate, and no file could hold it
                raise Failure("error", "The device did no work in its steps. Check its driver and its plug-in.")
            yield block

    def begin(self, draft: Result) -> None:
        context, self._draft = self._context, draft
        if context.case.soak:
            self._peak = self._job.peak_memory()  # before the known answer takes its room
            self._learn_answer()
        self._job.begin()
        context.backend.reset_peak_memory()  # autotuning and the eager comparison took more than the step needs
        if context.case.synchronised:
            context.channel.send(protocol.Warm())
            context.channel.receive()
        context.stage("Measuring", self._patience)
        context.channel.send(protocol.Began(draft, time.time()))
        self._compiled, self._suspensions = context.backend.compilations(), context.timer.suspensions

    def time(
        self, work: Work, total: int | None = None, name: str = "Measuring", owed: Callable[[], int] = lambda: 0
    ) -> None:
        """Until the work runs out, if the `total` of its units is given; else until the rate settles or time is up.

        It goes on beyond that for as long as the job says that further units are `owed`.
        """
        context, case = self._context, self._context.case
        self._times_every_step = total is not None
        stop_early = not (case.soak or context.mode.fixed_length)
        # A verdict on a device compares the start of a phase with its end, however slow the steps are.
        fewest = 1 if stop_early and not case.phase else stats.FEWEST_BLOCKS
        for block in self._run(work):
            self._steps += context.timer.steps
            self._blocks.add(block)
            context.channel.send(protocol.Timed(block, time.time()))
            settled = self._job.inspect()
            blocks = self._blocks.points
            done, more = stats.total(blocks), owed()
            if total is not None:
                left = (total - done.count) / stats.rate(blocks[-8:])
            elif not more and is_done(blocks, case.seconds, stop_early=stop_early, fewest=fewest):
                if not (left := overtime(blocks, case.most_seconds)):
                    return
                name = "Measuring for longer, until the speed is steady"
            else:
                left = max(case.seconds - done.seconds, (fewest - len(blocks)) * block.seconds)
                left = max(left, more / stats.rate(blocks))
            self._check_answer(settled)
            self._longest = max(self._longest, block.seconds)
            context.stage(name, _deadline(self._longest), seconds_left=left, at_most=total is None)

    def _learn_answer(self) -> None:
        job, context = self._job, self._context
        if job.known_step():
            limits = context.tolerances.logits, context.tolerances.gradients or 0.0
            attention = bool(self._draft.settings and self._draft.settings.attention)
            self._repeats = Repeats(
                "a step", lambda: job.known_step() or [], limits, not context.spec.version, attention
            )
            job.inspect()

    def _check_answer(self, settled: bool) -> None:
        """Repeat the known step. If the loss scale changed, record a new answer, since the rounding changed too."""
        if self._repeats:
            answer = self._job.known_step()
            if self._job.inspect() and settled:
                self._repeats.repeat(answer)
                self._repeats.require_right()
            else:
                self._learn_answer()

    def end(self) -> Result:
        context = self._context
        context.channel.send(protocol.Ended())
        if context.timer.suspensions > self._suspensions:
            if self._times_every_step:
                raise Failure("interrupted", "It was suspended, and this protocol times every step. Run it again.")
            context.findings.append(SUSPENDED())
        # A fixed amount of work is timed as it comes, with a first step and a short last one.
        if context.backend.compilations() > self._compiled and not self._times_every_step:
            raise Failure("error", "The device compiled during the timed steps. Give the model fixed shapes.")
        peak = self._peak or self._job.peak_memory()
        check = self._job.end(self._steps)
        if self._repeats:
            check = replace(check, repeats=describe([self._repeats]))
        return replace(self._draft, rate=self.speed, check=check, peak_memory_bytes=peak)


def _deadline(block_seconds: float) -> float:
    return protocol.MEASURING + 10 * block_seconds
