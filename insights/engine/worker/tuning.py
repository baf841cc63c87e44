"""The one path by which any job's step gets our kernels, is compiled, and is captured as a graph."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Protocol, TypeVar

import torch

from backends.base import Backend, torch_at_least
from insights.core.case import Optimisation
from insights.core.result import Settings
from insights.engine import protocol
from insights.engine.worker.context import Context
from insights.engine.worker.failure import Failure, is_out_of_memory, summary

T = TypeVar("T")
Kernels = Callable[[Any], Any]  # from a model, what runs its weights on our own kernels

STAGES: dict[Optimisation, str] = {
    "kernels": "Compiling the fused kernels",
    "channels_last": "Trying channels_last",
    "compile": "Compiling (minutes at first, then cached)",
    "graph": "Capturing the step as a graph",
}


@dataclass(frozen=True)
class Recipe:
    """The optimisations that one case runs with."""

    graph: bool = False
    channels_last: bool = False
    compiled: bool = False
    autotune: bool = False
    kernels: Kernels | None = None
    kernels_need: str | None = None  # why a tuned tier goes without them
    compile_mode: str | None = None  # torch.compile's

    @property
    def changes_kernels(self) -> bool:
        return self.channels_last or self.compiled or self.kernels is not None

    def settings(self, context: Context, **more: Any) -> Settings:
        return Settings(
            arithmetic=context.arithmetic,
            graph=self.graph,
            traced=context.backend.traces,
            autotune=self.autotune,
            channels_last=self.channels_last,
            compiled=self.compiled,
            kernels=self.kernels is not None,
            kernels_need=self.kernels_need,
            **more,
        )


class Tunable(Protocol):
    """A job's step, as `apply` needs it."""

    def run_example(self) -> object:
        """Take one step on any input."""

    def use_kernels(self, kernels: Kernels) -> None: ...

    def compile(self, compiler: Callable[[Any], Any]) -> None: ...

    def capture(self, backend: Backend) -> None:
        """From now on, replay a `Graph` of the step."""


def freed_bytes(backend: Backend) -> int:
    """How much more was allocated at some time since the peak was reset than now. It resets the peak."""
    peak = backend.peak_memory() or 0
    backend.reset_peak_memory()
    return peak - (backend.peak_memory() or 0)


class Graph(Generic[T]):
    """Some work, captured once. Calling it replays the work, and returns the outputs that each replay fills anew."""

    def __init__(self, backend: Backend, work: Callable[[], T]) -> None:
        backend.reset_peak_memory()
        self._replay, self._outputs = backend.capture(work)
        self.hidden_bytes = freed_bytes(backend)  # a replay uses these, uncounted by the allocator

    def __call__(self) -> T:
        self._replay()
        return self._outputs


def choose(context: Context, offered: Kernels | str) -> Recipe:
    """What the tier and the device allow. `offered` is the job's kernels, or the reason why they cannot run."""
    case, backend, tuned = context.case, context.backend, context.tier.tuned
    kernels, need = _usable(context, offered) if tuned and "kernels" not in case.without else (None, None)
    convolutional = context.spec.convolutional
    return Recipe(
        graph=context.replays,
        channels_last=tuned and convolutional and backend.channels_last and "channels_last" not in case.without,
        compiled=tuned and not kernels and not backend.traces and "compile" not in case.without,
        autotune=backend.autotunes and (case.autotune or (tuned and convolutional)),
        kernels=kernels,
        kernels_need=need,
    )


def _usable(context: Context, offered: Kernels | str) -> tuple[Kernels | None, str | None]:
    if isinstance(offered, str):
        return None, offered
    if not (context.has_triton and torch_at_least(2, 8)):
        return None, "a GPU that Triton supports, and torch 2.8"
    return (offered, None) if context.replays else (None, "graph replay, on one device")


def apply(context: Context, recipe: Recipe, step: Tunable) -> None:
    """Each optimisation is followed by a step, since it fails on its first use and not when it is asked for."""
    if recipe.kernels:
        with trying(context, "kernels"):
            step.use_kernels(recipe.kernels)
            step.run_example()
    if recipe.compiled:
        with trying(context, "compile"):
            step.compile(partial(torch.compile, mode=recipe.compile_mode, dynamic=False))
            step.run_example()
    if recipe.graph:
        with trying(context, "graph"):
            step.capture(context.backend)
            step.run_example()  # some graphs are right only the first time


@contextlib.contextmanager
def trying(context: Context, optimisation: Optimisation) -> Iterator[None]:
    """A failure can leave the device unusable, so it is the command that goes without, in a new worker."""
    context.stage(STAGES[optimisation], protocol.COMPILING, optimisation=optimisation)
    try:
        yield
        context.backend.synchronize()
    except Failure:
        raise
    except Exception as error:
        if is_out_of_memory(error, context.backend):
            raise
        while optimisation == "graph" and error.__context__:  # ending a broken capture raises too
            error = error.__context__  # type: ignore[assignment]
        raise Failure("error", summary(error), optimisation=optimisation) from error
    context.stage("Preparing")
