"""LeNet-5 for colour images: a quick trial, with a score only in the published table's tier."""

from msgspec.structs import replace

from insights.workloads.classifiers import TORCHVISION

SPEC = replace(
    TORCHVISION,
    name="cnn",
    version=1,
    job="insights.worker.jobs.vision:Cnn",
    input=(3, 32, 32),
    classes=10,
    parameters=62_006,
    flops_per_unit=3_204_720,
    inputs=("cifar10", "cifar100"),
    classic_batch=2048,
    score_factors={"classic": 0.1},
)
