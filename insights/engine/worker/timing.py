"""The one timing loop: a host clock between two device synchronisations, around blocks of steps."""

import math
import statistics
import time
from collections.abc import Callable, Iterator

from insights.core import stats
from insights.core.result import Block
from insights.engine.worker.ranks import SingleProcess

# One step. It returns the units that it took, or None when there are no more.
Work = Callable[[], int | None]

BLOCK_SECONDS = 0.2
SETTLED_BLOCKS = 10  # fewer could agree by chance
SIDE_SHARE = 0.25  # of --seconds: the most for the warm-up, and for each figure beside the main one
SLEEP_SECONDS = 2.0  # if the wall clock gains this much on the timer, the machine slept

_resumptions: list[float] = []


def note_resumption(*_: object) -> None:
    """The handler of SIGCONT."""
    _resumptions.append(time.time())


class Timer:
    """With several ranks, every decision follows from the combined blocks alone, so that all decide alike."""

    def __init__(
        self,
        synchronize: Callable[[], None],
        group: SingleProcess | None = None,
        clock: Callable[[], float] = time.perf_counter,
    ) -> None:
        self._synchronize, self._group, self._clock = synchronize, group or SingleProcess(), clock
        self.steps, self.step_seconds = 0, 0.0  # of the latest block
        self.suspensions = 0  # blocks that were left out, since the process was stopped or the machine slept

    def now(self) -> float:
        """The clock, once the device has finished. For a job that times parts of its step."""
        self._synchronize()
        return self._clock()

    def block(self, work: Work, steps: int) -> Block | None:
        """None once the work has run out."""
        self._group.barrier()
        self._synchronize()
        resumptions, lead = len(_resumptions), time.time() - time.perf_counter()
        count = done = 0
        start = self._clock()
        while done < steps and (taken := work()) is not None:
            count += taken
            done += 1
        self._synchronize()
        seconds = self._clock() - start
        suspended = len(_resumptions) > resumptions or time.time() - time.perf_counter() > lead + SLEEP_SECONDS
        if any(theirs for (theirs,) in self._group.gather([float(suspended)])):
            self.suspensions += 1
            return self.block(work, steps)
        self.steps, self.step_seconds = done, seconds / max(1, done)
        return self._group.combine(Block(count=count, seconds=max(seconds, 1e-9))) if done else None

    def blocks(self, work: Work, steps: int = 1, seconds: float = BLOCK_SECONDS, multiple: int = 1) -> Iterator[Block]:
        """Blocks of about `seconds` each, for as long as there is work. The caller runs between them, untimed."""
        while block := self.block(work, multiple * math.ceil(steps / multiple)):
            done = self.steps
            yield block
            steps = max(1, min(8 * done, round(done * seconds / block.seconds)))

    def rate(self, work: Work, seconds: float, *, multiple: int = 1, warm: bool = False) -> float:
        """A brief measurement, for the figures beside the main one. The first block only warms up, unless `warm`."""
        kept: list[Block] = []
        for position, block in enumerate(self.blocks(work, multiple=multiple)):
            if position or warm:
                kept.append(block)
                if stats.total(kept).seconds >= seconds:
                    break
        return stats.rate(kept)

    def each(self, work: Work, seconds: float, fewest: int, most: int) -> list[float]:
        """The times of single steps, each waited for."""
        times: list[float] = []
        blocks = self.blocks(work, seconds=0)
        while len(times) < fewest or (len(times) < most and sum(times) < seconds):
            times.append(next(blocks).seconds)
        return times

    def issue_seconds(self, work: Work, steps: int) -> float:
        """How long the host takes to hand an idle device one step. One more comes first, to warm up."""
        times = []
        for _ in range(1 + steps):
            self._synchronize()
            start = self._clock()
            work()
            times.append(self._clock() - start)
        self._synchronize()
        return statistics.median(times[1:])


def is_done(blocks: tuple[Block, ...], budget: float, *, stop_early: bool, fewest: int = 1) -> bool:
    if len(blocks) < fewest:
        return False
    if stats.total(blocks).seconds >= budget:
        return True
    enough = len(blocks) >= SETTLED_BLOCKS and stats.total(blocks).seconds >= stats.FEWEST_SECONDS
    interval = stats.interval_percent(blocks) if stop_early and enough else None
    return interval is not None and interval <= stats.TARGET_PERCENT


def overtime(blocks: tuple[Block, ...], most_seconds: float | None) -> float:
    """The most seconds still to time for a figure that can be ranked. Slow steps get their few blocks in any case."""
    if most_seconds is None or stats.is_enough(blocks):
        return 0.0
    missing = max(0, stats.FEWEST_BLOCKS - len(blocks))
    if not missing and stats.seconds_for(blocks, stats.ENOUGH_PERCENT) is None:
        return 0.0  # on a machine this busy, waiting is of no use
    return max(most_seconds - stats.total(blocks).seconds, missing * blocks[-1].seconds)
