"""Made-up runs of `health`: a sound H100, and ways to spoil it."""

import builders
from msgspec.structs import replace
from sound_card import H100_READINGS

from insights import workloads
from insights.commands.health.judge import review
from insights.core.result import Block, Check, Sample, Telemetry, Workload
from insights.result_file import SavedCase, SavedSettings
from insights.workloads.hardware.specs import TESTS

GIB = 2**30
H100 = {"name": "NVIDIA H100 80GB HBM3", "memory_bytes": 85_017_493_504}
RATES = {
    ("products", "BF16"): 679e12,
    ("products", "FP16"): 649e12,
    ("products", "FP32"): 50e12,
    ("bandwidth", "FP32"): 3010e9,
    ("patterns", "FP32"): 1500e9,
    ("from-host", "FP32"): 46e9,
    ("to-host", "FP32"): 52e9,
    ("burn-in", "FP32"): 400e12,
}
SOUND = Telemetry(watts=676.0, max_temperature_c=62.0, other_processes=0, **H100_READINGS)


def samples(seconds=20, **changes):
    usual = {"temperature_c": 60.0, "clock_mhz": 1700.0, "utilization_percent": 99.0, "throttled_power": 1.0}
    return tuple(Sample(at=seconds * i / 10, **usual | changes) for i in range(10))


def timed(*rates, seconds=20):
    """Nine equally long blocks at each rate in turn."""
    each = seconds / 9 / len(rates)
    return tuple(Block(count=round(rate * each), seconds=each) for rate in rates for _ in range(9))


def measured(model, dtype, rate, device, **readings):
    seconds = TESTS[model].seconds or 20
    size = int(0.88 * device.memory_bytes) if model == "patterns" else 8192
    return builders.result(
        rate,
        model=model,
        mode="test",
        unit=TESTS[model].modes[0].unit,
        dtype=dtype,
        batch=1,
        devices=(device,),
        workload=Workload(version=1, input=(size,), parameters=0),
        settings=SavedSettings(arithmetic=dtype),
        check=Check(passed=True, repeats="900 repeats agreed bit for bit" if model == "burn-in" else None),
        blocks=timed(rate, seconds=seconds),
        telemetry=(replace(SOUND, **{"samples": samples(seconds)} | readings),),
    )


def card(speed=1.0, device=H100, index=0, rates=RATES, **readings):
    """One device's results, at a share of a sound H100's speed, with these readings in every test."""
    described = builders.device(index=index, **device)
    return [measured(model, dtype, rate * speed, described, **readings) for (model, dtype), rate in rates.items()]


def changed(results, model, **changes):
    def change(result):
        result = replace(result, **changes)
        return workloads.derive(result) if result.ok else result

    return [change(result) if result.model == model else result for result in results]


def read(results, models, **readings):
    """With other readings in these tests."""
    return [replace(r, telemetry=(replace(r.telemetry[0], **readings),)) if r.model in models else r for r in results]


def failed(results, model, cause, error="It broke."):
    return changed(results, model, status="failed", rate=None, cause=cause, error=error, check=None)


def checked(results, planned=None, **changes):
    """As `health` would have saved them."""
    plan = tuple(
        SavedCase(model=r.model, mode=r.mode, dtype=r.dtype, devices=tuple(d.index for d in r.devices))
        for r in (results if planned is None else planned)
    )
    run = builders.run(*results, command="health", plan=plan, **changes)
    devices = tuple(dict.fromkeys(device for result in (*results, *(planned or ())) for device in result.devices))
    return review(replace(run, machine=replace(run.machine, devices=devices)))
