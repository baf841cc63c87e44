"""From a request and the devices that were found to the cases that will run."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from backends.device import Device
from insights import workloads
from insights.errors import UsageError
from insights.results.case import IMAGES, PRECISIONS, SERVING, TOKENS, Case, Phase, Precision
from insights.results.result import Run
from insights.runner import checkup
from insights.runner.request import Request
from insights.text import count, memory
from insights.workloads import names
from insights.workloads.spec import LEARNING_RATES, Spec
from insights.workloads.suites import SUITES, Member, Suite
from insights.workloads.transformer import GENERATED

SECONDS, SOAK_SECONDS, COLD_SECONDS = 20.0, 300.0, 5.0
REAL_LEARNING_RATE, REAL_MOMENTUM = 0.01, 0.9  # so that a few epochs on real data learn something


def typed_members(request: Request) -> list[Member]:
    """The models with their inputs, still as they were typed. One that a suite does not list is run like its first."""
    listed = list(SUITES[request.suite].members) if request.suite else [Member(workloads.SCORE.name)]
    if request.input:
        others = [dataclasses.replace(member, input=request.input) for member in listed]
        listed = [member for member in listed if member.input == request.input] or others
    chosen = []
    for typed in request.model:
        same = [member for member in listed if names.is_same(typed, member.model)]
        chosen += same or [dataclasses.replace(listed[0], model=typed, tiers=("base",), dtypes=())]
    return chosen or listed


def members(request: Request, lookup: names.Lookup) -> list[Member]:
    found = []
    for member in typed_members(request):
        model = names.resolve(member.model, lookup, standard=bool(member.input or request.data))
        spec = workloads.named(model)
        if spec.inputs and member.input not in (None, *spec.inputs):
            raise UsageError(f"{model} cannot take those images. Use --input {' or '.join(spec.inputs)}.")
        if request.input and not spec.inputs:
            raise UsageError(f"{model} brings its own input. Leave out --input.")
        if (request.data or request.freeze or request.cache == "host") and not spec.takes_data:
            raise UsageError(f"{model} is no image classifier. Leave out --data, --cache and --freeze.")
        if not _modes(request, spec):
            modes = ", ".join((*spec.modes, *spec.other_modes))
            raise UsageError(f"{model} has no mode {', '.join(request.mode)}. Give --mode one of: {modes}.")
        _require_language(request, model, spec)
        if not set(request.tiers) <= set(spec.tiers):
            raise UsageError(f"{model} has no such tier. Give --tier one of: {', '.join(spec.tiers)}.")
        found.append(dataclasses.replace(member, model=model, input=member.input if spec.inputs else None))
    specs = [workloads.named(member.model) for member in found]
    if unknown := [mode for mode in request.mode if not any(mode in _modes(request, spec) for spec in specs)]:
        modes = ", ".join(dict.fromkeys(mode for spec in specs for mode in (*spec.modes, *spec.other_modes)))
        raise UsageError(f"{found[0].model} has no mode {unknown[0]}. Give --mode one of: {modes}.")
    if request.optimizer and not any("train" in _modes(request, spec) for spec in specs):
        raise UsageError("--optimizer is for training, and nothing here trains. Leave it out, or add --mode train.")
    return list(dict.fromkeys(found))


def _modes(request: Request, spec: Spec) -> list[str]:
    """In a list of models, each takes those of the modes that it has."""
    wanted = request.mode or (SUITES[request.suite].modes if request.suite else ()) or spec.modes
    return [mode for mode in dict.fromkeys(wanted) if mode in (*spec.modes, *spec.other_modes)]


def _require_language(request: Request, model: str, spec: Spec) -> None:
    serves = any(mode in SERVING for mode in _modes(request, spec))
    if request.seq_len and spec.unit != TOKENS:
        raise UsageError(f"{model} is no language model. Leave out --seq-len.")
    if request.seq_len and spec.shape and request.seq_len > (most := spec.shape.context - GENERATED * serves):
        raise UsageError(f"--seq-len {request.seq_len} is beyond the context of {model}. Give at most {most}.")
    if serves and request.is_parallel:
        raise UsageError(f"Only training uses several devices together. For {model}, give -gpu one number.")


def plan(
    request: Request, members: Sequence[Member], devices: Sequence[Device], cores: int
) -> tuple[list[Case], list[str]]:
    """The cases, and what to tell the user first."""
    suite = SUITES[request.suite] if request.suite else Suite((), ())
    indices, slots = _indices(request, devices, cores)
    chosen = [devices[0]] if devices[0].is_host else [devices[index] for index in indices]
    _require_usable(request, chosen)
    if request.health:
        return list(checkup.cases(chosen, indices, request.seconds)), []
    notes: list[str] = []
    cluster, ranks = request.cluster, None
    if request.is_parallel:
        ranks = cluster.ranks if cluster.rank is not None else len(indices) * cluster.nodes
    if request.labels and len(request.labels) != len(indices):
        raise UsageError(f"--labels has {count(len(request.labels), 'name')} for {count(len(indices), 'device')}.")
    if request.thermal and len(indices) == 1:
        more = " -gpu all includes the others." if len(devices) > 1 else ""
        notes.append(f"With one device there is no simultaneous phase.{more}")

    on_host = chosen[0].on_cpu
    size_mb = suite.host_size_mb if on_host else suite.size_mb
    cases: list[Case] = []
    for member in members:
        spec = workloads.named(member.model)
        dtypes, said = _precisions(request, member.dtypes or suite.dtypes, spec, chosen)
        notes += (*itertools.chain(*dtypes.values()), *said)
        optimizer = request.optimizer or spec.optimizer
        tuned = request.data and optimizer == "sgd"
        tiers = request.tiers if request.tier or request.manual or len(member.tiers) == 1 else member.tiers
        for mode, dtype, tier in itertools.product(_modes(request, spec), dtypes, tiers):
            classic = tier == "classic"
            if (classic and mode == "infer") or (request.scaler == "on" and dtype == "FP16-PURE"):
                continue  # only a suite can get here: typed out, these are errors
            listed = (mode == "train" and member.training_batch) or member.batch
            usual = (classic and spec.classic_batch) or spec.usual_batch(mode, on_host)
            for batch in request.batches or [(listed or usual) * (ranks or 1)]:
                case = Case(
                    model=member.model,
                    version=spec.version,
                    mode=mode,
                    dtype=dtype,
                    batch=batch,
                    tier=tier,
                    input=member.input,
                    length=request.seq_len,
                    devices=indices,
                    ranks=ranks,
                    slots=slots,
                    scaler=request.scaler,
                    autotune=request.cudnn or suite.autotune,
                    optimizer=optimizer,
                    learning_rate=REAL_LEARNING_RATE if tuned else LEARNING_RATES[optimizer],
                    momentum=REAL_MOMENTUM if tuned else suite.momentum if optimizer == "sgd" else 0.0,
                    seconds=request.seconds or (SOAK_SECONDS if request.thermal else SECONDS),
                    size_mb=(request.size or size_mb) if classic else None,
                    epochs=(request.epochs or suite.epochs) if classic else request.epochs if request.data else None,
                    data=request.loading,
                    cache=request.cache if request.data or request.cache == "host" else "none",
                    pin_memory=request.pin_memory is not False and not request.no_pin_memory,
                    diagnose=not (request.no_diagnosis or request.thermal or ranks),
                    freeze=request.freeze,
                    labels=request.labels,
                    shrink=not (request.batches or listed or request.thermal),  # phases compare only at one batch
                    without=("graph",) if request.no_graph else (),
                    notes=dtypes[dtype],
                )
                _require_possible(case, chosen)
                cases += _phases(case) if request.thermal else [case]
    cases.sort(key=lambda case: case.phase != "cold")  # every cold figure is taken before anything is heated
    return cases, list(dict.fromkeys(notes))


def _indices(request: Request, devices: Sequence[Device], cores: int) -> tuple[tuple[int, ...], int]:
    """This command's devices, and how many workers split this host's cores."""
    gpus, cluster, on_host = () if "all" in request.gpu else request.gpu, request.cluster, devices[0].is_host
    if cluster.rank is not None:
        if gpus and len(gpus) != cluster.local_ranks:
            raise UsageError(f"torchrun started {count(cluster.local_ranks, 'rank')} here. Give -gpu as many devices.")
        if on_host:
            return (cluster.local_rank,), cluster.local_ranks
        hidden = len(devices) == 1 and cluster.local_ranks == 1  # a scheduler may show each rank its own device alone
        gpus = (gpus[cluster.local_rank] if gpus else 0 if hidden else cluster.local_rank,)
    indices = gpus or (tuple(range(len(devices))) if "all" in request.gpu or request.health else (0,))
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
    request: Request, listed: Sequence[Precision] | None, spec: Spec, chosen: Sequence[Device]
) -> tuple[dict[Precision, tuple[str, ...]], list[str]]:
    """Each precision that will run, with what its results must say; and what to say only once."""
    device = chosen[0]
    slow = device.slow_convolutions if spec.unit == IMAGES and "train" in _modes(request, spec) else ()
    real: list[Precision] = [n for n in PRECISIONS if n not in slow and all(n in each.precisions for each in chosen)]
    if not request.dtype and listed != ():
        absent = [name for name in listed or () if name not in real]
        notes = [f"The suite leaves out {', '.join(absent)}, which {device.name} lacks."] if absent else []
        return {name: () for name in listed or real if name in real}, notes
    if not request.dtype:
        preferred = spec.host_dtypes if device.on_cpu else spec.dtypes
        usual: Precision = next((name for name in preferred if name in real), "FP32")
        return {usual: ()}, []
    dtypes: dict[Precision, tuple[str, ...]] = {}
    for name in request.dtype:
        if name in real:
            dtypes.setdefault(name, ())
        elif name not in device.emulated + slow:
            can = ", ".join(real) + (f"; emulated: {', '.join(device.emulated)}" if device.emulated else "")
            raise UsageError(f"{device.name} cannot run {name}. Give -dt one of: {can}.")
        elif request.backend:
            dtypes[name] = (f"This CPU has no fast {name} for this work, so it is emulated. Use -dt FP32 to judge it.",)
        else:
            note = f"This CPU has no fast {name} for this work, so FP32 runs in its place. -d cpu forces emulation."
            dtypes["FP32"] = (*dtypes.get("FP32", ()), note)
    return dtypes, []


def _require_possible(case: Case, chosen: Sequence[Device]) -> None:
    if case.batch and case.ranks and case.batch % case.ranks:
        fits = max(case.ranks, case.batch - case.batch % case.ranks)
        raise UsageError(
            f"-bs {case.batch} is the global batch and must divide among {case.ranks} devices. Try {fits}."
        )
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
        number, case = item
        return replace(case, devices=(), labels=()) if case.phase == "simultaneous" or case.together else number

    for _, items in itertools.groupby(enumerate(run.plan), together):
        group = list(items)
        if any(number not in done for number, _ in group):
            yield group
