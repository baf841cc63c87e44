"""The commands that measure: the default one, `health` and `thermal`."""

import sys
import time
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from insights.cli import COMMANDS, INTERRUPTED, output
from insights.options import flag, json_flag, parse
from insights.runner.request import CLASSIC, HEALTH_OPTIONS, MACHINES, OUTPUT, THERMAL, Request
from insights.text import count

if TYPE_CHECKING:
    from insights.api.measuring import Ending

LINGER_SECONDS = 6.0
RUN = """Without a command it trains a fixed ResNet50 on the device that it finds,
checks the arithmetic and prints a score: -mt resnet50 -bs 256 -dt FP16
Lists with commas in -mt, -bs, -dt, --mode and --tier make a matrix."""
SOAK = """Measures each device cold, then alone for --seconds, then with all the chosen
devices working at once, and says what slows it. -bs is each device's batch."""
HEALTH = """Tests every device's arithmetic, memory and links, burns it in at full power,
and says healthy, degraded, faulty or unknown. Exits with 1 unless all are healthy."""


@dataclass(frozen=True)
class RunOptions(Request):
    verbose: bool = flag(False, "-v", "--verbose", group=OUTPUT, help="show what workers print, tracebacks too")
    json: bool = json_flag(OUTPUT)


def main(arguments: list[str]) -> int:
    commands = "\n".join(f"  {name:13}{purpose}" for name, purpose in COMMANDS.items())
    description = f"commands, each with its own --help:\n{commands}\n\n{RUN}"
    return _measure(parse(RunOptions, arguments, "run", description, hidden=[THERMAL]))


def thermal(arguments: list[str]) -> int:
    options = parse(RunOptions, arguments, "thermal", SOAK, hidden=[CLASSIC, MACHINES, "no_diagnosis"])
    return _measure(replace(options, thermal=True))


def health(arguments: list[str]) -> int:
    hidden = [field.name for field in fields(Request) if field.name not in HEALTH_OPTIONS]
    return _measure(replace(parse(RunOptions, arguments, "health", HEALTH, hidden=hidden), health=True))


def _measure(options: RunOptions) -> int:
    from insights.api.measuring import measure
    from insights.views import plan, report
    from insights.views.progress import Progress

    with Progress(sys.stderr, quiet=bool(options.cluster.rank), verbose=options.verbose) as progress:
        ending = measure(options, progress, Path("results"))
    run = ending.run
    if options.dry_run:
        output.print_json(run) if options.json else output.print_document(plan.document(run))
        return 0
    unaccepted = [verdict for verdict in run.verdicts if run.tolerance_percent is not None and not verdict.accepted]
    failed = any(not result.ok for result in run.results) or bool(unaccepted)
    failed |= any(each.verdict != "healthy" for each in run.health)
    if not options.cluster.leads:
        for error in filter(None, (result.error for result in run.results)):
            output.error(error)
        if failed and options.cluster.rank:
            time.sleep(LINGER_SECONDS)  # torchrun kills rank 0 as soon as this exits, and it has a result to save
        return INTERRUPTED if ending.interrupted else int(failed)
    if options.json:
        output.print_json(run)
    elif run.results:
        output.print_document(report.document(run))
    if ending.unsaved:
        output.error(ending.unsaved)
    elif run.results:
        output.note(f"{ending.diverted or ''} Saved to {ending.path}")
    for verdict in unaccepted:
        if verdict.accepted is False:
            output.error(f"{verdict.device.title} is outside the tolerance.")
        elif not ending.interrupted:
            output.error(f"{verdict.device.title} could not be judged. Measure it again.")
    return _interrupted(options, ending) if ending.interrupted else int(failed or ending.unsaved is not None)


def _interrupted(options: RunOptions, ending: "Ending") -> int:
    finished = sum(result.ok for result in ending.run.results)
    saved = ending.run.results and not ending.unsaved
    resumable = saved and options.cluster.decides_alone and finished < len(ending.run.plan)
    again = f" Finish the rest with --resume {ending.path}" if resumable else ""
    output.note(f"Interrupted after {count(finished, 'finished case')}.{again}")
    return INTERRUPTED
