"""What a workload is, as far as that can be said without torch. Its job, in the worker, does the work."""

from msgspec import Struct

from insights.results.case import IMAGES, Case, Input, Tier
from insights.results.result import Errors, Workload

MOST_SKIPPED_SHARE = 0.1  # of the timed optimiser steps


class Spec(Struct, frozen=True, kw_only=True):
    """Changing anything that one of our workloads measures takes a new version."""

    name: str
    version: int | None  # None for a family of other people's models
    job: str  # as module:Class. Only a worker imports it
    unit: str = IMAGES
    tolerances: dict[str, Errors]  # the largest errors that pass, by arithmetic
    shows_rounding: bool = False  # it is large enough that a reduced precision cannot look like FP32

    # The work that its version defines.
    modes: tuple[str, ...] = ("train",)
    input: tuple[int, ...] = ()
    classes: int | None = None
    parameters: int = 0
    flops_per_unit: int | None = None
    learning_rate: float = 0.001

    # What flags may choose, and the defaults.
    other_modes: tuple[str, ...] = ()
    tiers: tuple[Tier, ...] = ("base",)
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
    def workload(self) -> Workload:
        return Workload(
            version=self.version,
            input=self.input,
            classes=self.classes,
            parameters=self.parameters,
            flops_per_unit=self.flops_per_unit,
        )

    def defines(self, case: Case) -> bool:
        """Whether the case is exactly the work of this version."""
        altered = case.input or case.data or case.freeze or case.momentum or case.cache == "host"
        standard = case.mode in self.modes and case.learning_rate == self.learning_rate
        return self.version is not None and standard and not altered
