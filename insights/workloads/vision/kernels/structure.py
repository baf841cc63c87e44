"""The models that the ResNet kernels compute rightly."""

from typing import Any

from torch import nn

# Their forward passes are known. A subclass's is not.
_RESNETS = ("torchvision.models.resnet.ResNet", "timm.models.resnet.ResNet")
_LAYERS = (nn.Conv2d, nn.BatchNorm2d, nn.ReLU, nn.Identity, nn.MaxPool2d, nn.AdaptiveAvgPool2d, nn.Flatten, nn.Linear)
_POOLS = (repr(nn.MaxPool2d(3, 2, 1)), repr(nn.Identity()))


def blocks(model: Any) -> list[Any]:
    return [*model.layer1, *model.layer2, *model.layer3, *model.layer4]


def lack(model: Any) -> str | None:
    """What the kernels would need of this model. None if it has all."""
    is_resnet = f"{type(model).__module__}.{type(model).__name__}" in _RESNETS
    if not (is_resnet and all(type(block).__name__ == "Bottleneck" for block in blocks(model))):
        return "a bottleneck ResNet"
    layers = [layer for layer in model.modules() if not list(layer.children())]
    plain = all(type(layer) in _LAYERS or type(layer) is nn.Sequential for layer in layers)
    stem = type(model.conv1) is nn.Conv2d and repr(model.maxpool) in _POOLS
    if not (plain and stem) or getattr(model, "drop_rate", False):
        return "a ResNet without a deep stem, attention, blurring or dropout"
    for block in blocks(model):
        if block.downsample and [getattr(m, "kernel_size", 0) for m in block.downsample] != [(1, 1), 0]:
            return "1x1 shortcuts"
    for layer in layers:
        if isinstance(layer, nn.Conv2d) and (layer.groups > 1 or layer.bias is not None or layer.out_channels % 16):
            return "convolutions without groups or bias, of a multiple of 16 channels"
        if isinstance(layer, nn.BatchNorm2d) and not (layer.affine and layer.track_running_stats and layer.momentum):
            return "BatchNorm with a gain, running statistics and a momentum"
    return None


def has_small_stem(model: Any) -> bool:
    """Whether it starts as the score's model does: a plain 3x3 convolution of colour images, and no max-pool."""
    stem = model.conv1
    shape = (stem.in_channels, stem.kernel_size, stem.stride, stem.padding, stem.dilation)
    return shape == (3, (3, 3), (1, 1), (1, 1), (1, 1)) and isinstance(model.maxpool, nn.Identity)
