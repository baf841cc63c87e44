"""Everything that can keep a file off the leaderboard. A code is its rule's name, so several wordings may share one."""

from insights.core.finding import Code
from insights.core.stats import FEWEST_BLOCKS, FEWEST_SECONDS
from insights.core.text import count, figure

_AS_WRITTEN = "Submit the file as Insights wrote it."


def _edited(name: str, stated: str, true: str, others: str) -> str:
    also = f" Also wrong: {others}." if others else ""
    return f"The {name} is {stated}, but the raw values give {true}.{also} {_AS_WRITTEN}"


def _too_fast(needed: float, most: float, unit: str, device: str, arithmetic: str) -> str:
    beyond = f"beyond the {figure(most)} that {device} could reach in {arithmetic}"
    return f"This speed takes {figure(needed)} {unit}, {beyond}. {_AS_WRITTEN}"


def _too_few_blocks(blocks: int, seconds: float) -> str:
    least = f"the leaderboard needs {FEWEST_BLOCKS} timings and {FEWEST_SECONDS:g} s"
    timed = f"{count(blocks, 'timing')} in {seconds:.2f} s"
    return f"The run is too short: {timed}, and {least}. Run again without --seconds."


def _unsteady(interval: float, most: float, how: str) -> str:
    shown = max(interval, most + 0.1)  # or it could round to the limit itself
    known = f"its speed is known only to within {shown:.1f}%, and the leaderboard needs {most:g}%"
    return f"The run is unsteady: {known}. Close other programs, and run again{f' {how}' if how else ''}."


# The file is damaged, or contradicts itself or the protocol.
UNREADABLE = Code("format", "faulty", "{reason}")
BAD_DATE = Code("date", "faulty", "The date {date!r} {fault}. Set the clock, and measure again.")
BAD_TIMES = Code(
    "date", "faulty", "Its start and end are impossible dates for these blocks. Set the clock, and run again."
)
NO_VERSIONS = Code("versions", "faulty", f"It lacks the version of: {{missing}}. {_AS_WRITTEN}")
LONG_TEXT = Code("text", "faulty", "A name or the note is over {most} characters. Shorten it.")
NAMELESS = Code("text", "faulty", f"A device has no name or no vendor. {_AS_WRITTEN}")
NO_FIGURES = Code("figures", "faulty", f"It failed or has no timed blocks, so it can have no score. {_AS_WRITTEN}")
EDITED = Code("figures", "faulty", _edited)
CHANGED = Code(
    "workload", "faulty", "The workload is changed from the {tier} tier's in: {changes}. Run it with its defaults."
)
OTHER_TIER = Code("tier", "faulty", f"It is marked as the {{tier}} tier, but {{reason}}. {_AS_WRITTEN}")
BAD_MEMORY = Code("memory", "faulty", f"Its memory contradicts the rest of it: {{reason}}. {_AS_WRITTEN}")
NO_CHECK = Code("check", "faulty", f"The correctness check is missing. {_AS_WRITTEN}")
BAD_CHECK = Code("check", "faulty", "The correctness check does not hold: {faults}. Measure again, for longer.")
PART_BATCH = Code("blocks", "faulty", f"A block does not hold whole batches of {{batch}}. {_AS_WRITTEN}")
WRONG_COUNT = Code(
    "blocks", "faulty", f"The blocks hold {{held:,}} {{noun}}, but its -s and -e make {{expected:,}}. {_AS_WRITTEN}"
)
TOO_FAST = Code("speed", "faulty", _too_fast)
DUPLICATE = Code("duplicate", "faulty", "It is a duplicate of a result in {file}. Submit each run once.")

# The run's conditions were poor, which casts no doubt on the file's other results.
FEW_BLOCKS = Code("short", "degraded", _too_few_blocks)
BRIEF = Code(
    "short",
    "degraded",
    f"The run is too short: {{seconds:.2f}} s, where {FEWEST_SECONDS:g} s is the least. Run again with a larger -s.",
)
UNSTEADY = Code("unsteady", "degraded", _unsteady)
SHARED = Code("shared", "degraded", "Another process used the card during the run. Stop it, and measure again.")
STALLED = Code(
    "suspended",
    "degraded",
    "It stood still for {lost:.0f} of its {seconds:.0f} s: it was suspended, or slow to start. "
    "Run it again without a pause, with a larger -s or -e.",
)

# There is nothing that this release can judge.
LATER_RELEASE = Code("version", "unjudged", "This release does not know {work}. Upgrade Insights.")
EMPTY = Code("empty", "unjudged", "It holds no score to rank. Run Insights with its default model.")
