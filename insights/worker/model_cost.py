"""What a model costs, counted on two samples on the CPU before the device sees it."""

import math
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from insights.results.case import Case
from insights.results.result import Workload
from insights.text import memory
from insights.worker.network import Network

SAMPLES = 2
USABLE = 0.85  # of free memory: the estimate is rough


@dataclass(frozen=True)
class ModelCost:
    workload: Workload
    fixed_bytes: int
    bytes_per_sample: int

    def need(self, batch: int) -> int:
        return self.fixed_bytes + batch * self.bytes_per_sample

    def fits(self, batch: int, free: int) -> bool:
        return self.need(batch) <= USABLE * free


def _convolution_backward(gradient: Any, _input: Any, weight: Any, *rest: Any, **_: Any) -> int:
    """torch's own formula forgets groups, and so overcounts depthwise convolutions many times."""
    transposed, wanted = rest[4], rest[7]
    places = _input if transposed else gradient
    return int(2 * places[0] * math.prod(places[2:]) * math.prod(weight) * sum(wanted[:2]))


def model_cost(network: Network, case: Case) -> ModelCost:
    module, training = network.module, case.mode == "train"
    weights = {weight.data_ptr(): weight.numel() for weight in module.parameters()}
    batch = network.noise(SAMPLES, torch.device("cpu"))
    kept = {tensor.data_ptr(): tensor.nbytes for tensor in batch.inputs}
    largest = [max(kept.values())]

    def keep(tensor: Tensor) -> Tensor:
        if tensor.data_ptr() not in weights:
            kept[tensor.data_ptr()] = tensor.nbytes
        return tensor

    def note(_layer: Any, _inputs: Any, output: Any) -> None:
        if isinstance(output, Tensor):
            largest.append(output.nbytes)

    hook = torch.nn.modules.module.register_module_forward_hook(note)
    counter = FlopCounterMode(
        display=False, custom_mapping={torch.ops.aten.convolution_backward: _convolution_backward}
    )
    fast_attention = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)  # the counter cannot see into fused attention
    try:
        with counter, sdpa_kernel(SDPBackend.MATH), torch.autograd.graph.saved_tensors_hooks(keep, lambda t: t):
            _, loss = network.forward(module.train(training), batch, with_loss=training)
            if loss is not None and loss.requires_grad:
                loss.backward()
    finally:
        hook.remove()
        torch.backends.mha.set_fastpath_enabled(fast_attention)
    module.zero_grad()

    parameters = sum(weights.values())
    workload = Workload(
        input=network.shape,
        classes=network.classes,
        parameters=parameters,
        flops_per_unit=counter.get_total_flops() // SAMPLES or None,
    )
    activations = (sum(kept.values()) if training else 0) + 4 * max(largest)
    width = 1.0 if case.dtype in ("FP32", "TF32") else 0.6
    return ModelCost(workload, 4 * parameters * (4 if training else 2), math.ceil(width * activations / SAMPLES))


def out_of_memory(case: Case, cost: ModelCost, free: int) -> str:
    """The message, with a batch that should fit."""
    ranks = case.ranks or 1
    batch = (case.batch or 1) // ranks
    smaller = 2 ** ((batch - 1).bit_length() - 1) if batch > 1 else 0
    while smaller > 1 and not cost.fits(smaller, free):
        smaller //= 2
    fix = f"Try -bs {smaller * ranks} or -bs auto" if smaller else "Try a smaller model"
    data = ", or a smaller -s" if case.size_mb else ""
    return f"Out of memory at batch {batch * ranks}, with {memory(free)} free. {fix}{data}."
