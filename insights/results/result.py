"""The result format. Raw values are stored, and `stats.derive` computes the figures beside them.

A figure that does not apply or was not read is None, never 0. Only `Run.node` may identify a machine.
Readers ignore keys that they do not know, so a later release may add some. `formats` has the keys that differ in files.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from insights.results.case import (
    IMAGES,
    TEST,
    TOKENS,
    Amount,
    Cache,
    Case,
    Count,
    Optimizer,
    Phase,
    Positive,
    PositiveCount,
    Precision,
    Tier,
)

Arithmetic = Literal[Precision, "TF32-CONV"]  # TF32-CONV: a vendor's default, reduced in convolutions alone
Cause = Literal["memory", "check", "crash", "deadline", "stopped", "interrupted", "error"]
Signed = Annotated[float, Meta(ge=-1e24, le=1e24)]
Share = Annotated[float, Meta(ge=0, le=1)]

NOT_FINITE = 1e9  # stands for an error that is not a number
WRONG_REPLAY = "its replay computes something else"  # a case goes on eagerly, and `health` looks for this warning
_ERROR_WORDS = {
    "logits": "logits are",
    "gradients": "gradients are",
    "worst_tensor": "worst gradient is",
    "worst_row": "worst sample's logits are",
    "update": "optimiser's update is",
}


class Block(Struct, frozen=True, kw_only=True):
    """Some steps between two device synchronisations. With several ranks: all their units, the slowest one's time."""

    count: PositiveCount
    seconds: Positive


class DeviceInfo(Struct, frozen=True, kw_only=True):
    backend: str
    index: Count
    name: str
    vendor: str
    architecture: str | None = None
    memory_bytes: Count | None = None
    threads: PositiveCount | None = None  # when the CPU is the device
    label: str | None = None  # its position, from --labels

    @property
    def title(self) -> str:
        return f"Device {self.index} ({self.label + ', ' if self.label else ''}{self.name})"


class Machine(Struct, frozen=True, kw_only=True):
    os: str
    cpu: str
    cores: PositiveCount
    ram_bytes: Count
    python: str
    driver: str | None = None
    libraries: dict[str, str] = {}  # torch, torchvision and the vendor's own
    devices: tuple[DeviceInfo, ...] = ()


class Workload(Struct, frozen=True, kw_only=True):
    version: PositiveCount | None = None  # set only for one of our own, unaltered
    input: tuple[Count, ...]  # the shape of one sample
    classes: PositiveCount | None = None  # or the vocabulary
    parameters: Count
    units_per_sample: PositiveCount = 1  # a sequence is many tokens
    flops_per_unit: Count | None = None  # convolutions and matrix products, two a multiply-add
    bytes_per_unit: Count | None = None  # in decoding: the weights and the cache that a token must read


class Settings(Struct, frozen=True, kw_only=True):
    """What really ran."""

    arithmetic: Arithmetic
    graph: bool = False
    traced: bool = False  # the device compiles each step by itself, as a TPU does
    autotune: bool = False
    channels_last: bool = False
    compiled: bool = False
    kernels: bool = False  # our own fused ones
    kernels_need: str | None = None  # why peak ran the stock recipe instead
    cast: bool = False  # the weights themselves are in a precision that is not called PURE
    attention: str | None = None  # the kernel
    optimizer: Optimizer | None = None  # Insights 0.1 left it out, and trained with sgd
    fused_optimizer: bool = False
    scaler: bool = False
    learning_rate: Positive | None = None
    momentum: Amount | None = None
    freeze: bool = False
    cache: Cache = "none"
    size_mb: Positive | None = None
    epochs: PositiveCount | None = None
    workers: Count | None = None
    pin_memory: bool | None = None


class Errors(Struct, frozen=True, kw_only=True):
    """Relative errors of one step, or their limits: the norm of the difference over the norm of what it should be."""

    logits: Amount
    gradients: Amount | None = None
    worst_tensor: Amount | None = None
    worst_row: Amount | None = None  # of the logits: in a large batch, one wrong sample hardly moves their norm
    update: Amount | None = None  # the weights' change, against the optimiser's rule for these gradients

    def excess(self, limits: "Errors") -> str | None:
        """What is beyond its limit, in words."""
        for name, words in _ERROR_WORDS.items():
            error, limit = getattr(self, name), getattr(limits, name)
            if error is not None and limit is not None and error > limit:
                how = "not finite" if error == NOT_FINITE else f"off by {error:.1e} (limit {limit:.1e})"
                return f"the {words} {how}"
        return None


class Check(Struct, frozen=True, kw_only=True):
    passed: bool
    loss: Signed | None = None
    weights_moved: bool | None = None
    steps: Count = 0
    skipped_steps: Count | None = None  # by the loss scaler, among the timed steps
    reference: Errors | None = None  # against float64 on the CPU
    batch: PositiveCount | None = None  # of that comparison. Insights 0.1 left it out, and compared 8 images
    replay: Errors | None = None  # the replayed or tuned step against the eager one
    repeats: str | None = None  # how answers were compared throughout, in words

    @property
    def scope(self) -> str:
        """What the comparison with float64 saw."""
        return f"the timed step at batch {self.batch}" if self.batch else "an eager step on 8 images, not the timed one"


class Latency(Struct, frozen=True, kw_only=True):
    """Of one batch, waited for."""

    median_ms: Positive
    p99_ms: Positive
    batches: PositiveCount


class HostLimit(Struct, frozen=True, kw_only=True):
    """Whether the host kept up with an accelerator's eager steps."""

    limited: bool
    share: Amount  # of a step's time that the host needs just to issue it
    free_batch: PositiveCount | None = None  # the first doubling of the batch at which it kept up


class BatchTrial(Struct, frozen=True, kw_only=True):
    batch: PositiveCount
    rate: Positive | None = None
    note: str | None = None  # why the search stopped here


class Sample(Struct, frozen=True, kw_only=True):
    """The mean of one or more sensor readings."""

    at: Amount  # seconds since the first timed step
    temperature_c: Signed | None = None
    power_w: Amount | None = None
    clock_mhz: Amount | None = None
    utilization_percent: Amount | None = None
    throttled_thermal: Share | None = None  # the share of readings that gave this reason
    throttled_power: Share | None = None
    throttled_hardware: Share | None = None
    host_other_percent: Amount | None = None  # of the host's cores, taken by other programs


class Telemetry(Struct, frozen=True, kw_only=True):
    """One device's sensors during the timed steps."""

    samples: tuple[Sample, ...] = ()
    watts: Positive | None = None
    energy_joules: Amount | None = None  # from the power readings
    counter_joules: Amount | None = None  # from the device's own counter
    max_temperature_c: Signed | None = None
    max_clock_mhz: Amount | None = None  # what the device is rated for
    memory_clock_mhz: Amount | None = None
    power_limit_w: Amount | None = None
    default_power_limit_w: Amount | None = None
    link_width: Count | None = None
    max_link_width: Count | None = None
    link_generation: Count | None = None
    max_link_generation: Count | None = None
    other_processes: Count | None = None
    on_battery: bool | None = None
    low_power_mode: bool | None = None
    uncorrected_errors: Count | None = None  # of ECC memory, from when the driver was loaded to the last step
    corrected_errors: Count | None = None
    remapped_rows: Count | None = None  # or retired pages, over the device's life
    remap_pending: bool | None = None
    remap_failed: bool | None = None


class Scaling(Struct, frozen=True, kw_only=True):
    """A data-parallel run."""

    nodes: PositiveCount
    collectives: str
    rank_rates: tuple[Positive, ...]  # each rank's own pace, when it need not wait for the others
    slowest_rank: Count
    weights_equal: bool | None = None
    single_rate: Positive | None = None  # one device with one rank's batch, measured the same way
    efficiency: Positive | None = None


class Skipped(Struct, frozen=True, kw_only=True):
    file: str
    reason: str


class Dataset(Struct, frozen=True, kw_only=True):
    name: str
    images: Count  # for training, less those found unreadable
    classes: PositiveCount
    skipped: Count
    skipped_files: tuple[Skipped, ...] = ()  # the first hundred
    validation_images: Count | None = None
    cached_images: Count | None = None


class Epoch(Struct, frozen=True, kw_only=True):
    """One pass of training and validation: the mean of those that ran, or projected from a sample."""

    projected: bool
    seconds: Positive
    train_seconds: Positive
    validation_seconds: Positive | None = None
    loss: Signed | None = None  # the mean over the last epoch
    validation_accuracy: Share | None = None


class LoaderTrial(Struct, frozen=True, kw_only=True):
    workers: Count
    images_per_s: Positive


class Diagnosis(Struct, frozen=True, kw_only=True):
    """Each stage of a real-data run alone. All of them together is the result's own speed."""

    device_images_per_s: Positive
    loader: tuple[LoaderTrial, ...] = ()  # the run's own worker count comes first
    bytes_per_image: PositiveCount
    copy_pinned_gb_s: Positive | None = None
    copy_pageable_gb_s: Positive | None = None
    best: LoaderTrial | None = None  # all together again, with the best worker count
    cached_images_per_s: Positive | None = None  # all together, from a cache on the device
    fits_page_cache: bool = False
    limit: Literal["loader", "copy", "device", "host"] | None = None
    advice: tuple[str, ...] = ()


class Result(Struct, frozen=True, kw_only=True):
    status: Literal["ok", "failed"]
    model: str
    mode: str
    dtype: Precision
    batch: PositiveCount | None  # None only if the search for one failed
    tier: Tier
    devices: tuple[DeviceInfo, ...]
    phase: Phase | None = None
    unit: str = IMAGES  # what its blocks count
    rate: Positive | None = None  # units a second
    score: Positive | None = None
    interval_percent: Amount | None = None  # half the 95% interval
    settled: bool | None = None  # None where the protocol fixes the length
    tflops: Positive | None = None
    gigabytes_per_s: Positive | None = None
    watts: Positive | None = None
    per_joule: Positive | None = None
    images_per_s: Positive | None = None  # these three only where the unit is images
    ms_per_image: Positive | None = None
    images_per_joule: Positive | None = None
    peak_memory_bytes: Count | None = None
    eager_rate: Positive | None = None  # a brief plain eager loop: what this host makes of the device
    first_token_ms: Positive | None = None  # in decoding: the prompt's prefill, waited for
    second_batch_seconds: Positive | None = None
    warnings: tuple[str, ...] = ()
    error: str | None = None
    cause: Cause | None = None
    case: Count | None = None  # its position in `Run.plan`
    insights: str | None = None  # the version that measured it
    started: Amount | None = None  # Unix time of the first and the last timed step
    ended: Amount | None = None
    workload: Workload | None = None
    settings: Settings | None = None
    check: Check | None = None
    host: HostLimit | None = None
    latency: Latency | None = None
    batch_trials: tuple[BatchTrial, ...] = ()
    scaling: Scaling | None = None
    dataset: Dataset | None = None
    epoch: Epoch | None = None
    diagnosis: Diagnosis | None = None
    blocks: tuple[Block, ...] = ()
    telemetry: tuple[Telemetry, ...] = ()  # one for each of this machine's devices, in order

    def __post_init__(self) -> None:
        if not self.devices:
            raise ValueError("a result names no device")
        if self.status == "ok" and None in (self.rate, self.batch, self.workload, self.settings):
            raise ValueError("a result marked ok lacks its speed, batch, workload or settings")
        no_length = self.unit == TOKENS and not (self.workload and self.workload.input)
        if self.ok and self.unit != IMAGES and (no_length or not self.blocks):
            raise ValueError("a result marked ok lacks its blocks or its input")

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def noun(self) -> str:
        """What the rate counts, in words. A user's model has the unit images whatever it takes."""
        is_picture = not self.workload or len(self.workload.input) == 3
        return "samples" if self.unit == IMAGES and not is_picture else self.unit

    @property
    def units_per_step(self) -> int:
        return (self.batch or 1) * (self.workload.units_per_sample if self.workload else 1)

    @property
    def host_limited(self) -> bool | None:
        """None for an accelerator's eager run that did not measure it, as none of Insights 0.1 did."""
        if self.host:
            return self.host.limited
        replayed = self.settings and self.settings.graph
        return False if replayed or self.devices[0].threads or self.mode == TEST else None

    @property
    def device_name(self) -> str:
        names = list(dict.fromkeys(device.name for device in self.devices))
        count = f"{len(self.devices)} x " if len(self.devices) > 1 and len(names) == 1 else ""
        return count + " + ".join(names)


class Verdict(Struct, frozen=True, kw_only=True):
    """What a thermal run says of one device on one workload."""

    device: DeviceInfo
    workload: str
    cause: Literal["healthy", "heat", "power", "host", "unknown"]
    behind_cold_percent: Signed | None = None
    behind_twins_percent: Signed | None = None
    accepted: bool | None = None  # None without --tolerance, or where the run cannot tell
    explanation: str


class Health(Struct, frozen=True, kw_only=True):
    """What `health` says of one device."""

    device: DeviceInfo
    verdict: Literal["healthy", "degraded", "faulty", "unknown"]
    findings: tuple[str, ...] = ()  # the worst first


class Run(Struct, frozen=True, kw_only=True):
    """One result file."""

    insights: str  # the version that began it
    created: str  # UTC, as 2026-01-31T12:00:00Z
    machine: Machine
    node: str | None = None  # from --node
    suite: str | None = None
    notes: tuple[str, ...] = ()  # what was chosen for the user, such as the CPU for lack of an accelerator
    results: tuple[Result, ...]
    geometric_mean: Positive | None = None  # of a suite's rates; None unless all cases succeeded, in one tier
    tolerance_percent: Amount | None = None
    verdicts: tuple[Verdict, ...] = ()
    health: tuple[Health, ...] = ()
    plan: tuple[Case, ...] = ()  # everything that was asked for, so that --resume can finish it
    unread: tuple[str, ...] = ()  # results of kinds that a later release added, which this one had to leave out


class Submission(Run, frozen=True, kw_only=True):
    """A result file as the leaderboard keeps it."""

    note: str | None = None
