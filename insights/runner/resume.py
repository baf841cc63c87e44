"""What `--resume` requires, so that one file never mixes the figures of different machines or models."""

import os
from pathlib import Path

from insights import workloads
from insights.errors import UsageError
from insights.results import store
from insights.results.result import Machine, Run
from insights.runner.request import TABLE_OPTIONS, Request
from insights.workloads import HUB, names

# Options that say where things are or how to report, and so leave a file's cases as they are.
_ALLOWED = {"resume", "output", "timeout", "no_sensors", "dry_run", "tolerance", "suite", "device", "data"}


def read(request: Request) -> Run:
    locates = all(names.source(typed) or names.may_be_local(typed) for typed in request.model)
    allowed = _ALLOWED | set(TABLE_OPTIONS) | ({"model"} if locates else set())
    assert request.resume
    if flags := request.flags_besides(allowed):
        raise UsageError(f"--resume runs the cases that its file lists. Leave out {', '.join(flags)}.")
    earlier = store.read(request.resume)
    if earlier.unread:
        raise UsageError(f"Saving that file again would lose a result. {earlier.unread[0]}")
    if not earlier.plan or not earlier.machine.devices:
        raise UsageError("That file lists no cases to finish. Give --resume a file that a run wrote.")
    for case in earlier.plan:
        workloads.of_case(case)  # which raises for a version that this release lacks
    if request.cluster.rank is not None or any(case.ranks not in (None, len(case.devices)) for case in earlier.plan):
        raise UsageError("A run across machines or under torchrun cannot be resumed. Start its missing cases anew.")
    if request.suite not in (None, earlier.suite):
        raise UsageError(f"That file is not a run of the {request.suite} suite. Leave out --suite.")
    wanted = next((case.data.name for case in earlier.plan if case.data), None)
    if wanted != (request.loading and request.loading.name):
        fix = f"Add --data PATH/{wanted} to say where its images are" if wanted else "Leave out --data"
        raise UsageError(f"Result files hold no paths. {fix}.")
    return earlier


def sources(request: Request, earlier: Run | None) -> dict[str, Path]:
    """The files of the user's models. A result holds no paths, so one is named again unless it lies in this folder."""
    found: dict[str, Path] = {}
    for typed in request.model:
        if (path := names.source(typed)) and found.setdefault(names.public_name(typed, path), path) != path:
            raise UsageError(f"Two models are both called {names.public_name(typed, path)}. Rename one.")
    planned = {case.model for case in earlier.plan} if earlier else set()
    for model in filter(names.may_be_local, planned - {*found, *request.model}):
        if model.startswith(HUB):
            place = model.removeprefix(HUB)
            fix = f"{HUB}PATH/{place} to say where that model is, or -mt {model} if it is the Hub's"
        else:
            place, fix = model.rpartition(":")[0], f"PATH/{model} to say where that model is"
        if not (os.path.exists(place) and (path := names.source(model))):
            raise UsageError(f"Result files hold no paths. Add -mt {fix}.")
        found[model] = path
    return found


def require_same_machine(then: Machine, now: Machine) -> None:
    for name in ("devices", "libraries", "driver", "cpu"):
        if getattr(then, name) != getattr(now, name):
            raise UsageError(f"That file was measured with other {name} than are here now. Start a new run.")
