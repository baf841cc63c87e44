"""The command line: one options dataclass and one short function a command."""

import pkgutil
import sys
from collections.abc import Sequence

from insights.cli.signals import interruptible
from insights.errors import RunError, UsageError, did_you_mean

INTERRUPTED = 130

# Each is a module of this package with `main(arguments) -> int`, imported only when it is used.
COMMANDS = {
    "run": "measure and print a score (the default)",
    "devices": "list what was found, and why other backends are missing",
    "health": "test every device for wrong answers and lost speed, in about a minute",
    "fleet": "judge many machines' saved runs against each other",
    "thermal": "measure each device cold, sustained and beside the others",
    "show": "print a saved result",
    "compare": "compare results, published devices and your own figures",
    "submit": "prepare a result for the leaderboard",
    "validate": "check results against the leaderboard's rules",
    "leaderboard": "print the ranking, or build its tables and site",
}
_ELSEWHERE = {"thermal": "run:thermal", "health": "run:health"}


def main(arguments: Sequence[object] | None = None) -> int:
    """Run one command and return its exit status: 0 done, 1 failed, 2 bad usage or input, 130 interrupted."""
    words = [str(word) for word in (sys.argv[1:] if arguments is None else arguments)]  # paths and numbers too
    try:
        command = words.pop(0) if words and not words[0].startswith("-") else "run"
        if command not in COMMANDS:
            hint = did_you_mean(command, COMMANDS) or f" The commands are {', '.join(COMMANDS)}."
            raise UsageError(f"Unknown command {command!r}.{hint}")
        with interruptible():
            return int(pkgutil.resolve_name(f"insights.cli.{_ELSEWHERE.get(command, f'{command}:main')}")(words))
    except SystemExit as done:  # argparse, after --help or --version
        return int(done.code or 0)
    except UsageError as error:
        return _fail(str(error), 2, words)
    except RunError as error:
        return _fail(str(error), 1, words)
    except KeyboardInterrupt:
        return _fail("Interrupted.", INTERRUPTED, words)


def _fail(message: str, status: int, words: list[str]) -> int:
    from insights.cli import output

    output.error(message)
    if "--json" in words:
        output.print_json({"error": message})
    return status
