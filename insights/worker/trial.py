"""A step's warm-up and its timed blocks, watched between blocks for what would make the figure worthless."""

import math
from collections.abc import Iterator

import torch

from insights.results import stats
from insights.results.result import Block, Check, Result
from insights.runner import protocol
from insights.worker.failure import Failure
from insights.worker.rig import Rig
from insights.worker.step import Step
from insights.worker.timing import BLOCK_SECONDS, Work, is_done
from insights.workloads import MOST_SKIPPED_SHARE

WARM_SECONDS = 5.0  # at most, unless the loss scale is still falling
STEADY = 0.02


class Trial:
    def __init__(self, rig: Rig, step: Step) -> None:
        self.rig, self.step = rig, step
        self.check: Check | None = None
        self.set_blocks(BLOCK_SECONDS, 1)
        self._steps = 0
        self._longest = 0.0  # a short last batch says nothing of how long the next whole one takes
        self._blocks = stats.Series(stats.total)

    def set_blocks(self, seconds: float, multiple: int) -> None:
        self._block_seconds, self._multiple, self._pace = seconds, multiple, 1
        self._patience = protocol.FIRST_STEP

    @property
    def speed(self) -> float:
        return stats.rate(self._blocks.points)

    def warm_up(self, work: Work, fewest_blocks: int = 1) -> None:
        """Until the loss scale and the rate have settled."""
        self.rig.stage("Warming up")
        budget, skipped = min(WARM_SECONDS, self.rig.case.seconds / 4), self.step.skipped()
        seen: list[Block] = []
        for block in self._run(work):
            seen.append(block)
            before, skipped = skipped, self.step.skipped()
            self._require_finite()
            self._patience = _deadline(block.seconds)
            self.rig.stage("Warming up", self._patience)
            grown = len(seen) > 2 and seen[-2].seconds >= self._block_seconds / 2
            steady = grown and abs(stats.rate(seen[-1:]) / stats.rate(seen[-2:-1]) - 1) <= STEADY
            if skipped == before and len(seen) >= fewest_blocks and (steady or stats.total(seen).seconds >= budget):
                self._pace = max(1, round(self.rig.timer.steps * self._block_seconds / block.seconds))
                return

    def _run(self, work: Work) -> Iterator[Block]:
        return self.rig.timer.blocks(work, self._pace, self._block_seconds, self._multiple)

    def begin(self, draft: Result) -> None:
        rig = self.rig
        self._weights, self._skipped = self._fingerprint(), self.step.skipped()
        rig.backend.reset_peak_memory()  # autotuning and the eager comparison took more than the step needs
        if rig.case.phase == "simultaneous":
            rig.channel.send(protocol.Warm())
            rig.channel.receive()
        rig.stage("Measuring", self._patience)
        rig.channel.send(protocol.Began(draft))

    def time(self, work: Work, images: int | None = None, name: str = "Measuring") -> None:
        """Until the work runs out, if all its `images` are given; else until the rate settles or time is up."""
        case = self.rig.case
        for block in self._run(work):
            self._steps += self.rig.timer.steps
            self._blocks.add(block)
            self.rig.channel.send(protocol.Timed(block))
            self.step.skipped()
            self._require_finite()
            blocks = self._blocks.points
            done = stats.total(blocks)
            if images is None and is_done(blocks, case.seconds, stop_early=not case.is_soak):
                return
            if images is None:
                left = max(case.seconds - done.seconds, (stats.FEWEST_BLOCKS - len(blocks)) * block.seconds)
            else:
                left = (images - done.images) / stats.rate(blocks[-8:])
            self._longest = max(self._longest, block.seconds)
            self.rig.stage(name, _deadline(self._longest), left)

    def peak_memory(self) -> int | None:
        peak = self.rig.backend.peak_memory()
        return None if peak is None else peak + self.step.replay_bytes

    def end(self) -> None:
        self.rig.channel.send(protocol.Ended())
        if not self.rig.training:
            self.check = Check(passed=True, steps=self._steps)
            return
        weights, skipped = self._fingerprint(), self.step.skipped() - self._skipped
        moved = not torch.equal(weights, self._weights)
        problem = None
        if skipped > MOST_SKIPPED_SHARE * self._steps:
            problem = f"The loss scaler skipped {skipped} of {self._steps} steps. Run longer, or try -dt BF16 or FP32."
        elif not weights.isfinite().all():
            problem = "The weights are no longer finite: the gradients are wrong, or overflow. Try -dt BF16 or FP32."
        elif not moved:
            problem = "The weights did not move, so nothing was trained. Try -dt FP32 to narrow it down."
        self.check = Check(
            passed=problem is None,
            loss=max(-1e24, min(1e24, self.step.loss.item())),
            weights_moved=moved,
            steps=self._steps,
            skipped_steps=skipped if self.step.scaler else None,
        )
        if problem:
            raise Failure("check", problem, check=self.check)

    def _fingerprint(self) -> torch.Tensor:
        """Some numbers of every weight."""
        parts = [weight.detach().flatten()[:256] for weight in self.rig.network.module.parameters()]
        return torch.cat([part.cpu().float() for part in parts]) if self.rig.training else torch.zeros(0)

    def _require_finite(self) -> None:
        if self.rig.training:
            name, finite = "loss", math.isfinite(self.step.loss.item())
        else:
            name, finite = "output", bool(self.step.logits.cpu().float().isfinite().all())
        if not finite:
            fix = "Try -dt BF16 or FP32" if "FP16" in self.rig.case.dtype else "Suspect the model, or the device"
            raise Failure("check", f"The {name} is not finite (NaN or infinite). {fix}.", check=Check(passed=False))


def _deadline(block_seconds: float) -> float:
    return protocol.MEASURING + 10 * block_seconds
