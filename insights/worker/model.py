"""A network on the device, in the case's precision and layout."""

import torch
from torch import Tensor, nn

from insights.worker.context import Context
from insights.worker.model_cost import model_cost
from insights.worker.network import Batch, Network
from insights.worker.step import DTYPES, LOSS_SCALE, Step, can_fuse

SEED = 0


class Model:
    def __init__(self, context: Context, network: Network) -> None:
        """The network is still on the CPU, until `place`."""
        case, no_scaler = context.case, context.info.no_scaler
        self.context, self.network = context, network
        self.cost = model_cost(network, case)
        self.training = case.mode == "train"
        self.layout = torch.contiguous_format
        self.weight_type = DTYPES[case.dtype] if case.dtype.endswith("PURE") else torch.float32
        wanted = self.training and (case.scaler == "on" or (case.scaler == "auto" and case.dtype == "FP16"))
        self.scaled = wanted and no_scaler is None
        may_fuse = self.training and case.tier != "classic"
        self.fused = may_fuse and can_fuse(context.backend, context.device, self.weight_type, self.scaled)
        if wanted and not self.scaled:
            context.warnings.append(f"Ran without loss scaling: {no_scaler}. Small gradients may round to 0.")
        self._placed = False

    def place(self) -> None:
        if self._placed:
            return
        module, self._placed = self.network.module.to(self.context.device), True
        if not self.training:
            self.network.calibrate(self.network.noise(16, self.context.device))
        module.to(self.weight_type).train(self.training)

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
            step.learn(case.learning_rate, case.momentum, fused=self.fused and not plain, scaler=scaler)
        return step
