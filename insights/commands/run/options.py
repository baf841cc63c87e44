"""What the user asked to run, by flags or keywords. Each family of workloads declares further flags."""

from dataclasses import dataclass
from functools import partial

from insights import workloads
from insights.commands.measuring.options import DEVICE, MeasuringOptions
from insights.commands.run.suites import SUITES
from insights.core.case import PRECISIONS, Precision, Scaler
from insights.core.errors import UsageError
from insights.core.options import choice, flag, number, several, whole
from insights.core.spec import BASE
from insights.engine.cluster import Cluster, started_by_torchrun
from insights.workloads.family import WORK

_work, _machines = partial(flag, group=WORK), partial(flag, group="several machines")
_TIERS = workloads.tiers()
_SPECS = [*workloads.latest().values(), *(spec for family in workloads.FAMILIES for spec in family.kinds)]
_MODES = {
    mode.name: f"{mode.name} ({mode.meaning})" if mode.meaning else mode.name for spec in _SPECS for mode in spec.modes
}


def _batch(text: str) -> int | None:
    return None if text.casefold() == "auto" else whole(1, 2**24)(text)


# fmt: off
@dataclass(frozen=True)
class _Work:
    """An empty list or None leaves the choice to the suite, or to the workload."""

    model: tuple[str, ...] = _work(
        (), "-mt", "--model", type=several(str), metavar="M", locates=True,
        help=f"{', '.join(workloads.latest())}, torchvision:NAME, timm:NAME, hf:NAME_OR_FOLDER or FILE.py:FUNCTION "
        f"(default: {workloads.SCORE.name}, the score)")
    batch: tuple[int | None, ...] = _work(
        (), "-bs", "--batch", type=several(_batch), metavar="N",
        help="the batch size over all devices, or auto to find the fastest (default for the score: 256 for each "
        "device, or 16 on a CPU)")
    dtype: tuple[Precision, ...] = _work(
        (), "-dt", "--data_type", "--dtype", type=several(choice(*PRECISIONS)), metavar="P",
        help=f"the precision: {', '.join(PRECISIONS)}. FP16 and BF16 are mixed precision, and -PURE casts the weights "
        "too (default: FP16, or BF16 for language models; FP32 on most CPUs)")
    mode: tuple[str, ...] = _work(
        (), "--mode", type=several(str.casefold),
        help=f"{', '.join(_MODES.values())}. By default models train, and those that generate text prefill and decode")
    tier: tuple[str, ...] = _work(
        (), "--tier", type=several(choice(*_TIERS)),
        help="how the model is run: " + ", ".join(f"{name} ({tier.summary})" for name, tier in _TIERS.items())
        + f". The default is {BASE.name}")
    suite: str | None = _work(
        None, "--suite", type=choice(*SUITES), metavar="NAME", locates=True,
        help=f"run a fixed list of cases: {', '.join(SUITES)}. Add --dry-run to see them")
    auto: bool = _work(False, "-a", "--auto", "-abs", help="the same as -bs auto")
    seconds: float | None = _work(
        None, "--seconds", type=number(0.01, 10**7), metavar="S",
        help="stop timing each case after this long, or sooner if its speed is steady; starting, warming up and "
        "checking take extra (default: 20, in serving 8; up to 180 if the speed is too unsteady for the leaderboard)")
    scaler: Scaler | None = _work(
        None, "--scaler", type=choice("auto", "on", "off"), metavar="WHEN",
        help="loss scaling: auto (default: for FP16), on or off")
    cudnn: bool = _work(False, "-cudnn", "--cudnn_benchmark", help="let cuDNN or MIOpen try its algorithms first")
    no_graph: bool = _work(False, "--no-graph", help="run in eager mode, without CUDA graphs or their like")
    no_sensors: bool = flag(
        False, "--no-sensors", group=DEVICE, locates=True, help="read no temperature, power or clocks")
    # fmt: on


@dataclass(frozen=True)
class WorkOptions(MeasuringOptions, _Work):
    """What `run` shares with `thermal`."""

    @property
    def batches(self) -> tuple[int | None, ...]:
        """None is auto."""
        return (None,) if self.auto else tuple(dict.fromkeys(self.batch))

    @property
    def tiers(self) -> tuple[str, ...]:
        """Those that were named, or that a flag implies."""
        implied = filter(None, (family.implied_tier(self) for family in workloads.FAMILIES))
        return tuple(dict.fromkeys(self.tier or implied))

    @property
    def is_parallel(self) -> bool:
        return False

    def require_consistent(self) -> None:
        super().require_consistent()
        for family in workloads.FAMILIES:
            family.require_consistent(self)
        if self.scaler == "on" and "FP16-PURE" in self.dtype:
            raise UsageError("GradScaler cannot unscale FP16 weights. Use -dt FP16, or leave out --scaler on.")


# fmt: off
@dataclass(frozen=True)
class RunOptions(workloads.flags(), WorkOptions):  # type: ignore[misc]
    nnodes: int = _machines(1, "--nnodes", type=whole(1, 4096), metavar="N", help="how many train together")
    node_rank: int = _machines(
        0, "--node-rank", type=whole(0, 4095), metavar="N", help="this machine's number among them, from 0")
    master_addr: str | None = _machines(None, "--master-addr", type=str, metavar="HOST", help="machine 0's address")
    master_port: int = _machines(
        29500, "--master-port", type=whole(1, 65535), metavar="N", help="machine 0's port (default: 29500)")
    # fmt: on

    @property
    def cluster(self) -> Cluster:
        if not (placed := started_by_torchrun()):
            address = self.master_addr if self.master_addr and self.nnodes > 1 else Cluster.address
            return Cluster(self.nnodes, self.node_rank, address, self.master_port)
        if self.nnodes > 1:
            raise UsageError("torchrun has already placed this rank. Give --nnodes to torchrun alone.")
        return placed

    @property
    def is_parallel(self) -> bool:
        return "all" in self.gpu or len(self.gpu) > 1 or self.cluster.nodes > 1 or self.cluster.rank is not None

    def require_consistent(self) -> None:
        super().require_consistent()
        if self.nnodes > 1 and not self.master_addr:
            raise UsageError("--nnodes needs --master-addr, the address of the machine with --node-rank 0.")
        if None in self.batches and not self.cluster.decides_alone:
            raise UsageError("Machines could find different batches. Give -bs a number.")
