"""Several cases as tables: a matrix, a suite, or a plan."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from rich.console import Group, RenderableType

from insights.analysis import matrix, neighbours
from insights.leaderboard.published import Publication
from insights.results.case import INPUTS, Case
from insights.results.result import Machine, Result, Run
from insights.text import clock, count, figure, shape
from insights.views.console import bars, facts, line, table
from insights.workloads import WORKLOADS


def planned(cases: Sequence[Case], machine: Machine) -> RenderableType:
    def row(case: Case) -> list[str]:
        side = INPUTS[case.input][0] if case.input else 32 if case.model in WORKLOADS else None
        size = (shape((3, side, side)) if side else "its own") + (f"/{INPUTS[case.input][1]}" if case.input else "")
        step = f"{case.phase} {case.devices[0]}" if case.phase else case.tier
        return [case.model, size, case.mode, case.dtype, step, str(case.batch or "auto")]

    if not cases:
        return line("Every case already has its result.", "bold")
    last = "Phase, device" if cases[0].phase else "Tier"
    names = ", ".join(dict.fromkeys(device.name for device in machine.devices))
    return Group(
        line(f"{count(len(cases), 'case')} would run on {names}", "bold"),
        table(("Model", "Input", "Mode", "Precision", last, "Batch"), map(row, cases), words=5),
    )


def _input(result: Result, run: Run) -> str:
    """A failed case may never have learned its shape, but its plan knows."""
    if result.workload:
        classes = f", {result.workload.classes} classes" if result.workload.classes else ""
        return f", input {shape(result.workload.input)}{classes}"
    planned_input = run.plan[result.case].input if result.case is not None and result.case < len(run.plan) else None
    side, classes_count = INPUTS[planned_input] if planned_input else (None, None)
    twins = (other for other in run.results if other.workload and other.model == result.model)
    if side:
        return f", input {shape((3, side, side))}, {classes_count} classes"
    return next((_input(twin, run) for twin in twins), "")


def tables(run: Run) -> Iterator[RenderableType]:
    """One small table a workload, which keeps long model names out of the columns."""
    over_fp32 = dict(zip(map(id, run.results), matrix.gains(run.results, "dtype", "FP32"), strict=True))
    over_base = dict(zip(map(id, run.results), matrix.gains(run.results, "tier", "base"), strict=True))
    several_tiers = len({result.tier for result in run.results}) > 1
    replays = any(result.settings and result.settings.graph for result in run.results)

    def gain(gains: dict[int, float | None], baseline: Callable[[Result], bool]) -> Callable[[Result], str | None]:
        return lambda r: f"{value:.2f}x" if (value := gains[id(r)]) and not baseline(r) else None

    def speed(result: Result) -> str:
        eager = replays and result.settings and not result.settings.graph and result.tier != "classic"
        return "failed" if not result.ok else figure(result.images_per_s) + ("*" if eager else "")

    columns: dict[str, Callable[[Result], str | None]] = {
        "Precision": lambda r: r.dtype + "+" * _reduced(r),
        "Tier": lambda r: r.tier if several_tiers else None,
        "Batch": lambda r: str(r.batch or "auto"),
        "Score": lambda r: figure(r.score) if r.score else None,
        "Images\n/s": speed,
        "+/-\n%": lambda r: None if r.interval_percent is None else f"{r.interval_percent:.1f}",
        "ms/\nimage": lambda r: figure(r.ms_per_image) if r.ok else None,
        "TFLOP\n/s": lambda r: figure(r.tflops) if r.tflops else None,
        "Peak\nGiB": lambda r: f"{r.peak_memory_bytes / 2**30:.1f}" if r.peak_memory_bytes else None,
        "Over\nFP32": gain(over_fp32, lambda r: r.dtype == "FP32"),
        "Over\nbase": gain(over_base, lambda r: r.tier != "peak"),
        "Median\nms": lambda r: figure(r.latency.median_ms) if r.latency else None,
        "p99\nms": lambda r: figure(r.latency.p99_ms) if r.latency else None,
        "Epoch": lambda r: clock(r.epoch.seconds) + "~" * r.epoch.projected if r.epoch else None,
        "Scaling": lambda r: f"{r.scaling.efficiency:.0%}" if r.scaling and r.scaling.efficiency else None,
        "Images\n/joule": lambda r: figure(r.images_per_joule) if r.images_per_joule else None,
    }
    for title, group in itertools.groupby(run.results, lambda r: f"{r.model} {r.mode}{_input(r, run)}"):
        results = list(group)
        cells = {name: values for name, cell in columns.items() if any(values := [cell(r) for r in results])}
        for spare in ("Images\n/joule", "ms/\nimage", "TFLOP\n/s", "+/-\n%"):  # in the order that they can be missed
            if _width(cells) > 80:
                cells.pop(spare, None)
        yield from ("", line(title, "bold"))
        rows = zip(*([value or "" for value in values] for values in cells.values()), strict=True)
        yield table(list(cells), rows, words=0, roomy=_width(cells) + len(cells) <= 80)
        yield from published(results)
    legend = {
        "+/- is the 95% interval.": True,
        "FP32+ is the vendor's default, with TF32 in convolutions.": any(map(_reduced, run.results)),
        "* ran eagerly, not as a graph.": any(speed(result).endswith("*") for result in run.results),
        "Median and p99 are one batch's latency.": any(result.latency for result in run.results),
        "~ is projected from a sample.": any(result.epoch and result.epoch.projected for result in run.results),
        "Scaling is the share of one device's speed that each keeps.": any(result.scaling for result in run.results),
        "Every figure shown passed its check.": True,
    }
    yield from ("", line(" ".join(words for words, applies in legend.items() if applies), "dim"))


def _reduced(result: Result) -> bool:
    return result.settings is not None and result.settings.arithmetic == "TF32-CONV"


def _width(cells: dict[str, list[str | None]]) -> int:
    return sum(1 + max(len(text or "") for text in (*name.split("\n"), *values)) for name, values in cells.items()) - 1


def published(results: Sequence[Result]) -> Iterator[RenderableType]:
    names = {"TF32-CONV": "TF32 conv."}  # in convolutions alone
    rows: dict[str, list[str]] = {}
    for row in dict.fromkeys(row for result in results for row in neighbours.published_beside(result)):
        label = f"Published {names.get(row.arithmetic, row.arithmetic)}"
        rows.setdefault(label, []).append(f"{row.device}: {figure(row.images_per_s)}")
    if rows:
        yield facts(((label, "; ".join(words)) for label, words in rows.items()), style="dim")


def sources(results: Sequence[Result]) -> Iterator[RenderableType]:
    used: dict[Publication, set[str]] = {}
    for row in (row for result in results for row in neighbours.published_beside(result)):
        used.setdefault(row.source, set()).add(row.device)
    if used:
        yield from ("", line("Published figures are images/s, by other protocols than ours", "bold"))
    for source, names in used.items():
        yield line(f"{', '.join(sorted(names))}: {source.protocol}. Source: {source.credit}.", "dim")


def sweeps(run: Run) -> Iterator[RenderableType]:
    for sweep in matrix.sweeps(run.results):
        example = sweep.example
        tier = "" if example.tier == "base" else f" {example.tier}"
        yield from ("", line(f"{example.model} {example.mode} {example.dtype}{tier} by batch (images/s)", "bold"))
        yield bars([(f"batch {batch}", speed, batch == sweep.enough) for batch, speed in sweep.points])
        yield line(f"Batch {sweep.enough} is the smallest within 5% of the best.")


def suite(run: Run) -> Iterator[RenderableType]:
    if run.suite and (means := matrix.geometric_means(run)):
        yield ""
        for tier, mean in means.items():
            cases = count(sum(result.tier == tier for result in run.results), "case")
            name = f"{run.suite} suite in {tier}" if len(means) > 1 else f"{run.suite} suite"
            yield line(f"Geometric mean of the {name}: {figure(mean)} images/s over {cases}", "bold")
    elif run.suite:
        yield from (
            "",
            line("No geometric mean: a case failed or has not run. --resume FILE tries those again.", "bold"),
        )
