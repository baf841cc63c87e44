"""One run as a document, the answer first. The terminal, Markdown and HTML all draw this."""

from collections.abc import Iterator
from pathlib import PurePath

from insights.analysis import health, normal
from insights.results.case import SERVING, title
from insights.results.result import Result, Run
from insights.text import count, figure, memory
from insights.views import checkup, data, overview, score, thermal
from insights.views.document import Facts, Heading, Paragraph, Part, remarks


def document(run: Run) -> list[Part]:
    if run.health:
        return [*checkup.document(run), *remarks("Warning", run.unread, "warning"), Facts(machine(run), "aside")]
    results = [result for result in run.results if not result.phase]
    parts = list(thermal.document(run))
    serves = all(result.ok and result.mode in SERVING for result in results)
    if serves and len({(r.model, r.dtype, r.batch, r.tier) for r in results}) == 1 < len(results):
        # Prefill and decoding are one command's two halves, so each is shown in full.
        rates = " and ".join(f"{figure(result.rate)} tokens/s in {result.mode}" for result in results)
        parts.append(Heading(f"{rates} on {results[0].device_name}", 1))
        for result in results:
            parts += [Heading(result.mode.capitalize()), *list(score.document(result))[1:]]
    elif len(results) > 1:
        parts += [*overview.document(run, results), *_standings(results), *_sections(results)]
    elif results and results[0].ok:
        parts += score.document(results[0])
    elif results:
        parts.append(Heading(f"No result for {_name(results[0])} on {results[0].device_name}", 1, "bad"))
    elif not run.results:
        parts.append(Heading("This file holds no results that can be shown.", 1))
    return [
        *parts[:1],
        *(() if run.verdicts else overview.suite(run)),
        *parts[1:],
        *overview.sources(run.results),
        *_problems(run),
        Facts(machine(run), "aside"),
    ]


def findings(run: Run, file: str) -> list[Part]:
    """The sweeps, thermal curves and bottlenecks that a run has, for a comparison's page."""
    parts = [*overview.sweeps(run.results), *thermal.document(run), *_sections(list(run.results))]
    return [Heading(f"More from {PurePath(file).name}"), *parts] if parts else []


def _standings(results: list[Result]) -> Iterator[Part]:
    """Those that read the same are said once."""
    names: dict[tuple[str, bool], list[str]] = {}
    for result in filter(normal.is_ranked, results):
        names.setdefault(normal.standing(result), []).append(_name(result))
    if names:
        yield Heading("Is it normal?")
    for (words, behind), found in names.items():
        who = found[0] if len(found) == 1 else count(len(found), "case")
        yield Paragraph(f"{who}: {words}", "warning" if behind else "plain")


def _sections(results: list[Result]) -> Iterator[Part]:
    for result in results:
        if parts := [*data.answer(result), *score.sections(result)]:
            yield from (Heading(_name(result)), *parts)


def _name(result: Result) -> str:
    where = f"device {result.devices[0].index} " if result.phase else ""
    return where + title(result.phase, result.model, result.mode, result.dtype, result.batch, result.tier)


def _problems(run: Run) -> list[Part]:
    several = len(run.results) > 1
    errors = [(f"{_name(r)}: " if several else "") + (r.error or "no reason given") for r in run.results if not r.ok]
    alike: dict[str, list[tuple[Result, str]]] = {}  # warnings that differ only in their figures are said once
    for result in run.results:
        for warning in result.warnings:
            if not (normal.is_ranked(result) and "other machine" in warning):  # that stands under its figure
                alike.setdefault(health.gist(warning), []).append((result, warning))
    warnings = []
    for (first, warning), *others in alike.values():
        everywhere = len(others) + 1 == len(run.results) and all(other == warning for _, other in others)
        more = f", and likewise {count(len(others), 'other case')}" if others else ""
        warnings.append(warning if everywhere else f"{_name(first)}{more}: {warning}")
    return [*remarks("Failed", errors, "bad"), *remarks("Warning", [*warnings, *run.unread], "warning")]


def machine(run: Run) -> list[tuple[str, str]]:
    host, versions = run.machine, dict.fromkeys(result.insights or run.insights for result in run.results)
    software = [f"Insights {' and '.join(versions)}", f"Python {host.python}", *map(" ".join, host.libraries.items())]
    system = ", driver ".join(filter(None, (host.os, host.driver)))
    return [
        *([("Node", run.node)] if run.node else ()),
        ("Host", f"{host.cpu}, {count(host.cores, 'core')}, {memory(host.ram_bytes)}, {system}"),
        ("Software", ", ".join(software)),
        ("Measured", run.created),
    ]
