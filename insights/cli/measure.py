"""What `run` and `thermal` share. The input is checked before anything slow is imported."""

import os
import secrets
import time
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from insights.cli import flags
from insights.cli.flags import RunOptions
from insights.errors import UsageError
from insights.runner.request import Request
from insights.workloads import names

if TYPE_CHECKING:
    from insights.results.result import Run

# Options that say where things are or how to report, and so leave a file's cases as they are.
BESIDE_RESUME = {"resume", "output", "json", "verbose", "timeout", "no_sensors", "dry_run", "tolerance", "suite"}
BESIDE_RESUME |= {"device", "data", "file_column", "label_column", "split_column", "image_root"}


def measure(options: RunOptions) -> int:
    request, backend = flags.request(options), flags.backend(options)
    entries, sources = request.entries()

    from insights.results import store

    earlier = None
    if options.resume:
        _require_only_paths(options)
        earlier = store.read(options.resume)
        _require_resumable(earlier, request)
        sources = _sources_again([case.model for case in earlier.plan if case.is_custom], sources)
    path = None
    if request.cluster.leads and not options.dry_run:
        path = _destination(options.output or options.resume)
        store.require_writable(path)
        if path.is_file() and path.stat().st_size:
            try:
                store.read(path)
            except UsageError:
                raise UsageError(f"{path} exists and is not a result file. Give -o another name.") from None

    from insights.cli.conduct import conduct

    return conduct(options, request, entries, sources, backend, earlier, path)


def _destination(named: Path | None) -> Path:
    """Two runs that start in the same second still get a file each."""
    name = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}.json"
    return Path("results", name) if named is None else named / name if os.path.isdir(named) else named


def _require_only_paths(options: RunOptions) -> None:
    allowed = BESIDE_RESUME | ({"model"} if all(".py:" in model for model in options.model) else set())
    options = replace(options, huawei=False)  # it only spells -d
    changed = (f for f in fields(options) if f.name not in allowed and getattr(options, f.name) != f.default)
    if names := [field.metadata["args"][0] for field in changed]:
        raise UsageError(f"--resume runs the cases that its file lists. Leave out {', '.join(names)}.")


def _require_resumable(earlier: "Run", request: Request) -> None:
    if not earlier.plan or not earlier.machine.devices:
        raise UsageError("That file lists no cases to finish. Give --resume a file that a run wrote.")
    if request.cluster.rank is not None or any(case.ranks not in (None, len(case.devices)) for case in earlier.plan):
        raise UsageError("A run across machines or under torchrun cannot be resumed. Start its missing cases anew.")
    if request.suite not in (None, earlier.suite):
        raise UsageError(f"That file is not a run of the {request.suite} suite. Leave out --suite.")
    wanted = next((case.data.name for case in earlier.plan if case.data), None)
    if wanted != (request.data and request.data.name):
        fix = f"Add --data PATH/{wanted} to say where its images are" if wanted else "Leave out --data"
        raise UsageError(f"Result files hold no paths. {fix}.")


def _sources_again(models: list[str], given: dict[str, Path]) -> dict[str, Path]:
    """A result file holds no paths, so a user's model is named again unless it lies in this folder."""
    for model in set(models) - given.keys():
        if not os.path.isfile(model.rpartition(":")[0]):
            raise UsageError(f"Result files hold no paths. Add -mt PATH/{model} to say where that model is.")
        given[model] = names.resolve(model, standard=False)[1] or Path()
    return given
