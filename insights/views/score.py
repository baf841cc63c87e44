"""One result in full: the answer, then what stands behind it."""

from collections.abc import Iterator

from rich.console import RenderableType

from insights.analysis import health, neighbours
from insights.leaderboard import published
from insights.results import stats
from insights.results.result import Check, Errors, Result, Scaling
from insights.text import count, figure, memory, shape
from insights.views.charts import Large
from insights.views.console import bars, facts, line

TIERS = {"base": "stock PyTorch", "classic": "the published table's protocol, without warm-up", "peak": "tuned code"}
ARITHMETIC = {
    "FP32": "strict",
    "TF32": "reduced FP32",
    "TF32-CONV": "the vendor's default: TF32 in convolutions",
    "FP16": "autocast",
    "BF16": "autocast",
    "FP16-PURE": "weights too",
    "BF16-PURE": "weights too",
}


def headline(result: Result) -> Iterator[RenderableType]:
    """Of a result that is ok."""
    value = figure(result.score or result.images_per_s)
    spread = "" if result.interval_percent is None else f" +/- {result.interval_percent:.2f}% (95% interval)"
    yield Large(value)
    yield ""
    yield line(f"Score {value}{spread}" if result.score else f"{value} images/s{spread}", "bold")


def details(result: Result) -> RenderableType:
    return facts(_details(result))


def _details(result: Result) -> Iterator[tuple[str, str]]:
    assert result.images_per_s and result.batch and result.workload and result.settings
    settings, device, speed = result.settings, result.devices[0], result.images_per_s
    threads = (
        f", {count(device.threads, 'thread')}{' each' if len(result.devices) > 1 else ''}" if device.threads else ""
    )
    yield "Device", f"{result.device_name}{threads}"
    doing = "inference" if result.mode == "infer" else "training its head" if settings.freeze else "training"
    chosen = " (chosen by trial)" if result.batch_trials else ""
    yield "Workload", f"{result.model} {doing}, input {shape(result.workload.input)}, batch {result.batch}{chosen}"
    yield (
        "Precision",
        f"{result.dtype} ({ARITHMETIC[settings.arithmetic]}{', loss scaling' if settings.scaler else ''})",
    )
    used = {
        "our fused kernels": settings.kernels,
        "torch.compile": settings.compiled,
        "channels_last": settings.channels_last,
        "autotuning": settings.autotune,
        "replayed as a graph": settings.graph,
        "eager": not settings.graph and not settings.compiled,
    }
    yield "Tier", f"{result.tier} ({TIERS[result.tier]}): {', '.join(name for name, on in used.items() if on)}"
    arithmetic = f", {figure(result.tflops)} TFLOP/s" if result.tflops else ""
    seconds = stats.total(result.blocks).seconds
    # Counted, since an epoch's last step is short.
    step = seconds / result.check.steps if result.check and result.check.steps else result.batch / speed
    yield "Speed", f"{figure(speed)} images/s, {figure(1000 * step)} ms/step{arithmetic}"
    rule = f"score = images/s {'x' if result.score > speed else '/'} 10" if result.score else None
    timed = f"{seconds:.1f} s in {count(len(result.blocks), 'block')}"
    yield "Timed", f"{timed}; {rule or f'{figure(result.ms_per_image)} ms/image'}"
    if latency := result.latency:
        tail = "99th percentile" if latency.batches >= 100 else f"slowest of {latency.batches}"
        yield "Latency", f"{figure(latency.median_ms)} ms a batch (median), {figure(latency.p99_ms)} ms ({tail})"
    if result.peak_memory_bytes:
        yield "Peak memory", f"{memory(result.peak_memory_bytes)} of {memory(device.memory_bytes)}"
    if result.watts:
        hottest = max((t.max_temperature_c for t in result.telemetry if t.max_temperature_c), default=None)
        heat = f", up to {hottest:.0f} C" if hottest else ""
        yield "Power", f"{figure(result.watts)} W, {figure(result.images_per_joule)} images per joule{heat}"
    if good := health.in_order(result):
        yield "Health", ", ".join(good)
    if result.check:
        yield "Check", _check(result.check)
    if eager := result.eager_images_per_s:
        cost = 1 - eager / speed
        verdict = f"this host costs {cost:.0%}" if cost >= 0.02 else "this host costs next to nothing"
        # Without a graph both loops wait for the same host, and differ mostly by chance.
        yield (
            "Eager loop",
            f"about {figure(eager)} images/s in a plain loop" + (f": {verdict}" if settings.graph else ""),
        )
    if result.scaling:
        yield from _scaling(result.scaling)


def _errors(errors: Errors) -> str:
    gradients = "" if errors.gradients is None else f", gradients {errors.gradients:.1e}"
    return f"logits {errors.logits:.1e}{gradients}"


def _check(check: Check) -> str:
    parts = ["passed: the loss is finite and the weights moved" if check.weights_moved else "passed: finite outputs"]
    if check.skipped_steps is not None:
        parts[0] += f"; {check.skipped_steps} of {check.steps:,} steps skipped"
    if check.reference:
        parts.append(f"Relative error against float64: {_errors(check.reference)}")
    if check.replay:
        parts.append(f"Against the eager step: {_errors(check.replay)}")
    return ". ".join(parts)


def _scaling(scaling: Scaling) -> Iterator[tuple[str, str]]:
    ranks, speeds = len(scaling.rank_images_per_s), scaling.rank_images_per_s
    yield "Parallel", f"{count(ranks, 'rank')} on {count(scaling.nodes, 'machine')}, over {scaling.collectives}"
    if scaling.efficiency:
        single = figure(scaling.single_images_per_s)
        yield "Efficiency", f"{scaling.efficiency:.0%} of {ranks} x {single} images/s, one device's eager speed"
    if ranks > 1:
        yield (
            "Slowest rank",
            f"{scaling.slowest_rank}, at {figure(min(speeds))} images/s by itself (best {figure(max(speeds))})",
        )


def batch_search(result: Result) -> Iterator[RenderableType]:
    tried = [
        (f"batch {t.batch}", t.images_per_s, t.batch == result.batch) for t in result.batch_trials if t.images_per_s
    ]
    if tried:
        yield from ("", line("Batches tried, briefly (images/s)", "bold"), bars(tried))
        yield from (line(f"Batch {t.batch}: {t.note}.", "dim") for t in result.batch_trials if t.note)


def standing(result: Result) -> Iterator[RenderableType]:
    if placing := neighbours.among_verified(result):
        yield from ("", line(f"Verified {result.tier} scores in {result.dtype}", "bold"), _bars(placing))
    if placing := neighbours.among_published(result):
        yield from ("", line("Nearest published scores (classic tier, the same arithmetic)", "bold"), _bars(placing))
        if placing.approximate:
            yield line("Placed by its speed in an eager loop; -m runs the classic tier itself.", "dim")
        yield line(f"Source: {published.GPU_INSIGHTS.credit}.", "dim")


def _bars(placing: neighbours.Placing) -> RenderableType:
    rows = [(name, score, False) for name, score in placing.others]
    rows.append(("This run, approximately" if placing.approximate else "This run", placing.score, True))
    return bars(sorted(rows, key=lambda row: -row[1]))
