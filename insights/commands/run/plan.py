"""From the options and the devices that were found to the cases that will run."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Any

from msgspec.structs import replace

from backends import host
from backends.device import Device
from insights import workloads
from insights.commands.measuring.planner import Placement, Planner, place, with_notes
from insights.commands.run import members
from insights.commands.run.options import WorkOptions
from insights.commands.run.precisions import precisions
from insights.commands.run.suites import Member
from insights.core.case import Case
from insights.core.errors import UsageError
from insights.core.spec import Mode, Spec
from insights.core.stats import MOST_SECONDS
from insights.core.text import memory
from insights.engine import discover
from insights.engine.observer import Observer
from insights.engine.pool import Pool
from insights.result_file import Command, SavedCase, SavedRun
from insights.workloads import names


class RunPlanner(Planner):
    command: Command = "run"
    options: WorkOptions
    usual_seconds = 20.0

    def __init__(self, options: WorkOptions) -> None:
        super().__init__(options)
        self.reads_sensors = not options.no_sensors
        self._members: list[Member] = []
        self._described: dict[str, Spec] = {}
        self._notes: list[str] = []

    def check(self, earlier: SavedRun | None) -> None:
        options = self.options
        if earlier is not None:
            if not all(names.source(typed) or names.may_be_local(typed) for typed in options.model):
                raise UsageError("--resume runs the cases that its file lists. Leave out -mt.")
            if options.suite not in (None, earlier.suite):
                raise UsageError(f"That file is not a run of the {options.suite} suite. Leave out --suite.")
            for family in workloads.FAMILIES:
                family.require_resumable(options, earlier.plan)
        self.sources = members.sources(options, earlier)

    def modules(self, earlier: SavedRun | None) -> list[str]:
        models = (each.model for each in (members.typed(self.options) if earlier is None else earlier.plan))
        return list(dict.fromkeys(module for model in models for module in names.modules(model)))

    def prepare(self, earlier: SavedRun | None, pool: Pool, observer: Observer) -> None:
        @functools.cache
        def lookup(library: str) -> frozenset[str]:
            return discover.list_models(pool, self.options.timeout, workloads.named(f"{library}:"))

        self._members = members.resolved(self.options, lookup) if earlier is None else []
        planned: Sequence[Member | Case] = self._members if earlier is None else earlier.plan
        families = {each.model: workloads.family_of(each.model) for each in planned}
        by_flags = {family.flags: family for family in families.values()}  # families that share flags share the work
        prepared = {flags: family.material(self.options, observer) for flags, family in by_flags.items()}
        self.materials = {model: prepared[family.flags] for model, family in families.items()}
        for model, family in families.items():
            if found := family.describe(model, self.sources.get(model)):
                self._described[model] = found[0]
                self._notes += found[1]
        for case in earlier.plan if earlier is not None else ():
            self.spec_of(case)  # which raises if its model has changed

    def spec_of(self, case: Case) -> Spec:
        spec = self._described.get(case.model)
        return workloads.family_of(case.model).spec_for(spec, case) if spec else super().spec_of(case)

    def plan(self, run: SavedRun, devices: Sequence[Device]) -> SavedRun:
        options, placement = self.options, place(self.options, devices)
        for device in placement.devices:
            if options.scaler == "on" and device.no_scaler:
                raise UsageError(f"--scaler on cannot run: {device.no_scaler}. Use --scaler auto or off.")
        notes = list(self._notes)
        cases: list[Case] = []
        for member in self._members:
            spec = self._described.get(member.model) or workloads.named(member.model)
            family = workloads.family_of(member.model)
            listed = member.dtypes or members.suite_of(options).dtypes
            dtypes, said = precisions(options, listed, spec, placement.devices)
            notes += (*(finding.message for findings in dtypes.values() for finding in findings), *said)
            for mode, dtype, tier in itertools.product(
                members.modes(options, spec), dtypes, options.tiers or member.tiers
            ):
                if options.scaler == "on" and dtype == "FP16-PURE":
                    continue  # only a suite gets here: typed out, it is an error
                for case in self._cases(member, spec, mode, tier, placement):
                    for part in self.parts(replace(case, dtype=dtype, notes=dtypes[dtype])):
                        settled = list(family.settle(spec, part, options, placement.devices))
                        if member.needs and not options.model and (note := _no_room(member, settled, placement)):
                            notes.append(note)
                        else:
                            cases += (self._with_overtime(spec, each) for each in settled)
        self._require_effect(cases)
        return with_notes(replace(run, suite=options.suite, plan=tuple(dict.fromkeys(cases))), *notes)

    def parts(self, case: Case) -> Iterator[Case]:
        """The cases that measure one combination of the options."""
        yield case

    def _with_overtime(self, spec: Spec, case: Case) -> Case:
        """A default run should be one that the leaderboard accepts, also where steps are slow or uneven."""
        is_ranked = spec.ranked and spec.defines(case) and not case.phase
        return replace(case, most_seconds=MOST_SECONDS) if is_ranked and not self.options.seconds else case

    def _cases(self, member: Member, spec: Spec, mode: Mode, tier: str, placement: Placement) -> Iterator[Case]:
        """One for each batch and each choice of parameters."""
        options, cluster, suite = self.options, self.options.cluster, members.suite_of(self.options)
        on_host, ranks = placement.devices[0].on_cpu, None
        if cluster.rank is not None:
            ranks = cluster.ranks
        elif options.is_parallel and (devices := len(placement.indices) * cluster.nodes) > 1:
            ranks = devices
        listed = (mode.trains and member.training_batch) or member.batch
        usual = (listed or spec.usual_batch(mode.name, on_host, tier)) * (ranks or 1)
        presets = {**suite.parameters, **(suite.host_parameters if on_host else {}), **member.parameters}
        for parameters, batch in itertools.product(self._parameters(spec, mode, presets), options.batches or [usual]):
            if batch and ranks and batch % ranks:
                fits = max(ranks, batch - batch % ranks)
                raise UsageError(f"-bs {batch} is the global batch and must divide among {ranks} devices. Try {fits}.")
            yield SavedCase(
                model=member.model,
                version=spec.version,
                mode=mode.name,
                batch=batch,
                tier=tier,
                devices=placement.indices,
                ranks=ranks,
                slots=placement.slots,
                scaler=options.scaler or "auto",
                autotune=options.cudnn or suite.autotune,
                seconds=options.seconds or self.usual_seconds,
                shrink=not (options.batches or listed),
                without=("graph",) if options.no_graph else (),
                **parameters,
            )

    def _parameters(self, spec: Spec, mode: Mode, presets: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """The workload's usual values, then the suite's, then each combination of the flags'."""
        usual = {name: presets.get(name, value) for name, value in vars(spec.usual_parameters(mode.name)).items()}
        chosen = members.chosen_parameters(self.options)
        for values in itertools.product(*chosen.values()):
            yield usual | dict(zip(chosen, values, strict=True))

    def _require_effect(self, cases: Sequence[Case]) -> None:
        for name, values in members.chosen_parameters(self.options).items():
            parameter = workloads.parameters()[name]
            if parameter.needs and set(values) != {None} and all(getattr(case, name) is None for case in cases):
                flag = parameter.flag.metadata["args"][0]
                raise UsageError(f"{flag} applies to nothing that runs here. Leave it out, or add {parameter.needs}.")


def _no_room(member: Member, cases: Sequence[Case], placement: Placement) -> str | None:
    """Why a suite leaves these out."""
    assert member.needs
    for case, device in itertools.product(cases, placement.devices):
        room, need = device.memory_bytes, member.needs(case, device)
        if device.shares_host_memory:
            room = min(room, host.free_memory()) // placement.slots
        if not need.fits(case.batch or 1, room):
            sizes = f"it needs about {memory(need.at(case.batch or 1))}, and {device.name} has room for {memory(room)}"
            return f"Left out {member.model}: {sizes}."
    return None
