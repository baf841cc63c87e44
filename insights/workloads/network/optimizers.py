"""The two optimisers, and the rule that each must follow."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

BETAS, WEIGHT_DECAY = (0.9, 0.95), 0.1


class ScalingSGD(torch.optim.SGD, ABC):
    """SGD that does a loss scaler's work in its own step, and leaves the gradients scaled."""

    @abstractmethod
    def descend(self, scaler: torch.amp.GradScaler | None) -> None:
        """In place of the scaler's `step` and `update`. An overflow lowers the scale, which never grows."""

    def step(self) -> None:  # type: ignore[override]
        self.descend(None)


class HasSGD(ABC):
    """A module on our kernels that steps its own parameters faster than PyTorch does."""

    @abstractmethod
    def sgd(self, rate: float, momentum: float) -> ScalingSGD: ...


def make(
    name: str, weights: list[nn.Parameter], rate: float, momentum: float, *, fused: bool, replayed: bool = False
) -> torch.optim.Optimizer:
    """An optimiser that is `replayed` or traced must count its steps on the device."""
    if name == "adamw":
        epsilon = 1e-4 if weights[0].dtype == torch.float16 else 1e-8  # in FP16 its squared gradients round to 0
        return torch.optim.AdamW(weights, rate, BETAS, epsilon, WEIGHT_DECAY, fused=fused or None, capturable=replayed)
    optimizer = torch.optim.SGD(weights, lr=rate, momentum=momentum, fused=fused or None)
    if momentum:
        # Fused SGD leaves these uninitialised when the scaler skips the very first step.
        for weight in weights:
            optimizer.state[weight]["momentum_buffer"] = torch.zeros_like(weight)
    return optimizer


def first_step(optimizer: torch.optim.Optimizer, weight: Tensor, gradient: Tensor) -> Tensor:
    """The value that a weight should have after the optimiser's first step."""
    rate = optimizer.defaults["lr"]
    if isinstance(optimizer, torch.optim.SGD):
        return weight.add(gradient, alpha=-rate)
    size = gradient.abs().add_(optimizer.defaults["eps"])
    return weight.mul(1 - rate * WEIGHT_DECAY).addcdiv_(gradient, size, value=-rate)
