"""What a model costs, counted on two samples on the CPU before the device sees it."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.graph import saved_tensors_hooks
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode, flop_registry

from insights.results.case import SERVING, Case, value_bytes
from insights.results.result import Workload
from insights.text import memory
from insights.worker.context import Context
from insights.worker.failure import Failure
from insights.worker.network import Network

SAMPLES = 2
# Products, recurrences and other libraries' operators: a count that lacks a formula for one of these is wrong.
_HEAVY = re.compile(
    r"^aten\..*(mm_?$|mv_?$|dot$|conv_|convolution|rnn|lstm|gru|linear$|fft|attention|cdist|linalg_(?!vector))"
    r"|^(?!aten\.|prim|profiler\.|torchvision\.(nms|_?roi_align))"
)
_ATTENTION = {"cudnn": "cuDNN", "flash": "flash", "efficient": "memory-efficient", "math_for": "the vendor's own"}
NOT_TRIED = "not tried: it would not fit in free memory"
USABLE = 0.9  # of free memory: the estimate is rough


@dataclass(frozen=True)
class ModelCost:
    workload: Workload
    fixed_bytes: int
    bytes_per_sample: int
    unused: int | None = 0  # the trainable parameters that got no gradient, if that was tried

    def need(self, batch: int) -> int:
        return self.fixed_bytes + batch * self.bytes_per_sample

    def fits(self, batch: int, free: int) -> bool:
        return self.need(batch) <= USABLE * free


def _convolution_backward(gradient: Any, _input: Any, weight: Any, *rest: Any, **_: Any) -> int:
    """torch's own formula forgets groups, and so overcounts depthwise convolutions many times."""
    transposed, wanted = rest[4], rest[7]
    places = _input if transposed else gradient
    return int(2 * places[0] * math.prod(places[2:]) * math.prod(weight) * sum(wanted[:2]))


class _Operators(TorchDispatchMode):
    """Notes those that run under it."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[Any] = []

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        self.seen.append(operator.overloadpacket)
        return operator(*arguments, **keywords or {})


def attention_kernel(work: Callable[[], object]) -> str:
    """The one that torch chooses in this eager work."""
    with _Operators() as operators:
        work()
    names = list(map(str, operators.seen))
    for name in (name for name in names if "attention" in name):
        return next((kernel for word, kernel in _ATTENTION.items() if word in name), "the vendor's own")
    return "math (not fused)" if any("softmax" in name for name in names) else "none"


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
    formulas = {torch.ops.aten.convolution_backward: _convolution_backward}
    # The counter cannot see into fused attention, or into oneDNN's recurrent layers.
    fast_attention, onednn = torch.backends.mha.get_fastpath_enabled(), torch._C._get_mkldnn_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    torch._C._set_mkldnn_enabled(onednn and not any(isinstance(layer, nn.RNNBase) for layer in module.modules()))
    operators, counter = _Operators(), FlopCounterMode(display=False, custom_mapping=formulas)
    try:
        with operators, counter, sdpa_kernel(SDPBackend.MATH), saved_tensors_hooks(keep, lambda t: t):
            _, loss = network.forward(module.train(training), batch, with_loss=training)
            if loss is not None and loss.requires_grad:
                loss.backward()
    finally:
        hook.remove()
        torch.backends.mha.set_fastpath_enabled(fast_attention)
        torch._C._set_mkldnn_enabled(onednn)
    unused = sum(w.numel() for w in module.parameters() if training and w.requires_grad and w.grad is None)
    module.zero_grad()

    parameters = sum(weights.values())
    uncounted = any(each not in flop_registry and _HEAVY.search(str(each)) for each in operators.seen)
    flops = None if uncounted else counter.get_total_flops() // SAMPLES or None
    workload = Workload(input=network.shape, classes=network.classes, parameters=parameters, flops_per_unit=flops)
    activations = sum(kept.values()) + 2 * max(largest) if training else 4 * max(largest)
    each = activations * value_bytes(case.dtype) // 4 // SAMPLES
    return ModelCost(workload, weight_bytes(parameters, case), each, unused)


def weight_bytes(parameters: int, case: Case) -> int:
    """With their gradients, the optimiser's state and autocast's copies."""
    copies = 1 if case.mode != "train" else 4 if case.optimizer == "adamw" else 3 if case.momentum else 2
    if case.dtype in ("FP16", "BF16") and case.mode not in SERVING:
        return parameters * (4 * copies + 2)
    return parameters * value_bytes(case.dtype) * copies


def require_room(context: Context, cost: ModelCost, data_bytes: int = 0) -> None:
    """Where the device's memory is the host's, running out would swap rather than fail. Elsewhere the device decides,
    unless not even the weights fit."""
    if (free := context.free_share) is None:
        return
    if cost.fixed_bytes > free:
        fix = "Close what else uses it, or try a smaller model or precision"
        message = f"The model does not fit: it needs {memory(cost.need(1))} at batch 1, and {memory(free)} is free."
        raise Failure("memory", f"{message} {fix}.", fits=0)
    if not has_room(context, cost, context.batch, data_bytes):
        fits = _smaller_batch(context, cost, free - data_bytes)
        raise Failure("memory", out_of_memory(context, cost, data_bytes), fits=fits)


def has_room(context: Context, cost: ModelCost, batch: int, data_bytes: int = 0) -> bool:
    free = context.free_share
    return free is None or not context.info.shares_host_memory or cost.fits(batch, free - data_bytes)


def _smaller_batch(context: Context, cost: ModelCost, free: int | None) -> int:
    """The largest power of two below the batch that should fit, over all ranks. 0 below batch 1."""
    smaller = 2 ** ((context.batch - 1).bit_length() - 1) if context.batch > 1 else 0
    while smaller > 1 and free is not None and not cost.fits(smaller, free):
        smaller //= 2
    return smaller * context.group.size


def out_of_memory(context: Context, cost: ModelCost, data_bytes: int = 0) -> str:
    """The message, with a batch that should fit."""
    case, free = context.case, context.free_share
    if not case.batch:
        return "Out of memory. Close what else uses the device, or try a smaller model."
    smaller = _smaller_batch(context, cost, free and free - data_bytes)
    fix = f"Try -bs {smaller} or -bs auto" if smaller else "Try a smaller model"
    room = "" if free is None else f", with {memory(free)} free"
    need = memory(cost.need(context.batch) + data_bytes)
    if free and 2 * (cost.need(context.batch) + data_bytes) < free:
        fix = f"Look for a limit on this process's memory. {fix}"
    data = ", or a smaller -s" if case.size_mb else ""
    return f"Out of memory at batch {case.batch}: it needs about {need}{room}. {fix}{data}."
