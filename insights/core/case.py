"""A case: one thing to measure, as data that travels to a worker and into the result file."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, Struct

from insights.core.finding import Finding

Precision = Literal["FP32", "TF32", "FP16", "BF16", "FP16-PURE", "BF16-PURE", "FP8"]
Scaler = Literal["auto", "on", "off"]
Optimisation = Literal["kernels", "channels_last", "compile", "graph"]  # what a case can go without, should it fail

PRECISIONS: tuple[Precision, ...] = get_args(Precision)[:-1]  # those that a whole model can compute in

# The bounds keep every figure derived from a file finite and printable.
Count = Annotated[int, Meta(ge=0, le=10**18)]
PositiveCount = Annotated[int, Meta(ge=1, le=10**18)]
Amount = Annotated[float, Meta(ge=0, le=1e24)]
Positive = Annotated[float, Meta(ge=1e-12, le=1e24)]


class Case(Struct, frozen=True, kw_only=True):
    """Its workload's parameters stand beside these fields, and `Parameters.of` reads them."""

    model: str
    version: PositiveCount | None = None  # of one of our own workloads
    digest: str | None = None  # of a user's model, so that --resume notices a change
    mode: str
    dtype: Precision = "FP32"
    batch: PositiveCount | None = None  # over all devices; None searches for the fastest
    tier: str = "base"
    devices: tuple[Count, ...] = (0,)  # torch's indices on this machine
    ranks: PositiveCount | None = None  # over all machines, when they share the work
    slots: PositiveCount = 1  # the workers that split the host's cores
    scaler: Scaler = "auto"
    autotune: bool = False
    seconds: Positive = 20.0
    most_seconds: Positive | None = None  # it may go on until then, while its timings would not do for a ranking
    phase: str | None = None  # its part in a series of measurements of the same work
    soak: bool = False  # it runs for all its seconds, checks an answer between blocks, and is saved as it goes
    together: bool = False  # it may run while its like runs on other devices
    synchronised: bool = False  # it must: their timed steps start at the same moment
    labels: tuple[str, ...] = ()  # one a device
    shrink: bool = False  # the batch was our default, so it may be halved to fit
    without: tuple[Optimisation, ...] = ()
    notes: tuple[Finding, ...] = ()  # how the case departs from what was asked; its result carries them


def value_bytes(dtype: str) -> int:
    """The size of one activation."""
    return 4 if dtype in ("FP32", "TF32") else 2
