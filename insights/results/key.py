"""Whether two results are the same work. Rankings, comparisons, neighbours, twins and the rules all ask here."""

from typing import Any, NamedTuple

from insights.results.case import IMAGES
from insights.results.result import Result
from insights.text import count, shape

NONE = "none"  # known to be absent, where None is unknown
SYNTHETIC = "synthetic"

# The fields that say how the work was done, with their names in a sentence. A ratio may cross them, but never a median.
SETUP = {
    "batch": "batch",
    "scaler": "loss scaling",
    "graph": "graph replay",
    "host_limited": "waiting for the host",
    "kernels": "our kernels",
    "compiled": "torch.compile",
    "channels_last": "channels_last",
    "autotune": "autotuning",
    "learning_rate": "learning rate",
    "momentum": "momentum",
    "size_mb": "data size in MB",
    "epochs": "epochs",
    "workers": "loader workers",
}


class Key(NamedTuple):
    """The work, its most telling fields first, and then the set-up. None is unknown.

    The operations are no part of it, since torch's releases count them a little differently.
    """

    model: str | None = None
    mode: str | None = None
    dtype: str | None = None
    arithmetic: str | None = None
    tier: str | None = None
    phase: str | None = None
    input: str | None = None
    classes: int | None = None
    dataset: str | None = None
    freeze: str | None = None
    cache: str | None = None
    optimizer: str | None = None
    parameters: int | None = None
    version: int | None = None
    unit: str = IMAGES

    batch: int | None = None
    scaler: bool | None = None
    graph: bool | None = None
    host_limited: bool | None = None
    kernels: bool | None = None
    compiled: bool | None = None
    channels_last: bool | None = None
    autotune: bool | None = None
    learning_rate: float | None = None
    momentum: float | None = None
    size_mb: float | None = None
    epochs: int | None = None
    workers: int | None = None

    @classmethod
    def of(cls, result: Result) -> "Key":
        """A case that failed early knows only what was asked of it."""
        key = cls(result.model, result.mode, result.dtype, tier=result.tier, unit=result.unit, batch=result.batch)
        key = key._replace(phase=result.phase or NONE)
        if not ((workload := result.workload) and (settings := result.settings)):
            return key
        return key._replace(
            arithmetic=settings.arithmetic,
            input=shape(workload.input),
            classes=workload.classes,
            dataset=result.dataset.name if result.dataset else SYNTHETIC,
            freeze="frozen" if settings.freeze else NONE,
            cache=settings.cache,
            optimizer=settings.optimizer or ("sgd" if result.mode == "train" else NONE),
            parameters=workload.parameters,
            version=workload.version,
            host_limited=result.host_limited,
            **{name: getattr(settings, name) for name in SETUP if hasattr(settings, name)},
        )

    def without(self, *names: str) -> "Key":
        unknown: dict[str, Any] = dict.fromkeys(names)
        return self._replace(**unknown)

    @property
    def work(self) -> "Key":
        return self.without(*SETUP)

    def differences(self, other: "Key") -> dict[str, tuple[Any, Any]]:
        """Where both are known and differ, the most telling first."""
        pairs = zip(self._fields, self, other, strict=True)
        return {name: (a, b) for name, a, b in pairs if a != b and a is not None and b is not None}

    def setup_words(self) -> list[str]:
        """What sets it apart from the other set-ups that its tier allows at this batch."""
        words = []
        if self.size_mb:
            words.append(f"{self.size_mb:g} MB, {count(self.epochs or 0, 'epoch')}")
        if self.host_limited:
            words.append("host-limited")
        elif self.host_limited is None and self.tier == "base":
            words.append("perhaps host-limited")
        if self.tier == "peak":
            words.append("our kernels" if self.kernels else "torch.compile" if self.compiled else "not compiled")
            if not self.graph:
                words.append("no graph replay")
            if not self.channels_last and self.unit == IMAGES:
                words.append("default layout")
        if self.autotune:
            words.append("autotuned")
        if self.mode == "train" and self.scaler is not None and self.scaler != (self.dtype == "FP16"):
            words.append("loss scaling" if self.scaler else "no loss scaling")
        return words


def describe(result: Result) -> str:
    """A result's workload in a few words."""
    size = shape(result.workload.input) if result.workload and not result.workload.version else None
    data = f"on {result.dataset.name}" if result.dataset else None
    unusual = size and result.settings and result.settings.optimizer == "adamw"
    mode = f"{result.mode} with AdamW" if unusual else result.mode
    return " ".join(filter(None, (result.phase, result.model, size, data, mode, result.dtype, result.tier)))
