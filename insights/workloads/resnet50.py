"""The score: ResNet50 with a 3x3 stem and no max-pool, trained by plain SGD on 32-pixel images."""

from msgspec.structs import replace

from insights.workloads.classifiers import TORCHVISION

SPEC = replace(
    TORCHVISION,
    name="resnet50",
    version=1,
    job="insights.worker.jobs.vision:ResNet50",
    shows_rounding=True,
    input=(3, 32, 32),
    classes=10,
    parameters=23_520_842,
    flops_per_unit=7_783_440_384,
    standard="torchvision:resnet50",
    score_factors={"base": 10.0, "classic": 10.0, "peak": 10.0},
    ranked=True,
)
