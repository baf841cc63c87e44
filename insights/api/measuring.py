"""Finds the device, plans and measures."""

import contextlib
import dataclasses
import functools
import os
import tempfile
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

import backends
from backends import host
from backends.device import Device
from insights import __version__
from insights.analysis.review import review
from insights.datasets.index import Index
from insights.errors import RunError
from insights.options import from_keywords
from insights.results import store
from insights.results.result import Run
from insights.results.saving import Saver, new_name
from insights.runner import discover, plan, resume
from insights.runner.pool import Pool
from insights.runner.privacy import scrub
from insights.runner.protocol import Found
from insights.runner.request import TABLE_OPTIONS, Request
from insights.runner.session import Observer, Session
from insights.workloads import names


def run(**options: Any) -> Run:
    """Measure, with the long flags as keywords. It saves only with `output=` or `resume=`.

    A case that fails is a result with its `error`. Raises UsageError for bad input, and RunError if nothing can run
    or the file cannot be written.
    """
    return _finish(measure(from_keywords(Request, options), Observer()))


def health(**options: Any) -> Run:
    """Test the devices, as `run` measures them. The run's `health` has a verdict for each."""
    return _finish(measure(dataclasses.replace(from_keywords(Request, options), health=True), Observer()))


def _finish(ending: "Ending") -> Run:
    if ending.interrupted:
        raise KeyboardInterrupt
    if ending.unsaved:
        raise RunError(ending.unsaved)
    if ending.diverted:
        warnings.warn(f"{ending.diverted} This one is in {ending.path}.", stacklevel=3)
    return ending.run


def devices() -> list[Device]:
    """Every device that can be measured here, the accelerators first."""
    return [device for found in probe_all() for device in found.devices]


def probe_all() -> list[Found]:
    with contextlib.closing(Pool()) as pool:
        return list(discover.probe(pool, backends.REGISTRY))


@dataclass(frozen=True)
class Ending:
    run: Run
    path: Path | None = None
    interrupted: bool = False
    unsaved: str | None = None  # why not, and where the results are instead
    diverted: str | None = None  # why `path` is not the one that was asked for


def measure(request: Request, observer: Observer, folder: Path | None = None) -> Ending:
    """`folder` takes the file if the request names no place. All that can be is checked before a worker starts."""
    request.require_consistent()
    earlier = resume.read(request) if request.resume else None
    sources = resume.sources(request, earlier)
    saver = _destination(request, folder) if request.cluster.leads and not request.dry_run else None
    models = [each.model for each in (earlier.plan if earlier else plan.typed_members(request))]
    with contextlib.closing(Pool(["timm"] if any(map(names.may_be_timms, models)) else [], observer.echo)) as pool:
        lookup = functools.cache(functools.partial(discover.list_models, pool, request.timeout))
        members = plan.members(request, lookup)
        dataset = _index(request, request.data, observer) if request.data else None
        observer.stage("Starting PyTorch and looking for devices")
        backend = request.backend or (earlier.machine.devices[0].backend if earlier else None)
        found, notes = discover.choose(pool, backend, request.timeout)
        machine = discover.machine(found)
        if earlier:
            resume.require_same_machine(earlier.machine, machine)
            tolerance = request.tolerance
            run = earlier if tolerance is None else review(replace(earlier, tolerance_percent=tolerance))
        else:
            cases, more = plan.plan(request, members, found.devices, host.cores())
            notes += more
            run = Run(
                insights=__version__,
                created=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
                machine=machine,
                node=request.node,
                suite=request.suite,
                notes=tuple(map(scrub, notes)),
                results=(),
                tolerance_percent=request.tolerance,
                plan=tuple(cases),
            )
        for note in notes:
            observer.note(note)
        if request.dry_run:
            return Ending(run)
        session = Session(pool, found.devices, run, saver, observer, request, sources, dataset)
        interrupted = False
        try:
            session.execute()
        except KeyboardInterrupt:
            interrupted = True
    unsaved = _rescue(session) if session.unsaved else None
    path, diverted = (saver.path, saver.diverted) if saver else (None, None)
    return Ending(session.run, path, interrupted, unsaved, diverted)


def _destination(request: Request, folder: Path | None) -> Saver | None:
    named = request.output or request.resume
    if named and not (os.path.isdir(named) or str(named).endswith(os.sep)):
        return Saver(Path(named))
    folder = Path(named) if named else folder
    return Saver(folder / new_name(request.node)) if folder else None


def _index(request: Request, data: Path, observer: Observer) -> Index:
    from insights.datasets.opening import open_dataset  # here, since Pillow and NumPy are slow to import

    flags = {name: getattr(request, name) for name in TABLE_OPTIONS}
    index = open_dataset(data, progress=lambda seen: observer.stage(f"Indexing the dataset: {seen:,} entries"), **flags)
    for note in index.notes:
        observer.note(note)
    return index


def _rescue(session: Session) -> str:
    """The destination failed after the work was done, so try the temporary folder."""
    assert session.unsaved and session.saver
    trouble = f"Cannot write {session.saver.path}: {session.unsaved.strerror}."
    try:
        spare = Path(tempfile.gettempdir(), f"insights-{time.time_ns()}.json")
        store.write(spare, session.run)
    except OSError:
        return f"{trouble} The results are not saved: free some space, or choose another place with -o."
    return f"{trouble} The results are in {spare} instead."
