"""Suites: named matrices, which flags can narrow or override."""

from dataclasses import dataclass

from insights.results.case import Input, Precision
from insights.workloads import SCORE


@dataclass(frozen=True)
class Member:
    model: str
    input: Input | None = None
    batch: int | None = None  # None: the device's default
    training_batch: int | None = None  # where training needs a smaller one


@dataclass(frozen=True)
class Suite:
    members: tuple[Member, ...]
    dtypes: tuple[Precision, ...] | None  # None: all that the device has
    modes: tuple[str, ...] = ()  # none: each workload's own
    momentum: float = 0.0
    autotune: bool = False


_RESNETS = {18: 128, 34: 128, 50: 64, 101: 64, 152: 32}  # depth, and the batch at 224 px
_CIFARS: tuple[Input, ...] = ("cifar10", "cifar100")

# The last two follow the published tables in insights/data.
SUITES = {
    "score": Suite((Member(SCORE.name),), None),
    "timm": Suite(
        (
            Member("timm:vgg16", "imagenet", 256),
            Member("timm:resnet50", "imagenet", 256),
            Member("timm:tf_efficientnetv2_b0", "imagenet", 256),
            Member("timm:swin_base_patch4_window7_224", "imagenet", 256, training_batch=128),
            Member("timm:efficientvit_m4", "imagenet", 256),
        ),
        ("FP32", "TF32", "FP16", "FP16-PURE"),
        ("train", "infer"),
        momentum=0.9,
        autotune=True,
    ),
    "resnet": Suite(
        (
            *(Member(f"torchvision:resnet{depth}", "imagenet", batch) for depth, batch in _RESNETS.items()),
            *(Member(f"torchvision:resnet{depth}", cifar, 256) for cifar in _CIFARS for depth in _RESNETS),
        ),
        ("FP32",),
        momentum=0.9,
        autotune=True,
    ),
}
