"""A network on the device, in the case's precision and layout."""

import torch
from torch import Tensor, nn

from insights.core.finding import Code
from insights.engine.worker.context import Context
from insights.engine.worker.failure import Failure
from insights.workloads.network import optimizers
from insights.workloads.network.cost import ModelCost
from insights.workloads.network.network import Batch, Network
from insights.workloads.network.specs import TrainingParameters
from insights.workloads.network.step import DTYPES, LOSS_SCALE, Step, can_fuse

SEED = 0
NO_SCALER = Code("no-scaler", "warning", "Ran without loss scaling: {reason}. Small gradients may round to 0.")


class Model:
    def __init__(self, context: Context, network: Network, cost: ModelCost) -> None:
        """The network is still on the CPU, until `place`."""
        case, no_scaler = context.case, context.info.no_scaler
        self.context, self.network, self.cost = context, network, cost
        self.training = context.mode.trains
        self.chosen = TrainingParameters.of(case)
        self.layout = torch.contiguous_format
        self.weight_type = DTYPES[case.dtype] if case.dtype.endswith("PURE") else torch.float32
        wanted = self.training and (case.scaler == "on" or (case.scaler == "auto" and case.dtype == "FP16"))
        self.scaled = wanted and no_scaler is None
        may_fuse = self.training and not context.tier.plain
        self.fused = may_fuse and can_fuse(context, str(self.chosen.optimizer), self.weight_type, self.scaled)
        if wanted and not self.scaled and not network.small_gradients:
            context.findings.append(NO_SCALER(reason=no_scaler))
        self._placed = False

    def place(self) -> None:
        if self._placed:
            return
        self.network.place(self.context.device)
        module, self._placed = self.network.module, True
        if not self.training:
            self.network.calibrate(self.network.noise(16, self.context.device))
        module.to(self.weight_type).train()  # which drops what timm's attention has cached in FP32
        module.train(self.training)

    def prepare(self, tensor: Tensor) -> Tensor:
        """An input in the model's own type and layout."""
        if not tensor.is_floating_point():
            return tensor
        return tensor.to(self.weight_type, memory_format=self.layout if tensor.dim() == 4 else torch.preserve_format)

    def noise(self, samples: int | None = None) -> Batch:
        """This rank's batch, unless another size is given."""
        return self.network.noise(samples or self.context.batch, self.context.device).map_inputs(self.prepare)

    def step(
        self, module: nn.Module | None = None, *, learns: bool = True, plain: bool = False, waits: bool = True
    ) -> Step:
        """The case's step, on its model or on a wrapped one. A scaler `waits`, unless the optimiser is fused."""
        case = self.context.case
        autocast = DTYPES[case.dtype] if case.dtype in ("FP16", "BF16") else None
        step = Step(self.network, self.network.module if module is None else module, self.context.device, autocast)
        step.launch = self.context.backend.launch
        if self.training and learns:
            scaled = self.scaled and (waits or self.fused)
            # A scale that never grows again settles for good, and counts the skipped steps by itself.
            scaler = self.context.backend.scaler(init_scale=LOSS_SCALE, growth_interval=2**30) if scaled else None
            step.learn(self._optimizer(step.module, self.fused and not plain), scaler)
        return step

    def _optimizer(self, module: nn.Module, fused: bool) -> torch.optim.Optimizer:
        context, chosen = self.context, self.chosen
        assert chosen.optimizer and chosen.learning_rate
        if not (weights := [weight for weight in module.parameters() if weight.requires_grad]):
            raise Failure("error", "The model has no weights to train. Use --mode infer.")
        replayed = not context.info.is_host and (context.replays or context.backend.traces)
        rates = chosen.learning_rate, chosen.momentum or 0.0
        if fused and chosen.optimizer == "sgd" and isinstance(module, optimizers.HasSGD):
            return module.sgd(*rates)
        return optimizers.make(chosen.optimizer, weights, *rates, fused=fused, replayed=replayed)

    def parallel(self) -> nn.Module:
        """The module, with its gradients averaged over the ranks."""
        module = self.network.module
        return self.context.group.wrap(module, some_unused=self.cost.unused != 0) if self.training else module
