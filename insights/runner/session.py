"""Works through a plan, case by case, and saves after each."""

import dataclasses
import itertools
import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from msgspec.structs import replace

from backends.device import Device
from backends.sensors import Sensor, open_sensor
from insights import __version__, workloads
from insights.analysis.review import review
from insights.datasets.index import Index
from insights.errors import UsageError
from insights.results.case import SERVING, TEST, Case
from insights.results.result import BatchTrial, Result, Run
from insights.results.saving import Saver
from insights.runner import discover, protocol
from insights.runner.plan import pending_groups
from insights.runner.pool import Pool
from insights.runner.privacy import scrub
from insights.runner.request import Request
from insights.runner.supervisor import Recording, Supervisor
from insights.runner.telemetry import HostLoad, Sampler
from insights.text import plain

CHECKPOINT_SECONDS = 30.0
SHRUNK = "The default batch did not fit in memory, so"
WITHOUT = {
    "kernels": "our fused kernels, using the stock recipe",
    "channels_last": "channels_last",
    "compile": "torch.compile",
    "graph": "graph replay, so the host's speed counts",
}


class Observer:
    """Told how a run goes. This one says nothing."""

    def begin(self, title: str, position: int, total: int, soaking: float = 0.0) -> None: ...
    def stage(self, name: str, seconds_left: float | None = None, at_most: bool = False) -> None: ...
    def curves(self, results: Sequence[Result]) -> None: ...
    def note(self, text: str) -> None: ...
    def echo(self, line: str) -> None: ...  # of what a worker printed
    def done(self, result: Result) -> None: ...


@dataclass
class Session:
    pool: Pool
    devices: Sequence[Device]
    run: Run
    saver: Saver | None  # None saves nothing
    observer: Observer
    request: Request
    sources: Mapping[str, Path]
    dataset: Index | None = None
    unsaved: OSError | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self._sensors: dict[int, Sensor | None] = {}
        self._searches: dict[Case, protocol.Finished] = {}
        self._numbers = itertools.count()
        self._patience = self.request.timeout or protocol.START_UP
        self._live: list[Recording] = []
        self._unscaled: list[tuple[Result, Case]] = []  # data-parallel results that await one device's speed
        self._saved_at = self._drawn_at = time.monotonic()

    def execute(self) -> None:
        """On an interrupt, everything finished is saved, and so is the curve of a soak."""
        try:
            self._try_models()
            pending = list(pending_groups(self.run))
            for position, group in enumerate(pending, 1):
                ahead = (later[0][1] for later in pending[position - 1 :])
                soaking = sum(case.seconds for case in ahead if case.is_soak or case.mode == TEST)
                self.observer.begin(str(group[0][1]), position, len(pending), soaking)
                results = self._measure(group)
                self._live = []
                self._keep(results)
                for result in results:
                    self.observer.done(result)
                # Other commands would wait for this one meanwhile, and might give up.
                while self._unscaled and (self.request.cluster.decides_alone or position == len(pending)):
                    self._keep([self._with_baseline(*self._unscaled.pop(0))])
            if not pending:  # a finished run that is resumed may have a new tolerance or destination
                self._keep([])
        except KeyboardInterrupt:
            self._keep(self._curves())
            raise
        finally:
            for sensor in filter(None, self._sensors.values()):
                sensor.close()

    def _try_models(self) -> None:
        """A mistake in a user's file should show now, not after an hour of other cases; and so should a change."""
        pending = (case for group in pending_groups(self.run) for _, case in group)
        longest_last = sorted(pending, key=lambda case: case.mode in SERVING)
        for case in {case.model: case for case in longest_last if workloads.of_case(case).from_file}.values():
            outcome = self._perform("build", [(None, replace(case, ranks=None))])[0].outcome
            if isinstance(outcome, protocol.Failed):
                raise UsageError(outcome.error)
            for note in outcome.notes:
                self.observer.note(note)
            measured = any(result.ok and result.model == case.model for result in self.run.results)
            if measured and not case.digest:
                self.observer.note(f"That file cannot tell whether {case.model} has changed since. Make sure of it.")
            elif measured and case.digest != outcome.digest:
                raise UsageError(f"{case.model} has changed since that file was measured. Restore it, or start anew.")
            plan = (replace(c, digest=outcome.digest) if c.model == case.model else c for c in self.run.plan)
            notes = dict.fromkeys((*self.run.notes, *outcome.notes))
            self.run = replace(self.run, plan=tuple(plan), notes=tuple(notes))

    def _measure(self, group: list[tuple[int, Case]]) -> list[Result]:
        trials: tuple[BatchTrial, ...] = ()
        if (first := group[0][1]).batch is None:
            found = self._search(first)
            if isinstance(found, protocol.Failed):
                drafts = (self._task("measure", number, case).draft for number, case in group)
                return [replace(draft, error=found.error, cause=found.cause) for draft in drafts]
            assert found.batch
            batch, trials = found.batch * (first.ranks or 1), found.trials
            group = [(number, replace(case, batch=batch, shrink=not case.phase)) for number, case in group]
        recordings = self._retry("measure", group)
        results = [replace(recording.result(), batch_trials=trials) for recording in recordings]
        # Side by side only to save time, each deserves its own outcome.
        stopped = [item for item, result in zip(group, results, strict=True) if result.cause == "stopped"]
        if first.together and stopped:
            return [*(result for result in results if result.cause != "stopped"), *self._measure(stopped)]
        if results[0].ok and results[0].scaling and self.request.cluster.leads:
            self._unscaled.append((results[0], recordings[0].task.case))
        return results

    def _search(self, case: Case) -> protocol.Outcome:
        alone = replace(_on_one_device(case), tier="base", phase=None, labels=(), seconds=1.0, notes=())
        key = replace(alone, devices=())
        outcome = self._searches.get(key) or self._retry("search", [(None, alone)])[0].outcome
        if isinstance(outcome, protocol.Finished):
            self._searches[key] = outcome
        return outcome

    def _with_baseline(self, result: Result, case: Case) -> Result:
        assert case.ranks and case.batch and result.scaling
        self.observer.stage("Measuring one device, for the scaling efficiency")
        single = replace(
            _on_one_device(case),
            batch=case.batch // case.ranks,
            size_mb=case.size_mb and case.size_mb / case.ranks,
            without=(*case.without, "graph"),
        )
        alone = self._perform("measure", [(None, single)])[0].result()
        if not alone.ok:
            warning = f"No scaling efficiency, since one device alone failed: {scrub(alone.error or '')}"
            return replace(result, warnings=(*result.warnings, warning))
        return workloads.derive(replace(result, scaling=replace(result.scaling, single_rate=alone.rate)))

    def _retry(self, action: protocol.Action, group: Sequence[tuple[int | None, Case]]) -> list[Recording]:
        """Try again without what failed, or with half of a batch that we chose, and say so."""
        while True:
            recordings = self._perform(action, group)
            failures = [r.outcome for r in recordings if isinstance(r.outcome, protocol.Failed)]
            remedy = next(filter(None, (_remedy(group[0][1], failed) for failed in failures)), None)
            if remedy is None or not self.request.cluster.decides_alone:
                return recordings
            changes, note = remedy
            self.observer.note(note)
            earlier = (each for each in group[0][1].notes if not ("batch" in changes and each.startswith(SHRUNK)))
            notes = (*earlier, note)
            group = [(number, replace(case, notes=notes, **changes)) for number, case in group]

    def _perform(self, action: protocol.Action, group: Sequence[tuple[int | None, Case]]) -> list[Recording]:
        self._live = [Recording(self._task(action, number, case), self._samplers(case)) for number, case in group]
        case, cluster, launch = group[0][1], self.request.cluster, None
        if case.ranks and cluster.rank is None:
            launch = [len(case.devices), cluster.nodes, cluster.node, cluster.address, cluster.port, self._patience]
        Supervisor(self.pool, self.request.timeout, self._on_stage).run(self._live, launch)
        return self._live

    def _device(self, index: int) -> Device:
        return dataclasses.replace(self.devices[0], index=index) if self.devices[0].is_host else self.devices[index]

    def _task(self, action: protocol.Action, number: int | None, case: Case) -> protocol.Task:
        spec = workloads.of_case(case)
        labels = zip(case.devices, case.labels or (None,) * len(case.devices), strict=False)
        draft = Result(
            status="failed",
            model=case.model,
            mode=case.mode,
            dtype=case.dtype,
            batch=case.batch,
            tier=case.tier,
            phase=case.phase,
            unit=spec.unit,
            case=number,
            insights=__version__,
            devices=tuple(discover.describe(self._device(index), case.slots, label) for index, label in labels),
        )
        return protocol.Task(
            action=action,
            case=case,
            spec=spec,
            device=self._device(case.devices[0]),
            draft=draft,
            source=os.fsencode(self.sources[case.model]) if case.model in self.sources else None,
            dataset=self.dataset if case.data else None,
            number=next(self._numbers) if case.ranks else 0,
            patience=self._patience,
        )

    def _samplers(self, case: Case) -> Callable[[], list[Sampler]]:
        indices = () if self.request.no_sensors else case.devices
        for index in set(indices) - self._sensors.keys():
            self._sensors[index] = open_sensor(self._device(index))
        # Under the user's own torchrun the other ranks are not our children, and would look like other programs.
        load = HostLoad if self.request.cluster.rank is None else lambda: lambda: None
        return lambda: [Sampler(self._sensors[index], load()) for index in indices]

    def _on_stage(self, stage: protocol.Stage) -> None:
        self.observer.stage(stage.name, stage.seconds_left, stage.at_most)
        now = time.monotonic()
        if now - self._drawn_at >= 1 and (curves := self._curves()):
            self._drawn_at = now
            self.observer.curves(curves)
            if now - self._saved_at >= CHECKPOINT_SECONDS:  # a machine that overheats may not say goodbye
                self._save(self._with(curves))

    def _curves(self) -> list[Result]:
        soaks = (recording.result() for recording in self._live if recording.task.case.is_soak)
        return [result for result in soaks if result.blocks]

    def _with(self, results: Sequence[Result]) -> Run:
        by_case = {result.case: result for result in self.run.results}
        for result in results:
            by_case[result.case] = replace(result, error=result.error and plain(scrub(result.error)))
        return review(replace(self.run, results=tuple(sorted(by_case.values(), key=lambda r: r.case or 0))))

    def _keep(self, results: Sequence[Result]) -> None:
        self.run = self._with(results)
        self._save(self.run)

    def _save(self, run: Run) -> None:
        self._saved_at = time.monotonic()
        if self.saver and run.results:
            try:
                self.saver.save(run)
                self.unsaved = None
            except OSError as error:  # measuring goes on: the next save may succeed, and the screen still can
                self.unsaved = error


def _on_one_device(case: Case) -> Case:
    return replace(case, devices=case.devices[:1], labels=case.labels[:1], ranks=None)


def _remedy(case: Case, failed: protocol.Failed) -> tuple[dict[str, object], str] | None:
    if failed.ingredient and failed.ingredient not in case.without:
        note = f"Ran without {WITHOUT[failed.ingredient]}. It failed: {plain(scrub(failed.error)).rstrip('.')}."
        return {"without": (*case.without, failed.ingredient)}, note
    ranks = case.ranks or 1
    if failed.cause == "memory" and case.shrink and case.batch:
        smaller = case.batch // ranks // 2 * ranks if failed.fits is None else failed.fits
        if smaller >= ranks * workloads.of_case(case).least_batch:
            return {"batch": smaller}, f"{SHRUNK} {smaller} runs instead. -bs sets another."
    return None
