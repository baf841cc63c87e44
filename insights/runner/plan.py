"""From a request and the devices that were found to the cases that will run."""

import itertools
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from backends.device import Device
from insights.errors import UsageError
from insights.results.case import PRECISIONS, Case, Phase, Precision
from insights.results.result import Run
from insights.runner.request import Request
from insights.text import count, memory
from insights.workloads import LEARNING_RATE
from insights.workloads.suites import SUITES, Member, Suite

BATCH, HOST_BATCH, CLASSIC_CNN_BATCH = 256, 16, 2048
SECONDS, SOAK_SECONDS, COLD_SECONDS = 20.0, 300.0, 5.0
CLASSIC_SIZE_MB, CLASSIC_EPOCHS = 1024.0, 5
REAL_LEARNING_RATE, REAL_MOMENTUM = 0.01, 0.9  # so that a few epochs on real data learn something


def plan(
    request: Request, entries: Sequence[Member], devices: Sequence[Device], *, named: bool, cores: int
) -> tuple[list[Case], list[str]]:
    """The cases, and what to tell the user first. `named` says that the user chose the backend."""
    suite = SUITES[request.suite] if request.suite else Suite((), ())
    indices, slots = _indices(request, devices, cores)
    chosen = [devices[0]] if devices[0].is_host else [devices[index] for index in indices]
    _require_usable(request, chosen)
    dtypes, notes = _precisions(request, suite, chosen, named)
    cluster = request.cluster
    ranks = (
        (cluster.ranks if cluster.rank is not None else len(indices) * cluster.nodes) if request.is_parallel else None
    )
    if request.labels and len(request.labels) != len(indices):
        raise UsageError(f"--labels has {count(len(request.labels), 'name')} for {count(len(indices), 'device')}.")
    if request.thermal and len(indices) == 1:
        more = " -gpu all includes the others." if len(devices) > 1 else ""
        notes.append(f"With one device there is no simultaneous phase.{more}")

    cases: list[Case] = []
    for entry, mode, dtype, tier in itertools.product(entries, request.modes or suite.modes, dtypes, request.tiers):
        classic = tier == "classic"
        if (classic and mode == "infer") or (request.scaler == "on" and dtype == "FP16-PURE"):
            continue  # only a suite can get here: typed out, these are errors
        listed = (mode == "train" and entry.training_batch) or entry.batch
        usual = CLASSIC_CNN_BATCH if classic and entry.model == "cnn" else HOST_BATCH if chosen[0].is_host else BATCH
        for batch in dict.fromkeys(request.batches) or [(listed or usual) * (ranks or 1)]:
            if batch and ranks and batch % ranks:
                fits = max(ranks, batch - batch % ranks)
                raise UsageError(f"-bs {batch} is the global batch and must divide among {ranks} devices. Try {fits}.")
            case = Case(
                model=entry.model,
                mode=mode,
                dtype=dtype,
                batch=batch,
                tier=tier,
                input=entry.input,
                devices=indices,
                ranks=ranks,
                slots=slots,
                scaler=request.scaler,
                autotune=request.autotune or suite.autotune,
                learning_rate=REAL_LEARNING_RATE if request.data else LEARNING_RATE,
                momentum=REAL_MOMENTUM if request.data else suite.momentum,
                seconds=request.seconds or (SOAK_SECONDS if request.thermal else SECONDS),
                size_mb=(request.size_mb or CLASSIC_SIZE_MB) if classic else None,
                epochs=(request.epochs or CLASSIC_EPOCHS) if classic else request.epochs if request.data else None,
                data=request.data,
                cache=request.cache if request.data or request.cache == "host" else "none",
                pin_memory=request.pin_memory,
                diagnose=request.diagnose and not request.thermal and not ranks,
                freeze=request.freeze,
                labels=request.labels,
                shrink=not (request.batches or listed or request.thermal),  # phases compare only at one batch
                notes=dtypes[dtype],
            )
            _require_room(case, chosen)
            cases += _phases(case) if request.thermal else [case]
    cases.sort(key=lambda case: case.phase != "cold")  # every cold figure is taken before anything is heated
    return cases, [*dict.fromkeys(itertools.chain(*dtypes.values())), *notes]


def _indices(request: Request, devices: Sequence[Device], cores: int) -> tuple[tuple[int, ...], int]:
    """This command's devices, and how many workers split this host's cores."""
    gpus, cluster, on_host = request.gpus, request.cluster, devices[0].is_host
    if cluster.rank is not None:
        if gpus and len(gpus) != cluster.local_ranks:
            raise UsageError(f"torchrun started {count(cluster.local_ranks, 'rank')} here. Give -gpu as many devices.")
        if on_host:
            return (cluster.local_rank,), cluster.local_ranks
        hidden = len(devices) == 1 and cluster.local_ranks == 1  # a scheduler may show each rank its own device alone
        gpus = (gpus[cluster.local_rank] if gpus else 0 if hidden else cluster.local_rank,)
    indices = gpus or (tuple(range(len(devices))) if request.all_gpus else (0,))
    if on_host:
        if sorted(indices) != list(range(len(indices))) or len(indices) > max(2, cores):
            raise UsageError(
                f"There is no device {max(indices)}: only the CPU is in use. Give -gpu 0, or -gpu 0,1 to split its "
                f"{count(cores, 'core')} between two workers."
            )
        return indices, len(indices)
    if max(indices) >= len(devices):
        listed = ", ".join(f"{device.index} ({device.name})" for device in devices)
        raise UsageError(f"There is no device {max(indices)}. Give -gpu one of: {listed}.")
    return indices, max(len(indices), cluster.local_ranks)


def _require_usable(request: Request, chosen: Sequence[Device]) -> None:
    for device in chosen:
        if device.unusable:
            raise UsageError(f"{device.name} cannot run: {device.unusable}")
        if request.scaler == "on" and device.no_scaler:
            raise UsageError(f"--scaler on cannot run: {device.no_scaler}. Use --scaler auto or off.")


def _precisions(
    request: Request, suite: Suite, chosen: Sequence[Device], named: bool
) -> tuple[dict[Precision, tuple[str, ...]], list[str]]:
    """Each precision that will run, with what its results must say; and what to say only once."""
    device = chosen[0]
    real: list[Precision] = [name for name in PRECISIONS if all(name in each.precisions for each in chosen)]
    if not request.dtypes and request.suite:
        absent = [name for name in suite.dtypes or () if name not in real]
        notes = [f"The suite leaves out {', '.join(absent)}, which {device.name} lacks."] if absent else []
        return {name: () for name in suite.dtypes or real if name in real}, notes
    if not request.dtypes:
        return {"FP16" if "FP16" in real and not device.is_host else "FP32": ()}, []
    dtypes: dict[Precision, tuple[str, ...]] = {}
    for name in request.dtypes:
        if name in real:
            dtypes.setdefault(name, ())
        elif name not in device.emulated:
            can = ", ".join(real) + (f"; emulated: {', '.join(device.emulated)}" if device.emulated else "")
            raise UsageError(f"{device.name} cannot run {name}. Give -dt one of: {can}.")
        elif named:
            dtypes[name] = (f"{name} has no fast path on this CPU, so it is emulated. Use -dt FP32 to judge it.",)
        else:
            note = f"This CPU has no fast {name}, so FP32 runs in its place. -d {device.backend} forces emulation."
            dtypes["FP32"] = (*dtypes.get("FP32", ()), note)
    return dtypes, []


def _require_room(case: Case, chosen: Sequence[Device]) -> None:
    room = min(device.memory_bytes for device in chosen)
    if case.size_mb and case.size_mb * 2**20 / (case.ranks or 1) > room:
        raise UsageError(
            f"-s {case.size_mb:.12g} is more than the device's {memory(room)}. Give a smaller size, in MB."
        )


def _phases(case: Case) -> Iterator[Case]:
    phases: list[Phase] = ["cold", "sustained", "simultaneous"] if len(case.devices) > 1 else ["cold", "sustained"]
    for phase, position in itertools.product(phases, range(len(case.devices))):
        seconds = min(case.seconds, COLD_SECONDS) if phase == "cold" else case.seconds
        one = slice(position, position + 1)
        yield replace(case, phase=phase, seconds=seconds, devices=case.devices[one], labels=case.labels[one])


def pending_groups(run: Run) -> Iterator[list[tuple[int, Case]]]:
    """The cases without a good result, by their place in the plan. Those that run simultaneously form one group."""
    done = {result.case for result in run.results if result.ok}

    def together(item: tuple[int, Case]) -> object:
        return replace(item[1], devices=(), labels=()) if item[1].phase == "simultaneous" else item[0]

    for _, items in itertools.groupby(enumerate(run.plan), together):
        group = list(items)
        if any(number not in done for number, _ in group):
            yield group
