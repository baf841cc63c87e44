"""What a workload is, as far as that can be said without torch. Its job, in the worker, does the work."""

from msgspec import Struct, convert
from msgspec.structs import replace

from insights.results.case import IMAGES, SERVING, Case, Input, Optimizer, Precision, Tier
from insights.results.result import Errors, Workload
from insights.workloads.transformer import Shape

LEARNING_RATES: dict[Optimizer, float] = {"sgd": 0.001, "adamw": 3e-4}
MOST_SKIPPED_SHARE = 0.1  # of the timed optimiser steps


class Spec(Struct, frozen=True, kw_only=True):
    """Changing anything that one of our workloads measures takes a new version."""

    name: str
    version: int | None  # None for a family of other people's models
    job: str  # as module:Class. Only a worker imports it
    training_job: str | None = None  # where that is another
    from_file: bool = False  # the user's, which a worker tries before any case runs
    unit: str = IMAGES
    tolerances: dict[str, Errors]  # the largest errors that pass, by arithmetic
    shows_rounding: bool = False  # it is large enough that a reduced precision cannot look like FP32

    # The work that its version defines.
    modes: tuple[str, ...] = ("train",)
    input: tuple[int, ...] = ()
    classes: int | None = None
    parameters: int = 0
    flops_per_unit: int | None = None
    shape: Shape | None = None  # a language model has this in place of the three above
    optimizer: Optimizer = "sgd"

    # What flags may choose, and the defaults.
    other_modes: tuple[str, ...] = ()
    tiers: tuple[Tier, ...] = ("base",)
    dtypes: tuple[Precision, ...] = ("FP16", "BF16")  # the first that the device has, or else FP32
    host_dtypes: tuple[Precision, ...] = ()
    inputs: tuple[Input, ...] = ()
    takes_data: bool = False
    standard: str | None = None  # the model that its name means beside --input or --data
    batch: int = 256
    host_batch: int = 16
    least_batch: int = 2  # to which a default one may shrink
    classic_batch: int | None = None

    score_factors: dict[str, float] = {}  # from its rate to a score, by tier
    ranked: bool = False

    @property
    def learning_rate(self) -> float:
        return LEARNING_RATES[self.optimizer]

    def usual_batch(self, mode: str, on_host: bool) -> int:
        return 1 if mode in SERVING else self.host_batch if on_host else self.batch

    @property
    def workload(self) -> Workload:
        return self.workload_in(self.modes[0])

    def workload_in(self, mode: str, batch: int = 1, dtype: str = "BF16") -> Workload:
        if self.shape:
            return replace(self.shape.workload(mode, self.input[0], batch, dtype), version=self.version)
        return convert(self, Workload, from_attributes=True)

    def defines(self, case: Case) -> bool:
        """Whether the case is exactly the work of this version."""
        altered = case.input or case.data or case.freeze or case.momentum or case.cache == "host"
        optimizer = (case.optimizer, case.learning_rate) == (self.optimizer, self.learning_rate)
        standard = case.mode in self.modes and optimizer and (case.length is None or (case.length,) == self.input)
        return self.version is not None and standard and not altered
