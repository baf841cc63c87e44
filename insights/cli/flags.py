"""The flags of the commands that measure, and how they become a request."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import backends
from insights.cli.options import choice, flag, json_flag, number, several, whole
from insights.errors import UsageError
from insights.results.case import INPUTS, PRECISIONS, Cache, Loading, Mode, Scaler, Tier
from insights.runner.request import Cluster, Request
from insights.text import plain
from insights.workloads.suites import SUITES

MOST_WORKERS_BY_DEFAULT = 16
Items = tuple[Any, ...]


def _batch(text: str) -> int | None:
    return None if text.casefold() == "auto" else whole(1, 2**24)(text)


def _gpus(text: str) -> Items:
    if text.casefold() == "all":
        return ("all",)
    if not all(part.strip().isdecimal() for part in text.split(",")):
        raise UsageError(f"-gpu {text!r} will not do. Give device numbers, as in -gpu 0 or -gpu 0,1, or -gpu all.")
    return several(whole(0, 4095))(text)


def _path(text: str) -> Path:
    if not text:
        raise UsageError("A path is empty. Name a file or folder.")
    return Path(os.path.expanduser(text))


def _list(default_help: str, *names: str, convert: Any, metavar: str) -> Any:
    return flag((), *names, type=several(convert), metavar=metavar, help=default_help)


# fmt: off
@dataclass(frozen=True)
class RunOptions:
    model: Items = _list(
        "resnet50 (the score; default), cnn, torchvision:NAME, timm:NAME or FILE.py:FUNCTION",
        "-mt", "--model", convert=str, metavar="M")
    batch: Items = _list(
        "images a step over all devices, or auto (default: 256 a device; 16 on a CPU)",
        "-bs", "--batch", convert=_batch, metavar="N")
    dtype: Items = _list(
        f"{', '.join(PRECISIONS)} (default: FP16; FP32 on a CPU)",
        "-dt", "--data_type", "--dtype", convert=choice(*PRECISIONS), metavar="P")
    mode: Items = _list("train (default) or infer", "--mode", convert=choice(*get_args(Mode)), metavar="MODE")
    tier: Items = _list(
        "base (default): stock PyTorch; classic: as in the published table; peak: tuned code",
        "--tier", convert=choice(*get_args(Tier)), metavar="TIER")
    input: Any = flag(
        None, "--input", type=choice(*INPUTS), metavar="SHAPE",
        help="imagenet, cifar10 or cifar100: image size and classes; resnet50 then means the standard network")
    suite: Any = flag(None, "--suite", type=choice(*SUITES), metavar="NAME", help=f"one of {', '.join(SUITES)}")
    auto: bool = flag(False, "-a", "--auto", "-abs", help="the same as -bs auto")
    seconds: Any = flag(
        None, "--seconds", type=number(0.01, 10**7), metavar="S",
        help="the most to spend measuring a case (default: 20); in thermal, each phase's length (default: 300)")
    scaler: Any = flag(
        "auto", "--scaler", type=choice(*get_args(Scaler)), metavar="WHEN",
        help="loss scaling: auto (default: for FP16), on or off")
    cudnn: bool = flag(False, "-cudnn", "--cudnn_benchmark", help="let cuDNN or MIOpen try its algorithms first")

    device: Any = flag(
        None, "-d", "--device", type=choice(*backends.REGISTRY), metavar="KIND",
        help=f"{', '.join(backends.REGISTRY)} (default: the first that is found)")
    gpu: Items = flag(
        (), "-gpu", "--gpu_id", type=_gpus, metavar="IDS", help="a device's number (default: 0), or 0,1 or all")
    huawei: bool = flag(False, "-H", "--huawei", help=f"the same as -d {backends.HUAWEI}")

    manual: bool = flag(False, "-m", "--manual", help="the classic tier")
    size: Any = flag(
        None, "-s", "--size", type=number(0.001, 10**7), metavar="MB", help="classic: the data's size (default: 1024)")
    epochs: Any = flag(
        None, "-e", "--epochs", type=whole(1, 10**6), metavar="N",
        help="classic: passes (default: 5); with --data: true epochs in place of a sample")

    data: Any = flag(None, "--data", type=_path, metavar="PATH", help="real images: class folders, CIFAR or a CSV")
    workers: Any = flag(
        None, "--workers", type=whole(0, 512), metavar="N", help="loader processes (default: cores less one, to 16)")
    cache: Any = flag(
        "none", "--cache", type=choice(*get_args(Cache)), metavar="WHERE",
        help="keep decoded images: none (default), host or device")
    pin_memory: bool = flag(False, "--pin-memory", help="copy from pinned memory (default)")
    no_pin_memory: bool = flag(False, "--no-pin-memory", help="copy from ordinary memory")
    freeze: bool = flag(False, "--freeze", help="train only the model's head")
    no_diagnosis: bool = flag(False, "--no-diagnosis", help="skip the search for the bottleneck")
    file_column: Any = flag(None, "--file-column", type=str, metavar="NAME", help="the CSV's column of file names")
    label_column: Any = flag(None, "--label-column", type=str, metavar="NAME", help="its column of labels")
    split_column: Any = flag(None, "--split-column", type=str, metavar="NAME", help="its train/validation column")
    image_root: Any = flag(None, "--image-root", type=_path, metavar="DIR", help="the folder that its names start from")

    nnodes: int = flag(1, "--nnodes", type=whole(1, 4096), metavar="N", help="machines that train together")
    node_rank: int = flag(0, "--node-rank", type=whole(0, 4095), metavar="N", help="this one's number, from 0")
    master_addr: Any = flag(None, "--master-addr", type=str, metavar="HOST", help="the address of machine 0")
    master_port: int = flag(29500, "--master-port", type=whole(1, 65535), metavar="N", help="its port (default: 29500)")

    output: Any = flag(None, "-o", "--output", type=_path, metavar="FILE", help="where to save (default: results/)")
    resume: Any = flag(None, "--resume", type=_path, metavar="FILE", help="finish an interrupted run")
    dry_run: bool = flag(False, "--dry-run", help="list the cases, and measure nothing")
    timeout: Any = flag(
        None, "--timeout", type=number(1, 10**6), metavar="S", help="how long a worker or a peer may stay silent")
    no_sensors: bool = flag(False, "--no-sensors", help="read no temperature, power or clocks")
    verbose: bool = flag(False, "-v", "--verbose", help="show what workers print, tracebacks too")
    json: bool = json_flag()


@dataclass(frozen=True)
class ThermalOptions(RunOptions):
    labels: Items = _list("the cards' positions, as top,middle,bottom", "--labels", convert=plain, metavar="NAMES")
    tolerance: Any = flag(
        None, "--tolerance", type=number(0, 100), metavar="PERCENT",
        help="exit with 1 if a card falls this far behind its twins or its own cold speed")
# fmt: on


def backend(options: RunOptions) -> str | None:
    if options.huawei and options.device not in (None, backends.HUAWEI):
        raise UsageError(f"-H means -d {backends.HUAWEI}, not -d {options.device}. Give only one.")
    return backends.HUAWEI if options.huawei else options.device


def request(options: RunOptions) -> Request:
    _require_consistent(options)
    classic = options.manual or ((options.size or options.epochs) and not options.data)
    wanted = Request(
        models=options.model,
        batches=(None,) if options.auto else options.batch,
        dtypes=options.dtype,
        modes=tuple(dict.fromkeys(options.mode)),
        tiers=tuple(dict.fromkeys(options.tier)) or (("classic",) if classic else ("base",)),
        input=options.input,
        suite=options.suite,
        gpus=() if "all" in options.gpu else options.gpu,
        all_gpus="all" in options.gpu,
        scaler=options.scaler,
        autotune=options.cudnn,
        seconds=options.seconds,
        size_mb=options.size,
        epochs=options.epochs,
        data=_loading(options) if options.data else None,
        cache=options.cache,
        pin_memory=not options.no_pin_memory,
        diagnose=not options.no_diagnosis,
        freeze=options.freeze,
        thermal=isinstance(options, ThermalOptions),
        labels=getattr(options, "labels", ()),
        cluster=_cluster(options),
    )
    wanted.require_consistent()
    return wanted


def _require_consistent(options: RunOptions) -> None:
    about_data = (options.workers, options.file_column, options.label_column, options.split_column, options.image_root)
    if not options.data and any(value is not None for value in about_data):
        raise UsageError("--workers, --image-root and the column flags describe real images. Add --data PATH.")
    if options.manual and options.tier and "classic" not in options.tier:
        raise UsageError("-m means --tier classic. Leave it out, or add classic to --tier.")
    if options.pin_memory and options.no_pin_memory:
        raise UsageError("Give --pin-memory or --no-pin-memory, not both.")
    if options.nnodes > 1 and not options.master_addr:
        raise UsageError("--nnodes needs --master-addr, the address of the machine with --node-rank 0.")


def _loading(options: RunOptions) -> Loading:
    from backends import host

    usual = max(1, min(MOST_WORKERS_BY_DEFAULT, host.cores() - 1))
    name = plain(options.data.resolve().name) if options.data.resolve() != Path.home() else "home"
    return Loading(name=name or "data", workers=usual if options.workers is None else options.workers)


def _cluster(options: RunOptions) -> Cluster:
    if not all(name in os.environ for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "MASTER_ADDR", "MASTER_PORT")):
        address = options.master_addr if options.nnodes > 1 else Cluster.address
        return Cluster(options.nnodes, options.node_rank, address, options.master_port)
    if options.nnodes > 1:
        raise UsageError("torchrun has already placed this rank. Give --nnodes to torchrun alone.")
    try:
        rank, ranks, local_rank = (int(os.environ[name]) for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"))
        local_ranks = int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    except ValueError:
        raise UsageError("RANK, WORLD_SIZE and LOCAL_RANK must be numbers. Unset them, or use torchrun.") from None
    return Cluster(rank=rank, ranks=ranks, local_rank=local_rank, local_ranks=local_ranks)
