"""What a workload is, as far as that can be said without torch. Its job, in the worker, does the work."""

from msgspec import Struct
from msgspec.structs import replace

from insights.core import stats
from insights.core.case import Case, Precision, value_bytes
from insights.core.parameters import Parameters
from insights.core.result import Errors, Result, Workload


class Mode(Struct, frozen=True, kw_only=True):
    """One thing that a workload can do."""

    name: str
    job: str = ""  # as module:Class. Only a worker imports it
    unit: str = ""  # what its rate counts
    activity: str = ""  # its name in a sentence
    meaning: str = ""  # for a reader who does not know that name
    purpose: str | None = None  # one of `workloads.PURPOSES`. None for a test of the hardware
    trains: bool = False
    default: bool = True  # it runs unless --mode names another
    ranked: bool = True  # it is a part of the workload's version
    batch: int | None = None  # its usual one on any device, in place of the workload's
    proves_tuning: bool = True  # in training, a replayed or tuned step is compared with the eager one too
    parallel: bool = True  # several devices can share the work
    fixed_length: bool = False  # it runs for all its seconds, whether or not its speed settles


class Tier(Struct, frozen=True, kw_only=True):
    """How much effort goes into making a workload fast."""

    name: str
    summary: str
    tuned: bool = False  # it may use a compiler and our own kernels
    plain: bool = False  # a simple script's loop: no warm-up, graph or fused optimiser, and the vendor's default FP32
    between_runs_percent: float | None = None  # the widest gap seen between separate runs of one card


BASE = Tier(name="base", summary="stock PyTorch, without a compiler", between_runs_percent=0.6)
PEAK = Tier(name="peak", summary="tuned with torch.compile or our own kernels", tuned=True, between_runs_percent=1.6)


class Spec(Struct, frozen=True, kw_only=True):
    """Changing anything that one of our workloads measures takes a new version."""

    name: str
    version: int | None  # None for a kind of other people's models
    modes: tuple[Mode, ...]
    tolerances: dict[str, Errors]  # the largest errors that pass, by arithmetic
    work: Workload = Workload(input=(), parameters=0)  # its size, where that is known without building it
    parameter_type: type[Parameters] = Parameters
    from_file: bool = False  # the user's, which a worker tries before any case runs
    shows_rounding: bool = False  # it is large enough that a reduced precision cannot look like FP32

    # What flags may choose, and the defaults.
    tiers: tuple[Tier, ...] = (BASE,)
    dtypes: tuple[Precision, ...] = ("FP16", "BF16")  # the first that the device has, or else FP32
    host_dtypes: tuple[Precision, ...] = ()
    batch: int = 256
    host_batch: int = 16
    least_batch: int = 2  # to which a default one may shrink
    tier_batches: dict[str, int] = {}  # where a tier has a usual batch of its own
    convolutional: bool = False  # channels_last and autotuning can help it, and a slow convolution matters

    score_factors: dict[str, float] = {}  # from its rate to a score, by tier
    ranked: bool = False

    def mode(self, name: str) -> Mode:
        """One from a later release's file has nothing but its name."""
        return next((mode for mode in self.modes if mode.name == name), Mode(name=name, ranked=False))

    def tier(self, name: str) -> Tier:
        return next((tier for tier in self.tiers if tier.name == name), Tier(name=name, summary="unknown"))

    def usual_batch(self, mode: str, on_host: bool, tier: str = BASE.name) -> int:
        return self.tier_batches.get(tier) or self.mode(mode).batch or (self.host_batch if on_host else self.batch)

    def usual_parameters(self, mode: str) -> Parameters:
        return self.parameter_type()

    def workload(self, case: Case | Result) -> Workload:
        """The size of this version's work, for that mode, batch and precision."""
        return replace(self.work, version=self.version)

    def least_memory(self, result: Result) -> int:
        """The bytes that its weights alone take, so that no true peak is lower."""
        return self.workload(result).parameters * value_bytes(result.dtype)

    def arithmetic(self, result: Result) -> str:
        """That of its matrix products, whose rating it is held to."""
        return result.settings.arithmetic if result.settings else result.dtype

    def changes(self, mode: str, parameters: Parameters) -> list[str]:
        """The parameters that differ from what this version fixes."""
        usual, declared = self.usual_parameters(mode), self.parameter_type.declared()
        return [name for name in declared if declared[name].fixed and getattr(parameters, name) != getattr(usual, name)]

    def defines(self, case: Case) -> bool:
        """Whether the case is exactly the work of this version."""
        is_unchanged = self.mode(case.mode).ranked and not self.changes(case.mode, self.parameter_type.of(case))
        return self.version is not None and is_unchanged

    def share_of_one_rank(self, case: Case) -> Case:
        """The work that each rank of a data-parallel case does."""
        assert case.batch and case.ranks
        return replace(case, batch=case.batch // case.ranks)

    def has_fixed_length(self, result: Result) -> bool:
        return self.mode(result.mode).fixed_length

    def derive(self, result: Result, soak: bool = False) -> Result:
        """A finished measurement with its figures, and with the score if it ran this version unchanged."""
        is_ours = self.version is not None and result.workload is not None and result.workload.version == self.version
        factor = self.score_factors.get(result.tier) if is_ours else None
        return stats.derive(result, factor, fixed_length=soak or self.has_fixed_length(result))
