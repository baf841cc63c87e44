"""The figures that ship with the package: other people's published tables, and our own verified results."""

import csv
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from insights.results import store
from insights.results.case import INPUTS
from insights.results.result import Run
from insights.workloads import SCORE_MODEL

DATA = Path(__file__).parents[1] / "data"
RESULTS = DATA / "results"
_REDUCED_BY_DEFAULT = ("Ampere", "Ada", "Ascend910B2")  # their vendors' default FP32 convolutions are TF32 or HF32


@dataclass(frozen=True)
class Publication:
    name: str
    credit: str
    protocol: str  # how it measured, where that differs from us


GPU_INSIGHTS = Publication(
    "GPU-Insights",
    "GPU-Insights by xiaoran007 (github.com/xiaoran007/GPU-Insights, BSD-3-Clause), March 2025",
    "the classic tier; FP32 is each vendor's default, and several GPUs used DataParallel",
)
RTX5090AITEST = Publication(
    "rtx5090aitest",
    "github.com/nehemiah888/rtx5090aitest",
    "an eager loop without warm-up or synchronisation; FP32 has TF32 in convolutions but not in matrix products; "
    "FP16 casts the weights too",
)
NIKOLASENT = Publication(
    "nikolasent",
    "nikolasent.github.io, RTX 5090 benchmark of 2025-02-17",
    "timm's eager benchmark script at batch 256 or the largest that fits; FP32 has TF32 in convolutions and matrix "
    "products; FP16 probably casts the weights too",
)
CNN_GPU_BENCHMARKS = Publication(
    "cnn-gpu-benchmarks",
    "cnn-gpu-benchmarks by Curtis Northcutt (github.com/cgnorthcutt/cnn-gpu-benchmarks, MIT)",
    "an eager loop on real images through 4 loader workers, loading included; cold is the second batch, sustained "
    "an ImageNet epoch or 15 CIFAR epochs, simultaneous four GPUs with a job each",
)


@dataclass(frozen=True)
class Figure:
    """One published measurement."""

    source: Publication
    device: str
    model: str
    input: tuple[int, ...]
    classes: int
    mode: str
    dtype: str  # as its source labels it
    arithmetic: str  # what that computed in, in the words of `Settings.arithmetic`
    images_per_s: float
    tier: str | None = None  # None: a protocol that is none of our tiers
    batch: int | None = None
    count: int = 1
    score: float | None = None
    phase: str | None = None
    position: str | None = None
    vendor: str | None = None
    architecture: str | None = None
    platform: str | None = None
    note: str | None = None

    @property
    def device_name(self) -> str:
        """As `Result.device_name` spells it."""
        return f"{self.count} x {self.device}" if self.count > 1 else self.device


def _rows(name: str) -> list[dict[str, str]]:
    with (DATA / name).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@cache
def classic() -> tuple[Figure, ...]:
    def arithmetic(row: dict[str, str]) -> str:
        reduced = (row["architecture"] or row["device"]) in _REDUCED_BY_DEFAULT
        return "TF32-CONV" if row["dtype"] == "FP32" and reduced else row["dtype"]

    return tuple(
        Figure(
            GPU_INSIGHTS,
            row["device"],
            SCORE_MODEL,
            (3, 32, 32),
            10,
            "train",
            row["dtype"],
            arithmetic(row),
            int(row["score"]) / 10,
            tier="classic",
            batch=int(row["batch"]),
            count=int(row["count"]),
            score=int(row["score"]),
            vendor=row["vendor"],
            architecture=row["architecture"] or None,
            platform=f"{row['os']} {row['driver_or_os_version']}",
            note=row["note"] or None,
        )
        for row in _rows("classic-scores.csv")
    )


@cache
def timm() -> tuple[Figure, ...]:
    sources = {NIKOLASENT.name: (NIKOLASENT, "TF32"), RTX5090AITEST.name: (RTX5090AITEST, "TF32-CONV")}
    return tuple(
        Figure(
            sources[row["source"]][0],
            row["device"],
            row["model"],
            (3, 224, 224),
            1000,
            row["mode"],
            row["dtype"],
            sources[row["source"]][1] if row["dtype"] == "FP32" else "FP16-PURE",
            float(row["images_per_s"]),
        )
        for row in _rows("timm-throughput.csv")
    )


@cache
def resnet() -> tuple[Figure, ...]:
    return tuple(
        Figure(
            CNN_GPU_BENCHMARKS,
            row["device"],
            row["model"],
            (3, INPUTS[row["input"]][0], INPUTS[row["input"]][0]),
            INPUTS[row["input"]][1],
            "train",
            "FP32",
            "FP32",
            1000 / float(row["ms_per_image"]),
            batch=int(row["batch"]),
            phase=row["phase"],
            position=row["position"] or None,
        )
        for row in _rows("resnet-thermal.csv")
    )


@cache
def verified() -> tuple[Run, ...]:
    """Our own submissions to the leaderboard."""
    return tuple(store.read(path) for path in store.result_files(RESULTS))
