"""One run as a document and as rows for a spreadsheet."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import PurePath

from insights.analysis import bottleneck, matrix
from insights.results.key import describe
from insights.results.result import Result, Run
from insights.text import count, figure, memory, shape
from insights.views.document import Bars, Curves, Facts, Grid, Heading, Paragraph, Part, remarks

TERMS = (
    "Score is 10 times the images a second of the resnet50 workload, and compares only within one tier and "
    "precision. Noise is half the 95% interval of the speed."
)
_FIELDS = ("status", "model", "mode", "dtype", "tier", "phase", "batch", "images_per_s", "score", "interval_percent")
_MORE_FIELDS = ("ms_per_image", "tflops", "watts", "images_per_joule", "peak_memory_bytes", "error")
COLUMNS = ("device", "index", *_FIELDS, "arithmetic", "input", "classes", "dataset", *_MORE_FIELDS, "warnings")

Points = list[tuple[float, float]]


def records(run: Run) -> Iterator[dict[str, object]]:
    for result in run.results:
        yield {name: getattr(result, name) for name in (*_FIELDS, *_MORE_FIELDS)} | {
            "device": result.device_name,
            "index": " ".join(str(device.index) for device in result.devices),
            "arithmetic": result.settings and result.settings.arithmetic,
            "input": result.workload and shape(result.workload.input),
            "classes": result.workload and result.workload.classes,
            "dataset": result.dataset and result.dataset.name,
            "warnings": " ".join(result.warnings),
        }


def document(run: Run) -> list[Part]:
    names = " and ".join(dict.fromkeys(result.device_name for result in run.results)) or "no results"
    labelled = list(zip(_labels(run.results), run.results, strict=True))
    parts: list[Part] = [Heading(f"Insights: {names}", 1), Paragraph(_answer(run), "answer")]
    if labelled:
        parts += [_table(labelled), Paragraph(TERMS, "aside")]
    failures = [f"{label}: {result.error or result.cause}" for label, result in labelled if not result.ok]
    warnings = [f"{label}: {warning}" for label, result in labelled for warning in result.warnings]
    parts += [*remarks("Failed", failures, "warning"), *remarks("Warning", warnings, "warning")]
    speeds = [(label, r.images_per_s, False) for label, r in labelled if r.ok and r.images_per_s]
    if len(speeds) > 1:
        parts.append(Bars("Speed, images/s", speeds))
    elif len(labelled) == 1 and not run.results[0].phase and len(run.results[0].blocks) > 1:
        parts.append(Curves("Speed of each timed block, images/s", "seconds", [("", _speed(run.results[0]))]))
    return [*parts, *findings(run), Heading("Machine"), Facts(machine(run))]


def _answer(run: Run) -> str:
    done = [result for result in run.results if result.ok]
    if len(done) == len(run.results) == 1:
        speed = f"{figure(done[0].images_per_s)} images/s on {describe(done[0])}, batch {done[0].batch}."
        return f"Score {figure(done[0].score)}: {speed}" if done[0].score else speed
    mean = f" Their geometric mean is {figure(run.geometric_mean)} images/s." if run.geometric_mean else ""
    return f"{len(done)} of {count(max(len(run.results), len(run.plan)), 'case')} succeeded.{mean}"


def _place(result: Result) -> str:
    first = result.devices[0]
    return result.device_name if result.devices[1:] else f"{first.name} {first.label or f'#{first.index}'}"


def _labels(results: Sequence[Result]) -> list[str]:
    several = len({result.devices for result in results}) > 1
    return [f"{_place(r) + ', ' if several else ''}{describe(r)}, batch {r.batch or 'auto'}" for r in results]


def _table(labelled: Sequence[tuple[str, Result]]) -> Grid:
    headers = ["Case", "Score", "Images/s", "Noise", "ms/image", "TFLOPS", "Watts", "Images/joule", "Peak memory"]
    rows = [
        [
            label,
            figure(r.score),
            figure(r.images_per_s) if r.ok else "failed",
            "-" if r.interval_percent is None else f"{r.interval_percent:.2f}%",
            *map(figure, (r.ms_per_image, r.tflops, r.watts, r.images_per_joule)),
            memory(r.peak_memory_bytes),
        ]
        for label, r in labelled
    ]
    return Grid(headers, rows).without_blanks()


def machine(run: Run) -> list[tuple[str, str]]:
    host = run.machine
    devices = [
        ("Device", ", ".join(filter(None, (d.name, d.architecture, memory(d.memory_bytes) if d.memory_bytes else ""))))
        for d in host.devices
    ]
    software = [f"Insights {run.insights}", f"Python {host.python}", *map(" ".join, host.libraries.items())]
    return [
        *devices,
        ("Host", f"{host.cpu}, {count(host.cores, 'core')}, {memory(host.ram_bytes)}"),
        ("System", ", driver ".join(filter(None, (host.os, host.driver)))),
        ("Software", ", ".join(software)),
        ("Measured", run.created),
    ]


def findings(run: Run, file: str = "") -> list[Part]:
    """The sweeps, thermal curves and bottlenecks that a run has. `file` says whose they are."""
    parts: list[Part] = []
    for title, section in (
        ("Batch size", _sweeps),
        ("Heat and power", _thermal),
        ("Several devices", _scaling),
        ("Bottleneck", _bottlenecks),
    ):
        if found := list(section(run)):
            parts += [Heading(f"{title}: {PurePath(file).name}" if file else title), *found]
    return parts


def _sweeps(run: Run) -> Iterator[Part]:
    sweeps = matrix.sweeps(run.results)
    enough = [f"{describe(s.example)}: batch {s.enough} is the smallest within 5% of the best." for s in sweeps]
    yield from remarks("Sweep", enough)
    curves = [(sweep.example, list(sweep.points)) for sweep in sweeps]
    curves += [(r, sorted((t.batch, t.images_per_s) for t in r.batch_trials if t.images_per_s)) for r in run.results]
    for result, points in curves:
        if len(points) > 1:
            yield Curves(f"{describe(result)}, images/s", "batch", [("", points)], doubling=True)


def _speed(result: Result) -> Points:
    ends = accumulate(block.seconds for block in result.blocks)
    return [(end, block.images / block.seconds) for end, block in zip(ends, result.blocks, strict=True)]


def _sensor(result: Result, name: str) -> Points:
    samples = result.telemetry[0].samples if result.telemetry else ()
    return [(sample.at, value) for sample in samples if (value := getattr(sample, name)) is not None]


def _thermal(run: Run) -> Iterator[Part]:
    if run.verdicts:
        rows = [
            [
                f"{verdict.device.name} {verdict.device.label or f'#{verdict.device.index}'}",
                verdict.workload,
                verdict.cause + {True: ", accepted", False: ", not accepted", None: ""}[verdict.accepted],
                verdict.explanation,
            ]
            for verdict in run.verdicts
        ]
        yield Grid(["Device", "Workload", "Verdict", "Why"], rows, words=4)
    soaks: defaultdict[str, list[Result]] = defaultdict(list)
    for result in run.results:
        if result.phase and result.phase != "cold":  # an interrupted one has failed, but its curve is still true
            soaks[describe(result)].append(result)
    for workload, results in soaks.items():
        for title, curves in (
            ("Speed, images/s", map(_speed, results)),
            ("Temperature, \N{DEGREE SIGN}C", (_sensor(result, "temperature_c") for result in results)),
            ("Power, W", (_sensor(result, "power_w") for result in results)),
            ("Clock, MHz", (_sensor(result, "clock_mhz") for result in results)),
        ):
            if series := [(_place(result), points) for result, points in zip(results, curves, strict=True) if points]:
                yield Curves(f"{title}: {workload}", "seconds", series)


def _scaling(run: Run) -> Iterator[Part]:
    for result in run.results:
        if (scaling := result.scaling) and scaling.rank_images_per_s:
            if scaling.efficiency:
                share = f"{100 * scaling.efficiency:.1f}% of what its devices would do each alone"
                yield Paragraph(f"{describe(result)} on {result.device_name} reaches {share}.")
            ranks = [(f"rank {i}", s, i == scaling.slowest_rank) for i, s in enumerate(scaling.rank_images_per_s)]
            yield Bars(f"Each rank's own pace, images/s: {describe(result)}", ranks)


def _bottlenecks(run: Run) -> Iterator[Part]:
    for result in run.results:
        if not (result.diagnosis and result.images_per_s):
            continue
        limit = result.diagnosis.limit
        if limit:
            yield Paragraph(f"{describe(result)} is limited by {bottleneck.LIMITS[limit]}.", "answer")
        alone = [(f"{stage} alone", speed, stage == limit) for stage, speed in bottleneck.stages(result).items()]
        yield Bars("Each stage, images/s", [*alone, ("all together", result.images_per_s, False)])
        yield from remarks("Advice", result.diagnosis.advice)
