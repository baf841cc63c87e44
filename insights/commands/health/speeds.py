"""Each speed that `health` measured, beside its rating, other machines and the same devices in this machine."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate

from insights.commands.health.findings import BURN_IN_SLOW
from insights.core import stats
from insights.core.finding import Finding, outcome_of
from insights.core.result import Result, Run
from insights.judges import peers, readings, references, standard
from insights.result_file import Speed
from insights.workloads.hardware.findings import BRIEF_SECONDS, FADED
from insights.workloads.hardware.specs import BURN_IN, TESTS

FIRST_SECONDS = 0.25  # a device's power limit has hardly set in by then
BURN_IN_PERCENT = 40.0  # its mix of work depends on the host, and on the precisions that PyTorch offers


def judge(results: Sequence[Result], run: Run, twin_rates: Mapping[int, float]) -> tuple[list[Speed], list[Finding]]:
    """Of one device's good results. An essential test must be held to a reference in at least one precision."""
    speeds, found = [], []
    verdicts: dict[str, list[Finding]] = {}
    for result in results:
        test = TESTS.get(result.model)
        if test and not test.shows_speed:
            continue
        twins = twin_rates.get(id(result))
        own = [*references.judge(result, run), *_behind_twins(result, twins)]
        speeds.append(_speed(result, run, twins, own))
        found += [each for each in own if each.severity == "degraded"][:1]  # the others say the same
        found += references.SLOWER_HOST.among(own)
        if test and test.essential:
            verdicts.setdefault(test.name, []).append(own[0])
    for firsts in verdicts.values():
        if references.NO_REFERENCE.among(firsts) == firsts:
            found.append(firsts[0])
    if outcome_of(found) != "fail":
        for result in (result for result in results if result.model == BURN_IN.name):
            found += _slow_burn_in(result, run, twin_rates.get(id(result)))
    return speeds, _each_reason_once(found)


def _slow_burn_in(result: Result, run: Run, twins: float | None) -> Iterator[Finding]:
    """A device that collapsed after its speeds were measured is slow from the burn-in's start, so it shows no fade."""
    if result.devices[0].threads or FADED.among(result.codes) or stats.total(result.blocks).seconds < BRIEF_SECONDS:
        return
    busy = stats.mean(result.telemetry[0].samples, "utilization_percent") if result.telemetry else None
    if busy is not None and busy < readings.BUSY_DEVICE_PERCENT:  # it waited for its host
        return
    usual = max(twins or 0, statistics.median(references.on_record(result, run) or [0]))
    if usual and (percent := 100 * (1 - references.steady_rate(result) / usual)) > BURN_IN_PERCENT:
        yield BURN_IN_SLOW(percent=percent)


def _each_reason_once(findings: Sequence[Finding]) -> list[Finding]:
    unjudged = references.NO_REFERENCE.among(findings)
    if len(unjudged) < 2 or len({each.values["reason"] for each in unjudged}) > 1:
        return list(findings)
    merged = references.NO_REFERENCE(test="Its speed", reason=unjudged[0].values["reason"])
    return [*(each for each in findings if each not in unjudged), merged]


def twin_rates(run: Run) -> dict[int, float]:
    """By a result's `id`: the rate that it is held to among the same devices in this machine."""
    groups: dict[object, list[tuple[float, Result]]] = {}
    for result in (result for result in run.results if result.ok):
        over_link = result.model in TESTS and TESTS[result.model].over_link  # a slot's design is no fault
        links = tuple((each.link_width, each.link_generation) for each in result.telemetry if over_link)
        groups.setdefault((peers.kind(result), links), []).append((references.steady_rate(result), result))
    found = {}
    for group in groups.values():
        for own, result in group:
            if rates := [rate for rate, other in group if other is not result]:
                found[id(result)] = standard.of_twins(own, rates, references.allowance(result) or peers.BEHIND_PERCENT)
    return found


def _behind_twins(result: Result, twins: float | None) -> Iterator[Finding]:
    allowed = references.allowance(result)
    if twins and allowed and not references.why_incomparable(result):
        percent = 100 * (1 - references.steady_rate(result) / twins)
        if percent > allowed:
            yield references.BEHIND_TWINS(test=references.label(result), percent=percent)


def _first_rate(result: Result) -> float:
    starts = accumulate((block.seconds for block in result.blocks), initial=0.0)
    return max(stats.rate([b]) for b, start in zip(result.blocks, starts, strict=False) if start < FIRST_SECONDS)


def _speed(result: Result, run: Run, twins: float | None, found: Sequence[Finding]) -> Speed:
    rate, (unit, size), test = references.steady_rate(result), references.unit(result), TESTS.get(result.model)
    rated, others = references.rated(result), references.others(result, run)
    return Speed(
        test=references.label(result),
        unit=unit,
        figure=rate / size,
        first=_first_rate(result) / size if test and test.fades else None,
        outcome=outcome_of(found),
        of_rating=rate / rated.rate if rated else None,
        rating=rated.source if rated else None,
        of_others=rate / statistics.median(others) if others else None,
        machines=len(others),
        of_twins=rate / twins if twins else None,
    )
