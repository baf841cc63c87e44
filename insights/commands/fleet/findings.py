"""What `fleet` can find, and the status that each finding gives a node."""

from typing import Any

from msgspec.structs import replace

from insights.commands.fleet.records import Status
from insights.commands.health import findings as health
from insights.core.finding import Code, Finding
from insights.core.text import count
from insights.judges import references, results


def _fewer_cards(cards: int, usual: int, device: str) -> str:
    return f"It has {cards} x {device}, where other nodes have {usual}. Check that its driver lists every card."


def _untested(cards: int, of: int) -> str:
    return f"{cards} of its {of} cards {'was' if cards == 1 else 'were'} not tested. The health command tests them all."


def _stale(date: str, newest: str, node: str) -> str:
    return f"Its newest run is from {date}, and {node}'s from {newest}. Measure it again, or raise --stale-after."


def _left_out(files: int) -> str:
    return f"Ignored, because it has a newer run: {count(files, 'stale file')}."


def _missing(nodes: int) -> str:
    return f"{count(nodes, 'node')} left no file. Check that the job ran everywhere."


def _too_few_names(nodes: int, expected: int, files: int) -> str:
    return (
        f"The files name {count(nodes, 'node')}, not {expected:,}, and {files:,} of them share a name. "
        "Give each machine its own --node, and check that the job ran everywhere."
    )


def _uncounted(runs: int, least: int) -> str:
    return (
        f"The files cannot tell how many machines there are: {runs:,} unnamed runs may come from as few as "
        f"{count(least, 'machine')}. Measure each with --node NAME."
    )


# fmt: off
UNREADABLE = Code("unreadable", "unjudged", "{reason}")
COPY = Code("copied-file", "degraded", "Its file is a copy of {node}'s. Run the test on this node itself.")
CHECK_FAILED = Code("check-not-passed", "faulty", "{work} did not pass its check. Test it with the health command.")
NOT_PASSED = Code("run-not-passed", "unjudged", "Its {command} did not pass. The show command on its file says why.")
NO_READINGS = Code(
    "speed-only", "warning", "Its driver gave no readings, so throttling and memory errors were not judged.")
UNDATED = Code("undated", "unjudged", "Its file does not say when it was measured. Measure it again.")
STALE = Code("stale", "unjudged", _stale)
LEFT_OUT = Code("stale-left-out", "note", _left_out)

SLOW = Code(
    "behind-fleet", "degraded",
    "{work} is {behind:.1f}% below the fleet's standard, which {sound:,} of {of:,} results meet.")
ALONE = Code(
    "nothing-to-compare", "unjudged",
    "There is nothing to compare its speed with: no other node ran {work} on this device, and there is no rating or "
    "run on record for it. Add another node's run, or an earlier one with --baseline.")
FLEET_ONLY = Code(
    "no-outside-reference", "note",
    "There is no rating or run on record for {work}, so a fault that every node shares would not show.")

FEWER_CARDS = Code("fewer-cards", "degraded", _fewer_cards)
UNTESTED = Code("cards-untested", "warning", _untested)
OTHER_DEVICE = Code(
    "other-device", "unjudged",
    "It has {device}, where the fleet has {usual}. Check its devices, or judge each kind of node apart.")
OTHER_WORK = Code(
    "other-work", "unjudged", "It did other work than the fleet: {difference}. Run the same command on every node.")
ODD_LINK = Code(
    "odd-link", "warning",
    "It copies{link}, where most nodes with the same host copy{usual}. If they are built alike, check its slot.")
ODD_SOFTWARE = Code("odd-software", "note", "It has {name} {version}, where most have {usual}.")

SLOWED = Code("behind-baseline", "degraded", "{work} is {behind:.1f}% below its own run of {date}.")
NO_BASELINE = Code(
    "no-baseline", "unjudged", "The baseline has no readable run under its name. Add one, with the same --node.")
NOT_IN_BASELINE = Code(
    "not-in-baseline", "unjudged",
    "The baseline has no figure for {work}. Run the same command as for the baseline.")
NOT_REPEATED = Code(
    "not-repeated", "unjudged",
    "{work} is in the baseline, and was not measured again. Run the same command as for the baseline.")
NOT_EARLIER = Code(
    "baseline-not-earlier", "unjudged",
    "Its baseline is the same run or a later one. Measure it again, and give --baseline the earlier runs.")
CARDS_LOST = Code(
    "cards-lost", "degraded",
    "It has {cards} of the {before} cards that it had in the baseline. Check that its driver lists every card.")

SHARED_NAME = Code(
    "shared-name", "unjudged",
    "{files:,} files share a name, but come from at least {least:,} machines. Give each machine its own --node.")
SEVERAL_RUNS = Code("several-runs", "note", "{files:,} files share a name, so they count as runs of one node.")
UNLISTED = Code("not-in-hosts", "warning", "It is not in the list of hosts.")
MISSING = Code("nodes-missing", "degraded", _missing)
TOO_FEW_NAMES = Code("too-few-names", "degraded", _too_few_names)
UNCOUNTED = Code("machines-uncounted", "unjudged", _uncounted)
# fmt: on

_STATUSES: dict[str, Status] = {
    **{code.name: "failed" for code in (COPY, results.CASE_FAILED, results.CASE_CUT_SHORT, results.CASES_MISSING)},
    **{code.name: "failed" for code in (health.TEST_FAILED, health.TESTS_PENDING)},
    **{code.name: "unreadable" for code in (UNREADABLE, results.UNREAD)},
    **{code.name: "slow" for code in (SLOW, SLOWED, *references.SLOW)},
}
_BY_SEVERITY: dict[str, Status] = {"faulty": "failed", "degraded": "degraded", "unjudged": "unjudged"}


def status_of(finding: Finding) -> Status:
    if finding.severity not in _BY_SEVERITY:
        return "ok"
    return _STATUSES.get(finding.code) or _BY_SEVERITY[finding.severity]


def on_card(finding: Finding, card: int | None) -> Finding:
    """The same finding, about one card. One that names no card is about the whole node."""
    return finding if card is None else replace(finding, values=finding.values | {"card": card})


def sentence(finding: Finding) -> str:
    card = finding.values.get("card")
    return finding.message if card is None else f"Device {card}: {finding.message}"


def behind(finding: Finding) -> float:
    """By how many percent it finds a speed short, or 0."""
    values: dict[str, Any] = finding.values
    if finding.code in (SLOW.name, SLOWED.name):
        return values.get("behind", 0.0)
    if finding.code == references.BEHIND_OTHERS.name and values.get("usual"):
        return 100 * (1 - values["rate"] / values["usual"])
    return 0.0
