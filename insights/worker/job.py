"""A workload's half in the worker. It needs four methods; the others have defaults."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from torch import Tensor

from insights.results.result import Check, Result, Settings
from insights.runner.protocol import Finished, Task
from insights.worker.context import Context
from insights.worker.failure import Failure

if TYPE_CHECKING:
    from insights.worker.trial import Trial


@dataclass(frozen=True)
class Observation:
    """What one step computed, on the host."""

    logits: Tensor  # or whatever else it gives, a row a sample
    gradients: list[Tensor] = field(default_factory=list)
    update_error: float | None = None


class Job(ABC):
    def __init__(self, context: Context) -> None:
        self.context = context
        self.workload = context.spec.workload
        self.replay_bytes = 0  # that its graphs pass through, unseen by the allocator's count

    @abstractmethod
    def step(self) -> int | None:
        """Give the device one step, without waiting. Returns its units, or None when the work has run out."""

    @abstractmethod
    def reset(self) -> None:
        """Return to the state from which the reference starts."""

    @abstractmethod
    def observe(self) -> Observation:
        """Take the very step that was timed, on the reference's input."""

    @abstractmethod
    def reference(self) -> Observation | None:
        """What that step should give, computed without the device. None for a model that is not ours."""

    @classmethod
    def validate(cls, task: Task) -> Finished:
        """For a spec `from_file`: raise Failure for a mistake in it, before any case runs, or give its digest."""
        return Finished()

    def kernels(self) -> Callable[[Any], Any] | str:
        """Our own for the peak tier, or what they would need in order to take this case."""
        return "one of the models in docs/kernels.md"

    def prepare(self) -> Settings:
        """Get ready to step, and say how."""
        return Settings(arithmetic=self.context.arithmetic)

    def run(self, trial: "Trial", draft: Result) -> Result:
        trial.warm_up(self.step)
        trial.begin(draft)
        trial.time(self.step)
        return trial.end()

    def begin(self) -> None:  # noqa: B027
        """The timed steps are about to start."""

    def inspect(self) -> bool:
        """Between blocks: raise Failure if the figure has become worthless. False keeps a warm-up going."""
        return True

    def end(self, steps: int) -> Check:
        """The timed steps are over."""
        return Check(passed=True, steps=steps)

    def known_step(self) -> list[Tensor] | None:
        """For a soak: a step from a fixed state and input. Its logits and any gradients, still on the device."""
        return None

    def stop_replaying(self) -> bool:
        """Take the steps eagerly from now on. False if they were not replayed."""
        return False

    def peak_memory(self) -> int | None:
        peak = self.context.backend.peak_memory()
        return None if peak is None else peak + self.replay_bytes

    def extend(self, result: Result) -> Result:
        """Add the figures beside the main one. The step has been checked, and is not needed again."""
        return result

    def rate_at(self, batch: int) -> float | str:
        """For -bs auto: a brief measurement, or why that batch cannot run."""
        raise Failure("error", f"{self.context.case.model} cannot search for a batch. Give -bs a number.")

    def out_of_memory(self) -> str:
        smaller = "" if self.context.case.batch == 1 else ", or try a smaller -bs"
        return f"Out of memory. Close what else uses the device{smaller}."
