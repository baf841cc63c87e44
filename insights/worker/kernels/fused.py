"""The fused trunk as an nn.Module, and the models that it accepts."""

from typing import Any

import torch
import triton
from torch import Tensor, nn
from torchvision.models.resnet import Bottleneck, ResNet

from .launch import Launcher
from .trunk import Pass


class _Trunk(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, step: Pass, images: Tensor, *parameters: Tensor) -> Tensor:
        ctx.step, ctx.parameters = step, parameters
        with torch.autocast(images.device.type, enabled=False):
            return step.forward(images)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_pooled: Tensor) -> tuple[Tensor | None, ...]:
        with torch.autocast(d_pooled.device.type, enabled=False):
            gradients = ctx.step.backward(d_pooled)
        return None, None, *(gradients[parameter] for parameter in ctx.parameters)


class FusedResNet(nn.Module):
    def __init__(self, model: Any, dtype: torch.dtype) -> None:
        super().__init__()
        self._blocks = _blocks(model, dtype)
        self.model = model
        device = model.conv1.weight.device
        if device.type == "cpu" and not triton.knobs.runtime.interpret:
            raise ValueError("the fused kernels need an accelerator that Triton supports")
        self.launch = Launcher(device, dtype)
        self._layers = [model.conv1, model.bn1, *self._blocks]
        self._compiled = device.type == "cpu"

    def forward(self, images: Tensor) -> Tensor:
        if not self.model.training or images.requires_grad:
            raise ValueError("the fused kernels train only, and give no gradient for the images")
        parameters = [parameter for layer in self._layers for parameter in layer.parameters()]
        if not self._compiled:
            self._rehearse(images, parameters)
        pooled = self._trunk(images, parameters)
        torch._foreach_add_([count for name, count in self.named_buffers() if name.endswith("num_batches_tracked")], 1)
        return self.model.fc(pooled)

    def _trunk(self, images: Tensor, parameters: list[nn.Parameter]) -> Tensor:
        return _Trunk.apply(Pass(self.launch, self.model, self._blocks), images, *parameters)

    def _rehearse(self, images: Tensor, parameters: list[nn.Parameter]) -> None:
        """A step that changes nothing: our kernels compile in parallel while the library tunes its convolutions."""
        with self.launch.compiling(), torch.enable_grad():
            pooled = self._trunk(images, parameters)
            torch.autograd.grad(pooled.sum(), [parameter for parameter in parameters if parameter.requires_grad])
        self._compiled = True


def _blocks(model: Any, dtype: torch.dtype) -> list[Any]:
    """The model's bottlenecks. Raises ValueError for a model that the kernels would compute wrongly."""
    _require(dtype in (torch.float16, torch.bfloat16, torch.float32), "float16, bfloat16 or float32 arithmetic")
    _require(isinstance(model, ResNet) and isinstance(model.maxpool, nn.Identity), "a ResNet without max-pooling")
    blocks = [*model.layer1, *model.layer2, *model.layer3, *model.layer4]
    _require(bool(blocks) and all(type(block) is Bottleneck for block in blocks), "bottleneck blocks")
    _require(all(parameter.dtype == torch.float32 for parameter in model.parameters()), "FP32 parameters")
    convolutions, norms = [model.conv1], [model.bn1]
    for block in blocks:
        convolutions += [block.conv1, block.conv2, block.conv3]
        norms += [block.bn1, block.bn2, block.bn3]
        if block.downsample:
            _require([getattr(m, "kernel_size", 0) for m in block.downsample] == [(1, 1), 0], "1x1 shortcuts")
            convolutions.append(block.downsample[0])
            norms.append(block.downsample[1])
    for layer in convolutions:
        plain = layer.groups == 1 and layer.bias is None and layer.out_channels % 16 == 0
        _require(plain, "convolutions without groups or bias, of a multiple of 16 channels")
    for layer in norms:
        plain = type(layer) is nn.BatchNorm2d and layer.affine and layer.track_running_stats
        _require(plain and layer.momentum is not None, "BatchNorm with a gain, running statistics and a momentum")
    return blocks


def _require(condition: bool, need: str) -> None:
    if not condition:
        raise ValueError(f"the fused kernels need {need}")
