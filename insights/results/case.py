"""A case: one thing to measure, as data that travels to a worker and into the result file."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

Tier = Literal["base", "classic", "peak"]
Precision = Literal["FP32", "TF32", "FP16", "BF16", "FP16-PURE", "BF16-PURE", "FP8"]
Input = Literal["imagenet", "cifar10", "cifar100"]
Cache = Literal["none", "host", "device"]
Optimizer = Literal["sgd", "adamw"]
Scaler = Literal["auto", "on", "off"]
Phase = Literal["cold", "sustained", "simultaneous"]
Ingredient = Literal["kernels", "channels_last", "compile", "graph"]  # what a recipe can go without

IMAGES = "images"  # the one unit of format 1
TOKENS, FLOP, BYTES = "tokens", "flop", "bytes"
SERVING = ("prefill", "decode")  # the modes of a language model that is not being trained
SOAKS = ("sustained", "simultaneous")  # the phases that run for all their seconds
TEST = "test"  # the mode of `health`'s own jobs
PRECISIONS: tuple[Precision, ...] = get_args(Precision)[:-1]  # only `health` has FP8
INPUTS: dict[str, tuple[int, int]] = {"imagenet": (224, 1000), "cifar10": (32, 10), "cifar100": (32, 100)}

# The bounds keep every figure derived from a file finite and printable.
Count = Annotated[int, Meta(ge=0, le=10**18)]
PositiveCount = Annotated[int, Meta(ge=1, le=10**18)]
Amount = Annotated[float, Meta(ge=0, le=1e24)]
Positive = Annotated[float, Meta(ge=1e-12, le=1e24)]


class Loading(Struct, frozen=True, kw_only=True):
    """How a real dataset is fed."""

    name: str  # the last part of its path: the rest could name the user
    workers: Count


class Case(Struct, frozen=True, kw_only=True):
    model: str  # ours, torchvision:NAME, timm:NAME, hf:NAME or FILE.py:FUNCTION
    version: PositiveCount | None = None  # of one of our workloads. Insights 0.1 left it out, and meant 1
    digest: str | None = None  # of a user's model, so that --resume notices a change
    mode: str = "train"
    dtype: Precision = "FP32"
    batch: PositiveCount | None = None  # over all devices; None searches for the fastest
    tier: Tier = "base"
    input: Input | None = None
    length: PositiveCount | None = None  # of a sequence or a prompt, from --seq-len
    devices: tuple[Count, ...] = (0,)  # torch's indices on this machine
    ranks: PositiveCount | None = None  # over all machines, when training is data-parallel
    slots: PositiveCount = 1  # the workers that split the host's cores
    scaler: Scaler = "auto"
    autotune: bool = False
    optimizer: Optimizer = "sgd"
    learning_rate: Positive = 0.001
    momentum: Amount = 0.0
    seconds: Positive = 20.0
    size_mb: Positive | None = None
    epochs: PositiveCount | None = None
    data: Loading | None = None
    cache: Cache = "none"
    pin_memory: bool = True
    diagnose: bool = True
    freeze: bool = False
    phase: Phase | None = None
    together: bool = False  # it may run while its like runs on other devices
    labels: tuple[str, ...] = ()  # one a device
    shrink: bool = False  # the batch was our default, so it may be halved to fit
    without: tuple[Ingredient, ...] = ()
    notes: tuple[str, ...] = ()  # how the case departs from what was asked; these become warnings

    @property
    def is_soak(self) -> bool:
        """It runs for all its seconds, settled or not."""
        return self.phase in SOAKS

    def __str__(self) -> str:
        alone = f"device {self.devices[0]} " if self.phase in ("cold", "sustained") else ""
        return alone + title(self.phase, self.model, self.mode, self.dtype, self.batch, self.tier)


def value_bytes(dtype: str) -> int:
    """Of one activation."""
    return 4 if dtype in ("FP32", "TF32") else 2


def title(phase: Phase | None, model: str, mode: str, dtype: Precision, batch: int | None, tier: Tier) -> str:
    """How progress and warnings name a case or its result."""
    if mode == TEST:
        return model if dtype == "FP32" else f"{model} {dtype}"
    words = (phase, model, mode, dtype, f"batch {batch or 'auto'}", tier if tier != "base" else None)
    return " ".join(filter(None, words))
