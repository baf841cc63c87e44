"""What the user asked for, by flags or keywords, checked as far as that is possible before any device is known."""

import os
from collections.abc import Collection
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, get_args

import backends
from backends import host
from insights.errors import UsageError
from insights.options import choice, codec, flag, number, path, place, several, whole
from insights.results.case import INPUTS, PRECISIONS, Cache, Input, Loading, Optimizer, Precision, Scaler, Tier
from insights.text import plain
from insights.workloads.classifiers import classic_images
from insights.workloads.suites import SUITES

MOST_WORKERS_BY_DEFAULT = 16
HEALTH_OPTIONS = ("device", "gpu", "timeout", "seconds", "output", "node", "resume", "dry_run")
TABLE_OPTIONS = ("file_column", "label_column", "split_column", "image_root", "encoding")
CLASSIC, MACHINES, THERMAL, OUTPUT = "the classic tier", "several machines", "thermal", "output"
_work, _device, _data = (partial(flag, group=name) for name in ("what to measure", "the device", "real images"))
_classic, _machines, _thermal, _output = (partial(flag, group=name) for name in (CLASSIC, MACHINES, THERMAL, OUTPUT))


def _batch(text: str) -> int | None:
    return None if text.casefold() == "auto" else whole(1, 2**24)(text)


def _gpus(text: str) -> tuple[Any, ...]:
    if text.casefold() == "all":
        return ("all",)
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise UsageError(f"-gpu {text!r} will not do. Give device numbers, as in -gpu 0 or -gpu 0,1, or -gpu all.")
    return several(whole(0, 4095))(text)


def _name(text: str) -> str:
    if not 0 < len(plain(text)) <= 100:
        raise UsageError("--node needs a name of 1 to 100 characters.")
    return plain(text)


@dataclass(frozen=True)
class Cluster:
    """The machines of a data-parallel run."""

    nodes: int = 1
    node: int = 0
    address: str = "127.0.0.1"
    port: int = 29500
    # These are set when the user's own torchrun started this command, once for each rank.
    rank: int | None = None
    ranks: int = 1
    local_rank: int = 0
    local_ranks: int = 1

    @property
    def leads(self) -> bool:
        return self.node == 0 and not self.rank

    @property
    def decides_alone(self) -> bool:
        """No other command has to make the same decisions."""
        return self.nodes == 1 and self.ranks == 1


# fmt: off
@dataclass(frozen=True)
class Request:
    """An empty list or None leaves the choice to the suite, or to the workload."""

    model: tuple[str, ...] = _work(
        (), "-mt", "--model", type=several(str), metavar="M",
        help="resnet50 (the score; default), gpt2, llama-1b, cnn, torchvision:NAME, timm:NAME, hf:NAME_OR_FOLDER or "
        "FILE.py:FUNCTION")
    batch: tuple[int | None, ...] = _work(
        (), "-bs", "--batch", type=several(_batch), metavar="N",
        help="images or sequences a step over all devices, or auto (default for the score: 256 a device; 16 on a CPU)")
    dtype: tuple[Precision, ...] = _work(
        (), "-dt", "--data_type", "--dtype", type=several(choice(*PRECISIONS)), metavar="P",
        help=f"{', '.join(PRECISIONS)} (default: FP16, or BF16 for language models; FP32 on most CPUs)")
    mode: tuple[str, ...] = _work(
        (), "--mode", type=several(str.casefold), help="train or infer; for language models train, prefill or decode")
    seq_len: int | None = _work(
        None, "--seq-len", type=whole(8, 2**24), metavar="N", help="a language model's sequence or prompt, in tokens")
    optimizer: Optimizer | None = _work(
        None, "--optimizer", type=choice(*get_args(Optimizer)), metavar="NAME",
        help="sgd or adamw (default: sgd; adamw for language models)")
    tier: tuple[Tier, ...] = _work(
        (), "--tier", type=several(choice(*get_args(Tier))),
        help="base (default): stock PyTorch; classic: as in the published table; peak: tuned code")
    input: Input | None = _work(
        None, "--input", type=choice(*INPUTS), metavar="SHAPE",
        help="imagenet, cifar10 or cifar100: image size and classes; resnet50 then means the standard network")
    suite: str | None = _work(None, "--suite", type=choice(*SUITES), metavar="NAME", help=f"one of {', '.join(SUITES)}")
    auto: bool = _work(False, "-a", "--auto", "-abs", help="the same as -bs auto")
    seconds: float | None = _work(
        None, "--seconds", type=number(0.01, 10**7), metavar="S",
        help="the most to spend measuring a case (default: 20); in thermal, each phase's length (default: 300); "
        "in health, the burn-in's (default: 20)")
    scaler: Scaler = _work(
        "auto", "--scaler", type=choice(*get_args(Scaler)), metavar="WHEN",
        help="loss scaling: auto (default: for FP16), on or off")
    cudnn: bool = _work(False, "-cudnn", "--cudnn_benchmark", help="let cuDNN or MIOpen try its algorithms first")
    no_graph: bool = _work(False, "--no-graph", help="run every step eagerly, not as a replayed graph")
    freeze: bool = _work(False, "--freeze", help="train only the model's head")

    device: str | None = _device(
        None, "-d", "--device", type=choice(*backends.REGISTRY), metavar="KIND",
        help=f"{', '.join(backends.REGISTRY)} (default: the first that is found)")
    gpu: tuple[Any, ...] = _device(
        (), "-gpu", "--gpu_id", type=_gpus, metavar="IDS", help="a device's number (default: 0), or 0,1 or all")
    huawei: bool = _device(False, "-H", "--huawei", help=f"the same as -d {backends.HUAWEI}")
    timeout: float | None = _device(
        None, "--timeout", type=number(1, 10**6), metavar="S", help="how long a worker or a peer may stay silent")
    no_sensors: bool = _device(False, "--no-sensors", help="read no temperature, power or clocks")

    labels: tuple[str, ...] = _thermal(
        (), "--labels", type=several(plain), metavar="NAMES", help="the cards' positions, as top,middle,bottom")
    tolerance: float | None = _thermal(
        None, "--tolerance", type=number(0, 100), metavar="PERCENT",
        help="exit with 1 if a card falls this far behind its twins or its own cold speed")

    output: str | None = _output(
        None, "-o", "--output", type=place, metavar="PATH",
        help="the file to save, or a FOLDER/ that gets a new one (default: results/)")
    node: str | None = _output(None, "--node", type=_name, metavar="NAME", help="this machine's name, for fleet")
    resume: Path | None = _output(None, "--resume", type=path, metavar="FILE", help="finish an interrupted run")
    dry_run: bool = _output(False, "--dry-run", help="list the cases, and measure nothing")

    manual: bool = _classic(False, "-m", "--manual", help="the same as --tier classic")
    size: float | None = _classic(
        None, "-s", "--size", type=number(0.001, 10**7), metavar="MB", help="the data's size (default: 1024)")
    epochs: int | None = _classic(
        None, "-e", "--epochs", type=whole(1, 10**6), metavar="N",
        help="passes (default: 5); with --data: true epochs in place of a sample")

    data: Path | None = _data(None, "--data", type=path, metavar="PATH", help="class folders, CIFAR or a CSV")
    workers: int | None = _data(
        None, "--workers", type=whole(0, 512), metavar="N", help="loader processes (default: cores less one, to 16)")
    cache: Cache = _data(
        "none", "--cache", type=choice(*get_args(Cache)), metavar="WHERE",
        help="keep decoded images: none (default), host or device")
    pin_memory: bool | None = _data(None, "--pin-memory", help="copy from pinned memory (default)")
    no_pin_memory: bool = _data(False, "--no-pin-memory", help="copy from ordinary memory")
    no_diagnosis: bool = _data(False, "--no-diagnosis", help="skip the search for the bottleneck")
    file_column: str | None = _data(None, "--file-column", type=str, metavar="NAME", help="the CSV's file names")
    label_column: str | None = _data(None, "--label-column", type=str, metavar="NAME", help="its labels")
    split_column: str | None = _data(None, "--split-column", type=str, metavar="NAME", help="its train or validation")
    encoding: str | None = _data(None, "--encoding", type=codec, metavar="NAME", help="its text encoding, such as gbk")
    image_root: Path | None = _data(None, "--image-root", type=path, metavar="DIR", help="where its names start from")

    nnodes: int = _machines(1, "--nnodes", type=whole(1, 4096), metavar="N", help="machines that train together")
    node_rank: int = _machines(0, "--node-rank", type=whole(0, 4095), metavar="N", help="this one's number, from 0")
    master_addr: str | None = _machines(None, "--master-addr", type=str, metavar="HOST", help="machine 0's address")
    master_port: int = _machines(
        29500, "--master-port", type=whole(1, 65535), metavar="N", help="its port (default: 29500)")

    thermal: bool = False
    health: bool = False
    # fmt: on

    @property
    def backend(self) -> str | None:
        return backends.HUAWEI if self.huawei else self.device

    @property
    def batches(self) -> tuple[int | None, ...]:
        """None is auto."""
        return (None,) if self.auto else tuple(dict.fromkeys(self.batch))

    @property
    def tiers(self) -> tuple[Tier, ...]:
        classic = self.manual or ((self.size or self.epochs) and not self.data)
        return tuple(dict.fromkeys(self.tier)) or (("classic",) if classic else ("base",))

    @cached_property
    def cluster(self) -> Cluster:
        if not all(name in os.environ for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT")):
            address = self.master_addr if self.master_addr and self.nnodes > 1 else Cluster.address
            return Cluster(self.nnodes, self.node_rank, address, self.master_port)
        if self.nnodes > 1:
            raise UsageError("torchrun has already placed this rank. Give --nnodes to torchrun alone.")
        try:
            rank, ranks, local_rank = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
            local_ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
        except ValueError:
            raise UsageError("RANK, WORLD_SIZE and LOCAL_RANK must be numbers. Unset them, or use torchrun.") from None
        return Cluster(rank=rank, ranks=ranks, local_rank=local_rank, local_ranks=local_ranks)

    @property
    def is_parallel(self) -> bool:
        several = "all" in self.gpu or len(self.gpu) > 1 or self.cluster.nodes > 1 or self.cluster.rank is not None
        return several and not (self.thermal or self.health)

    @cached_property
    def loading(self) -> Loading | None:
        if not self.data:
            return None
        usual = max(1, min(MOST_WORKERS_BY_DEFAULT, host.cores() - 1))
        name = plain(self.data.resolve().name) if self.data.resolve() != Path.home() else "home"
        return Loading(name=name or "data", workers=usual if self.workers is None else self.workers)

    def flags_besides(self, allowed: Collection[str]) -> list[str]:
        """Those that were given."""
        others = (field for field in fields(Request) if field.metadata and field.name not in allowed)
        given = replace(self, huawei=False)  # another name for a -d
        return [field.metadata["names"][0] for field in others if getattr(given, field.name) != field.default]

    def require_consistent(self) -> None:
        if self.health and (flags := self.flags_besides(HEALTH_OPTIONS)):
            raise UsageError(f"health chooses its own work. Leave out {', '.join(flags)}.")
        self._require_consistent_work()
        self._require_consistent_devices()

    def _require_consistent_work(self) -> None:
        classic = "classic" in self.tiers
        if not self.data and any(getattr(self, name) is not None for name in ("workers", *TABLE_OPTIONS)):
            raise UsageError("--workers, --image-root, --encoding and the column flags need --data PATH. Add that.")
        if self.pin_memory and self.no_pin_memory:
            raise UsageError("Give --pin-memory or --no-pin-memory, not both.")
        if self.manual and not classic:
            raise UsageError("-m means --tier classic. Leave it out, or add classic to --tier.")
        if self.data and (classic or self.size):
            raise UsageError("-m and -s choose the classic tier, which uses synthetic data. With --data, give only -e.")
        if not classic and (self.size or (self.epochs and not self.data)):
            raise UsageError("-s and -e belong to the classic tier. Add it to --tier, or use --seconds.")
        if classic and "infer" in self.mode:
            raise UsageError("The classic tier only trains. Leave out --mode infer, or -m, -s and -e.")
        if classic and self.optimizer == "adamw":
            raise UsageError("The classic tier trains with SGD. Leave out --optimizer, or -m, -s and -e.")
        if classic and self.cache == "host":
            raise UsageError("The classic tier keeps its data on the device. Leave out --cache host.")
        if self.size and not classic_images(self.size):
            raise UsageError(f"-s {self.size} holds no whole image. Give at least 0.012.")
        if self.thermal and (classic or self.epochs):
            raise UsageError("thermal runs for --seconds. Leave out -m, -s and -e.")
        if not self.thermal and (self.labels or self.tolerance is not None):
            raise UsageError("--labels and --tolerance belong to the thermal command. Leave them out, or use that.")
        if self.scaler == "on" and "FP16-PURE" in self.dtype:
            raise UsageError("GradScaler cannot unscale FP16 weights. Use -dt FP16, or leave out --scaler on.")

    def _require_consistent_devices(self) -> None:
        if self.huawei and self.device not in (None, backends.HUAWEI):
            raise UsageError(f"-H means -d {backends.HUAWEI}, not -d {self.device}. Give only one.")
        if twice := [gpu for gpu in self.gpu if self.gpu.count(gpu) > 1]:
            raise UsageError(f"-gpu names device {twice[0]} twice. Name each once.")
        if self.nnodes > 1 and not self.master_addr:
            raise UsageError("--nnodes needs --master-addr, the address of the machine with --node-rank 0.")
        if self.cluster.node >= self.cluster.nodes:
            raise UsageError(f"--node-rank {self.cluster.node} needs --nnodes above it.")
        if (self.thermal or self.health) and not self.cluster.decides_alone:
            raise UsageError("This command measures one machine. Start it on each, without torchrun or --nnodes.")
        if self.data and self.is_parallel:
            raise UsageError("--data measures one device. Give -gpu one number, without torchrun.")
        if None in self.batches and not self.cluster.decides_alone:
            raise UsageError("Machines could find different batches. Give -bs a number.")
