"""The verdict of a thermal run. A device passes if it is as fast as it should be when cold, and stays so."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from insights.commands.thermal import causes
from insights.commands.thermal.cards import Card, cards, case_of, hardware_tests, missing_phases
from insights.core import stats
from insights.core.finding import Code, Finding, outcome_of, worst_first, worst_outcome
from insights.core.result import Result
from insights.core.stats import late_rate
from insights.judges import readings, references, results, standard
from insights.result_file import SavedRun, Verdict
from insights.workloads import labels
from insights.workloads.hardware.specs import PRODUCTS, TEST

USUAL_TOLERANCE = 5.0
NOTICEABLE_PERCENT = 3.0  # a larger loss needs a cause, even within the tolerance
Gap = tuple[float, Result]  # the percent by which a long phase ended behind


def _kept(percent: float, phase: str, against: str) -> str:
    return f"It ended the {phase} phase {abs(percent):.1f}% {'behind' if percent > 0 else 'ahead of'} {against}."


# fmt: off
FADED = Code(
    "faded", "degraded",
    "It ended the {phase} phase {percent:.1f}% behind its cold speed, outside the {tolerance:g}% tolerance.")
BEHIND_TWIN = Code(
    "behind-twin", "degraded",
    "It ended the {phase} phase {percent:.1f}% behind the same cards in this machine, outside the {tolerance:g}% "
    "tolerance.")
KEPT_COLD_SPEED = Code("kept-cold-speed", "note", lambda percent, phase: _kept(percent, phase, "its cold speed"))
KEPT_UP = Code(
    "kept-up-with-twin", "note",
    lambda percent, phase: _kept(percent, phase, "the same cards in this machine"))
WRONG_ANSWER = Code("wrong-answer", "faulty", "{case} gave a wrong answer: {error}")
PHASE_MISSING = Code("phase-missing", "unjudged", "Its {phase} phase has not run.")
PHASE_SHORT = Code(
    "phase-short", "unjudged",
    "Its {phase} phase has timings for only {seconds:.0f} of {planned:.0f} s. Measure again.")
COLD_DISTURBED = Code(
    "cold-disturbed", "unjudged",
    "Something held its cold phase back, which could hide a later loss: stop other programs and measure again.")
IN_USE = Code("in-use", "unjudged", "Other processes used it: stop them and measure again.")
NO_READINGS = Code(
    "no-late-readings", "unjudged",
    "There are no temperature or power readings from the end of its {phase} phase. See docs/sensors.md.")
# fmt: on

# The other limits count by what they cost in speed. These would not show there.
_HIDDEN_FAULTS = (
    readings.UNCORRECTED,
    readings.MEMORY_WORN,
    readings.REMAP_FAILED,
    readings.REMAP_PENDING,
    readings.CLOCK_STALLED,
)


def tolerance(run: SavedRun) -> float:
    return USUAL_TOLERANCE if run.tolerance_percent is None else run.tolerance_percent


def review(run: SavedRun) -> SavedRun:
    run = replace(run, results=results.reviewed(run))
    everyone, codes = cards(run), tuple(results.completeness(run))
    found = tuple(_verdict(card, everyone, run) for card in everyone)
    outcome = worst_outcome([outcome_of(codes), worst_outcome(verdict.outcome for verdict in found)])
    return replace(run, verdicts=found, codes=codes, outcome=outcome)


def _verdict(card: Card, everyone: Sequence[Card], run: SavedRun) -> Verdict:
    cold, allowed = card.phases.get("cold"), tolerance(run)
    own, twins = _behind_cold(card), _behind_twins(card, everyone, allowed)
    measured = [*card.phases.values(), *hardware_tests(card.device, run)]
    found = [*_gap(own, allowed, FADED, KEPT_COLD_SPEED), *_gap(twins, allowed, BEHIND_TWIN, KEPT_UP)]
    doubts = list(_doubts(card, measured, run))
    found += (*_cold_speed(card, run), *_faults(measured), *doubts)
    cause: causes.Cause = "healthy" if outcome_of(found) == "pass" else "unknown"
    if worst := _worst([gap for gap in (own, twins) if gap]):
        percent, soak = worst
        if percent > min(NOTICEABLE_PERCENT, allowed):
            blamed = causes.blame(soak, cold)
            cause = causes.CAUSES.get(blamed.code, "unknown")
            if cause != "unknown" or not doubts:  # a doubt is the likelier explanation
                found.append(blamed)
        found += [causes.late_readings(soak, cold)] if causes.is_sensed(soak) else []
    codes, outcome = tuple(worst_first(dict.fromkeys(found))), outcome_of(found)
    return Verdict(
        device=card.device,
        workload=card.workload,
        outcome=outcome,
        cause=cause,
        behind_cold_percent=own[0] if own else None,
        behind_twins_percent=twins[0] if twins else None,
        accepted=None if run.tolerance_percent is None or outcome == "unjudged" else outcome == "pass",
        explanation=" ".join(finding.message for finding in codes),
        codes=codes,
    )


def _worst(gaps: Sequence[Gap]) -> Gap | None:
    return max(gaps, key=lambda gap: gap[0], default=None)


def _behind_cold(card: Card) -> Gap | None:
    cold = card.phases.get("cold")
    return _worst([(100 * (1 - late_rate(soak) / cold.rate), soak) for soak in card.soaks if cold and cold.rate])


def _behind_twins(card: Card, everyone: Sequence[Card], allowed: float) -> Gap | None:
    """A phase that was cut short is cooler than a whole one, so it sets no standard."""
    kind = card.key, card.device.name
    theirs = [soak for c in everyone if c is not card and (c.key, c.device.name) == kind for soak in c.soaks if soak.ok]
    gaps = []
    for soak in card.soaks:
        if rates := [late_rate(other) for other in theirs if other.phase == soak.phase]:
            own = late_rate(soak)
            gaps.append((100 * (1 - own / standard.of_twins(own, rates, allowed)), soak))
    return _worst(gaps)


def _gap(gap: Gap | None, allowed: float, outside: Code, within: Code) -> Iterator[Finding]:
    if gap:
        values = {"percent": gap[0], "phase": gap[1].phase}
        yield outside(**values, tolerance=allowed) if gap[0] > allowed else within(**values)


def _cold_speed(card: Card, run: SavedRun) -> list[Finding]:
    """Any shortfall fails it. To pass, its arithmetic needs a reference: the model's speed, or else the products'."""
    cold = card.phases.get("cold")
    measured = [*([replace(cold, phase=None)] if cold else ()), *hardware_tests(card.device, run)]
    judged = [(result, references.judge(result, run)) for result in measured if result.ok]
    held = [finding for _, found in judged for finding in found if finding.severity != "unjudged"]
    arithmetic = [found for result, found in judged if result.mode != TEST or result.model == PRODUCTS.name]
    if any(outcome_of(found) != "unjudged" for found in arithmetic):
        return held
    return [*held, *(arithmetic[-1] if arithmetic else ())]  # with neither, the cold phase has its own finding


def _faults(measured: Sequence[Result]) -> Iterator[Finding]:
    limits: dict[str, Finding] = {}
    for result in measured:
        if result.cause == "check":
            yield WRONG_ANSWER(case=labels.title(result), error=result.error or "no details")
        elif shortcoming := results.shortcoming(result):
            yield shortcoming
        yield from (finding for finding in result.codes if outcome_of([finding]) == "fail")
        found = [finding for telemetry in result.telemetry for finding in readings.limits(telemetry)]
        limits |= {code.name: finding for code in _HIDDEN_FAULTS for finding in code.among(found)}
    yield from limits.values()


def _doubts(card: Card, measured: Sequence[Result], run: SavedRun) -> Iterator[Finding]:
    yield from (PHASE_MISSING(phase=phase) for phase in missing_phases(card, run))
    if any(telemetry.other_processes for result in measured for telemetry in result.telemetry):
        yield IN_USE()
    cold = card.phases.get("cold")
    for soak in card.soaks:
        # Heat makes no device faster, so a cold speed well below a later one was held back.
        if cold and cold.rate and 100 * (1 - cold.rate / late_rate(soak)) > max(NOTICEABLE_PERCENT, tolerance(run)):
            yield COLD_DISTURBED()
        seconds, case = stats.total(soak.blocks).seconds, case_of(soak, run)
        if soak.ok and case and seconds < 0.9 * case.seconds:
            yield PHASE_SHORT(phase=soak.phase, seconds=seconds, planned=case.seconds)
        if not causes.is_sensed(soak):
            yield NO_READINGS(phase=soak.phase)
