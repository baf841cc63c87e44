"""The precisions in which a workload runs on the chosen devices."""

from collections.abc import Sequence

from backends.device import Device
from insights.commands.run.members import modes
from insights.commands.run.options import WorkOptions
from insights.core.case import PRECISIONS, Precision
from insights.core.errors import UsageError
from insights.core.finding import Code, Finding
from insights.core.spec import Spec

EMULATED = Code(
    "precision-emulated",
    "warning",
    "This CPU has no fast {dtype} for this work, so it is emulated. For its usual speed, use -dt FP32.",
)
REPLACED = Code(
    "precision-replaced",
    "warning",
    "This CPU has no fast {dtype} for this work, so FP32 runs in its place. -d cpu forces emulation.",
)


def precisions(
    options: WorkOptions, listed: Sequence[Precision] | None, spec: Spec, chosen: Sequence[Device]
) -> tuple[dict[Precision, tuple[Finding, ...]], list[str]]:
    """Each precision that will run, with what its results must say; and what to say only once."""
    device = chosen[0]
    trains = any(mode.trains for mode in modes(options, spec))
    slow = device.slow_convolutions if spec.convolutional and trains else ()
    real: list[Precision] = [n for n in PRECISIONS if n not in slow and all(n in each.precisions for each in chosen)]
    if not options.dtype and listed != ():
        absent = [name for name in listed or () if name not in real]
        notes = [f"The suite leaves out {', '.join(absent)}, which {device.name} lacks."] if absent else []
        return {name: () for name in listed or real if name in real}, notes
    if not options.dtype:
        preferred = spec.host_dtypes if device.on_cpu else spec.dtypes
        usual: Precision = next((name for name in preferred if name in real), "FP32")
        return {usual: ()}, []
    dtypes: dict[Precision, tuple[Finding, ...]] = {}
    for name in options.dtype:
        if name in real:
            dtypes.setdefault(name, ())
        elif name not in device.emulated + slow:
            can = ", ".join(real) + (f"; emulated: {', '.join(device.emulated)}" if device.emulated else "")
            raise UsageError(f"{device.name} cannot run {name}. Give -dt one of: {can}.")
        elif options.backend:
            dtypes[name] = (EMULATED(dtype=name),)
        else:
            dtypes["FP32"] = (*dtypes.get("FP32", ()), REPLACED(dtype=name))
    return dtypes, []
