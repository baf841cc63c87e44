"""Turns the eager step into what the tier allows, and proves that it is still the same step."""

import contextlib
import importlib.util
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from msgspec.structs import replace
from torch import nn

from insights.results.case import Ingredient
from insights.results.result import Check, Errors
from insights.runner import protocol
from insights.worker import check
from insights.worker.failure import Failure, summary
from insights.worker.jobs.vision import SEED
from insights.worker.network import Batch
from insights.worker.rig import Rig
from insights.worker.step import DTYPES, Step
from insights.workloads import SCORE_MODEL, TOLERANCES, WORKLOADS, is_versioned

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
    kernels: bool
    autotune: bool

    @property
    def changes_kernels(self) -> bool:
        return self.channels_last or self.compiled or self.kernels


def choose(rig: Rig) -> Recipe:
    case, backend, peak = rig.case, rig.backend, rig.case.tier == "peak"
    # Capturing collectives is not dependable, so several ranks run eagerly.
    graph = backend.graphs and case.tier != "classic" and not case.ranks and "graph" not in case.without
    last = peak and backend.channels_last and "channels_last" not in case.without
    ours = case.model == SCORE_MODEL and is_versioned(case) and case.dtype in ("FP16", "BF16", "TF32")
    possible = graph and last and rig.info.triton and importlib.util.find_spec("triton") is not None
    kernels = ours and possible and "kernels" not in case.without
    stock = peak and not kernels
    # Beside our kernels, autotuning gains 2% for seconds of set-up and a less repeatable score, so it waits for -cudnn.
    autotune = backend.autotunes and (case.autotune or stock)
    return Recipe(graph, last, stock and "compile" not in case.without, kernels, autotune)


@contextlib.contextmanager
def trying(rig: Rig, ingredient: Ingredient) -> Iterator[None]:
    """A failure can leave the device unusable, so it is the command that goes without, in a new worker."""
    rig.stage(STAGES[ingredient], protocol.COMPILING, ingredient=ingredient)
    try:
        yield
        rig.backend.synchronize()
    except Failure:
        raise
    except Exception as error:
        if rig.is_out_of_memory(error):
            raise
        while ingredient == "graph" and error.__context__:  # ending a broken capture raises too
            error = error.__context__  # type: ignore[assignment]
        raise Failure("error", summary(error), ingredient=ingredient) from error
    rig.stage("Preparing")


def with_kernels(rig: Rig, recipe: Recipe, module: nn.Module) -> nn.Module:
    if not recipe.kernels:
        return module
    from insights.worker.kernels.resnet import fuse

    return fuse(module, DTYPES.get(rig.case.dtype, torch.float32))


def prepare(rig: Rig, recipe: Recipe) -> tuple[Step, Errors | None]:
    """The step to time, on the untrained model, and how far it is from the eager one if it is not that."""
    module = rig.network.module
    if not (recipe.graph or recipe.changes_kernels):
        return rig.step(rig.group.wrap(module) if rig.training else module), None
    snapshot = check.Snapshot(module)
    torch.manual_seed(SEED)  # every rank checks the same batch, so that averaging gradients changes nothing
    batch = rig.noise(rig.batch)

    def observe(step: Step, batch: Batch, seed: int = 0) -> check.Observation:
        def reset() -> None:
            snapshot.restore(step)
            if rig.training:
                check.condition(module)

        return check.observe(step, batch, reset, seed=seed)

    rig.stage("Running the first steps")
    rig.set_autotune(recipe.autotune and not recipe.channels_last)  # else it would tune for a layout that we leave
    eager = rig.step()
    wanted = observe(eager, batch)
    noise = None
    if recipe.changes_kernels and rig.case.model not in WORKLOADS:
        noise = check.compare(observe(eager, batch.map_inputs(lambda x: _nudge(rig, x)), seed=1), wanted)
    del eager
    rig.set_autotune(recipe.autotune)

    step = _build(rig, recipe)
    errors = check.compare(observe(step, batch.map_inputs(rig.prepare)), wanted)
    snapshot.restore(step)
    return step, _judge(rig, recipe, errors, noise)


def _build(rig: Rig, recipe: Recipe) -> Step:
    module = rig.network.module
    module.zero_grad()
    if recipe.channels_last:
        rig.layout = torch.channels_last
        for tensor in module.parameters():
            if tensor.dim() == 4:  # Module.to() refuses this layout for a model that also has 3D convolutions
                tensor.data = tensor.data.contiguous(memory_format=rig.layout)
    example = rig.noise(rig.batch)
    if recipe.kernels:
        with trying(rig, "kernels"):
            step = rig.step(with_kernels(rig, recipe, module))
            step(example)
    else:
        if recipe.channels_last:
            with trying(rig, "channels_last"):
                rig.step()(example)
        module = rig.group.wrap(module) if rig.training else module
        step = rig.step(module)
    if recipe.compiled:
        with trying(rig, "compile"):  # which fails on the first call, not when it is asked for
            step.compile(example)
            step(example)
    if recipe.graph:
        with trying(rig, "graph"):
            step.capture(rig.backend, example)
    return step


def _nudge(rig: Rig, tensor: torch.Tensor) -> torch.Tensor:
    """The input, moved by about one rounding error of the case's arithmetic."""
    size = {"FP32": 1e-6, "BF16": 8e-3, "BF16-PURE": 8e-3}.get(rig.arithmetic, 1e-3)
    return tensor * (1 + size * torch.randn_like(tensor)) if tensor.is_floating_point() else tensor


def _judge(rig: Rig, recipe: Recipe, errors: Errors, noise: Errors | None) -> Errors | None:
    """Our workloads have fixed limits. Another model's follow how much rounding and dropout move it by themselves."""
    limits = TOLERANCES[rig.arithmetic]
    ours = rig.case.model in WORKLOADS
    if not ours:
        errors = replace(errors, worst_tensor=None)
    if noise:
        limits = (max(limits[0], 4 * noise.logits), max(limits[1], 4 * (noise.gradients or 0)), limits[2])
        if limits[0] > MEANINGLESS:
            rig.warnings.append(
                "The tuned step is unproven: dropout or rounding moves this model too much to compare it with the "
                "eager one. --tier base needs no such proof."
            )
            return None
        if limits[1] > MEANINGLESS:
            errors = replace(errors, gradients=None)
    if problem := check.excess(errors, limits):
        if not ours and not recipe.changes_kernels:
            raise Failure("error", f"its replay differs from the eager step: {problem}", ingredient="graph")
        kind, fix = ("tuned", "Use --tier base") if recipe.changes_kernels else ("replayed", "Suspect the driver")
        message = f"Wrong arithmetic: against the eager step, in the {kind} one {problem}. {fix}."
        raise Failure("check", message, check=Check(passed=False, replay=errors))
    return errors
