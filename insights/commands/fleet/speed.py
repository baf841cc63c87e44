"""Holds each figure to the fleet's standard, and to the same card's earlier run."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence

from insights.commands.fleet import findings
from insights.commands.fleet.evidence import Dossier, Speed, Work
from insights.commands.fleet.records import Standard
from insights.judges import references
from insights.judges.standard import standard_of


def against_fleet(nodes: Sequence[Dossier], tolerance: float) -> list[Standard]:
    groups: defaultdict[tuple[Work, str], list[tuple[Dossier, Speed]]] = defaultdict(list)
    for node in nodes:
        for speed in node.speeds:
            groups[speed.work, speed.link].append((node, speed))
    return [_judge_group(work, link, members, tolerance) for (work, link), members in groups.items()]


def _judge_group(work: Work, link: str, members: list[tuple[Dossier, Speed]], tolerance: float) -> Standard:
    rates, allowed = sorted(speed.rate for _, speed in members), max(tolerance, work.allowance)
    subject = "the hardware tests" if work.allowance else work.label  # one finding for them all
    on_record = max(speed.on_record or 0 for _, speed in members)
    standard, nodes = standard_of(rates, allowed, on_record), len({node.name for node, _ in members})
    least = standard * (1 - allowed / 100)
    sound = len(rates) - bisect_left(rates, least)
    for node, speed in members:
        percent = 100 * (speed.rate / standard - 1)
        if nodes > 1 or speed.rate < least:  # a node's own cards and runs can convict it, but not clear it
            speed.percent = percent
        if speed.rate < least:
            node.add(findings.SLOW(work=work.label, behind=-percent, sound=sound, of=len(rates)), speed.card)
            continue
        for finding in speed.outside:
            if finding.code != references.NO_REFERENCE.name:
                node.add(finding, speed.card)
            elif nodes == 1 and speed.baseline_percent is None:
                node.add(findings.ALONE(work=subject), speed.card)
            else:
                node.add(findings.FLEET_ONLY(work=subject))
    return Standard(
        work=work.label + link, device=work.device, nodes=nodes, rate=standard, unit=work.unit, slowest=rates[0]
    )


def against_baseline(node: Dossier, before: Dossier | None, tolerance: float) -> None:
    if before is None or not before.runs:
        node.add(findings.NO_BASELINE())
        return
    if node.card_count < before.card_count:
        node.add(findings.CARDS_LOST(cards=node.card_count, before=before.card_count))
    own = {run.timings for run in node.runs}
    runs = [run for run in before.runs if run.timings not in own and run.time <= node.runs[-1].time]
    if not runs:
        node.add(findings.NOT_EARLIER())
        return
    earlier = {(speed.work, speed.cards): (speed.rate, run) for run in runs for speed in run.speeds}  # the newest
    for speed in node.speeds:
        if (speed.work, speed.cards) not in earlier:
            node.add(findings.NOT_IN_BASELINE(work=speed.work.label), speed.card)
            continue
        rate, run = earlier[speed.work, speed.cards]
        speed.baseline_percent = percent = 100 * (speed.rate / rate - 1)
        if percent < -max(tolerance, speed.work.allowance):
            node.add(findings.SLOWED(work=speed.work.label, behind=-percent, date=run.date), speed.card)
    repeated = {(speed.work, speed.cards) for speed in node.speeds}
    for speed in runs[-1].speeds:
        if (speed.work, speed.cards) not in repeated:
            node.add(findings.NOT_REPEATED(work=speed.work.label), speed.card)
