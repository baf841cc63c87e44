"""The `insights-bench` command. It stands outside `insights`, a name that Red Hat's insights-core installs too."""

import sys
from importlib.util import find_spec
from pathlib import Path


def main() -> int:
    found = find_spec("insights")
    if found and found.origin and any(Path(found.origin).parents[1].glob("insights_core-*-info")):
        print("error: insights-core also installs `insights`. Use a separate virtual environment.", file=sys.stderr)
        return 2
    from insights import cli

    return cli.main()
