"""Finds the device, plans, measures, and reports."""

import contextlib
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from backends import host
from insights import __version__
from insights.analysis.review import review
from insights.cli import INTERRUPTED, output
from insights.cli.flags import RunOptions
from insights.datasets import Index, open_dataset
from insights.errors import UsageError
from insights.results import store
from insights.results.result import Machine, Run
from insights.runner import discover
from insights.runner.plan import pending_groups, plan
from insights.runner.pool import Pool
from insights.runner.request import Request
from insights.runner.session import Session
from insights.text import count
from insights.views.overview import planned
from insights.views.progress import Progress
from insights.views.screen import screen
from insights.workloads.suites import Member

LINGER_SECONDS = 6.0


def conduct(
    options: RunOptions,
    request: Request,
    entries: Sequence[Member],
    sources: dict[str, Path],
    backend: str | None,
    earlier: Run | None,
    path: Path | None,
) -> int:
    models = [each.model for each in (earlier.plan if earlier else entries)]
    preload = ["timm"] if any(model.startswith("timm:") for model in models) else []
    if earlier:
        backend = backend or earlier.machine.devices[0].backend
    interrupted, tolerance = False, getattr(options, "tolerance", None)
    with Progress(sys.stderr, quiet=bool(request.cluster.rank), verbose=options.verbose) as progress:
        dataset = _index(options, progress) if options.data else None
        with contextlib.closing(Pool(preload, progress.note if options.verbose else None)) as pool:
            progress.stage("Starting PyTorch and looking for devices", None)
            found, notes = discover.choose(pool, backend, options.timeout)
            machine = discover.machine(found)
            if earlier:
                _require_same_machine(earlier.machine, machine)
                run = earlier if tolerance is None else review(replace(earlier, tolerance_percent=tolerance))
            else:
                cases, more = plan(request, entries, found.devices, named=backend is not None, cores=host.cores())
                notes += more
                run = Run(
                    format=1,
                    insights=__version__,
                    created=time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
                    machine=machine,
                    suite=request.suite,
                    results=(),
                    tolerance_percent=tolerance,
                    plan=tuple(cases),
                )
            for note in notes:
                progress.note(note)
            session = Session(
                pool,
                found.devices,
                run,
                path,
                progress,
                review,
                request.cluster,
                sources,
                dataset,
                options.timeout,
                sensors=not options.no_sensors,
            )
            try:
                if not options.dry_run:
                    session.execute()
            except KeyboardInterrupt:
                interrupted = True
    if options.dry_run:
        left = [case for group in pending_groups(run) for _, case in group]
        output.print_json(run) if options.json else output.print_screen(planned(left, machine))
        return 0
    return _report(options, request, session, interrupted)


def _index(options: RunOptions, progress: Progress) -> Index:
    index = open_dataset(
        options.data,
        file_column=options.file_column,
        label_column=options.label_column,
        split_column=options.split_column,
        image_root=options.image_root,
        progress=lambda seen: progress.stage(f"Indexing the dataset: {seen:,} entries", None),
    )
    for note in index.notes:
        progress.note(note)
    return index


def _require_same_machine(then: Machine, now: Machine) -> None:
    for name in ("devices", "libraries", "driver", "cpu"):
        if getattr(then, name) != getattr(now, name):
            raise UsageError(f"That file was measured with other {name} than are here now. Start a new run.")


def _report(options: RunOptions, request: Request, session: Session, interrupted: bool) -> int:
    run = session.run
    unaccepted = [v for v in run.verdicts if run.tolerance_percent is not None and not v.accepted]
    failed = any(not result.ok for result in run.results) or bool(unaccepted)
    if not session.path:
        for result in run.results:
            if result.error:
                output.error(result.error)
        if failed and request.cluster.rank:
            time.sleep(LINGER_SECONDS)  # torchrun kills rank 0 as soon as this exits, and it has a result to save
        return INTERRUPTED if interrupted else int(failed)
    saved = _rescue(session) if session.unsaved else f"Saved to {session.path}" if run.results else None
    if options.json:
        output.print_json(run)
    elif run.results:
        output.print_screen(screen(run))
    if saved:
        (output.error if session.unsaved else output.note)(saved)
    for verdict in unaccepted:
        if verdict.accepted is False:
            output.error(f"{verdict.device.title} is outside the tolerance.")
        elif not interrupted:
            output.error(f"{verdict.device.title} could not be judged. Measure it again.")
    if interrupted:
        resumable = run.results and not session.unsaved and request.cluster.decides_alone and any(pending_groups(run))
        again = f" Finish the rest with --resume {session.path}" if resumable else ""
        output.note(f"Interrupted after {count(sum(result.ok for result in run.results), 'finished case')}.{again}")
    return INTERRUPTED if interrupted else int(failed or session.unsaved is not None)


def _rescue(session: Session) -> str:
    """The destination failed after the work was done, so try the temporary folder."""
    assert session.unsaved and session.path
    trouble = f"Cannot write {session.path}: {session.unsaved.strerror}."
    try:
        spare = Path(tempfile.gettempdir(), f"insights-{time.time_ns()}.json")
        store.write(spare, session.run)
    except OSError:
        return f"{trouble} The results are only in this output: free some space, or choose another place with -o."
    return f"{trouble} The results are in {spare} instead."
