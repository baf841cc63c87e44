"""Other people's models, and what our own image classifiers share with them."""

from msgspec.structs import replace

from insights.results.result import Errors
from insights.workloads.spec import Spec


def _limits(logits: float, gradients: float, worst_tensor: float) -> Errors:
    return Errors(logits=logits, gradients=gradients, worst_tensor=worst_tensor, worst_row=3 * logits, update=gradients)


# A few times what correct hardware gives (docs/method.md).
_TF32, _FP16, _BF16 = _limits(2e-3, 8e-2, 0.4), _limits(4e-3, 0.1, 0.5), _limits(3e-2, 0.25, 0.9)
TOLERANCES = {
    "FP32": _limits(2e-5, 6e-3, 6e-2),
    "TF32": _TF32,
    "TF32-CONV": _TF32,
    "FP16": _FP16,
    "FP16-PURE": _FP16,
    "BF16": _BF16,
    "BF16-PURE": _BF16,
}

TORCHVISION = Spec(
    name="torchvision",
    version=None,
    job="insights.worker.jobs.vision:Torchvision",
    tolerances=TOLERANCES,
    other_modes=("infer",),
    tiers=("base", "classic", "peak"),
    inputs=("imagenet", "cifar10", "cifar100"),
    takes_data=True,
)
TIMM = replace(TORCHVISION, name="timm", job="insights.worker.jobs.vision:Timm")
CUSTOM = replace(TORCHVISION, name="custom", job="insights.worker.jobs.custom:CustomJob", inputs=(), from_file=True)


def classic_images(size_mb: float, values: int = 3 * 32 * 32) -> int:
    """An image is that many float32 values and an int64 label."""
    return int(size_mb * 2**20 // (4 * values + 8))
