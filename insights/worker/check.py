"""Proof that the device computed the right thing: one step against float64, and a faster step against the eager one."""

import copy
import math
import threading
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torchvision.models.resnet import BasicBlock, Bottleneck

from insights.results.result import Check, Errors
from insights.worker.failure import Failure
from insights.worker.network import Batch
from insights.worker.rig import Rig
from insights.worker.step import Step
from insights.workloads import TOLERANCES

IMAGES = 8
LAST_GAIN = 0.1
# The gradients are read off the weights' change, so the optimiser is checked too. A large step keeps that change
# far above the rounding of half-precision weights.
LEARNING_RATE = 64.0
HOPELESS = 1e9  # stands for an error that is not a number


@dataclass(frozen=True)
class Observation:
    logits: Tensor
    gradients: list[Tensor]


class Snapshot:
    """A model's state, kept on the host."""

    def __init__(self, module: nn.Module) -> None:
        self._module = module
        self._saved = [tensor.detach().to("cpu", copy=True) for tensor in self._tensors()]

    def _tensors(self) -> list[Tensor]:
        return [*self._module.parameters(), *self._module.buffers()]

    @torch.no_grad()
    def restore(self, step: Step) -> None:
        """In place, since a graph holds the addresses."""
        for tensor, saved in zip(self._tensors(), self._saved, strict=True):
            tensor.copy_(saved)
        for state in step.optimizer.state.values() if step.optimizer else ():
            if (momentum := state.get("momentum_buffer")) is not None:
                momentum.zero_()


@torch.no_grad()
def condition(module: nn.Module) -> None:
    """At its default initialisation a ResNet amplifies rounding until correct FP16 gradients are 63% off."""
    for block in module.modules():
        if isinstance(block, Bottleneck | BasicBlock):
            (block.bn3 if isinstance(block, Bottleneck) else block.bn2).weight.fill_(LAST_GAIN)


def _trained(step: Step) -> list[Tensor]:
    return list(step.optimizer.param_groups[0]["params"]) if step.optimizer else []


def _on_host(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True)


def observe(step: Step, batch: Batch, reset: Callable[[], None], *, seed: int = 0, update: bool = False) -> Observation:
    """One step that the scaler does not skip. Its gradients are the weights' change if `update`, else `.grad`."""
    while True:
        reset()
        before = [_on_host(weight) for weight in _trained(step)] if update else []
        skipped = step.skipped()
        torch.manual_seed(seed)
        step(batch)
        if step.skipped() == skipped:
            break
    if update:
        changes = zip(before, _trained(step), strict=True)
        gradients = [(old.double() - _on_host(new).double()) / LEARNING_RATE for old, new in changes]
    else:
        gradients = [torch.zeros(1) if w.grad is None else _on_host(w.grad).float() for w in _trained(step)]
    return Observation(_on_host(step.logits).double(), gradients)


def compare(got: Observation, wanted: Observation) -> Errors:
    def ratio(difference: float, size: float) -> float:
        error = difference / size if size else 0.0 if difference == 0 else HOPELESS
        return min(error, HOPELESS) if math.isfinite(error) else HOPELESS

    logits = ratio(float((got.logits - wanted.logits).norm()), float(wanted.logits.norm()))
    if not wanted.gradients:
        return Errors(logits=logits)
    differences = [float((a - b).norm()) for a, b in zip(got.gradients, wanted.gradients, strict=True)]
    sizes = [float(gradient.norm()) for gradient in wanted.gradients]
    floor = 0.01 * math.hypot(*sizes) / math.sqrt(len(sizes))  # a gradient that should be zero is all rounding
    worst = max(ratio(difference, max(size, floor)) for difference, size in zip(differences, sizes, strict=True))
    return Errors(logits=logits, gradients=ratio(math.hypot(*differences), math.hypot(*sizes)), worst_tensor=worst)


def excess(errors: Errors, limits: tuple[float, float, float]) -> str | None:
    """What is beyond its limit, in words."""
    found = (errors.logits, errors.gradients, errors.worst_tensor)
    for name, error, limit in zip(("logits are", "gradients are", "worst gradient is"), found, limits, strict=True):
        if error is not None and error > limit:
            return f"the {name} " + ("not finite" if error == HOPELESS else f"off by {error:.1e} (limit {limit:.0e})")
    return None


class Reference:
    """One step of a copy of the untrained model: in float64 on the CPU, and on the device."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._module = copy.deepcopy(rig.network.module).train(rig.training)
        condition(self._module)
        generator = torch.Generator().manual_seed(1)
        images = torch.randn(IMAGES, *rig.network.shape, generator=generator)
        labels = torch.randint(rig.network.classes or 1, (IMAGES,), generator=generator)
        self._batch = Batch((images,), labels, IMAGES)
        self._exact: Observation | None = None
        self._thread = threading.Thread(target=self._compute, daemon=True)

    def start(self) -> None:
        """Compute the CPU's half while the device is being set up."""
        self._thread.start()

    def wait(self) -> None:
        if self._thread.is_alive():
            self._thread.join()

    def _compute(self) -> Observation:
        # Plain autograd on purpose: the reference shares nothing with the step that it judges.
        module = copy.deepcopy(self._module).double()
        weights = [weight for weight in module.parameters() if weight.requires_grad]
        logits = module(self._batch.inputs[0].double())
        loss = nn.functional.cross_entropy(logits, self._batch.target)
        gradients = list(torch.autograd.grad(loss, weights)) if self._rig.training else []
        self._exact = Observation(logits.detach(), gradients)
        return self._exact

    def verify(self, wrap: Callable[[nn.Module], nn.Module]) -> Errors:
        rig = self._rig
        self.wait()
        exact = self._exact or self._compute()
        rig.set_autotune(False)  # it would tune every layer again, for this small batch
        module = self._module.to(rig.device, rig.weight_type).to(memory_format=rig.layout)  # type: ignore[call-overload]
        snapshot = Snapshot(module)
        step = rig.step(wrap(module), learning_rate=LEARNING_RATE)
        batch = self._batch.map(lambda tensor: tensor.to(rig.device)).map_inputs(rig.prepare)
        errors = compare(observe(step, batch, lambda: snapshot.restore(step), update=True), exact)
        if problem := excess(errors, TOLERANCES[rig.arithmetic]):
            reduced = rig.arithmetic == "FP32" and TOLERANCES["FP32"][0] < errors.logits < TOLERANCES["TF32"][0]
            fix = "Its FP32 looks reduced to TF32" if reduced else "Suspect the driver, an overclock or the card"
            message = f"Wrong arithmetic: against float64, {problem}. {fix}; try another -dt to narrow it down."
            raise Failure("check", message, check=Check(passed=False, reference=errors))
        return errors
