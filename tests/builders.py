"""Made-up results for the tests of everything that reads them."""

from msgspec.structs import replace

from insights import workloads
from insights.analysis.bottleneck import diagnose
from insights.analysis.review import review
from insights.leaderboard.published import DATA
from insights.results import store
from insights.results.case import Case
from insights.results.result import (
    Block,
    Check,
    DeviceInfo,
    Diagnosis,
    Errors,
    LoaderTrial,
    Machine,
    Result,
    Run,
    Sample,
    Settings,
    Telemetry,
    Verdict,
)
from insights.workloads import SCORE


def device(name="Test GPU 24GB", index=0, **changes):
    fields = {"backend": "cuda", "vendor": "NVIDIA", "architecture": "Ampere", "memory_bytes": 24 * 2**30}
    return DeviceInfo(name=name, index=index, **fields | changes)


def blocks(speed, count=10, images=2560, wobble=0.001):
    return tuple(Block(count=images, seconds=images / speed * (1 + wobble * (-1) ** i)) for i in range(count))


def result(speed=5000.0, **changes):
    """A good FP16 score in `base`, with its figures derived after the changes."""
    fields = {
        "status": "ok",
        "model": "resnet50",
        "mode": "train",
        "dtype": "FP16",
        "batch": 256,
        "tier": "base",
        "devices": (device(),),
        "rate": speed,
        "insights": "0.1.0",
        "workload": SCORE.workload,
        "settings": Settings(
            arithmetic=changes.get("dtype", "FP16"),
            graph=True,
            fused_optimizer=True,
            scaler=changes.get("dtype", "FP16") == "FP16",
            learning_rate=SCORE.learning_rate,
            momentum=0.0,
        ),
        "check": Check(
            passed=True,
            loss=2.3,
            weights_moved=True,
            steps=100,
            skipped_steps=0,
            reference=Errors(logits=1e-6, gradients=1e-3, worst_tensor=1e-2),
            replay=Errors(logits=0.0, gradients=0.0, worst_tensor=0.0),
        ),
        "blocks": blocks(speed),
    }
    return workloads.derive(Result(**fields | changes))


def tokens(model, mode, speed, **changes):
    """A good BF16 result of one of our language models."""
    spec, trains = workloads.named(model), mode == "train"
    batch = spec.usual_batch(mode, on_host=False)
    workload = spec.workload_in(mode, batch)
    step = batch * workload.units_per_sample
    errors = Errors(logits=1e-2, gradients=1e-2 if trains else None, worst_tensor=2e-2 if trains else None)
    learning = {"optimizer": "adamw", "learning_rate": spec.learning_rate} if trains else {"cast": True}
    fields = {
        "model": model,
        "mode": mode,
        "unit": "tokens",
        "dtype": "BF16",
        "batch": batch,
        "workload": workload,
        "settings": Settings(arithmetic="BF16", graph=True, attention="flash", **learning),
        "check": Check(
            passed=True, loss=10.8, weights_moved=trains or None, reference=errors, replay=errors, batch=batch
        ),
        "blocks": blocks(speed, images=step * max(1, round(0.3 * speed / step))),
        "first_token_ms": 4.0 if mode == "decode" else None,
    }
    return result(speed, **fields | changes)


def run(*results, **changes):
    results = results or (result(),)
    machine = Machine(
        os="Linux 6.8",
        cpu="Test CPU",
        cores=8,
        ram_bytes=32 * 2**30,
        python="3.11.7",
        driver="560.35",
        libraries={"torch": "2.11.0", "torchvision": "0.26.0"},
        devices=results[0].devices,
    )
    fields = {"insights": "0.1.0", "created": "2026-12-01T12:00:00Z", "machine": machine}
    return Run(results=results, **fields | changes)


def rich_run():
    """A sweep, an interrupted soak with its verdict, and a run held back by its loader."""
    samples = tuple(Sample(at=float(t), temperature_c=50.0 + t, power_w=300.0) for t in range(30))
    soak = result(phase="sustained", blocks=blocks(5000, count=40), telemetry=(Telemetry(samples=samples),))
    loader = (LoaderTrial(workers=4, images_per_s=950.0),)
    diagnosis = Diagnosis(device_images_per_s=4000.0, loader=loader, bytes_per_image=3072)
    return run(
        *(result(speed, batch=batch) for batch, speed in ((32, 2000), (64, 4900), (128, 5000))),
        replace(
            soak, status="failed", cause="interrupted", error="Interrupted.", rate=None, images_per_s=None, score=None
        ),
        diagnose(result(900, model="timm:resnet18", diagnosis=diagnosis, settings=Settings(arithmetic="FP16"))),
        verdicts=(Verdict(device=device(), workload="resnet50", cause="heat", explanation="Clean its <fan>."),),
    )


def checkup():
    """A real run of `health` on an H100, with its verdict."""
    measured = store.read(DATA / "health" / "h100-1.json")
    plan = tuple(Case(model=each.model, mode=each.mode, dtype=each.dtype) for each in measured.results)
    results = tuple(replace(each, case=number) for number, each in enumerate(measured.results))
    return review(replace(measured, node="node-1", plan=plan, results=results))
