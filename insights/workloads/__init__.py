"""Our own workloads and their scores. Changing anything that they measure takes a new version."""

from insights.results.case import Case
from insights.results.result import Workload

SCORE_MODEL = "resnet50"
WORKLOADS = {
    SCORE_MODEL: Workload(
        version=1, input=(3, 32, 32), classes=10, parameters=23_520_842, flops_per_image=7_783_440_384
    ),
    "cnn": Workload(version=1, input=(3, 32, 32), classes=10, parameters=62_006, flops_per_image=3_204_720),
}
LEARNING_RATE = 0.001

# The largest relative errors against float64 that pass: of the logits, of all gradients together, and of the
# worst single gradient tensor. They are a few times what correct hardware gives (docs/method.md).
TOLERANCES = {
    "FP32": (2e-5, 6e-3, 6e-2),
    "TF32": (2e-3, 8e-2, 0.4),
    "TF32-CONV": (2e-3, 8e-2, 0.4),
    "FP16": (4e-3, 0.1, 0.5),
    "FP16-PURE": (4e-3, 0.1, 0.5),
    "BF16": (3e-2, 0.25, 0.9),
    "BF16-PURE": (3e-2, 0.25, 0.9),
}
MOST_SKIPPED_SHARE = 0.1  # of the timed optimiser steps


def is_versioned(case: Case) -> bool:
    """Whether the case trains one of our workloads exactly as its version defines it."""
    altered = case.input or case.data or case.freeze or case.momentum or case.cache == "host"
    return case.model in WORKLOADS and case.mode == "train" and case.learning_rate == LEARNING_RATE and not altered


def score_factor(model: str, tier: str) -> float | None:
    """What turns a versioned workload's images a second into a score, where it has one."""
    if model == SCORE_MODEL:
        return 10.0
    return 0.1 if (model, tier) == ("cnn", "classic") else None


def classic_images(size_mb: float, values: int = 3 * 32 * 32) -> int:
    """An image is that many float32 values and an int64 label."""
    return int(size_mb * 2**20 // (4 * values + 8))
