"""Turns the eager step into what the tier allows, and proves that it is still the same step."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from msgspec.structs import replace

from backends.base import torch_at_least
from insights.results.case import IMAGES, Ingredient
from insights.results.result import WRONG_REPLAY, Errors
from insights.runner import protocol
from insights.worker.check import compare
from insights.worker.context import Context
from insights.worker.failure import Failure, is_out_of_memory, summary, wrong
from insights.worker.job import Observation
from insights.worker.model import SEED, Model
from insights.worker.network import Batch, condition
from insights.worker.observe import observe, snapshot
from insights.worker.step import Step

Kernels = Callable[[Any], Any]  # from a module or a decoder, what runs its own weights on our kernels

STAGES: dict[Ingredient, str] = {
    "kernels": "Compiling the fused kernels",
    "channels_last": "Trying channels_last",
    "compile": "Compiling (minutes at first, then cached)",
    "graph": "Capturing the step as a graph",
}
MEANINGLESS = 0.9  # a limit above this would let zeros pass


@dataclass(frozen=True)
class Recipe:
    graph: bool
    channels_last: bool
    compiled: bool
    kernels: Kernels | None
    autotune: bool

    @property
    def changes_kernels(self) -> bool:
        return self.channels_last or self.compiled or self.kernels is not None


def usable(context: Context, offered: Kernels | str) -> tuple[Kernels | None, str | None]:
    """Our kernels, or what they would need. A job offers the one or the other."""
    if context.case.tier != "peak" or "kernels" in context.case.without:
        return None, None
    if isinstance(offered, str):
        return None, offered
    if not (context.has_triton and torch_at_least(2, 8)):
        return None, "a GPU that Triton supports, and torch 2.8"
    return (offered, None) if context.replays else (None, "graph replay, on one device")


def choose(model: Model, kernels: Kernels | None) -> Recipe:
    case, backend, spec = model.context.case, model.context.backend, model.context.spec
    tuned_images = case.tier == "peak" and spec.unit == IMAGES
    last = tuned_images and backend.channels_last and "channels_last" not in case.without
    compiled = case.tier == "peak" and not kernels and not backend.traces and "compile" not in case.without
    autotune = backend.autotunes and (case.autotune or tuned_images)
    return Recipe(model.context.replays, last, compiled, kernels, autotune)


@contextlib.contextmanager
def trying(context: Context, ingredient: Ingredient) -> Iterator[None]:
    """A failure can leave the device unusable, so it is the command that goes without, in a new worker."""
    context.stage(STAGES[ingredient], protocol.COMPILING, ingredient=ingredient)
    try:
        yield
        context.backend.synchronize()
    except Failure:
        raise
    except Exception as error:
        if is_out_of_memory(error, context.backend):
            raise
        while ingredient == "graph" and error.__context__:  # ending a broken capture raises too
            error = error.__context__  # type: ignore[assignment]
        raise Failure("error", summary(error), ingredient=ingredient) from error
    context.stage("Preparing")


def prepare(model: Model, recipe: Recipe) -> tuple[Step, Errors | None]:
    """The step to time, on the untrained model, and how far it is from the eager one if it is not that."""
    context, module = model.context, model.network.module
    if not (recipe.graph or recipe.changes_kernels):
        return model.step(model.parallel()), None
    untrained = snapshot(module)
    torch.manual_seed(SEED)  # every rank checks the same batch, so that averaging gradients changes nothing
    batch = model.noise()

    def first_step(step: Step, batch: Batch, seed: int = 0) -> Observation:
        def reset() -> None:
            step.restore(untrained)
            if model.training:
                condition(module)

        reset()
        return observe(step, batch, reset, seed=seed)

    context.stage("Running the first steps")
    context.set_autotune(recipe.autotune and not recipe.channels_last)  # else it would tune for a layout that we leave
    eager = model.step()
    wanted = first_step(eager, batch)
    noise = None
    if recipe.changes_kernels and not context.spec.version:
        noise = compare(first_step(eager, batch.map_inputs(lambda x: _nudge(context, x)), seed=1), wanted)
    del eager
    module.zero_grad()
    context.set_autotune(recipe.autotune)

    step = _build(model, recipe)
    errors = compare(first_step(step, batch.map_inputs(model.prepare)), wanted)
    try:
        judged = _judge(context, recipe, errors, noise)
    except Failure as failure:
        if failure.failed.check and step.stop_replaying():
            eagerly = compare(first_step(step, batch.map_inputs(model.prepare)), wanted)
            _judge(context, recipe, eagerly, noise)
            raise Failure("error", WRONG_REPLAY, ingredient="graph") from None
        raise
    step.restore(untrained)
    return step, judged


def _build(model: Model, recipe: Recipe) -> Step:
    module = model.network.module
    module.zero_grad()
    if recipe.channels_last:
        model.layout = torch.channels_last
        for tensor in module.parameters():
            if tensor.dim() == 4:  # Module.to() refuses this layout for a model that also has 3D convolutions
                tensor.data = tensor.data.contiguous(memory_format=model.layout)
    example = model.noise()
    if recipe.kernels:
        with trying(model.context, "kernels"):
            step = model.step(recipe.kernels(module))
            step(example)
    else:
        if recipe.channels_last:
            with trying(model.context, "channels_last"):
                model.step()(example)
        step = model.step(model.parallel())
    if recipe.compiled:
        with trying(model.context, "compile"):  # which fails on the first call, not when it is asked for
            step.compile(example)
            step(example)
    if recipe.graph:
        with trying(model.context, "graph"):
            step.capture(model.context.backend, example)
            step(example)  # some graphs are right only the first time
    return step


def _nudge(context: Context, tensor: torch.Tensor) -> torch.Tensor:
    """The input, moved by about one rounding error of the case's arithmetic."""
    size = {"FP32": 1e-6, "BF16": 8e-3, "BF16-PURE": 8e-3}.get(context.arithmetic, 1e-3)
    return tensor * (1 + size * torch.randn_like(tensor)) if tensor.is_floating_point() else tensor


def _judge(context: Context, recipe: Recipe, errors: Errors, noise: Errors | None) -> Errors | None:
    """Our workloads have fixed limits. Another model's follow how much rounding and dropout move it by themselves."""
    limits, ours = context.tolerances, context.spec.version is not None
    if not ours:
        errors = replace(errors, worst_tensor=None, worst_row=None)
    if noise:
        gradients = max(limits.gradients or 0, 4 * (noise.gradients or 0))
        limits = Errors(logits=max(limits.logits, 4 * noise.logits), gradients=gradients)
        if limits.logits > MEANINGLESS:
            context.warnings.append(
                "The tuned step is unproven: dropout or rounding moves this model too much to compare it with the "
                "eager one. --tier base needs no such proof."
            )
            return None
        if (limits.gradients or 0) > MEANINGLESS:
            errors = replace(errors, gradients=None)
    if problem := errors.excess(limits):
        if not ours and not recipe.changes_kernels:  # dropout alone can do this
            raise Failure("error", f"its replay differs from the eager step: {problem}", ingredient="graph")
        kind, fix = ("tuned", "Use --tier base") if recipe.changes_kernels else ("repeated", "Suspect the card")
        message = f"Wrong arithmetic: against the eager step, in the {kind} one {problem}. {fix}."
        raise wrong(message, replay=errors)
    return errors
