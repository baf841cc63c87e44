"""A whole run on the terminal, the answer first. `show` prints the same screen from the file."""

import re
from collections.abc import Iterator

from rich.console import Group, RenderableType

from insights.results.case import title
from insights.results.result import Result, Run
from insights.text import count, memory
from insights.views import data, overview, score
from insights.views.console import facts, line
from insights.views.thermal import thermal


def screen(run: Run) -> RenderableType:
    return Group(*_body(run), *_problems(run), "", _machine(run))


def _body(run: Run) -> Iterator[RenderableType]:
    if not run.results:
        yield line("This file holds no results.")
    elif any(result.phase for result in run.results):
        yield from thermal(run)
    elif len(run.results) == 1:
        yield from _one(run.results[0])
    else:
        first, good = run.results[0], sum(result.ok for result in run.results)
        tiers = ", ".join(dict.fromkeys(result.tier for result in run.results))
        yield line(f"{first.device_name}: {good} of {count(len(run.results), 'case')} measured ({tiers})", "bold")
        yield from overview.tables(run)
        yield from overview.sweeps(run)
        for result in run.results:
            if result.dataset or result.diagnosis:
                yield from ("", line(_name(result), "bold underline"), *data.answer(result))
                yield from (*data.dataset(result), *data.diagnosis(result))
    yield from overview.sources(run.results)
    if not any(result.phase for result in run.results):
        yield from overview.suite(run)


def _one(result: Result) -> Iterator[RenderableType]:
    if not result.ok:
        yield line(f"No result for {_name(result)} on {result.device_name}", "bold red")
        return
    yield from (*score.headline(result), *data.answer(result), "", score.details(result))
    yield from (*data.dataset(result), *data.diagnosis(result), *score.batch_search(result))
    yield from (*score.standing(result), *overview.published([result]))


def _name(result: Result) -> str:
    where = f"device {result.devices[0].index} " if result.phase else ""
    return where + title(result.phase, result.model, result.mode, result.dtype, result.batch, result.tier)


def _problems(run: Run) -> Iterator[RenderableType]:
    several = len(run.results) > 1
    errors = [(f"{_name(r)}: " if several else "") + (r.error or "no reason given") for r in run.results if not r.ok]
    alike: dict[str, list[tuple[Result, str]]] = {}  # warnings that differ only in their figures are said once
    for result in run.results:
        for warning in result.warnings:
            alike.setdefault(re.sub(r"(?<!Device )\b\d[\d.,]*", "", warning), []).append((result, warning))
    warnings = []
    for (first, warning), *others in alike.values():
        everywhere = len(others) + 1 == len(run.results) and all(other == warning for _, other in others)
        more = f", and likewise {count(len(others), 'other case')}" if others else ""
        warnings.append(warning if everywhere else f"{_name(first)}{more}: {warning}")
    if errors or warnings:
        yield ""
    if errors:
        yield facts((("Failed ", error) for error in errors), style="bold red")
    if warnings:
        yield facts((("Warning", warning) for warning in warnings), style="bold yellow")


def _machine(run: Run) -> RenderableType:
    machine = run.machine
    parts = [machine.os, f"{machine.cpu} ({count(machine.cores, 'core')})", f"{memory(machine.ram_bytes)} RAM"]
    parts += [f"driver {machine.driver}"] if machine.driver else []
    parts += [f"{name} {version}" for name, version in machine.libraries.items() if name != "torchvision"]
    return line(", ".join(parts), "dim")
