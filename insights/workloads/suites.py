"""Suites: named matrices, which flags can narrow or override."""

from dataclasses import dataclass

from insights.results.case import Input, Precision, Tier
from insights.workloads import SCORE, latest


@dataclass(frozen=True)
class Member:
    model: str
    input: Input | None = None
    batch: int | None = None  # None: the device's default
    training_batch: int | None = None  # where training needs a smaller one
    tiers: tuple[Tier, ...] = ("base",)
    dtypes: tuple[Precision, ...] = ()  # in place of the suite's


@dataclass(frozen=True)
class Suite:
    members: tuple[Member, ...]
    dtypes: tuple[Precision, ...] | None  # None: all that the device has. Empty: each workload's default
    modes: tuple[str, ...] = ()  # none: each workload's own
    momentum: float = 0.0
    autotune: bool = False
    averaged: bool = True  # it ends with a geometric mean
    size_mb: float = 1024.0  # these three are for the classic tier
    host_size_mb: float = 1024.0
    epochs: int = 5


_RESNETS = {18: 128, 34: 128, 50: 64, 101: 64, 152: 32}  # depth, and the batch at 224 px
_CIFARS: tuple[Input, ...] = ("cifar10", "cifar100")

# The last two follow the published tables in insights/data.
SUITES = {
    "score": Suite((Member(SCORE.name),), None),
    "leaderboard": Suite(
        (
            Member(SCORE.name, tiers=("base", "classic"), dtypes=("FP32", "FP16")),
            *(Member(name) for name, spec in latest().items() if spec.ranked and spec is not SCORE),
        ),
        (),
        averaged=False,
        size_mb=512.0,
        host_size_mb=2.0,
        epochs=2,
    ),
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
